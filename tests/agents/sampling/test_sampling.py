"""Logs that are too busy to be read whole."""

from functools import cache

import pytest

from agents.sampling.collect import collect_evidence
from agents.sampling.exclusions import Example, exclusion_for
from agents.sampling.sampler import Sampler
from infra.logsources.base import Budget
from tests.support import clouds
from tests.support.clouds import CAUSE, FLOOD, ROUTINE, START, WINDOW

pytestmark = pytest.mark.slow

busy = cache(clouds.busy)


def sampled(cloud, events):
    cloud.load(events)
    sampler = Sampler(cloud.log(), WINDOW, Budget(36, 120))
    sampler.begin()
    return sampler.finish()


def read_in_full(sample, start, end):
    return any(span.start <= START + start and START + end <= span.end for span in sample.spans)


def test_the_cause_is_found_within_the_budget_and_the_rest_is_owned_up_to(cloud):
    cloud.load(busy())
    evidence = collect_evidence([cloud.log()], window=WINDOW, alert="checkout: 5xx above 5%")
    assert CAUSE in evidence.findings[0].text
    assert evidence.state == "failing"
    assert evidence.onset.timestamp() == pytest.approx(START + 2500, abs=3)
    assert len(cloud.calls) <= 37
    read = evidence.coverage.sources[0]
    assert (read.status, evidence.coverage.complete) == ("sampled", False)
    assert f"read {read.lines:,}" in read.note
    assert "searched for rare lines only" in read.note


def test_spans_hold_every_line_once(google):
    sample = sampled(google, busy())
    for start, end in sample.spans:
        read = [(event.at, event.text) for event in sample.events if start <= event.at <= end]
        assert read == [event for event in busy() if start <= event[0] <= end]


@pytest.mark.parametrize(
    "flood",
    ["INFO worker put job {n} back on the queue", "ERROR {name} could not check out {name}"],
    ids=["no error word", "no two lines alike"],
)
def test_the_minute_before_any_flood_is_read_at_every_level(google, flood):
    google.exclusions = "rejected"
    assert read_in_full(sampled(google, busy(flood=flood)), 2441, 2500)


@pytest.mark.parametrize("exclusions", ["ignored", "rejected", "match nothing"])
def test_a_service_that_cannot_exclude_is_still_sampled_and_no_search_is_claimed(google, exclusions):
    google.exclusions, google.empty_pages = exclusions, 4
    sample = sampled(google, [*busy(), (START + 3599, "INFO a rare line")])
    assert read_in_full(sample, 2441, 2500)
    assert "The rest was skipped, so" in sample.coverage.note


def test_a_service_that_cannot_read_backwards_still_gives_its_end_and_the_onset(amazon):
    amazon.reverses = False
    sample = sampled(amazon, busy())
    assert read_in_full(sample, 2441, 2500)
    assert read_in_full(sample, 3590, 3600)


def test_a_rare_line_long_before_the_flood_is_found(google):
    assert CAUSE in [event.text for event in sampled(google, busy(lead=1111)).events]


def test_a_rare_line_is_found_among_lines_that_never_repeat(google):
    routine = ("INFO sessions {name} signed in from the app", "INFO baskets saved the basket of {name}")
    sample = sampled(google, busy(lead=1111, routine=routine))
    assert CAUSE in [event.text for event in sample.events]
    assert "searched for rare lines only" in sample.coverage.note


def test_a_short_burst_that_ended_is_found(google):
    assert read_in_full(sampled(google, busy(onset=1010, until=1040)), 960, 1015)


def test_counting_finds_a_burst_of_an_error_that_was_always_there(amazon):
    burst = [(START + 1010 + index / 20, ROUTINE[-1].format(n=index)) for index in range(600)]
    sample = sampled(amazon, [*busy(flood=None), *burst])
    assert read_in_full(sample, 960, 1012)
    assert "of 54,600 lines" in sample.coverage.note


def test_a_surge_of_the_usual_lines_is_found(google):
    surge = [(START + 3000 + index / 100, ROUTINE[index % 4].format(n=1)) for index in range(60_000)]
    assert read_in_full(sampled(google, [*busy(flood=None, lines=18_000), *surge]), 2945, 3000)


def test_the_last_words_of_a_service_that_fell_silent_are_read(amazon):
    amazon.reverses = False
    assert read_in_full(sampled(amazon, busy(flood=None, lines=90_000, end=2000)), 1941, 2000)


def test_a_healthy_busy_log_is_quiet_and_takes_few_requests(google):
    google.load(busy(flood=None))
    evidence = collect_evidence([google.log()], window=WINDOW)
    assert (evidence.state, evidence.findings) == ("quiet", [])
    assert len(google.calls) <= 15


def test_grep_is_left_to_the_service_so_a_busy_log_is_searched_whole(cloud):
    cloud.load(busy())
    evidence = collect_evidence([cloud.log()], window=WINDOW, grep="POOL_size")
    assert evidence.coverage.complete
    assert [finding.text for finding in evidence.findings] == [CAUSE]


def test_busy_sources_share_one_budget(amazon, google):
    amazon.load(busy(flood=None))
    google.load(busy())
    evidence = collect_evidence([amazon.log(), amazon.absent_log(), google.log()], window=WINDOW)
    assert len(amazon.calls) + len(google.calls) <= 37
    assert CAUSE in evidence.findings[0].text


def test_a_phrase_spares_the_failing_twin_of_a_routine_line():
    good, bad = '"POST /v1/chat/completions HTTP/1.1" 200 OK', '"POST /v1/chat/completions HTTP/1.1" 500 Oops'
    assert exclusion_for([good], False, [Example(good, False), Example(bad, True)]) == "200 OK"


def test_a_phrase_holds_no_number_that_varies_and_no_secret():
    lines = [FLOOD.format(n=n) + " password=correct-horse-battery-staple-of-the-day" for n in (200, 301)]
    phrase = exclusion_for(lines, True, [])
    assert all(phrase in line for line in lines)
    assert "horse" not in phrase


def test_a_slowdown_is_found_and_dated(google):
    google.load(
        [(at, text.replace(" ms", "00 ms") if at >= START + 2500 else text) for at, text in busy(flood=None)]
    )
    evidence = collect_evidence([google.log()], window=WINDOW)
    assert (evidence.state, evidence.findings[0].why[:6]) == ("failing", "slower")
    assert evidence.onset.timestamp() == pytest.approx(START + 2500, abs=15)
    assert len(google.calls) <= 37


def test_a_silence_is_found_with_its_last_lines(cloud):
    cloud.load(events := busy(flood=None, end=3000))
    evidence = collect_evidence([cloud.log()], window=WINDOW)
    assert evidence.state == "failing"
    assert evidence.findings[0].text.endswith(events[-1][1])
    assert len(cloud.calls) <= 37


def test_a_crash_loop_after_busy_traffic_is_found(google):
    run = ["shop version 2.1 starting", "listening on port 80", "the store's format is incompatible"]
    loop = [(START + at + index / 10, text) for at in range(3010, 3600, 30) for index, text in enumerate(run)]
    google.load([*busy(flood=None, end=3000), *loop])
    evidence = collect_evidence([google.log()], window=WINDOW)
    assert (evidence.state, evidence.findings[0].headline) == ("failing", run[-1])


def test_steady_errors_are_found_under_an_alert(google):
    google.load(busy(flood=None))
    evidence = collect_evidence([google.log()], window=WINDOW, alert="error rate above 10%")
    assert evidence.state == "failing"
    assert "collector" in evidence.findings[0].headline


def test_a_small_current_fault_is_found_after_a_large_one_that_ended(google):
    second = [(START + 3400 + index / 2, "ERROR ledger is read-only") for index in range(400)]
    google.load([*busy(onset=600, until=1800), *second])
    assert "read-only" in collect_evidence([google.log()], window=WINDOW).findings[0].headline
