"""Each line gets the time at which it was written, whatever other dates the log mentions."""

import json
import time
from datetime import UTC, datetime
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import pytest

from agents.parsing import timestamps
from agents.parsing.reader import LogReader, events
from infra.logsources import files
from infra.logsources.base import Window
from infra.logsources.files import BytesLog, FileLog
from infra.settings.base import ServiceSettings
from tests.support.logs import START, iso

BERLIN = ZoneInfo("Europe/Berlin")
DAY = 86_400
MOMENTS = [START + 7 * step for step in range(400)]


def written(form, moments=MOMENTS, zone=UTC):
    return [f"{datetime.fromtimestamp(at, zone):{form}} order stored" for at in moments]


def log_of(lines, zone=UTC):
    return BytesLog("shop.log", "\n".join(lines).encode(), zone)


def times(log, window=None):
    return [at for batch in LogReader(log, window) for at in batch.times]


def is_guessed(log, window=None):
    reader = LogReader(log, window)
    list(reader)
    return reader.timestamps.guessed_day_order


@pytest.fixture(autouse=True)
def many_chunks(monkeypatch):
    monkeypatch.setattr(files, "_BLOCK", 8192)


@pytest.fixture
def machine_in_berlin(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "Europe/Berlin")
        time.tzset()
        timestamps._local_offsets.cache_clear()
        yield
    time.tzset()
    timestamps._local_offsets.cache_clear()


@pytest.mark.parametrize("form", ["%FT%TZ", "10.0.0.1 - - [%d/%b/%Y:%T %z]", "INFO %F %T"])
@pytest.mark.parametrize("place", [0, 1, 128, 200, 400])
@pytest.mark.parametrize(
    "stray",
    [
        "-- Logs begin at Sun 2026-02-08 13:00:00 UTC, end at Mon 2026-03-09 14:00:00 UTC. --",
        "  expires: 2026-03-16 13:00:00",
        "token valid until 2026-03-09 18:00:00",
    ],
)
def test_a_date_in_a_message_or_a_header_is_not_the_clock(form, place, stray):
    lines = written(form)
    lines.insert(place, stray)
    expected = [*MOMENTS[:place], MOMENTS[max(place - 1, 0)], *MOMENTS[place:]]
    assert times(log_of(lines)) == expected
    assert [event.at for event in events(log_of(lines))] == expected


@pytest.mark.parametrize("days", [-9, 9])
def test_a_quoted_line_that_disagrees_with_both_neighbours_is_text(days):
    lines = written("%FT%TZ")
    lines.insert(128, f"{iso(START + days * DAY)} a row of a table")
    assert times(log_of(lines)) == [*MOMENTS[:128], *MOMENTS[127:]]


def test_real_pauses_and_logs_end_to_end_keep_their_times():
    moments = [START - 29 * DAY, *MOMENTS[:90], *MOMENTS[:90:30], START + 3 * DAY]
    assert times(log_of(written("%FT%TZ", moments))) == moments


def test_a_listing_of_dates_has_no_clock():
    moments = [START - (step * 37 % 100) * DAY for step in range(60)]
    assert {event.at for event in events(log_of(written("invoice of %F %T", moments)))} == {None}


@pytest.mark.parametrize("frames", [20, 150])
def test_lines_after_a_long_traceback_have_their_own_time(frames):
    moments = [START + 300 * step for step in range(12)]
    lines = [line for each in written("%FT%TZ", moments) for line in (each, *["\tat a.b(C)"] * frames)]
    assert times(log_of(lines)) == [at for at in moments for _ in range(frames + 1)]


def test_times_with_no_zone_are_this_machines_in_a_file_and_utc_in_a_paste(machine_in_berlin, tmp_path):
    lines = written("%F %T", zone=BERLIN)
    (tmp_path / "shop.log").write_text("\n".join(lines))
    assert times(FileLog(tmp_path / "shop.log")) == MOMENTS
    assert times(FileLog(tmp_path / "shop.log", zone=UTC)) == times(log_of(lines))
    assert times(log_of(lines)) == [at + 3600 for at in MOMENTS]


@pytest.mark.parametrize("change", ["2026-03-29T01:00Z", "2025-10-26T01:00Z"])
def test_time_runs_on_when_the_clocks_change(change):
    moments = [datetime.fromisoformat(change).timestamp() + 10 * step for step in range(-500, 500)]
    assert times(log_of(written("%F %T", moments, BERLIN), BERLIN)) == moments


def test_a_services_timezone_is_that_of_its_files(tmp_path):
    (tmp_path / "shop.log").write_text("\n".join(written("%F %T", zone=BERLIN)))
    service = ServiceSettings(logs=[f"file:{tmp_path}/shop.log"], timezone="Europe/Berlin")
    (ref,) = service.log_refs()
    assert times(files.open_log(ref, SimpleNamespace(progress=None))) == MOMENTS


@pytest.mark.parametrize("name", ["Berlin", "Europe", "+01:00", "../x", ""])
def test_an_unknown_timezone_is_refused_with_an_example(name):
    with pytest.raises(ValueError, match="such as Europe/Berlin"):
        ServiceSettings(timezone=name)


def test_an_abbreviation_that_the_zone_uses_means_that_zone():
    china = ZoneInfo("Asia/Shanghai")
    assert times(log_of(written("%F %T %Z", zone=china), china)) == MOMENTS


def test_logs_insights_is_in_utc_whatever_the_zone():
    rows = [{"@timestamp": f"{datetime.fromtimestamp(at, UTC):%F %T}.000", "@message": "x"} for at in MOMENTS]
    assert times(log_of([json.dumps(rows)], BERLIN)) == MOMENTS


AMBIGUOUS = ["%d/%m/%Y %T", "%m/%d/%Y %T", "%d/%m/%y %T", "%m/%d/%y %I:%M:%S %p", "%d-%m-%Y %T"]


@pytest.mark.parametrize("form", AMBIGUOUS)
@pytest.mark.parametrize("days", [1, 4])
def test_a_later_date_settles_whether_the_day_comes_first(form, days):
    moments = [*MOMENTS, START + days * DAY]
    assert times(log_of(written(form, moments))) == moments
    assert not is_guessed(log_of(written(form, moments)))


@pytest.mark.parametrize("form", AMBIGUOUS)
def test_so_do_the_plain_dates_of_other_lines(form):
    log = log_of(
        [pair[step % 2] for step, pair in enumerate(zip(written(form), written("%F %T"), strict=True))]
    )
    assert times(log) == MOMENTS
    assert not is_guessed(log)


@pytest.mark.parametrize("form", [*AMBIGUOUS, "%d/%m %T", "%m/%d %T"])
def test_the_window_settles_it_too_and_otherwise_it_is_a_guess(form):
    log, window = log_of(written(form)), Window(START, START + 3600)
    assert times(log, window) == MOMENTS
    assert not is_guessed(log, window)
    assert is_guessed(log)


@pytest.mark.parametrize(
    "form",
    [
        "mars 09 %T",
        "Mär 09 %T",
        "мар 09 %T",
        " 3月 09 %T",
        "9. März 2026 %T",
        "2026年3月9日 %T",
        "%Y-%b-%d %T",
    ],
)
def test_a_date_may_be_in_another_language(form):
    assert times(log_of(written(form)), Window(START, START + DAY)) == MOMENTS


def test_a_date_that_is_not_understood_is_not_taken_for_today():
    assert {event.at for event in events(log_of(written("maalis 09 %T")))} == {None}


@pytest.mark.parametrize(
    "form", ["%y%m%d %H%M%S 148 INFO", "%Y%m%d-%H%M%S", "- 1117838570 R02-M1 %Y-%m-%d-%H.%M.%S.%f RAS"]
)
def test_a_time_may_be_written_with_dots_or_with_nothing_between_its_parts(form):
    assert times(log_of(written(form))) == MOMENTS


@pytest.mark.parametrize("form", ["%F %H:%M", "%FT%H:%MZ", "[%d %b %Y %I:%M %p]"])
def test_a_stamp_needs_no_seconds(form):
    assert times(log_of(written(form))) == [at // 60 * 60 for at in MOMENTS]


@pytest.mark.parametrize("text", ["peer 10.12.14.16 joined", "version 2.10.11 ready", "score 12:30 so far"])
def test_numbers_that_look_like_such_times_need_a_date(text):
    assert {event.at for event in events(log_of([text] * 9))} == {None}
