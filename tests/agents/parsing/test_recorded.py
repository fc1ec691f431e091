"""Real programs' logs are read whole, and at the times that they were written."""

import pytest

from agents.parsing.reader import events
from infra.logsources.files import BytesLog
from tests.support.recorded import recordings

TIMED = [case for case in recordings() if not case.name.startswith(("llama", "haproxy-bad-config"))]


@pytest.mark.parametrize("case", TIMED, ids=lambda case: case.name)
def test_every_line_falls_within_its_recording(case):
    window = case.window._replace(start=case.window.end - 720)
    found = list(events(BytesLog(case.name, case.log), window))
    assert len(found) == len(case.log.splitlines())
    assert all(event.at for event in found)
