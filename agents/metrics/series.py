"""Which of a query's series to judge, and what to call each."""

import re
from collections.abc import Sequence
from itertools import pairwise

from infra.core.errors import SourceMissing
from infra.core.redaction import redact
from infra.metrics.base import MetricData, TimeSeries

_NAMES_A_SERVICE = re.compile(r"(?:service|app|application|job|deployment|container|workload)(?:_name)?")
_COUNTER = re.compile(
    r"(?:sum\b[^()]*(?:\([^()]*\)\s*)?\()?[\w:]+_total(?:\{[^{}]*\})?\)?(?:\s*by\s*\(.*\))?"
)
_LABEL_CHARS = 60


def series_of(data: MetricData) -> list[TimeSeries]:
    """A counter only ever climbs, so its rate stands for it."""
    found = [each for each in data.series if each.points]
    return list(map(_rate, found)) if is_counter(data) else found


def is_counter(data: MetricData) -> bool:
    steps = [b[1] - a[1] for each in data.series for a, b in pairwise(each.points)]
    rises, falls = sum(step > 0 for step in steps), sum(step < 0 for step in steps)
    return bool(_COUNTER.fullmatch(data.query)) and rises > 10 * falls + 3  # a gauge may be so named too


def about(service: str, alert: str, series: Sequence[TimeSeries]) -> list[TimeSeries]:
    """One rule may watch every service. Keeps the series that this alert is about. Raises SourceMissing."""

    def score(each: TimeSeries) -> tuple[bool, int]:
        values = [value for name, value in each.labels.items() if name != "__name__"]
        return service.lower() in map(str.lower, values), sum(_names(alert, value) for value in values)

    def is_foreign(each: TimeSeries) -> bool:
        owners = [value for name, value in each.labels.items() if _NAMES_A_SERVICE.fullmatch(name)]
        ours = any(
            _names(value.replace("-", " "), service.replace("-", " ")) for value in each.labels.values()
        )
        return bool(owners) and not ours and not any(_names(alert, owner) for owner in owners)

    candidates = [each for each in series if not is_foreign(each)]
    if series and not candidates:
        raise SourceMissing(f"None of its series is labelled as {service}'s.")
    best = max(map(score, candidates), default=None)
    return [each for each in candidates if score(each) == best]


def label_of(one: TimeSeries, among: Sequence[TimeSeries]) -> str:
    """The labels that tell it from the others."""
    telling = [
        f"{name}={value}"
        for name, value in one.labels.items()
        if any(other.labels.get(name) != value for other in among)
    ]
    return " ".join(redact(", ".join(telling)).split())[:_LABEL_CHARS]


def _names(text: str, word: str) -> bool:
    word, text = word.lower(), text.lower()
    return word in text and bool(re.search(rf"(?<![\w-]){re.escape(word)}(?![\w-])", text))


def _rate(counter: TimeSeries) -> TimeSeries:
    """Over a minute or more, since a value repeats until the next scrape. A reset leaves a gap."""
    points = counter.points
    step = min((b[0] - a[0] for a, b in pairwise(points)), default=60)
    lag = max(1, min(round(60 / step), len(points) // 20))
    pairs = zip(points, points[lag:], strict=False)
    return TimeSeries(
        [(b[0], (b[1] - a[1]) / (b[0] - a[0])) for a, b in pairs if b[1] >= a[1]], counter.labels
    )
