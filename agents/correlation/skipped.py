"""A call that returns early logs no error: one line goes on, and the one that came with it stops."""

import math
import re
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from agents.correlation.graph import Graph
from agents.correlation.requests import RequestLine, Requests
from agents.parsing.patterns import Pattern
from agents.parsing.severity import Severity
from agents.parsing.tracebacks import Part
from agents.ranking.engine import ServiceAnalysis
from agents.ranking.group import TAIL, LogLine
from agents.ranking.summary import LogSummary
from agents.ranking.weights import Threshold

_MOST_PATTERNS = 60  # of one log, the commonest, that are compared two by two
_MOST_REQUESTS = 20  # that had a line, in which the lines that came with it are looked for
_PLACE = re.compile(r"[A-Za-z]#\d{1,5}\b|\.[a-z]{1,5}:\d{1,5}\b")
_CHECKS = 8  # moments at which two patterns must have come equally often


@dataclass(frozen=True, eq=False)
class SkippedStep:
    service: str  # where the requests now stop short
    log: LogSummary
    line: LogLine  # the last of the lines that stopped, from `log`
    start: float
    end: float
    count: int  # of the requests that went without it
    strength: float
    requests: tuple[str, ...]
    reached: bool  # they still get to the service; if not, its caller may have stopped calling
    lost: frozenset[Pattern] = frozenset()  # all the lines that stopped with it, in any service


def skipped_steps(services: Sequence[ServiceAnalysis], requests: Requests, graph: Graph) -> list[SkippedStep]:
    """Strongest first."""
    found = list(_by_request(services, requests, graph))
    for service in services:
        callers = [each for each in services if service.name in graph.callees(each.name)]
        counted = (step for log in service.summaries for step in _by_count(service, log, callers, requests))
        found += [step for step in counted if not any(step.line.pattern in each.lost for each in found)]
    # Requests come in runs of one kind, so it takes much evidence, unless an error took the line's place.
    found = [
        each
        for each in found
        if each.strength >= Threshold.SURE_EVIDENCE or _gave_way_to_an_error(each.log, each.start)
    ]
    return sorted(found, key=lambda step: step.strength, reverse=True)


def _evidence(with_it: int, without: int) -> float:
    """Against all the requests that lack the line coming last by chance."""
    return math.lgamma(with_it + without + 1) - math.lgamma(with_it + 1) - math.lgamma(without + 1)


def _is_a_step(pattern: Pattern) -> bool:
    return pattern.part is Part.MESSAGE and not pattern.severity and pattern.count >= Threshold.FEWEST_STEPS


def _is_reworded(log: LogSummary, pattern: Pattern, since: float) -> bool:
    """A release changed the line's words, and the work goes on."""
    uses = Counter(word for each in log.messages for word in set(each.words))
    words = {word for word in pattern.words if uses[word] <= max(len(log.messages) / 2, 2)}
    newer = (each for each in log.messages if each.first >= since - log.second and _is_a_step(each))
    return any(2 * len(words.intersection(each.words)) > len(words) for each in newer if each is not pattern)


def _gave_way_to_an_error(log: LogSummary, start: float) -> bool:
    return any(
        each.severity >= Severity.ERROR
        and abs(each.first - start) <= Threshold.TIMEOUT
        and each.count >= Threshold.FEWEST_STEPS
        for each in log.messages
    )


def _by_count(
    service: ServiceAnalysis, log: LogSummary, callers: list[ServiceAnalysis], requests: Requests
) -> Iterator[SkippedStep]:
    """With or without ids: two lines belong together if they came equally often all along."""
    for pattern in _steps(log):
        stopped = log.end - pattern.last >= Threshold.SHORTEST_SILENCE
        if pattern.count < Threshold.ROUTINE_LINES or not stopped or pattern not in log.lines_of:
            continue
        # A caller's line that announces the call will do, if this service still does other work.
        working = log.traffic - log.traffic_until(pattern.last + Threshold.SKEW) >= Threshold.FEWEST_STEPS
        theirs = [
            (each, lead) for caller in callers * working for each in caller.summaries for lead in _steps(each)
        ]
        leads = [(log, lead) for lead in _steps(log)] + [pair for pair in theirs if not pair[1].status]
        found = next((pair for pair in leads if _goes_on_without(*pair, pattern)), None)
        if found and not _is_reworded(log, pattern, pattern.last):
            lead_log, lead = found
            without = lead.between(pattern.last + Threshold.SKEW, math.inf)
            since = [
                line for line in lead_log.lines_of.get(lead, []) if line.at > pattern.last + Threshold.SKEW
            ]
            start = lead.times[bisect_left(lead.times, pattern.last + Threshold.SKEW)]
            yield SkippedStep(
                service.name,
                log,
                log.lines_of[pattern][-1],
                start,
                lead.last,
                without,
                _evidence(pattern.count, without),
                tuple(requests.of(since)),
                lead_log is log,
            )


def _steps(log: LogSummary) -> list[Pattern]:
    whole = log.timed and log.coverage.status == "complete"
    return sorted(filter(_is_a_step, log.messages if whole else ()), key=lambda each: -each.count)[
        :_MOST_PATTERNS
    ]


def _goes_on_without(log: LogSummary, lead: Pattern, pattern: Pattern) -> bool:
    without = lead.between(pattern.last + Threshold.SKEW, log.end - Threshold.SKEW)
    current = log.end - lead.last < (log.end - pattern.last) / 2
    return current and without >= Threshold.FEWEST_STEPS * lead.stride and _in_step(lead, pattern)


def _in_step(lead: Pattern, pattern: Pattern) -> bool:
    """Closer than two unrelated lines of one rate would keep."""
    marks = [pattern.first + (pattern.last - pattern.first) * n / _CHECKS + 1 for n in range(1, _CHECKS + 1)]
    slack = max(lead.stride, pattern.stride) + (1 - Threshold.ALWAYS) * pattern.count / _CHECKS
    return all(
        abs(lead.between(start, end) - pattern.between(start, end)) <= slack
        for start, end in zip([-math.inf, *marks], marks, strict=False)
    )


class _Statement(NamedTuple):
    """Two lines with the same words may be told apart by the place in the code that they give."""

    log: LogSummary
    pattern: Pattern
    place: str

    @classmethod
    def of(cls, each: RequestLine) -> "_Statement":
        place = _PLACE.search(each.line.text, 0, 200)
        return cls(each.log, each.line.pattern, place[0] if place else "")


class _Loss(NamedTuple):
    statement: _Statement
    before: list[str]  # the requests that had it
    after: list[str]  # those like them that have not
    strength: float


def _by_request(
    services: Sequence[ServiceAnalysis], requests: Requests, graph: Graph
) -> Iterator[SkippedStep]:
    """Among the last lines: requests that have one line always had another, and now lack it."""
    logs = [log for each in services for log in each.summaries if log.timed and log.total]
    whole_since = {log: _whole_since(log) for log in logs}
    settled = max((log.end for log in logs), default=0) - Threshold.SKEW  # later ones may be in flight
    began = {each: lines[0].line.at for each, lines in requests.lines.items() if lines[-1].line.at < settled}
    written = {each: dict.fromkeys(map(_Statement.of, requests.lines[each])) for each in began}
    having: dict[_Statement, list[str]] = defaultdict(list)
    for request in sorted(began, key=began.__getitem__):
        for statement in written[request]:
            if began[request] >= whole_since[statement.log]:
                having[statement].append(request)
    losses: list[_Loss] = []
    for statement, holding in having.items():
        since, last = whole_since[statement.log], began[holding[-1]]
        moved = any(
            each.pattern is statement.pattern and began[seen[0]] > last for each, seen in having.items()
        )
        if len(holding) < Threshold.FEWEST_STEPS or moved or not _is_a_step(statement.pattern):
            continue
        leads = dict.fromkeys(lead for request in holding[-_MOST_REQUESTS:] for lead in written[request])
        alike = (having[lead] for lead in leads if lead in having)
        found = [
            _loss(statement, each[bisect_left(each, since, key=began.__getitem__) :], {*holding})
            for each in alike
        ]
        if any(found) and not _is_reworded(statement.log, statement.pattern, last):
            losses += filter(None, found)
    while losses:
        best = max(losses, key=lambda each: each.strength)
        after = set(best.after)
        together = [each for each in losses if 2 * len(after.intersection(each.after)) > len(each.after)]
        losses = [each for each in losses if each not in together]
        yield _where_it_stops(best, {each.statement for each in together}, requests, graph)


def _whole_since(log: LogSummary) -> float:
    """From when every line was kept."""
    if log.total <= TAIL and log.coverage.status == "complete":
        return -math.inf
    return max(log.lines[-min(TAIL, len(log.lines))].at, log.spans[-1].start) + Threshold.SKEW


def _loss(statement: _Statement, seen: list[str], holding: set[str]) -> _Loss | None:
    cut = next((index + 1 for index in reversed(range(len(seen))) if seen[index] in holding), 0)
    before, after = [each for each in seen[:cut] if each in holding], seen[cut:]
    if min(len(before), len(after)) < Threshold.FEWEST_STEPS or len(before) < Threshold.ALWAYS * cut:
        return None
    strength = _evidence(len(before), len(after))
    return _Loss(statement, before, after, strength) if strength >= Threshold.RISE_EVIDENCE else None


def _where_it_stops(loss: _Loss, lost: set[_Statement], requests: Requests, graph: Graph) -> SkippedStep:
    """The deepest service that the requests still reach, and that no longer writes all its lines."""
    healthy = requests.lines[loss.before[-1]]
    gone = [each for each in healthy if _Statement.of(each) in lost]
    reached = {each.service for request in loss.after for each in requests.lines[request]}
    short = [each for each in gone if each.service in reached]
    names = {each.service for each in short}
    deepest = [each for each in short if not graph.known or names.isdisjoint(graph.below(each.service))]
    first = (deepest or short or gone)[0]
    start, end = (requests.lines[loss.after[index]][0].line.at for index in (0, -1))
    service = first.service if short else _who_dropped_the_call(first, healthy, start, graph)
    return SkippedStep(
        service,
        first.log,
        first.line,
        start,
        end,
        len(loss.after),
        loss.strength,
        (*loss.after,),
        service in reached,
        frozenset(each.pattern for each in lost),
    )


def _who_dropped_the_call(first: RequestLine, healthy: list[RequestLine], start: float, graph: Graph) -> str:
    """The callee, if its caller still logs its side of the call and it still does other work."""
    callers = [each.service for each in healthy if first.service in graph.callees(each.service)]
    caller = min(callers, key=lambda name: len(graph.below(name)), default=first.service)
    working = first.log.traffic - first.log.traffic_until(start) >= Threshold.FEWEST_STEPS
    return first.service if callers.count(caller) > 1 and working else caller
