"""Small logs are read whole, and each way of not reading one has its own message."""

import pytest

from agents.sampling import collect
from agents.sampling.collect import collect_evidence
from agents.sampling.sampler import Sampler
from infra.logsources.base import Budget
from infra.logsources.files import BytesLog, FileLog
from tests.support.clouds import CAUSE, START, WINDOW, busy, numbered


def coverage(log, **options):
    return collect_evidence([log], window=WINDOW, **options).coverage.sources[0]


def sampled(log):
    sampler = Sampler(log, WINDOW, Budget(36, 120))
    sampler.begin()
    return sampler.finish()


def test_a_short_log_takes_one_request(cloud):
    cloud.load([(START - 1, "too early"), *numbered(50), (WINDOW.end, "last"), (WINDOW.end + 1, "too late")])
    read = coverage(cloud.log())
    assert (read.status, read.lines, read.note, len(cloud.calls)) == ("complete", 51, "", 1)


@pytest.mark.parametrize("quirk", [{}, {"empty_pages": 3}, {"opens_empty": True}, {"reverses": False}])
def test_a_log_that_fits_the_budget_is_read_whole_and_in_order(cloud, quirk):
    vars(cloud).update(quirk)
    cloud.load(events := numbered(7000, 0.5))
    sample = sampled(cloud.log())
    assert [(event.at, event.text) for event in sample.events] == events
    assert (sample.coverage.status, sample.spans) == ("complete", [WINDOW])


def test_equal_lines_of_one_moment_are_all_kept_across_pages(cloud):
    events = [(START + second, f"frame {index % 3}") for second in (5, 6) for index in range(2500)]
    cloud.load(events)
    sample = sampled(cloud.log())
    assert [(event.at, event.text) for event in sample.events] == events
    assert sample.coverage.status == "complete"


def test_a_noisy_start_does_not_make_a_small_log_seem_busy(cloud):
    cloud.load([*numbered(3000, 0.001), *numbered(1800, 2)])
    assert coverage(cloud.log()).status == "complete"


def test_missing_denied_empty_throttled_and_cut_short_are_told_apart(any_cloud):
    reads = [coverage(any_cloud.absent_log()), coverage(any_cloud.log())]
    for fault in ("denied", "throttled", "broken"):
        any_cloud.fail(fault)
        reads.append(coverage(any_cloud.log()))
    any_cloud.load(numbered(12_000, 0.25))
    any_cloud.fail("broken", after=4)
    reads.append(coverage(any_cloud.log()))

    assert [read.status for read in reads] == [
        "missing",
        "empty",
        "denied",
        "throttled",
        "failed",
        "cut_short",
    ]
    fixes = ["gemma-sre.toml", "--since", "that I use", "Try again", "Try again", "is kept"]
    assert [fix in read.note for read, fix in zip(reads, fixes, strict=True)] == [True] * 6
    assert len({read.note for read in reads}) == 6


def test_what_was_read_before_the_throttling_is_kept(cloud):
    cloud.load(numbered(14_000, 0.25))
    cloud.fail("throttled", after=2)
    read = coverage(cloud.log())
    assert read.status == "throttled"
    assert 2000 <= read.lines < 14_000
    assert f"{read.lines:,} lines" in read.note


@pytest.mark.parametrize("fault", ["throttled", "broken"])
def test_a_passing_fault_is_retried(cloud, fault):
    cloud.load(numbered(5))
    cloud.fail(fault, times=2)
    assert (coverage(cloud.log()).status, len(cloud.calls)) == ("complete", 3)


def test_endless_empty_pages_are_cut_short_and_not_called_empty(cloud):
    cloud.empty_pages = 1
    assert (coverage(cloud.log()).status, len(cloud.calls)) == ("cut_short", collect.REQUESTS)


def test_a_reading_stops_when_its_time_is_up(cloud, monkeypatch):
    monkeypatch.setattr(collect, "SECONDS", 0)
    read = coverage(cloud.log())
    assert (read.status, cloud.calls) == ("cut_short", [])
    assert "time allowed" in read.note


def test_a_service_that_does_not_answer_is_reported(google, monkeypatch):
    google.url = "http://127.0.0.1:9"
    read = coverage(google.log())
    assert read.status == "failed"
    assert "did not answer" in read.note


def test_a_source_that_fails_does_not_hide_the_others(amazon, google):
    google.load(busy(lines=2000))
    sources = [amazon.absent_log(), FileLog("nothing.log"), google.log(), BytesLog("paste", b"all well\n")]
    evidence = collect_evidence(sources, window=WINDOW)
    assert [read.status for read in evidence.coverage.sources] == [
        "missing",
        "missing",
        "complete",
        "complete",
    ]
    assert not evidence.coverage.complete
    assert CAUSE in evidence.findings[0].text
    assert evidence.findings[0].link.startswith("https://console.cloud.google.com/")


def test_files_need_no_window():
    evidence = collect_evidence([BytesLog("paste", b"ValueError: no such model\n")], window=None)
    assert (evidence.findings[0].text, evidence.findings[0].link) == ("ValueError: no such model", None)
