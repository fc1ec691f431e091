"""A busy log that stopped, or whose main work did while its heartbeats went on."""

import math
from collections.abc import Iterator, Sequence

from agents.parsing.patterns import Pattern
from agents.parsing.severity import Severity
from agents.parsing.words import START_WORDS, word_set, words_of
from agents.ranking.detect.rates import longest_pause
from agents.ranking.detect.signal import Signal
from agents.ranking.summary import LogSummary
from agents.ranking.weights import Threshold

_SHUTDOWN_WORDS = word_set("shutdown shutting sigterm sigint")
_WARM_UP = 0.05  # of the lines; a server may idle long before its first traffic


def silence(log: LogSummary) -> Iterator[Signal]:
    until = max(log.watched_until or log.end, log.end)
    signal = (_stopped(log, log.messages, until) or _work_stopped(log)) if log.has_baseline else None
    if signal := signal or _shut_down(log, until):
        yield signal


def _work_stopped(log: LogSummary) -> Signal | None:
    overdue = [each for each in log.work if _is_overdue(log, each)]
    probes = sum(each.between(-math.inf, math.inf) for each in log.routine.difference(log.work))
    most = sum(pattern.count for pattern in overdue) > (log.traffic - probes) / 2
    return _stopped(log, overdue, log.end) if overdue and most else None


def _shut_down(log: LogSummary, until: float) -> Signal | None:
    """It is down as soon as it says so, before any silence could show."""
    for line in reversed(log.lines[-Threshold.LAST_LINES :]):
        words = words_of(line.text)
        if line.pattern in log.routine or line.pattern.status or words & START_WORDS:
            break
        if words & _SHUTDOWN_WORDS:
            return Signal("silence", log, line.at, until, Threshold.CERTAIN, True, False, line=line)
    return None


def _is_overdue(log: LogSummary, pattern: Pattern) -> bool:
    quiet = log.elapsed(log.end) - log.elapsed(pattern.last)
    if pattern.severity >= Severity.ERROR or quiet < Threshold.SHORTEST_SILENCE * log.second:
        return False
    return quiet > Threshold.SILENCE_GAPS * _longest_pause([log.elapsed(at) for at in pattern.times])


def _stopped(log: LogSummary, patterns: list[Pattern], until: float) -> Signal | None:
    last = max(patterns, key=lambda pattern: pattern.last)
    quiet = until - last.last
    if quiet < Threshold.SHORTEST_SILENCE * log.second:
        return None
    found = log.occurrences(patterns)
    found = found[int(len(found) * _WARM_UP) :]
    times = [log.elapsed(at) for at, _ in found]
    active = times[-1] - times[0] if times else 0
    if active <= 0 or quiet < Threshold.SILENCE_GAPS * _longest_pause(times):
        return None
    missed = quiet * sum(lines for _, lines in found) / active
    if missed < Threshold.MISSED_LINES:
        return None
    everything = patterns is log.messages
    # Work also just runs out, so where other lines go on, it takes an error at that moment to be sure.
    failed = any(
        each.severity >= Severity.ERROR
        and abs(each.first - last.last) <= Threshold.SHORTEST_SILENCE * log.second
        for each in log.patterns
    )
    conclusive = quiet >= Threshold.SURE_SILENCE * log.second and (everything or failed)
    stopped = () if everything else tuple(sorted(patterns, key=lambda pattern: -pattern.count))
    return Signal("silence", log, last.last, until, missed, True, conclusive, stopped)


def _longest_pause(times: Sequence[float]) -> float:
    return longest_pause(times[int(len(times) * _WARM_UP) :])
