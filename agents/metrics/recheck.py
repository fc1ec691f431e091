"""Whether the metrics that showed trouble are back at their usual level."""

from statistics import median

from pydantic import BaseModel

from agents.metrics.reading import LATE, Metric, has_stopped, read_metric
from agents.metrics.series import label_of
from agents.metrics.shifts import is_back
from infra.core.errors import SourceMissing
from infra.core.evidence import MetricChange
from infra.core.records import MINUTE
from infra.logsources.base import Budget, Window


class MetricRecheck(BaseModel):
    change: MetricChange
    now: float

    @property
    def is_back(self) -> bool:
        return is_back(self.change.before, self.change.after, self.now)


def recheck_metric(
    metric: Metric, known: MetricChange | None, window: Window, budget: Budget
) -> MetricRecheck | None:
    """`known` is its trouble at the triage. If it had none, it may have some now. Raises GemmaError."""
    if known is None:
        reading = read_metric(metric, window, budget)
        known = reading.change if reading.severe and reading.change and not reading.change.ended else None
    if known is None:
        return None
    return MetricRecheck(change=known, now=_current_value(metric, known, window.end, budget))


def _current_value(metric: Metric, change: MetricChange, now: float, budget: Budget) -> float:
    """Of the series that moved or, if its pod is gone, of the worst one."""
    window = Window(now - 4 * LATE, now)
    _, series = metric.read(window, budget)
    live = [each for each in series if not has_stopped(each.points, window)]
    if not live:
        raise SourceMissing("It has no recent value.")
    same = [each for each in live if change.series and label_of(each, series) == change.series]
    worst = max if change.after > change.before else min
    recent = ([v for at, v in each.points if at > each.points[-1][0] - MINUTE] for each in same or live)
    return worst(worst(values[-1], median(values)) for values in recent)  # one good value proves nothing
