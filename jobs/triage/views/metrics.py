"""A metric that moved, in one line; and one picture of the whole incident."""

from collections.abc import Iterator, Sequence
from datetime import tzinfo
from itertools import pairwise
from statistics import median

from agents.metrics.units import format_change, format_value
from infra.charts.base import TimeChart, TimeMark, TimePanel
from infra.core.card import Bold, Bullets, Button, Code, Note, Paragraph, Span, Time, Tone
from infra.core.evidence import MetricChange, Timeline
from infra.core.records import MINUTE
from jobs.runtime.views.fitting import Fittable, shortened
from jobs.runtime.views.text import counted
from jobs.triage.record import Triage

_BARS, _GAP = "▁▂▃▄▅▆▇█", "·"
_SPARKLINE_CHARS = 12
_NAME_CHARS = 32
_MOST_SERVICES, _MOST_METRICS = 4, 4  # in the picture, which must fit a phone's screen
_METRIC_COLOUR, _ERROR_COLOUR = 0, 1


def metric_line(change: MetricChange, subject: str) -> list[Span]:
    """db_cpu 31% → 98% at 11:22 ▃▃▃▃▃▃▃▃████ (M1, orders-db)"""
    line: list[Span] = [f"{shortened(change.name, _NAME_CHARS)} {format_change(change)}"]
    line += [" since " if change.gradual else " at ", Time(change.at)]
    line += [", until ", Time(change.ended)] if change.ended else []
    line += [" ", Code(sparkline(change))] if change.points else []
    about = filter(None, [change.id, "" if change.service == subject else change.service, change.series])
    names = ", ".join(shortened(each, _NAME_CHARS) for each in about)
    return [*line, f" ({names})"] if names else line


def leading_metric_blocks(triage: Triage) -> list[Fittable]:
    change = triage.evidence.leading_metric
    return [Paragraph([Bold("Metric:"), " ", *metric_line(change, triage.subject)])] if change else []


def metric_blocks(triage: Triage) -> list[Fittable]:
    """All but the leading one."""
    evidence = triage.evidence
    others = [each for each in evidence.metrics if each is not evidence.leading_metric]
    return [Bullets([metric_line(each, triage.subject) for each in others])] if others else []


def title_without_logs(triage: Triage) -> tuple[str, Tone] | None:
    """For a service that has only metrics, unless they show trouble."""
    if triage.evidence.coverage.sources or triage.evidence.shows_trouble:
        return None
    if triage.awaits_metrics:
        return "reading its metrics…", "busy"
    if triage.evidence.state == "quiet":
        return "no new trouble in its metrics", "plain"
    if triage.metrics_read:
        return "I can't tell from its metrics", "warning"
    return ("I could not read its metrics", "warning") if triage.metrics_missed else None


def metric_notes(triage: Triage) -> list[Fittable]:
    notes = list(triage.metrics_missed)
    if triage.metrics_read and not triage.evidence.metrics:
        notes.append(f"Read {counted(triage.metrics_read, 'metric')}, and saw no change.")
    return list(map(Note, notes))


def sparkline(change: MetricChange) -> str:
    (start, _), (end, _) = change.points[0], change.points[-1]
    bins: list[list[float]] = [[] for _ in range(min(_SPARKLINE_CHARS, len(change.points)))]
    for at, value in change.points:
        bins[(at - start) * len(bins) // (end - start + 1)].append(value)
    low, high = _range(change)
    pick = max if change.after > change.before else min  # so that a step at the very end shows
    scale = (len(_BARS) - 1) / (high - low)
    return "".join(_BARS[round((pick(each) - low) * scale)] if each else _GAP for each in bins)


def chart_buttons(triage: Triage) -> list[Button]:
    return [Button("Chart", "chart", triage.id)] if any(_panels(triage)) else []


def incident_chart(triage: Triage, zone: tzinfo | None) -> TimeChart:
    marks = [TimeMark(each.at.timestamp(), each.id, each.what, dashed=True) for each in triage.changes]
    if onset := triage.evidence.onset:
        marks.append(TimeMark(onset.timestamp(), "Onset", "the trouble began"))
    return TimeChart(triage.subject, list(_panels(triage)), sorted(marks, key=lambda each: each.at), zone)


def _panels(triage: Triage) -> Iterator[TimePanel]:
    evidence = triage.evidence
    on_the_way = {evidence.cause_service, *(link.service for link in evidence.chain)}
    others = sorted(
        evidence.dependencies, key=lambda each: (each.service not in on_the_way, each.state != "failing")
    )
    timelines = [(triage.subject, evidence.timeline), *((each.service, each.timeline) for each in others)]
    known = [(name, timeline) for name, timeline in timelines if timeline and any(timeline.lines)]
    if not (evidence.metrics or any(any(timeline.errors) for _, timeline in known)):
        return
    for rank, (name, timeline) in enumerate(known[: 2 * _MOST_SERVICES]):
        if rank < _MOST_SERVICES or any(timeline.errors):
            yield _error_panel(name, timeline)
    yield from map(_metric_panel, [each for each in evidence.metrics if each.points][:_MOST_METRICS])


def _error_panel(service: str, timeline: Timeline) -> TimePanel:
    """Level across each bucket: a slope would suggest that errors began before they did."""
    start, width = timeline.start.timestamp(), timeline.bucket_seconds or 1
    rates = [None if errors is None else errors * MINUTE / width for errors in timeline.errors]
    points = [(start + (index + edge) * width, rate) for index, rate in enumerate(rates) for edge in (0, 1)]
    peak = max([1, *filter(None, rates)])
    title = f"{service}: errors a minute"
    return TimePanel(title, points, _ERROR_COLOUR, (0, "0"), (peak, format_value(peak, "number")))


def _metric_panel(change: MetricChange) -> TimePanel:
    low, high = ((value, format_value(value, change.unit) if value else "0") for value in _range(change))
    title = f"{change.service}: {change.name} {change.series}"
    return TimePanel(title, list(_with_gaps(change.points)), _METRIC_COLOUR, low, high)


def _with_gaps(points: Sequence[tuple[int, float]]) -> Iterator[tuple[float, float | None]]:
    usual = median([b[0] - a[0] for a, b in pairwise(points)] or [0])
    yield points[0]
    for (earlier, _), (at, value) in pairwise(points):
        yield from [(at, None)] * (at - earlier > 3 * usual)
        yield at, value


def _range(change: MetricChange) -> tuple[float, float]:
    values = [0, change.before, change.after, *(value for _, value in change.points)]
    return min(values), max(values)
