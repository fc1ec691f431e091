import pytest

from tests.support.chaos import Chaos


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_through_every_kind_of_fault_each_request_has_one_outcome_and_no_server_is_doubled(tmp_path):
    chaos = Chaos(tmp_path, alerts=25, changes=5, seed=1, limit=700)
    assert chaos.run() == []
    assert len(chaos.faults) == 10
