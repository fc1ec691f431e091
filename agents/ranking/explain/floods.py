"""One finding for each error among those that rose together; first the one that says what is wrong."""

import math
from collections import defaultdict
from dataclasses import replace

from agents.parsing.patterns import Pattern
from agents.parsing.severity import EXCEPTION, Severity
from agents.parsing.tracebacks import Part, unfolded
from agents.parsing.words import ERROR_WORDS, SYMPTOM_WORDS, WARNING_WORDS, stems, word_set, words_of
from agents.ranking.alert import AlertText
from agents.ranking.detect.signal import Signal
from agents.ranking.events import key_line, with_its_traceback
from agents.ranking.explain.candidate import Candidate, distance
from agents.ranking.explain.excerpt import headline_of
from agents.ranking.weights import Threshold, Weight

_MOST_PATTERNS = 60
_SAID_OF_ANY_FAILURE = word_set("error err errored failed bad unavailable forbidden unauthorized conflict")


def floods(signals: list[Signal], alert: AlertText) -> list[Candidate]:
    onset = min(signal.start for signal in signals)
    groups: dict[object, list[Candidate]] = defaultdict(list)
    for candidate in _examples(signals):
        groups[_same_flood(candidate, groups)].append(candidate)
    merged = [_merged(group) for group in groups.values()]
    return sorted(merged, key=lambda candidate: _points(candidate, onset, alert), reverse=True)


def is_access_line(candidate: Candidate) -> bool:
    """It gives a request's status, and no reason for it."""
    pattern = candidate.key.pattern
    if not pattern.status or _names_exception(candidate):
        return False
    said = b" ".join(pattern.words).decode().lower().replace("gateway timeout", "")
    words = set(said.split()) - _SAID_OF_ANY_FAILURE
    return words.isdisjoint(ERROR_WORDS | WARNING_WORDS)


def explains_itself(candidate: Candidate) -> bool:
    pattern = candidate.key.pattern
    troubled = pattern.severity or pattern.part is Part.RAISED
    return bool(troubled) and not is_access_line(candidate) and not is_passed_on(candidate)


def _examples(signals: list[Signal]) -> list[Candidate]:
    own: dict[Pattern, Signal] = {}
    for signal in sorted(signals, key=lambda signal: (signal.ongoing, -len(signal.patterns))):
        own.update(dict.fromkeys(signal.patterns, signal))
    candidates = []
    for pattern in sorted(own, key=lambda pattern: -pattern.count)[:_MOST_PATTERNS]:
        signal, log = own[pattern], own[pattern].log
        kept = log.lines_of.get(pattern, [])
        during = [line for line in kept if signal.start - log.second <= line.at <= signal.end + log.second]
        # The very first may be part of the cause's traceback, or one of the few that were always there.
        examples = during[:2] if signal.rise == math.inf else during[: len(during) // 2 + 1]
        if examples := examples or kept[-1:]:
            lines = with_its_traceback(log, examples[-1])
            alone = len(signal.patterns) == 1
            count = signal.count if alone else max(pattern.between(signal.start, signal.end), 1)
            since = max(signal.start, pattern.first)
            candidates.append(Candidate(log, lines, key_line(lines), _why(signal), "symptom", count, since))
    return candidates


def _same_flood(candidate: Candidate, groups: dict[object, list[Candidate]]) -> object:
    pattern = candidate.key.pattern
    if is_access_line(candidate):
        return min(pattern.status, 500)
    said = _said(candidate)
    for key, (other, *_) in groups.items():
        repeats = len(said) > 2 and len(_said(other)) > 2 and (said <= _said(other) or _said(other) <= said)
        if isinstance(key, Pattern) and (pattern.is_like(key) or repeats):
            return key
    return pattern


def _said(candidate: Candidate) -> frozenset[str]:
    """From the exception's name on, since each logger that passes it on puts its own words first."""
    headline = headline_of(candidate.key.text)
    named = list(EXCEPTION.finditer(headline))
    return stems(headline[named[-1].start() :] if named else headline)


def _merged(group: list[Candidate]) -> Candidate:
    """A traceback's header and its exception count the same events, so the counts are not added."""
    counts: dict[object, int] = defaultdict(int)
    for candidate in group:
        counts[candidate.key.pattern] = max(counts[candidate.key.pattern], candidate.count)
    best = max(group, key=lambda each: (each.key.pattern.part is Part.RAISED, each.count))
    count = sum(
        each for key, each in counts.items() if isinstance(key, Pattern) and key.part is best.key.pattern.part
    )
    return replace(best, count=count, since=min(each.since or math.inf for each in group))


def _points(candidate: Candidate, onset: float, alert: AlertText) -> float:
    key = candidate.key
    severity = max(key.pattern.severity, Severity.ERROR * (key.pattern.part is Part.RAISED))
    late = max((candidate.since or onset) - onset, 0) / candidate.log.second
    return (
        Weight.EXCEPTION * (_names_exception(candidate) and not key.pattern.status)
        + Weight.SEVERITY * severity
        - Weight.ACCESS_LINE * (is_access_line(candidate) or len(stems(key.text)) < 2)
        - Weight.PASSED_ON * is_passed_on(candidate)
        - Weight.BEGAN_LATER * math.log1p(late / Threshold.NEAR_SECONDS)
        + Weight.IN_THE_ALERT * min(len(stems(key.text) & alert.words), 3)
    )


def _names_exception(candidate: Candidate) -> bool:
    key = candidate.key
    return key.pattern.part is Part.RAISED or len(unfolded(key.text)) > 2 or bool(EXCEPTION.search(key.text))


def is_passed_on(candidate: Candidate) -> bool:
    return bool(words_of(headline_of(candidate.key.text).partition(", client: ")[0]) & SYMPTOM_WORDS)


def _why(signal: Signal) -> str:
    if signal.kind == "steady_errors":
        if all(each.severity < Severity.ERROR for each in signal.patterns):
            return "repeated up to the end, with hardly any other work in between"
        return f"errors are {signal.share:.0%} of the lines from the start, so the cause may be earlier"
    if signal.kind == "new_error":
        return "a new error, just before the alert"
    kind = "new" if signal.rise == math.inf else f"{signal.rise:,.0f} times its earlier rate"
    if signal.ongoing:
        return f"{kind}, and still going"
    return f"{kind}, and stopped after {distance(signal.log, signal.end - signal.start)}"
