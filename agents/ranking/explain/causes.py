"""Rare lines from before the onset. Being near is not enough: a busy log always has a rare line near."""

import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from agents.parsing.patterns import Pattern
from agents.parsing.severity import Severity, declared_level, severity_of_words
from agents.parsing.tracebacks import Part
from agents.parsing.words import CHANGE_WORDS, LIMIT_WORDS, RELOAD_WORDS, STOP_WORDS, stems, words_of
from agents.ranking.events import events, key_line
from agents.ranking.explain.candidate import Candidate, distance
from agents.ranking.explain.floods import is_access_line, is_passed_on
from agents.ranking.group import LogLine
from agents.ranking.summary import LogSummary
from agents.ranking.weights import Threshold, Weight

_RELOADS = {"hup", "sighup", "reload", "reloading", "reloaded", "reconfiguring"}
_LEVELS = stems("fatal critical severe error warning warn")  # two lines share these by chance
_MOST_LINES = 40  # of one event, that are scored
_FARTHEST = 7  # e-folds of time from the onset


@dataclass(frozen=True)
class Onset:
    at: float
    until: float  # infinite while the trouble goes on
    early: float  # by how much the trouble may have begun before it left a line
    late: float  # by how much it may have begun after `at`
    words: frozenset[str]  # of the alert and the errors
    flooding: frozenset[Pattern]
    name: str
    explained: bool = False  # the errors themselves say what is wrong
    since: float = -math.inf  # the end of an earlier fault, whose lines are not about this one
    lines: float = math.inf  # of the commonest error


class Suspect(NamedTuple):
    points: float
    candidate: Candidate
    tied: bool  # closely enough to go above the errors


class _Ties(NamedTuple):
    own_words: int
    shared_words: int
    severity: Severity
    change: bool
    restart: bool  # a stop, a start or a reload, which does not say what is different now
    bare_reload: bool  # one that names no new configuration
    limit: bool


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


def suspects(logs: list[LogSummary], onset: Onset) -> list[Suspect]:
    """Best first. Each reports a change, a stop or a fault, or shares a rare word with the errors."""
    vocabulary = _Vocabulary(logs, onset.flooding)
    found = []
    for log in logs:
        stands_out = partial(_stands_out, log, onset)
        for lines in events(log, stands_out):
            rare = [line for line in lines if line.pattern.part is not Part.FRAME and stands_out(line)]
            if (
                rare
                and rare[-1].at > onset.since
                and _e_folds(log, rare, onset) <= _FARTHEST
                and not _is_the_flood(lines, rare, onset)
            ):
                found.append(_suspect(log, lines, rare, onset, vocabulary))
    return sorted(filter(None, found), key=lambda suspect: suspect.points, reverse=True)


def _suspect(
    log: LogSummary, lines: list[LogLine], rare: list[LogLine], onset: Onset, vocabulary: _Vocabulary
) -> Suspect | None:
    said = ([line for line in rare if line.pattern.part is not Part.DETAIL] or rare)[:_MOST_LINES]
    own_words = vocabulary.own_words(said, 2 * log.second)
    ties = _ties(said, own_words, onset)
    if not (ties.severity or ties.change or ties.restart or ties.limit or ties.shared_words):
        return None
    key = key_line(rare)
    if onset.explained and key.pattern.part is Part.MESSAGE:  # lines may lie together by chance
        key = key_line([line for line in said if len(stems(line.text) & own_words & onset.words) > 1] or said)
    shares = ties.shared_words > (
        declared_level(key.text) is Severity.NONE
    )  # in a routine line, one is chance
    grave = ties.severity is Severity.FATAL or (ties.restart and key.pattern.severity is Severity.ERROR)
    # A reload that breaks something does so at once.
    outlived = ties.bare_reload and _e_folds(log, said, onset) > 1
    close = ties.change or ties.limit or shares or grave or not (onset.explained or outlived)
    in_time = not _is_late(log, said, onset) or key.pattern.severity >= Severity.ERROR
    candidate = Candidate(log, lines, key, _why(log, key, onset), "other")
    # A broken connection or a failed request is the first of the symptoms.
    varied = len({line.pattern for line in said}) > 2
    symptom = is_passed_on(candidate) and not (ties.limit or ties.change or ties.restart or varied)
    # It came before with no harm, and reports none now.
    harmless = onset.explained and log.times_before(key) and not (ties.severity or ties.change)
    tied = close and in_time and not (symptom or harmless or is_access_line(candidate))
    return Suspect(_points(log, said, key, onset, ties), candidate, tied)


def _stands_out(log: LogSummary, onset: Onset, line: LogLine) -> bool:
    """Seldom seen in the baseline, or only towards its end."""
    pattern = line.pattern
    if pattern in onset.flooding or (pattern.status == 200 and not pattern.severity):
        return False
    if pattern.first >= onset.at - log.second and pattern.count >= 2 * Threshold.MINOR_SHARE * onset.lines:
        return False  # it comes with each error
    seldom = pattern.between(-math.inf, onset.at) <= min(
        Threshold.RARE_COUNT + log.total / Threshold.RARE_PER, Threshold.RARE_MOST
    )
    return seldom or log.traffic_until(pattern.first) > (1 - Threshold.RECENT_SHARE) * log.traffic_until(
        onset.at
    )


def _is_the_flood(lines: list[LogLine], rare: list[LogLine], onset: Onset) -> bool:
    """One of its tracebacks, or one of its lines with another path or name in it."""
    key = key_line(lines).pattern
    if key in onset.flooding or any(key.is_like(pattern) for pattern in onset.flooding):
        return True
    return all(line.pattern.part is Part.DETAIL for line in rare) and len(rare) < len(lines)


def _is_late(log: LogSummary, lines: list[LogLine], onset: Onset) -> bool:
    return lines[0].at > onset.at + onset.late + log.second  # many stamps have whole seconds only


def _e_folds(log: LogSummary, lines: list[LogLine], onset: Onset) -> float:
    apart = max(onset.at - lines[-1].at, lines[0].at - onset.at - onset.late - log.second, 0)
    return math.log1p(apart / max(Threshold.NEAR_SECONDS * log.second, onset.early))


def _ties(lines: list[LogLine], own_words: set[str], onset: Onset) -> _Ties:
    words = frozenset().union(*(words_of(line.text) for line in lines))
    return _Ties(
        own_words=len(own_words),
        shared_words=len(own_words & onset.words - _LEVELS),
        severity=max(max(line.pattern.severity, severity_of_words(line.head)) for line in lines),
        change=bool(words & CHANGE_WORDS),
        restart=bool(words & (STOP_WORDS | RELOAD_WORDS)),
        bare_reload=bool(words & _RELOADS) and words.isdisjoint(("config", "configuration")),
        limit=bool(words & LIMIT_WORDS),
    )


def _points(log: LogSummary, lines: list[LogLine], key: LogLine, onset: Onset, ties: _Ties) -> float:
    variety = len({line.pattern for line in lines if line.pattern.part is not Part.DETAIL})
    strangeness = min(ties.own_words / Threshold.STRANGE_WORDS, 1)
    signs = (
        Weight.REPORTS_A_LIMIT * ties.limit
        + Weight.RECURS * _recurrence(log, key, onset)
        + Weight.SEVERAL_LINES * math.log(min(variety, 6) or 1)
    )
    points = (
        Weight.NEVER_SEEN * max(1 / (1 + log.times_before(line)) for line in lines)
        + Weight.NEW_WORDS * strangeness
        + signs * (Threshold.FAMILIAR_SHARE + (1 - Threshold.FAMILIAR_SHARE) * strangeness)
    )
    # At the start of a log, everything is new.
    warmth = log.traffic_until(lines[0].at) / (Threshold.ROUTINE_SPREAD * log.traffic_until(onset.at) or 1)
    return (
        points * min(warmth, 1)
        - Weight.DISTANCE * _e_folds(log, lines, onset)
        - Weight.TOO_LATE * _is_late(log, lines, onset)
    )


def _recurrence(log: LogSummary, key: LogLine, onset: Onset) -> int:
    if key.pattern.last > onset.until + Threshold.ONE_EPISODE * log.second:
        return -1  # it also happens with no harm done
    return not log.times_before(key) and key.pattern.between(onset.at, onset.until) >= Threshold.FEWEST_STARTS


def _why(log: LogSummary, key: LogLine, onset: Onset) -> str:
    kind, lead = "rare" if log.times_before(key) else "new", onset.at - key.at
    if abs(lead) < 1:
        return f"{kind}, just as {onset.name}"
    return f"{kind}, {distance(log, abs(lead))} {'before' if lead > 0 else 'after'} {onset.name}"
