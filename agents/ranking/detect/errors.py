"""Errors that are new or rose, errors that fill the log, and a first error in a clean log."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from statistics import median

from agents.parsing.patterns import Pattern
from agents.parsing.severity import Severity, declared_level, severity_of_words
from agents.parsing.tracebacks import Part
from agents.parsing.words import word_set, words_of
from agents.ranking.detect.rates import longest_pause, steepest_fall, steepest_rise, surprise
from agents.ranking.detect.signal import Signal
from agents.ranking.summary import LogSummary
from agents.ranking.weights import Threshold

_MOST_POINTS = 2048  # of one series
_MOST_BURSTS = 4
_RETRY_WORDS = word_set("retry retries attempt backoff reconnect connect connection connecting unreachable")
_RECENT = 0.2  # of the log, in which steady errors are measured


def risen_errors(log: LogSummary) -> Iterator[Signal]:
    for patterns in _series(log) if log.ran_a_while else ():
        yield from _Series.of(log, patterns).signals()


def steady_errors(log: LogSummary) -> Iterator[Signal]:
    """They may be older than the log, so no rise shows. Warnings count only where they fill it."""
    errors = [pattern for pattern in log.routine if pattern.severity >= Severity.ERROR]
    since = max(min((1 - _RECENT) * log.traffic, log.traffic - Threshold.ROUTINE_LINES), 0)
    if log.has_baseline and (signal := _steady(log, errors or _failures_as_warnings(log), since)):
        outage = bool(errors) and signal.share >= Threshold.MOSTLY_ERRORS
        yield replace(signal, conclusive=outage)
        if outage:
            return
    repeated = [each for each in log.messages if each.count >= Threshold.FEWEST_ERRORS and each.status < 300]
    retries = [pattern for pattern in repeated if _is_a_retry(pattern)]
    complaints = [pattern for pattern in repeated if pattern in retries or _complains(log, pattern)]
    signal = _steady(log, complaints, max(log.traffic - Threshold.LAST_LINES, 0) if retries else 0)
    if signal and signal.share >= Threshold.NO_OTHER_WORK:
        stuck = signal.end - signal.start >= Threshold.SHORTEST_SILENCE * log.second
        # One that is logged as routine shows trouble only once there is little else.
        futile = [each for each in signal.patterns if each in retries]
        many = sum(each.count for each in futile) >= max(
            Threshold.BUSY_LINES, Threshold.MOSTLY_ERRORS * log.traffic
        )
        yield replace(signal, conclusive=stuck and (many or any(each.severity for each in futile)))


def _failures_as_warnings(log: LogSummary) -> list[Pattern]:
    return [
        each
        for each in log.routine
        if _complains(log, each) and severity_of_words(log.lines_of[each][0].head) >= Severity.ERROR
    ]


def _steady(log: LogSummary, errors: list[Pattern], since: float) -> Signal | None:
    """Their share of the messages after the first `since`."""
    recent = [(at, lines) for at, lines in log.occurrences(errors) if log.traffic_until(at) > since]
    count = sum(lines for _, lines in recent)
    if count < Threshold.FEWEST_ERRORS:
        return None
    share = min(count / (log.traffic - since), 1)
    after = log.traffic - log.traffic_until(recent[-1][0])
    errors = [pattern for pattern in errors if pattern.last >= recent[0][0]]
    return Signal(
        "steady_errors",
        log,
        min(pattern.first for pattern in errors),
        recent[-1][0],
        strength=count * share,
        ongoing=after * share < 2 * Threshold.STOPPED_EVIDENCE,
        conclusive=False,
        patterns=tuple(sorted(errors, key=lambda pattern: (pattern.first, pattern.words))),
        count=sum(pattern.count for pattern in errors),
        share=share,
    )


def _is_a_retry(pattern: Pattern) -> bool:
    """Of a request or a connection, which a program may report at any level."""
    words = words_of(b" ".join(pattern.words).decode())
    waits = "waiting" in words and not words.isdisjoint(("attempt", "ready", "available"))
    return waits or bool(words & {"retrying", "reconnecting"} or (pattern.severity and words & _RETRY_WORDS))


def new_error(log: LogSummary) -> Iterator[Signal]:
    """In a log with little traffic and hardly any errors, one just before an alert is what set it off."""
    errors = [pattern for pattern in log.patterns if _is_error(pattern)]
    yield from _first_of(log, errors) or _last_warning(log)


def _last_warning(log: LogSummary) -> list[Signal]:
    """Much infrastructure reports an outage once, as a warning, and then has little more to say."""
    since, few = log.end - Threshold.NEW_ERROR_SECONDS * log.second, log.traffic - Threshold.ROUTINE_LINES
    new = [
        each for each in log.messages if each.first >= since and log.traffic_until(each.first) > max(few, 0)
    ]
    sparse = log.ran_a_while and log.traffic - log.traffic_until(since) <= Threshold.NEW_ERROR_LINES
    warnings = [
        each for each in new if sparse and each.severity is Severity.WARNING and _complains(log, each)
    ]
    return _first_of(log, warnings)


def _first_of(log: LogSummary, errors: list[Pattern]) -> list[Signal]:
    last = max((pattern.last for pattern in errors), default=-math.inf)
    after = log.traffic - log.traffic_until(last)
    if log.end - last > Threshold.NEW_ERROR_SECONDS * log.second or after > Threshold.NEW_ERROR_LINES:
        return []
    since = last - Threshold.ONE_EPISODE * log.second
    new = [pattern for pattern in errors if pattern.last >= since and pattern.between(-math.inf, since) <= 1]
    earlier = [pattern for pattern in errors if pattern.first < since and pattern.part is Part.MESSAGE]
    if new and len(earlier) <= Threshold.CLEAN_LOG_ERRORS:
        start = min(pattern.first if pattern.first >= since else pattern.last for pattern in new)
        strength = math.log((log.traffic + 1) / (after + 1))
        count = max(pattern.count for pattern in new)
        return [
            Signal("new_error", log, start, last, strength, True, False, tuple(new), count, rise=math.inf)
        ]
    return []


def _is_error(pattern: Pattern) -> bool:
    return pattern.severity >= Severity.ERROR and pattern.part in (Part.MESSAGE, Part.RAISED)


def _complains(log: LogSummary, pattern: Pattern) -> bool:
    """Many a warning is only advice, such as a deprecation."""
    examples = log.lines_of.get(pattern, []) if pattern.severity and not pattern.status else []
    return any(
        severity_of_words(line.head) and declared_level(line.text) is not Severity.NONE
        for line in examples[:1]
    )


def _series(log: LogSummary) -> Iterator[list[Pattern]]:
    """Each pattern by itself; then together, those over which one fault may be spread thinly."""
    pools: dict[int, list[Pattern]] = defaultdict(list)
    for pattern in log.patterns:
        if pattern.part not in (Part.MESSAGE, Part.RAISED):
            continue
        troubled = pattern.severity or pattern.part is Part.RAISED
        if pattern.count >= Threshold.FEWEST_ERRORS and (troubled or _is_new_chatter(log, pattern)):
            yield [pattern]
        if pattern.status >= 400:
            pools[min(pattern.status, 500)].append(pattern)
        elif (
            _is_error(pattern)
            and pattern.part is Part.MESSAGE
            and pattern.count < 2 * Threshold.FEWEST_ERRORS
        ):
            pools[0].append(pattern)
    yield from (pool for pool in pools.values() if len(pool) > 1)


def _is_new_chatter(log: LogSummary, pattern: Pattern) -> bool:
    before = log.traffic_until(pattern.first)
    least = max(Threshold.ROUTINE_LINES, Threshold.CHATTER_SHARE * (log.traffic - before))
    return (
        log.has_baseline
        and not pattern.status
        and before > Threshold.ROUTINE_SPREAD * log.traffic
        and pattern.count >= least
    )


@dataclass(frozen=True)
class _Series:
    """The occurrences of some patterns, on two axes. Each axis has one more item, for the log's end."""

    log: LogSummary
    patterns: list[Pattern]
    stride: int  # the lines that each occurrence stands for
    times: list[float]
    offsets: list[float]  # how many messages came before
    elapsed: list[float]  # how much time

    @classmethod
    def of(cls, log: LogSummary, patterns: list[Pattern]) -> "_Series":
        found = log.occurrences(patterns)
        stride = max(*(pattern.stride for pattern in patterns), math.ceil(len(found) / _MOST_POINTS))
        times, lines = [], 0
        for at, each in found:
            if (lines := lines + each) >= stride:
                times.append(at)
                lines -= stride
        offsets = [*map(log.traffic_until, times), log.traffic]
        return cls(log, patterns, stride, times, list(offsets), list(map(log.elapsed, (*times, log.end))))

    def signals(self, bursts: int = _MOST_BURSTS) -> Iterator[Signal]:
        """A burst that ended is cut out and the rest searched again, so that it cannot hide a later one."""
        if len(self.times) < Threshold.FEWEST_ERRORS or not bursts:
            return
        first, evidence = steepest_rise(self.offsets[:-1], self.offsets[-1])
        first = first if evidence >= Threshold.STOPPED_EVIDENCE else 0
        last = self._last_of_burst(first)
        if last is None:
            yield from self._signal(first, len(self.times) - 1, ongoing=True)
            return
        first = steepest_rise(self.offsets[: last + 1], self.offsets[last])[0] if first else 0
        yield from self._signal(first, last, ongoing=False)
        later = self._without(first, last).signals(bursts - 1)
        yield from (signal for signal in later if signal.end > self.times[last])

    def _without(self, first: int, last: int) -> "_Series":
        def cut(axis: list[float]) -> list[float]:
            return [*axis[:first], *(each - axis[last] + axis[first] for each in axis[last + 1 :])]

        times = self.times[:first] + self.times[last + 1 :]
        return replace(self, times=times, offsets=cut(self.offsets), elapsed=cut(self.elapsed))

    def _last_of_burst(self, first: int) -> int | None:
        """None while it goes on: recovery takes normal traffic, for longer than the burst's own pauses."""
        (*offsets, traffic), (*elapsed, duration) = self.offsets[first:], self.elapsed[first:]
        last, evidence = steepest_fall(offsets, traffic)
        since, left = traffic - offsets[last], len(offsets) - 1 - last
        thinned = left * Threshold.LEAST_RISE**2 < since * (last + 1) / (offsets[last] - offsets[0] + 1)
        outlasted = since > max(
            Threshold.LEAST_RISE * longest_pause(offsets[: last + 1]), Threshold.LINES_TO_SURVIVE
        ) and duration - elapsed[last] > longest_pause(elapsed[: last + 1])
        # A flood that opens with a clump thins out too, but not to what was usual before it.
        usual = (first + 1) / (offsets[0] + 1) * since
        subsided = left <= max(Threshold.LEAST_RISE * usual, last + 1)
        if evidence >= Threshold.STOPPED_EVIDENCE and thinned and subsided and outlasted:
            return first + last
        stale = self.log.timed and self.log.end - self.times[-1] > Threshold.LONGEST_PAUSE
        pace = median([later - earlier for earlier, later in pairwise(offsets)] or [1])
        missed = (traffic - offsets[-1]) / max(pace, 1)
        return len(self.times) - 1 if stale and missed >= Threshold.STOPPED_EVIDENCE else None

    def _signal(self, first: int, last: int, ongoing: bool) -> Iterator[Signal]:
        log, traffic, total, count = self.log, self.offsets[-1], len(self.times), last + 1 - first
        length = (self.offsets[-1 if ongoing else last] - self.offsets[first] + 1) * (1 + 1 / count)
        if count < Threshold.FEWEST_ERRORS or length >= traffic:
            return
        strength = surprise(count, total, length / traffic) * math.sqrt(self.stride)
        share = min(count * self.stride / length, 1)
        rise = _ratio(count, length, total, traffic)
        # When other traffic falls away, a steady error takes more of the log without having risen.
        rise_in_time = _ratio(count, self.elapsed[last] - self.elapsed[first], total, self.elapsed[-1])
        # Few of the rare patterns are errors that never came before and keep coming.
        persistent = (
            ongoing and not first and count >= 2 * Threshold.FEWEST_ERRORS and len(self.patterns) == 1
        )
        slight = share < Threshold.SLIGHT_SHARE and not (persistent and _is_error(self.patterns[0]))
        needed = Threshold.SURE_EVIDENCE if slight else Threshold.RISE_EVIDENCE
        if strength < needed or min(rise, rise_in_time) < Threshold.LEAST_RISE:
            return
        start, end = self.times[first], self.times[last]
        members = tuple(each for each in self.patterns if each.between(start, end))
        if len(members) > 1:  # without those that only went on as ever
            members = tuple(
                each for each in members if each.between(start, end) > each.count * length / traffic
            )
        if not members or (
            end - start < Threshold.SHORTEST_BURST * log.second and count < Threshold.ROUTINE_LINES
        ):
            return
        if not any(each.between(-math.inf, start - log.second) for each in members):
            start = min(each.first for each in members)  # which may not be among the times that were kept
        loud = share >= (Threshold.NEW_WARNING_SHARE if rise == math.inf else Threshold.WARNING_SHARE)
        serious = any(_is_error(each) or (loud and _complains(log, each)) for each in members)
        conclusive = serious and log.has_baseline and strength >= Threshold.SURE_EVIDENCE
        lines = min(count * self.stride, sum(pattern.count for pattern in members))
        yield Signal("errors", log, start, end, strength, ongoing, conclusive, members, lines, share, rise)


def _ratio(inside: int, length: float, total: int, whole: float) -> float:
    """The rate in a part, as a multiple of that in the rest."""
    return inside * (whole - length) / ((total - inside) * length) if total > inside and length else math.inf
