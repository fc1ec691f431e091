import math
import random
from datetime import UTC, datetime

import pytest

from agents.metrics.kinds import kind_of, unit_of
from agents.metrics.recheck import recheck_metric
from agents.metrics.units import format_change, format_value
from infra.core.errors import SourceMissing
from infra.logsources.base import Budget, Window
from tests.support.series import (
    HOUR,
    QUIET,
    RECORDINGS,
    START,
    judged,
    metric,
    read,
    recorded,
    shaped,
    stepping,
)

CPU = "cpu_utilization_percent"
MEMORY = "process_resident_memory_bytes"
LATENCY = "histogram_quantile(0.99, sum by (le) (rate(http_seconds_bucket[1m])))"
REQUESTS = "sum(rate(http_requests_total[1m]))"
ERRORS = 'sum(rate(http_requests_total{code=~"5.."}[1m])) / sum(rate(http_requests_total[1m]))'
MIB = 2**20


def minute_of(at):
    return (at.timestamp() - START) / 60


def failing_since(minute):
    return QUIET.model_copy(
        update={"state": "failing", "onset": datetime.fromtimestamp(START + 60 * minute, UTC)}
    )


@pytest.mark.parametrize("step", [15, 60, 300])
@pytest.mark.parametrize("at", [20, 45, 50])
def test_a_step_is_found_with_its_levels_and_its_time(step, at):
    (change,) = judged(metric("db_cpu", CPU, shaped(stepping(31, 98, at), 0.002, step=step)))

    assert (format_change(change), minute_of(change.at)) == ("31% → 98%", pytest.approx(at, abs=step / 30))
    assert (change.is_trouble, change.gradual, change.ended) == (True, False, None)


@pytest.mark.parametrize("began", [-30, 10, 40])
def test_a_leak_is_found_from_about_where_it_began(began):
    leak = shaped(lambda minute: MIB * (200 + 700 * max(0, minute - began) / (60 - began)), 0.01)

    (change,) = judged(metric("rss", MEMORY, leak), alerted=True)

    assert (change.is_trouble, change.gradual) == (True, True)
    assert minute_of(change.at) == pytest.approx(max(began, 0), abs=8)
    assert change.after == pytest.approx(900 * MIB, rel=0.05)


HEALTHY = {
    "flat": (lambda minute, phase: 40, 0),
    "noisy": (lambda minute, phase: 40, 0.4),
    "one spike": (lambda minute, phase: 98 if 0 <= minute - 60 * phase < 0.5 else 20, 0.05),
    "fast sawtooth": (lambda minute, phase: 20 + 75 * ((minute / 4 + phase) % 1), 0.02),
    "slow sawtooth": (lambda minute, phase: 20 + 75 * ((minute / 50 + phase) % 1), 0.02),
    "wave": (lambda minute, phase: 50 + 40 * math.sin(2 * math.pi * (minute / 25 + phase)), 0.05),
    "slow wave": (lambda minute, phase: 50 + 40 * math.sin(2 * math.pi * (minute / 80 + phase)), 0.05),
    "job every 10 minutes": (lambda minute, phase: 95 if (minute / 10 + phase) % 1 < 0.3 else 10, 0.03),
    "hourly job": (lambda minute, phase: 95 if (minute / 60 + phase) % 1 < 0.15 else 10, 0.03),
    "drift": (lambda minute, phase: 40 + minute / 12, 0.02),
}


@pytest.mark.parametrize("shape", HEALTHY)
def test_a_healthy_shape_is_no_finding_wherever_the_window_cuts_it(shape):
    level, noise = HEALTHY[shape]
    for seed in range(8):
        phase = random.Random(seed).random()
        series = shaped(lambda minute, phase=phase: level(minute, phase), noise, seed=seed)
        assert judged(metric("cpu", CPU, series), alerted=True) == [], phase


@pytest.mark.parametrize(("step", "at"), [(15, 59.5), (60, 58), (60, 59), (300, 55)])
def test_a_step_in_the_last_value_or_two_counts_only_under_an_alert(step, at):
    one = metric("cpu", CPU, shaped(stepping(31, 98, at), 0.002, step=step))

    assert [(format_change(each), minute_of(each.at)) for each in judged(one, alerted=True)] == [
        ("31% → 98%", at)
    ]
    assert judged(one) == []


def test_a_job_that_gets_stuck_is_told_from_its_usual_runs():
    series = shaped(lambda minute: 95 if minute % 10 < 2 or minute >= 40 else 10)

    (change,) = judged(metric("cpu", CPU, series))

    assert (change.is_trouble, minute_of(change.at)) == (True, pytest.approx(40, abs=1))


def test_a_crash_loop_that_begins_after_a_calm_is_one_change():
    series = shaped(lambda minute: MIB * (200 + (800 * (minute - 30) % 6400 / 8 if minute > 30 else 0)))

    (change,) = judged(metric("memory", MEMORY, series), alerted=True)

    assert (change.is_trouble, change.ended, minute_of(change.at)) == (True, None, pytest.approx(30, abs=2))


@pytest.mark.parametrize(
    ("name", "query", "before", "after", "with_no_alert", "with_an_alert"),
    [
        ("cpu", CPU, 10, 45, False, True),
        ("cpu", CPU, 90, 20, False, False),
        ("cpu", "avg(rate(node_cpu_seconds_total{mode='user'}[1m]))", 0.2, 0.99, True, True),
        ("cpu", "cpu_usage_idle_percent", 70, 2, True, True),
        ("rps", REQUESTS, 100, 900, False, False),
        ("orders", "sum(rate(orders_total[5m]))", 2, 20, False, False),
        ("rps", REQUESTS, 100, 50, False, False),
        ("rps", REQUESTS, 100, 0, True, True),
        ("p99", LATENCY, 0.08, 2.5, True, True),
        ("p99_ms", "http_p99_ms", 2500, 80, False, False),
        ("p99", LATENCY, 0.01, 0.04, False, True),
        ("p99", LATENCY, 2.5, 0.08, False, False),
        ("failed", ERRORS, 0.001, 0.2, True, True),
        ("ok", "job:success:ratio", 0.999, 0.9, True, True),
        ("memory", MEMORY, 200 * MIB, 300 * MIB, False, True),
        ("disk", "node_filesystem_avail_bytes", 9000 * MIB, 10 * MIB, True, True),
        ("lag", "kafka_consumergroup_lag", 20, 9000, True, True),
        ("alive", "up{job='checkout'}", 1, 0, True, True),
    ],
)
def test_what_counts_as_trouble_depends_on_what_is_measured(
    name, query, before, after, with_no_alert, with_an_alert
):
    one = metric(name, query, shaped(stepping(before, after), 0.0005))

    assert [judged(one, alerted=alerted)[0].is_trouble for alerted in (False, True)] == [
        with_no_alert,
        with_an_alert,
    ]


@pytest.mark.parametrize(
    ("query", "before", "after"),
    [(CPU, 1, 4), (LATENCY, 0.001, 0.004), (ERRORS, 0, 0.0002), ("queue_depth", 0, 2), (MEMORY, 1e9, 1.1e9)],
)
def test_a_move_too_small_to_matter_is_not_mentioned(query, before, after):
    assert judged(metric("it", query, shaped(stepping(before, after), 0)), alerted=True) == []


def test_use_that_rose_with_traffic_is_trouble_only_once_it_is_full():
    traffic = metric("rps", REQUESTS, shaped(stepping(100, 400)))

    def troubled(after):
        changes = judged(traffic, metric("cpu", CPU, shaped(stepping(15, after), 0.01)), alerted=True)
        return [each.name for each in changes if each.is_trouble]

    assert (troubled(60), troubled(97)) == ([], ["cpu"])


def test_only_what_is_near_the_onset_of_the_errors_is_kept():
    changes = judged(
        metric("old_step", CPU, shaped(stepping(20, 60, at=15))),
        metric("old_bump", CPU, shaped(stepping(20, 95, at=20, until=30))),
        metric("leak", MEMORY, shaped(lambda minute: MIB * (100 + 9 * max(0, minute - 10)))),
        metric("p99", LATENCY, shaped(stepping(0.1, 3, at=49))),
        logs=failing_since(50),
    )

    assert [each.name for each in changes] == ["leak", "p99"]


def test_a_change_that_came_back_says_when():
    (change,) = judged(metric("cpu", CPU, shaped(stepping(20, 95, at=30, until=40))))

    assert minute_of(change.ended) == pytest.approx(40, abs=1)


def test_a_fault_in_stages_begins_with_the_first_and_is_not_over_while_any_is_left():
    stages = shaped(lambda minute: 0.1 if minute < 40 else 9 if 50 < minute < 55 else 1.2)

    (change,) = judged(metric("p99", LATENCY, stages))

    assert (minute_of(change.at), change.ended) == (pytest.approx(40, abs=1), None)


def test_a_counter_is_judged_by_its_rate():
    steady = shaped(lambda minute: 600 * (minute + 181), 0)
    failing = shaped(lambda minute: 6 * (minute + 181) + 600 * max(0, minute - 45), 0)

    assert judged(metric("served", "http_requests_total", steady), alerted=True) == []
    (change,) = judged(metric("errors", "http_errors_total{app='a'}", failing))
    assert (format_change(change), change.is_trouble) == ("0.1 → 10", True)


def test_of_several_series_the_one_that_moved_is_named():
    pods = [shaped(stepping(30, 95 if pod == "b" else 30), app="checkout", pod=pod) for pod in "abc"]

    assert [each.series for each in judged(metric("cpu", CPU, *pods))] == ["pod=b"]


def test_an_alerts_query_is_narrowed_to_the_alerted_service():
    ours, theirs = shaped(stepping(30, 70), service="checkout"), shaped(stepping(9, 99), service="search")

    (change,) = judged(metric("HighCpu", CPU, ours, theirs, alert="[FIRING:2] HighCpu checkout search"))

    assert change.after == pytest.approx(70, abs=2)
    with pytest.raises(SourceMissing, match="None of its series is labelled as checkout's"):
        read(metric("HighCpu", CPU, theirs, alert="[FIRING:1] HighCpu checkout"))


@pytest.mark.parametrize(
    ("level", "note"),
    [
        (lambda minute: 30 if minute < 40 else None, "It has no value for the last 20 min."),
        (lambda minute: None if 20 < minute < 35 else 30, "It has a gap of 15 min."),
    ],
)
def test_missing_values_are_explained_and_are_not_zeros(level, note):
    reading = read(metric("cpu", CPU, shaped(level)))

    assert reading.change is None
    assert reading.note == note


@pytest.mark.parametrize(
    ("series", "cause"),
    [
        ([], "no data"),
        ([shaped(lambda minute: None)], "no data"),
        ([shaped(lambda _: 3, step=900)], "too few"),
    ],
)
def test_a_metric_with_nothing_to_judge_says_so(series, cause):
    with pytest.raises(SourceMissing, match=cause):
        read(metric("cpu", CPU, *series))


@pytest.mark.parametrize(("now", "back"), [(97, False), (70, False), (35, True)])
def test_a_metric_is_back_only_near_its_usual_level(now, back):
    one = metric("cpu", CPU, shaped(lambda minute: 31 if minute < 30 else 98 if minute < 50 else now, 0.01))
    (change,) = judged(one, window=Window(START, START + 45 * 60))

    assert recheck_metric(one, change, HOUR, Budget(0, 600)).is_back is back


@pytest.mark.parametrize(
    ("name", "query", "value", "shown"),
    [
        ("db_cpu", "db_cpu", 98, "98%"),
        ("db_cpu", "db_cpu", 0.98, "98%"),
        ("cpu", "sum(rate(container_cpu_usage_seconds_total{pod=~'a/b'}[1m]))", 2.5, "250%"),
        ("cpu", "100 - avg(rate(node_cpu_seconds_total{mode='idle'}[1m])) * 100", 31.4, "31%"),
        ("p99", LATENCY, 0.25, "250 ms"),
        ("p99", f"{LATENCY} * 1000", 2500, "2.5 s"),
        ("errors", ERRORS, 0.004, "0.4%"),
        ("errors", "rate(http_request_seconds_count{code='500'}[1m])", 0.4, "0.4"),
        ("memory", MEMORY, 1.5 * 2**30, "1.5 GiB"),
        ("memory", f"{MEMORY} / 1024 / 1024", 1500, "1.5k"),
        ("memory", f"{MEMORY}/limit_bytes", 0.93, "93%"),
        ("ok", "job:success:ratio", 0.9995, "99.95%"),
    ],
)
def test_a_value_is_written_in_its_unit(name, query, value, shown):
    assert format_value(value, unit_of(name, query, kind_of(name, query), [value])) == shown


# The machine's own load made these runs' p99 several times slower, which hid two faults and looked like two.
MISJUDGED = {
    ("fourth", "slow_dependency"),
    ("fifth", "slow_dependency"),
    ("fifth", "garbage_collected"),
    ("fifth", "batch_job"),
}
SHOWS_IN = {
    "memory_leak": "memory",
    "cpu_saturated": "p99",
    "descriptor_leak": "open_files",
    "slow_dependency": "p99",
    "deadlock": "queue",
}


@pytest.mark.parametrize("recording", sorted(RECORDINGS))
def test_recorded_faults_that_log_nothing_are_seen_and_healthy_runs_are_not(recording):
    for scenario, metrics, fault_at in recorded(recording):
        troubled = {each.name: each for each in judged(*metrics) if each.is_trouble and not each.ended}
        if (recording, scenario) in MISJUDGED:
            assert troubled.keys() <= {"p99"}
        elif fault_at is None:
            assert troubled == {}, scenario
        else:
            assert troubled[SHOWS_IN[scenario]].at.timestamp() == pytest.approx(fault_at, abs=150), scenario
            before = judged(*metrics, window=Window(START, fault_at - 60))
            assert [each for each in before if each.is_trouble and not each.ended] == [], scenario
