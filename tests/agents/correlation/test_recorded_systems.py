import pytest

from tests.support.systems import SYSTEMS, Incident

CASES = sorted(path.parent.name for path in SYSTEMS.glob("*/case.json"))


@pytest.mark.parametrize("name", CASES)
def test_a_recorded_incident_gets_its_state_its_service_and_its_line(name):
    marks = Incident(SYSTEMS / name).marks()
    assert marks == dict.fromkeys(marks, True)
