"""Find the flood: patterns whose rate rose far beyond chance, and the moment when they did."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from agents.parsing.patterns import Pattern
from agents.parsing.severity import Severity
from agents.parsing.tracebacks import Part
from agents.ranking.summary import LogSummary

_WEIGHT = {Severity.NONE: 0.1, Severity.WARNING: 0.6, Severity.ERROR: 1.0, Severity.FATAL: 1.0}
_CONVINCING = 6.0  # nats of evidence, beyond what the best stretch of a steady pattern gets by luck
_LEAST_RISE = 2.0


@dataclass(frozen=True)
class Surge:
    log: LogSummary
    pattern: Pattern
    start: float
    end: float
    count: int
    rise: float  # its rate, as a multiple of the rate before; infinite for a new pattern
    evidence: float
    ongoing: bool
    looping: bool  # it comes at long, even intervals, as a crash does under a supervisor

    @property
    def weight(self) -> float:
        return self.count * _WEIGHT[self.pattern.severity]

    @property
    def gap(self) -> float:
        return (self.log.elapsed(self.end) - self.log.elapsed(self.start)) / self.count


@dataclass(frozen=True)
class Flood:
    surges: list[Surge]  # the heaviest first
    onset: float

    @property
    def lead(self) -> Surge:
        return self.surges[0]


def find_surges(log: LogSummary) -> list[Surge]:
    patterns = [
        pattern
        for pattern in log.patterns
        if pattern.part in (Part.MESSAGE, Part.RAISED)
        and pattern.count >= (3 if pattern.severity else max(10, log.total / 500))
    ]
    return [surge for pattern in patterns if (surge := _surge(log, pattern))]


def find_flood(surges: list[Surge], *, trouble: bool = True) -> Flood | None:
    """The heaviest group of surges that overlap. One that goes on comes before one that has ended."""
    leads = [surge for surge in surges if surge.pattern.severity or not trouble]
    for lead in sorted(leads, key=lambda surge: (surge.ongoing, surge.weight), reverse=True)[:20]:
        group = [surge for surge in surges if surge is not lead and _belongs_with(lead, surge)]
        group = [lead, *sorted(group, key=lambda surge: surge.weight, reverse=True)]
        if _is_convincing([surge for surge in group if surge.ongoing == lead.ongoing and surge in leads]):
            group = _without_crash_loop(group)
            return Flood(group, _onset(group))
    return None


def _onset(group: list[Surge]) -> float:
    """A new line dates the flood exactly; a change of rate does so only to within a few of its lines."""
    first_new = min((surge.start for surge in group if surge.rise == math.inf), default=math.inf)
    earlier = [surge.start for surge in group if surge.start + 8 * surge.gap < first_new]
    return min(earlier, default=first_new)


def _without_crash_loop(group: list[Surge]) -> list[Surge]:
    """A loop that began before the rest of the flood may be its cause."""
    others = [surge for surge in group if not surge.looping]
    if not any(surge.pattern.severity for surge in others):
        return group
    onset = min(surge.start for surge in others)
    group = [surge for surge in group if not surge.looping or surge.start > onset + surge.log.second]
    return sorted(group, key=lambda surge: (surge.ongoing, surge.weight), reverse=True)


def _is_convincing(group: list[Surge]) -> bool:
    """Among hundreds of rare patterns, a few always bunch by chance; they are then a tiny part of the log."""
    lead, count = group[0], sum(surge.count for surge in group)
    slight = count < lead.log.traffic(lead.start, lead.end) / 40
    needed = 3 * _CONVINCING if slight else 0.7 * _CONVINCING
    return count >= (5 if lead.ongoing else 8) and sum(surge.evidence for surge in group) >= needed


def _belongs_with(lead: Surge, other: Surge) -> bool:
    if other.count < lead.count / 4 and (other.count < 50 or other.count < lead.count / 50):
        return False  # rare enough to be the cause, as in a crash loop
    if abs(other.start - lead.start) <= 4 * (lead.gap + other.gap) + 10 * lead.log.second:
        return other.ongoing == lead.ongoing or other.evidence >= _CONVINCING
    overlaps = other.start <= lead.end and other.end >= lead.start
    return overlaps and other.evidence >= _CONVINCING and other.pattern.severity > Severity.NONE


def _surge(log: LogSummary, pattern: Pattern) -> Surge | None:
    times: Sequence[float] = pattern.times
    if len(log.spans) > 1:
        times = list(filter(log.covers, times))
        offsets = list(map(log.elapsed, times))
    else:
        times = times[bisect_left(times, log.spans[0].start) :]
        offsets = [at - log.spans[0].start for at in times]
    if len(times) < 3 or log.duration <= 0:
        return None
    first, last = _whole_rise(offsets, log.duration)
    ongoing = _goes_on(offsets[first : last + 1], log.duration, log.second)
    count = last - first + 1
    length = (log.duration if ongoing else offsets[last]) - offsets[first]
    length = max(length * (count + 1) / count, log.duration / 200)
    new = pattern.first >= times[first] - 5 * log.second or (first == 0 and pattern.stride > 1)
    # It must stand out from the whole log, and from the part before it: a fall in routine is no rise.
    overall = _surprise(count, len(times), length / log.duration)
    from_before = _surprise(count, first + count, length / (offsets[first] + length))
    evidence = pattern.stride**0.5 * min(overall, from_before)
    evidence -= (0 if new and ongoing else 4.5) + min(math.log(len(log.patterns)) / 2, 2.5)
    rise = math.inf if first == 0 else count / length * offsets[first] / first
    if evidence <= 0 or rise < _LEAST_RISE or (count < len(times) / 3 and not (ongoing and rise > 10)):
        return None
    if first and not _outgrew_traffic(log, pattern, times[first], times[last]):
        return None
    start = pattern.first if new else times[first]
    total = min(count * pattern.stride, pattern.count)
    return Surge(
        log, pattern, start, times[last], total, rise, evidence, ongoing, _loops(times[first : last + 1], log)
    )


def _whole_rise(offsets: list[float], duration: float) -> tuple[int, int]:
    """The densest stretch, with any slower build-up before it and any lingering after it."""
    first, last = _densest(offsets, duration)
    if first >= 5:
        earlier, until = _densest(offsets[:first], offsets[first])
        share = (offsets[first] - offsets[earlier]) / (offsets[first] or 1)
        if until >= first - 2 and _surprise(first - earlier, first, share) > 12:
            first = earlier
    after, remaining = len(offsets) - 1 - last, duration - offsets[last]
    if after >= 5 and after * offsets[first] > 4 * (first + 1) * remaining:
        last = len(offsets) - 1
    return first, last


def _densest(offsets: list[float], duration: float) -> tuple[int, int]:
    """Kadane's scan for the stretch that most exceeds a rate; then again, with the rate best at parting
    the stretch from the rest (their logarithmic mean, by maximum likelihood)."""
    rate = len(offsets) / (duration or 1)
    for _ in range(2):
        best, first, last, score, start, previous = 0.0, 0, 0, 0.0, 0, 0.0
        for index, offset in enumerate(offsets):
            score -= rate * (offset - previous)
            if score <= 0:
                score, start = 0.0, index
            score, previous = score + 1, offset
            if score > best:
                best, first, last = score, start, index
        length = max(offsets[last] - offsets[first], duration / 200, 1e-6)
        inside = (last - first + 1) / length
        outside = (len(offsets) - (last - first)) / max(duration - length, 1e-6)
        if inside < 2 * outside:
            break
        rate = (inside - outside) / math.log(inside / outside)
    return first, last


def _surprise(inside: int, total: int, share: float) -> float:
    """The log-likelihood ratio against a steady rate, for `inside` events in that `share` of the time."""
    if not 0 < share < inside / total:
        return 0.0
    outside = total - inside
    rest = outside * math.log(outside / total / (1 - share)) if outside else 0.0
    return inside * math.log(inside / total / share) + rest


def _goes_on(offsets: list[float], duration: float, second: float) -> bool:
    """The silence since the last one is no longer than those within the surge."""
    gaps = [later - earlier for earlier, later in pairwise(offsets[-200:])] or [0.0]
    usual = max(5 * sum(gaps) / len(gaps), 1.5 * max(gaps), min(30 * second, duration / 50))
    return duration - offsets[-1] <= min(usual, duration / 4)


def _loops(times: Sequence[float], log: LogSummary) -> bool:
    gaps = [later - earlier for earlier, later in pairwise(times[:60])]
    if len(gaps) < 2 or min(gaps) < 25 * log.second:
        return False
    return all(max(pair) < 2.2 * min(pair) for pair in pairwise(gaps))


def _outgrew_traffic(log: LogSummary, pattern: Pattern, start: float, end: float) -> bool:
    """Twice the errors in twice the requests is no flood."""
    before = (log.spans[0].start, start - 1e-3)
    share_before = log.count(pattern, *before) / max(log.traffic(*before), 1)
    return log.count(pattern, start, end) / max(log.traffic(start, end), 1) >= 1.7 * share_before
