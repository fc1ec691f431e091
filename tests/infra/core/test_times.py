from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from infra.core.times import format_duration, parse_duration, parse_time

NOW = datetime(2026, 12, 1, 14, 0, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    ("text", "seconds"), [("90s", 90), ("1h30m", 5400), ("1.5 hours", 5400), ("2D", 172_800)]
)
def test_durations_are_read(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize("text", ["", "5", "-1h", "1h soon", "500ms"])
def test_a_doubtful_duration_is_refused(text):
    with pytest.raises(ValueError, match="write it like"):
        parse_duration(text)


@pytest.mark.parametrize(
    ("seconds", "text"), [(3.4, "3 s"), (250, "4 min 10 s"), (7200, "2 h"), (93_784, "1 d 2 h")]
)
def test_durations_are_written_in_two_units_at_most(seconds, text):
    assert format_duration(seconds) == text


@pytest.mark.parametrize(
    ("text", "hours_ago"),
    [
        ("30m ago", 0.5),
        ("8:00", 1),
        ("10:00", 23),
        ("13:00Z", 1),
        ("2026-12-01 07:00", 2),
        ("2026-12-01T12:00 UTC", 2),
    ],
)
def test_a_time_with_no_zone_is_in_the_readers_and_never_in_the_future(text, hours_ago):
    assert parse_time(text, NOW, ZoneInfo("America/New_York")) == NOW - hours_ago * 3600
