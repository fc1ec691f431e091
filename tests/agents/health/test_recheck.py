"""Whether slowness or silence is over, which no count of errors can show."""

import pytest

from agents.health.recovery import recheck
from infra.logsources.base import Window
from infra.logsources.files import BytesLog
from tests.support.logs import START, as_text, shop, triage

LATER = Window(START + 3600, START + 3900)
START_UP = (
    "starting loading reading opening binding mapping warming joining linking syncing indexing listening"
)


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


def failures(start, end, every=2, text="ERROR lookup was refused by the ledger"):
    return [(START + at + 0.5, text) for at in range(start, end, every)]


def checked(lines, until, triaged_at=3600):
    lines = sorted(lines)
    evidence = triage([line for line in lines if line[0] < START + triaged_at])
    log = BytesLog("shop.log", as_text(lines).encode())
    return recheck([log], evidence, Window(START + triaged_at, START + until))


def test_just_after_a_fix_the_newest_lines_decide_and_the_last_error_is_given():
    outcome = checked(lookups(2000, 3900, 30) + failures(3000, 3870), until=3900)
    assert (outcome.verdict, outcome.last_error, outcome.after.errors) == ("recovered", START + 3868.5, 0)


@pytest.mark.parametrize(
    ("later", "expected"),
    [
        (lookups(3600, 3900, 30) + failures(3600, 3900), "unchanged"),
        (lookups(3600, 3900, 30) + failures(3600, 3900, every=29), "better"),
        (lookups(3600, 3900, 30) + failures(3600, 3900, text="ERROR the disk is full"), "unchanged"),
        (lookups(3600, 3900, 30) + failures(3600, 3900, every=20, text="ERROR the disk is full"), "better"),
        (lookups(3600, 3700, 30) + failures(3600, 3700), "silent"),
        (lookups(3600, 3750, 30) + failures(3600, 3700), "silent"),
        (
            failures(3600, 3830) + [(START + 3890, f"INFO {word}") for word in START_UP.split()],
            "too_soon",
        ),
    ],
    ids=["same", "less", "other errors", "a few other errors", "died", "died later", "only started"],
)
def test_what_is_no_recovery(later, expected):
    assert checked(lookups(2000, 3600, 30) + failures(3000, 3600) + later, until=3900).verdict == expected


@pytest.mark.parametrize(
    ("until", "expected"), [(3880, "unchanged"), (3960, "too_soon"), (4100, "recovered")]
)
def test_a_pause_between_bursts_is_no_recovery_until_it_is_twice_the_longest(until, expected):
    bursts = [line for start in range(3000, 3900, 100) for line in failures(start, start + 20, every=1)]
    assert checked(lookups(2000, until, 30) + bursts, until).verdict == expected


def test_chronic_errors_do_not_hide_a_recovery_nor_pass_for_the_last_error():
    chronic = failures(2000, 3900, every=30, text="ERROR coupon is not valid")
    outcome = checked(lookups(2000, 3900, 30) + chronic + failures(3000, 3700), until=3900)
    assert (outcome.verdict, outcome.last_error) == ("recovered", START + 3698.5)


def test_the_last_error_is_found_behind_more_lines_than_are_read(monkeypatch):
    monkeypatch.setattr("agents.health.recovery.LINES_READ", 100)
    outcome = checked(lookups(2000, 3900, 30) + failures(3000, 3700), until=3900)
    assert (outcome.verdict, outcome.last_error) == ("recovered", START + 3698.5)
