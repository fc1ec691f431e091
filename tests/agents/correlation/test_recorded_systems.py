import pytest

from tests.support.systems import SYSTEMS, Incident

CASES = sorted(path.parent.name for path in SYSTEMS.glob("*/case.json"))
MISSED = {}


@pytest.mark.parametrize("name", CASES)
def test_a_recorded_incident_gets_its_state_its_service_and_its_line(name):
    wrong = {measure for measure, right in Incident(SYSTEMS / name).marks().items() if not right}
    assert wrong <= MISSED.get(name, set())
