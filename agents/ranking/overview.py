"""The log at a glance: its error rate over time, and the errors that were there all along."""

from collections.abc import Iterable
from datetime import UTC, datetime
from itertools import pairwise

from agents.parsing.patterns import Pattern
from agents.parsing.severity import Severity
from agents.parsing.tracebacks import Part, body
from agents.ranking.explain.candidate import Candidate
from agents.ranking.summary import LogSummary
from infra.core.evidence import Timeline
from infra.core.redaction import redact

_BUCKETS = 24


def timeline(logs: list[LogSummary], shown: list[Candidate]) -> Timeline | None:
    start, end = min(log.start for log in logs), max(log.end for log in logs)
    if end - start < _BUCKETS or sum(log.total for log in logs) < _BUCKETS:
        return None
    width = (end - start) / _BUCKETS
    symptoms = {each.key.pattern for each in shown if each.role != "other"}

    def is_error(pattern: Pattern) -> bool:
        least = Severity.WARNING if pattern in symptoms else Severity.ERROR
        return pattern.severity >= least and (pattern.part is Part.MESSAGE or pattern in symptoms)

    return Timeline(
        start=datetime.fromtimestamp(start, UTC),
        bucket_seconds=width,
        lines=_summed([_buckets(log, log.patterns, start, width) for log in logs]),
        errors=_summed([_buckets(log, filter(is_error, log.patterns), start, width) for log in logs]),
    )


def _buckets(log: LogSummary, patterns: Iterable[Pattern], start: float, width: float) -> list[float | None]:
    """A bucket that was read in part is scaled up; one that was not read is None."""
    whole, counts = len(log.spans) == 1 and log.coverage.status != "sampled", [0] * _BUCKETS
    for pattern in patterns:
        for at in pattern.times if whole else filter(log.covers, pattern.times):
            counts[min(max(int((at - start) / width), 0), _BUCKETS - 1)] += pattern.stride
    if whole:
        return list(counts)
    edges = [log.elapsed(start + width * index) for index in range(_BUCKETS + 1)]
    read = [later - earlier for earlier, later in pairwise(edges)]
    return [n * width / max(part, 1) if part else None for n, part in zip(counts, read, strict=True)]


def _summed(rows: list[list[float | None]]) -> list[int | None]:
    columns = ([count for count in column if count is not None] for column in zip(*rows, strict=True))
    return [round(sum(column)) if column else None for column in columns]


def chronic(logs: list[LogSummary], candidates: list[Candidate], onset: float | None) -> str:
    shown = {line.pattern for each in candidates for line in each.lines}
    kinds = [
        (pattern, log.lines_of[pattern][0])
        for log in logs
        if log.has_baseline
        for pattern in log.messages
        if pattern in log.routine and pattern.severity and pattern not in shown and pattern in log.lines_of
        if onset is None or pattern.first < onset - 60 * log.second
    ]
    if not kinds:
        return ""
    _, example = max(kinds, key=lambda kind: kind[0].count * kind[0].severity)
    said = " ".join(body(redact(example.text)).split())
    said = said if len(said) <= 140 else f"{said[:139]}…"
    total = sum(pattern.count for pattern, _ in kinds)
    return f"{total:,} errors and warnings of {len(kinds)} kind{'s' * (len(kinds) > 1)}, such as: {said}"
