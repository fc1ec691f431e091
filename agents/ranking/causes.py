"""Rank what happened shortly before the onset, in a log that has a baseline."""

import math
import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from dataclasses import dataclass
from functools import partial

from agents.parsing.patterns import Pattern
from agents.parsing.severity import Severity, severity_of_words
from agents.parsing.tracebacks import Part
from agents.parsing.words import stems
from agents.ranking.episodes import Candidate, episodes, times_before
from agents.ranking.excerpt import key_line
from agents.ranking.grouping import LogLine
from agents.ranking.summary import LogSummary
from infra.core.times import format_duration

# Points. A suspect gets them for each sign of being the cause, and loses them with distance from the onset.
_FOR_BEING_NEW = 2.0
_FOR_NEW_WORDS = 4.0
_FOR_SEVERITY = {Severity.NONE: 0.0, Severity.WARNING: 0.7, Severity.ERROR: 0.9, Severity.FATAL: 1.5}
_FOR_A_CHANGE = 1.0
_FOR_RUNNING_OUT = 1.2
_FOR_SHARED_WORDS = 2.5  # with the alert or the flood
_FOR_RECURRING = 2.0  # with the flood and only then, as in a crash loop
PLAUSIBLE = 2.0
LIKELY = 4.5
BEYOND_DOUBT = 10.0

_CHANGE = re.compile(
    r"(?i)\b(?:deploy|roll(?:out|ing|ed)|releas|upgrad|migrat|re(?:load|start|creat|config)|appl(?:y|ied)"
    r"|start(?:ing|ed)|stopp|shut|terminat|signal|evict|drain|failover|promot|scal(?:ed|ing)|chang|updat"
    r"|switch|(?:dis|en)abl|revok|delet|config)"
)
_RUNNING_OUT = re.compile(
    r"(?i)memory|\boom|\bheap|\bdisk|no space|quota|exhaust|exceed|too many|\bmax|\bfull\b|\bleak|deadlock"
    r"|\bkill|expired|capacity"
)


@dataclass(frozen=True)
class Onset:
    at: float
    until: float  # infinite while the trouble goes on
    early: float  # by how much the trouble may have begun before it left a line
    late: float  # by how much it may have begun after `at`
    words: frozenset[str]  # of the alert and the flood
    flooding: frozenset[Pattern]
    event: str


class _Vocabulary:
    """For each word, the times at which patterns that use it first appeared."""

    def __init__(self, logs: list[LogSummary], flooding: frozenset[Pattern]) -> None:
        self._uses: dict[str, list[float]] = defaultdict(list)
        for log in logs:
            for pattern, lines in log.lines_of.items():
                if pattern.part is not Part.FRAME and (
                    pattern not in flooding or pattern.count > log.total / 2
                ):
                    for stem in stems(lines[0].text):
                        self._uses[stem].append(pattern.first)
        for times in self._uses.values():
            times.sort()

    def own_words(self, lines: list[LogLine], margin: float) -> set[str]:
        """Those that no line used before these, and few after."""
        start = min(line.pattern.first for line in lines) - margin
        end = lines[-1].at + margin
        return {
            stem
            for line in lines
            for stem in stems(line.text)
            if not bisect_left(uses := self._uses[stem], start) and len(uses) - bisect_right(uses, end) < 2
        }


def suspects(logs: list[LogSummary], onset: Onset) -> list[tuple[float, Candidate]]:
    """With their scores, the likeliest first."""
    vocabulary = _Vocabulary(logs, onset.flooding)
    scored = []
    for log in logs:
        stands_out = partial(_stands_out, log, onset)
        for lines in episodes(log, stands_out):
            rare = [line for line in lines if line.pattern.part is not Part.FRAME and stands_out(line)]
            if any(line.pattern in onset.flooding for line in lines) and not any(map(_says_something, rare)):
                continue  # a traceback of the flood itself
            if rare and (closeness := _closeness(log, rare, onset)) > -8:
                key = key_line(lines, among=rare)
                score = closeness + _suspicion(log, rare[:40], key, onset, vocabulary)
                scored.append((score, Candidate(log, lines, key, _why(log, key, onset), "other")))
    return sorted(scored, key=lambda pair: pair[0], reverse=True)


def _stands_out(log: LogSummary, onset: Onset, line: LogLine) -> bool:
    """Seldom seen in the baseline, or only towards its end."""
    pattern = line.pattern
    if pattern in onset.flooding:
        return False
    seldom = pattern.between(-math.inf, onset.at) <= min(2 + log.total / 5000, 8)
    return seldom or log.elapsed(pattern.first) > 0.7 * log.elapsed(onset.at)


def _says_something(line: LogLine) -> bool:
    return line.pattern.part in (Part.MESSAGE, Part.RAISED)


def _closeness(log: LogSummary, lines: list[LogLine], onset: Onset) -> float:
    scale = max(5 * log.second, onset.early)
    late = lines[0].at - onset.at - onset.late - log.second  # many stamps have whole seconds only
    if late > 0:
        return -2 - 1.5 * math.log1p(late / scale)
    return -1.2 * math.log1p(max(onset.at - lines[-1].at, 0) / scale)


def _suspicion(
    log: LogSummary, lines: list[LogLine], key: LogLine, onset: Onset, vocabulary: _Vocabulary
) -> float:
    own_words = vocabulary.own_words(lines, 2 * log.second)
    # A new mix of familiar words is mostly the long tail of routine, however alarming it sounds.
    strangeness = min(len(own_words) / 4, 1)
    newness = max(1 / (1 + times_before(log, line)) for line in lines)
    variety = len({line.pattern for line in lines if line.pattern.part is not Part.DETAIL})
    shared = len(own_words & onset.words)
    score = (
        _FOR_BEING_NEW * newness + _FOR_NEW_WORDS * strangeness + _FOR_SHARED_WORDS * shared / (shared + 1)
    )
    signs = _alarm(lines) + _recurrence(log, key, onset) + 0.7 * math.log(min(variety, 6) or 1)
    # At the start of a log, everything is new.
    warmth = min(4 * log.elapsed(lines[0].at) / (log.elapsed(onset.at) or 1), 1)
    return (score + signs * (0.3 + 0.7 * strangeness)) * warmth


def _alarm(lines: list[LogLine]) -> float:
    texts = [line.text[:600] for line in lines]
    severity = max(*(line.pattern.severity for line in lines), *map(severity_of_words, texts))
    changed, ran_out = any(map(_CHANGE.search, texts)), any(map(_RUNNING_OUT.search, texts))
    return _FOR_SEVERITY[severity] + _FOR_A_CHANGE * changed + _FOR_RUNNING_OUT * ran_out


def _recurrence(log: LogSummary, key: LogLine, onset: Onset) -> float:
    if key.pattern.last > onset.until + 60 * log.second:
        return -_FOR_RECURRING  # it also happens with no harm done
    return _FOR_RECURRING * (not times_before(log, key) and key.pattern.between(onset.at, onset.until) >= 3)


def _why(log: LogSummary, key: LogLine, onset: Onset) -> str:
    kind = "rare" if times_before(log, key) else "new"
    lead = onset.at - key.at
    if abs(lead) < 1:
        return f"{kind}, just as {onset.event}"
    distance = format_duration(abs(lead)) if log.timed else f"{abs(lead):,.0f} line{'s' * (abs(lead) >= 2)}"
    return f"{kind}, {distance} {'before' if lead > 0 else 'after'} {onset.event}"
