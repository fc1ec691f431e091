"""Whether slowness or silence is over, which no count of errors can show."""

import pytest

from agents.health.recovery import recheck
from infra.logsources.base import Window
from infra.logsources.files import BytesLog
from tests.support.logs import START, as_text, shop, triage

LATER = Window(START + 3600, START + 3900)


def lookups(start, end, ms):
    return [(START + at, f"INFO lookup took {ms + at % 7} ms") for at in range(start, end)]


def verdict(evidence, lines):
    return recheck([BytesLog("shop.log", as_text(lines).encode())], evidence, LATER).verdict


@pytest.mark.parametrize(("ms", "expected"), [(30, "recovered"), (4000, "unchanged")])
def test_a_slowdown_is_over_when_the_same_line_is_fast_again(ms, expected):
    evidence = triage(lookups(0, 3000, 30) + lookups(3000, 3600, 4000))
    assert verdict(evidence, lookups(3600, 3900, ms)) == expected


def test_a_silence_is_over_when_the_traffic_is_back():
    evidence = triage(shop(until=3300), window=Window(START, START + 3600))
    assert [verdict(evidence, shop(until=until)) for until in (3300, 3900)] == ["silent", "recovered"]


def test_errors_that_have_just_come_back_are_no_recovery():
    def failures(start, end):
        return [(START + at, f"ERROR lookup {at} was refused") for at in range(start, end)]

    evidence = triage(lookups(0, 3000, 30) + failures(3000, 3600))
    assert verdict(evidence, lookups(3600, 3885, 30) + failures(3885, 3900)) == "unchanged"
    assert verdict(evidence, failures(3600, 3615) + lookups(3615, 3900, 30)) == "recovered"


@pytest.mark.parametrize(
    "line", ["INFO GET /healthz 200", "INFO heartbeat sent", "WARN queue is away, retrying"]
)
def test_health_checks_or_warnings_alone_prove_no_recovery(line):
    evidence = triage(
        lookups(0, 3000, 30) + [(START + at, "ERROR lookup refused") for at in range(3000, 3600)]
    )
    assert verdict(evidence, [(START + at, line) for at in range(3600, 3900)]) == "too_soon"
