"""Metric series for tests: made-up shapes, and the recordings of benchmarks/record_metrics.py."""

import gzip
import json
import math
import random
from dataclasses import dataclass
from pathlib import Path

from agents.metrics.reading import Metric, read_metric
from agents.metrics.relevance import relevant_changes
from benchmarks.record_metrics import QUERIES
from infra.core.evidence import Coverage, Evidence
from infra.logsources.base import Budget, Window
from infra.metrics.base import MetricData, MetricRef, TimeSeries

START, STEP = 1_790_000_000, 15
HOUR = Window(START, START + 3600)
QUIET = Evidence(state="quiet", findings=[], coverage=Coverage(lines=100, complete=True))
RECORDINGS = {
    path.name.partition(".")[0]: path
    for path in (Path(__file__).parents[1] / "data" / "metrics").glob("*.json.gz")
}


@dataclass
class Stored:
    """A source that holds its series."""

    query: str
    series: list

    def read(self, window, seconds):
        kept = [
            TimeSeries([each for each in one.points if window.start <= each[0] <= window.end], one.labels)
            for one in self.series
        ]
        return MetricData(kept, self.query)


def shaped(level, noise=0.03, *, seed=0, step=STEP, **labels):
    """`level` takes the minute, from -180 to 60, and gives the value, or None for a gap."""
    chance = random.Random(seed)
    levels = ((START + second, level(second / 60)) for second in range(-3 * 3600, 3600, step))
    points = [(at, max(0, value * chance.gauss(1, noise))) for at, value in levels if value is not None]
    return TimeSeries(points, labels)


def stepping(before, after, at=45, until=math.inf):
    return lambda minute: after if at <= minute < until else before


def metric(name, query, *series, alert=None):
    ref = MetricRef(name, "prometheus", query, from_alert=alert is not None)
    return Metric("checkout", ref, Stored(query, list(series)), alert or "")


def read(one, window=HOUR):
    return read_metric(one, window, Budget(0, 600))


def judged(*metrics, alerted=False, logs=QUIET, window=HOUR):
    return relevant_changes([read(each, window) for each in metrics], logs, alerted=alerted)


def recorded(name):
    """Each scenario's metrics, and the time of its fault if it has one."""
    for scenario, case in json.loads(gzip.decompress(RECORDINGS[name].read_bytes())).items():
        metrics = []
        for each, values in case["metrics"].items():
            points = [(START + STEP * n, value) for n, value in enumerate(values) if value is not None]
            metrics.append(metric(each, QUERIES[each], TimeSeries(points)))
        yield scenario, metrics, case["fault_at"] and START + STEP * case["fault_at"]
