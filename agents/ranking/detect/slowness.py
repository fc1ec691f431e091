"""A duration, in a field or a message, that stepped up."""

import math
from collections.abc import Iterator
from itertools import accumulate
from statistics import median_low

from agents.parsing.durations import LoggedDuration, durations
from agents.parsing.patterns import Pattern
from agents.ranking.detect.rates import surprise
from agents.ranking.detect.signal import Signal
from agents.ranking.summary import LogSummary
from agents.ranking.weights import Threshold


def slowness(log: LogSummary) -> Iterator[Signal]:
    for pattern in log.messages:
        if len(pattern.durations) >= 2 * Threshold.FEWEST_DURATIONS:
            columns = range(median_low(len(found) for _, found in pattern.durations))
            for share in (Threshold.SLOW_SHARE, Threshold.SLOW_TAIL):
                if steps := [step for column in columns if (step := _step(log, pattern, column, share))]:
                    yield max(steps, key=lambda step: step.strength)
                    break
            else:
                yield from filter(None, [_steady(log, pattern)])


def _steady(log: LogSummary, pattern: Pattern) -> Signal | None:
    """How long the log's work takes of late. It may have been slow from the start, so that no step shows."""
    recent = [(at, found[0]) for at, found in pattern.durations[-Threshold.ROUTINE_LINES :]]
    typical, lines = _median([each for _, each in recent]), log.lines_of.get(pattern, [])
    work = pattern in log.routine and pattern.count >= Threshold.CHATTER_SHARE * log.traffic
    measured = len({each for _, each in recent}) > len(recent) / 2 and not _only_grows(recent)  # no setting
    current = log.traffic - log.traffic_until(pattern.last) < Threshold.NEW_ERROR_LINES
    if not (work and measured and current and lines) or typical.seconds < Threshold.NOTICEABLE_SECONDS:
        return None
    line = min(lines[-len(recent) :], key=lambda line: abs(_seconds(line.text, 0) - typical.seconds))
    return Signal(
        "steady_slowness",
        log,
        pattern.first,
        pattern.last,
        strength=typical.seconds,
        ongoing=True,
        conclusive=False,
        patterns=(pattern,),
        count=pattern.count,
        line=line,
        step=(typical, typical),
    )


def _seconds(text: str, column: int) -> float:
    found = durations(text)
    return found[column].seconds if column < len(found) else 0


def _step(log: LogSummary, pattern: Pattern, column: int, share: float) -> Signal | None:
    samples = [(at, found[column]) for at, found in pattern.durations if column < len(found)]
    opening = sorted(
        each.seconds
        for _, each in samples[: max(int(len(samples) * Threshold.USUAL_PART), Threshold.FEWEST_DURATIONS)]
    )
    limit = max(
        Threshold.SLOWDOWN * median_low(opening), opening[int(len(opening) * Threshold.USUAL_QUANTILE)]
    )
    slow = [each.seconds > max(limit, Threshold.NOTICEABLE_SECONDS) for _, each in samples]
    first, last = _slowest_run(slow, share)
    count, inside = last + 1 - first, sum(slow[first : last + 1])
    if min(first, inside) < Threshold.FEWEST_DURATIONS:
        return None
    strength = surprise(inside, sum(slow[: last + 1]), count / (last + 1))
    before = _median([each for _, each in samples[:first]])
    after = _median(
        [each for (_, each), is_slow in zip(samples[first : last + 1], slow[first:], strict=False) if is_slow]
    )
    rise = after.seconds / before.seconds if before.seconds else math.inf
    if strength < Threshold.RISE_EVIDENCE or rise < Threshold.SLOWDOWN or _only_grows(samples):
        return None
    start, end = samples[first][0], samples[last][0]
    slow_lines = [
        line
        for line in log.lines_of.get(pattern, [])
        if start - log.second <= line.at and _seconds(line.text, column) > limit
    ]
    grave = rise >= Threshold.SURE_SLOWDOWN and after.seconds >= Threshold.SURE_SECONDS
    if not slow_lines or (share < Threshold.SLOW_SHARE and not grave):
        return None
    over = (len(samples) - 1 - last) * inside / count >= Threshold.STOPPED_EVIDENCE
    return Signal(
        "slowness",
        log,
        start,
        end,
        strength,
        ongoing=not over or _lingers([each.seconds > after.seconds / 2 for _, each in samples], first, last),
        conclusive=grave and share >= Threshold.SLOW_SHARE and strength >= Threshold.SURE_EVIDENCE,
        patterns=(pattern,),
        count=max(round(pattern.between(start, end) * inside / count), inside),
        rise=rise,
        line=min(slow_lines, key=lambda line: abs(_seconds(line.text, column) - after.seconds)),
        step=(before, after),
    )


def _lingers(as_slow: list[bool], first: int, last: int) -> bool:
    """A slowdown that has shrunk to some of the requests is not over."""
    before, recent = as_slow[:first], as_slow[(last + 1 + len(as_slow)) // 2 :]
    evidence = surprise(sum(recent), sum(recent) + sum(before), len(recent) / (len(recent) + len(before)))
    return sum(recent) >= Threshold.FEWEST_DURATIONS and evidence >= Threshold.STOPPED_EVIDENCE


def _slowest_run(slow: list[bool], share: float) -> tuple[int, int]:
    """The latest run in which slow lines most exceed their least share."""
    balance = [0.0, *accumulate(each - share for each in slow)]
    runs, lowest = [(0.0, 0, 0)], 0
    for index, level in enumerate(balance):
        lowest = index if level <= balance[lowest] else lowest
        runs.append((level - balance[lowest], lowest, index - 1))
    _, first, last = max(runs)
    return first, last


def _median(found: list[LoggedDuration]) -> LoggedDuration:
    return sorted(found, key=lambda each: each.seconds)[len(found) // 2]


def _only_grows(samples: list[tuple[float, LoggedDuration]]) -> bool:
    """An uptime or a running total does; the time that work takes goes up and down."""
    seconds = [each.seconds for _, each in samples]
    return seconds == sorted(seconds) and len(set(seconds)) > len(seconds) / 2
