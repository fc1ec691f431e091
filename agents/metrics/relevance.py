"""Which of the metrics that moved bear on this incident, and which of those count as trouble."""

from collections.abc import Sequence
from datetime import timedelta

from agents.metrics.reading import MetricReading
from infra.core.evidence import Evidence, MetricChange

_NEAR = timedelta(minutes=10)
_OUTGROWS_TRAFFIC = 2  # use that rose no more than this many times as much as traffic is explained by it


def relevant_changes(
    readings: Sequence[MetricReading], logs: Evidence, *, alerted: bool
) -> list[MetricChange]:
    """Trouble first, and causes before symptoms. `logs` is what the logs showed by themselves."""
    suspicious = alerted or logs.state == "failing"
    changes = []
    for reading in readings:
        if (change := reading.change) is None or not _is_near(change, logs):
            continue
        unexplained = reading.saturated or not _follows_traffic(reading, readings)
        counts = change.is_trouble and unexplained and (reading.severe or (suspicious and not change.ended))
        if counts or not reading.is_recent:
            changes.append(change.model_copy(update={"is_trouble": counts}))
    return sorted(changes, key=lambda each: (not each.is_trouble, bool(each.ended), each.is_symptom, each.at))


def _is_near(change: MetricChange, logs: Evidence) -> bool:
    """A leak begins long before the errors do. A step that long before them did not bring them on."""
    if logs.state != "failing" or logs.onset is None:
        return True
    if change.ended and change.ended < logs.onset - _NEAR / 5:
        return False
    return change.gradual or change.at >= logs.onset - _NEAR


def _follows_traffic(reading: MetricReading, readings: Sequence[MetricReading]) -> bool:
    change = reading.change
    if change is None or reading.kind not in ("cpu", "memory", "backlog", "other") or change.before <= 0:
        return False
    rises = (each.change for each in readings if each.kind == "traffic" and each.change)
    return any(
        0 < rise.before < rise.after
        and abs(rise.at - change.at) <= _NEAR
        and change.after / change.before <= _OUTGROWS_TRAFFIC * rise.after / rise.before
        for rise in rises
    )
