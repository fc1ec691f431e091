"""From a metric's source to its change, if it has one, and to whether that is over."""

import math
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from statistics import median

from agents.metrics.kinds import (
    MetricKind,
    is_harmful,
    is_noticeable,
    is_saturated,
    is_severe,
    kind_of,
    unit_of,
)
from agents.metrics.series import about, is_counter, label_of, series_of
from agents.metrics.shifts import FEWEST_POINTS, Points, Shift, find_shifts, is_routine, spacing
from infra.core.errors import GemmaError, OverBudget, SourceMissing
from infra.core.evidence import MetricChange, MetricUnit
from infra.core.records import HOUR, MINUTE
from infra.core.redaction import redact
from infra.core.times import format_duration, utc_datetime
from infra.logsources.base import Budget, Window
from infra.metrics.base import MetricData, MetricRef, MetricSource, TimeSeries

MAX_SERIES = 200  # of one query

_HISTORY = 3 * HOUR  # before the window: enough to see an hourly job twice
LATE = 5 * MINUTE  # a value may take this long to be published
_BLIP = 1 / 12  # of the window: what was over this soon is no outage by itself
_DRAWN_POINTS = 60


@dataclass(frozen=True)
class Metric:
    service: str
    ref: MetricRef
    source: MetricSource
    alert: str = ""  # its text, which picks among the series of the alert's own query

    def read(self, window: Window, budget: Budget) -> tuple[MetricData, list[TimeSeries]]:
        if budget.seconds_left <= 0:
            raise OverBudget("The time allowed for metrics ran out.")
        data = self.source.read(window, budget.seconds_left)
        series = series_of(data)
        return data, about(self.service, self.alert, series) if self.ref.from_alert else series


@dataclass(frozen=True)
class MetricReading:
    change: MetricChange | None = None  # its `is_trouble` says only that it went the harmful way
    kind: MetricKind = "other"
    severe: bool = False
    saturated: bool = False
    is_recent: bool = False  # so it is mentioned only if it counts
    note: str = ""  # what could not be judged


def read_metric(metric: Metric, window: Window, budget: Budget) -> MetricReading:
    """Raises GemmaError if nothing can be said of it."""
    data, series = _read_closely(metric, window, budget)
    query = f"rate({data.query})" if is_counter(data) else data.query
    kind = kind_of(metric.ref.name, query)
    values = [value for each in series for _, value in each.points]
    unit = data.unit or unit_of(metric.ref.name, query, kind, values)
    note = _shortfall(data, series, window)
    moved = [
        (each, shift)
        for each in series[:MAX_SERIES]
        for shift in find_shifts(each.points)
        if is_noticeable(shift, kind, unit) and not (shift.is_recent and has_stopped(each.points, window))
    ]
    moved = _without_routine(metric, moved, window, budget)
    if not moved:
        full = any(is_saturated(each.points[-1][1], kind, unit) for each in series if each.points)
        return MetricReading(kind=kind, saturated=full, note=note)

    def gravity(found: tuple[TimeSeries, Shift]) -> tuple[bool, bool, bool, float]:
        each, shift = found
        is_current = _ended(each, shift, window) is None
        return (
            is_harmful(shift, kind),
            is_current,
            is_severe(shift, kind, unit),
            abs(shift.after - shift.before),
        )

    worst, shift = max(moved, key=gravity)
    change = _change(metric, worst, shift, unit, window)
    change.series, change.is_trouble = label_of(worst, series), is_harmful(shift, kind)
    change.is_symptom = kind in ("errors", "latency", "traffic")
    is_blip = shift.is_recent or (shift.ended or math.inf) - shift.at < (window.end - window.start) * _BLIP
    severe = change.is_trouble and is_severe(shift, kind, unit) and not is_blip
    return MetricReading(change, kind, severe, is_saturated(shift.after, kind, unit), shift.is_recent, note)


def _read_closely(metric: Metric, window: Window, budget: Budget) -> tuple[MetricData, list[TimeSeries]]:
    data, series = metric.read(window, budget)
    first = min((each.points[0][0] for each in series if each.points), default=window.start)
    if 0 < window.end - first < (window.end - window.start) / 4:  # it is new, so ask for finer steps
        data, series = metric.read(Window(first - MINUTE, window.end), budget)
    if not any(each.points for each in series):
        raise SourceMissing("It has no data for this time.")
    if all(len(each.points) < FEWEST_POINTS for each in series):
        raise SourceMissing("It has too few values to judge.")
    return data, series


def _without_routine(
    metric: Metric, moved: list[tuple[TimeSeries, Shift]], window: Window, budget: Budget
) -> list[tuple[TimeSeries, Shift]]:
    history: list[TimeSeries] = []
    if moved:
        with suppress(GemmaError):  # then the window is all that there is to go by
            history = metric.read(Window(window.start - _HISTORY, window.start), budget)[1]
    earlier = {frozenset(each.labels.items()): each.points for each in history}
    return [
        (each, shift)
        for each, shift in moved
        if not is_routine(shift, each.points, earlier.get(frozenset(each.labels.items()), []))
    ]


def _change(
    metric: Metric, series: TimeSeries, shift: Shift, unit: MetricUnit, window: Window
) -> MetricChange:
    ended, size = _ended(series, shift, window), -(-len(series.points) // _DRAWN_POINTS)
    parts = (series.points[start : start + size] for start in range(0, len(series.points), size))
    return MetricChange(
        name=redact(metric.ref.name),
        service=metric.service,
        before=_rounded(shift.before),
        after=_rounded(shift.after),
        at=utc_datetime(shift.at),
        unit=unit,
        ended=None if ended is None else utc_datetime(ended),
        gradual=shift.gradual,
        points=[(round(part[len(part) // 2][0]), _rounded(median(v for _, v in part))) for part in parts],
    )


def _ended(series: TimeSeries, shift: Shift, window: Window) -> float | None:
    return shift.ended or (series.points[-1][0] if has_stopped(series.points, window) else None)


def has_stopped(points: Points, window: Window) -> bool:
    return not points or window.end - points[-1][0] > LATE + 2 * spacing(points)


def _shortfall(data: MetricData, series: list[TimeSeries], window: Window) -> str:
    times = sorted({at for each in series for at, _ in each.points})
    gap = max(b - a for a, b in pairwise(times))
    if all(has_stopped(each.points, window) for each in series):
        return f"It has no value for the last {_in_minutes(window.end - times[-1])}."
    if len(series) > MAX_SERIES:
        return f"Only {MAX_SERIES} of its {len(series):,} series were judged. Aggregate them in the query."
    if gap > max(2 * LATE, (window.end - window.start) / 6):
        return f"It has a gap of {_in_minutes(gap)}."
    return f"{data.warning}." if data.warning else ""


def _in_minutes(seconds: float) -> str:
    return format_duration(seconds // MINUTE * MINUTE)


def _rounded(value: float) -> float:
    return float(f"{value:.4g}")
