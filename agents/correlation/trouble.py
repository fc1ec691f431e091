"""What one service showed while the alerted one was in trouble.

Knowing when to look makes weaker signs count than a service's own verdict can use.
"""

import math
import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from agents.correlation.skipped import SkippedStep
from agents.parsing.patterns import Pattern
from agents.parsing.severity import Severity, declared_level, severity_of_words
from agents.parsing.tracebacks import Part
from agents.parsing.words import (
    CHANGE_WORDS,
    RELOAD_WORDS,
    STOP_WORDS,
    SUCCESS_WORDS,
    SYMPTOM_WORDS,
    word_set,
    words_of,
)
from agents.ranking.detect.exits import gave_up
from agents.ranking.detect.signal import Signal
from agents.ranking.engine import ServiceAnalysis
from agents.ranking.events import with_its_traceback
from agents.ranking.group import LogLine
from agents.ranking.summary import LogSummary
from agents.ranking.weights import Threshold
from infra.logsources.base import Window

SignKind = Literal["errors", "down", "slow", "silent", "idle", "skipped", "metric", "change"]

_EXAMPLES = 12  # of each error, the latest, whose requests are followed
_MOST_ERRORS = 30  # patterns of one service, the commonest
_TIMEOUT_WORDS = word_set("timeout timeouts timed deadline etimedout esockettimedout")
_REFUSAL_WORDS = word_set("refused econnrefused enotfound resolve resolution nxdomain")
_UNREACHED_WORDS = (
    SYMPTOM_WORDS
    | _TIMEOUT_WORDS
    | _REFUSAL_WORDS
    | word_set("connect connecting connection econnreset eof hang responders gateway")
)
ADVICE_WORDS = word_set("deprecated deprecation recommended")
_CLIENT_WORDS = word_set("client peer")
_LEFT_WORDS = word_set("closed reset eof aborted disconnected gone canceled cancelled broken")
_BUG = re.compile(
    r"\b(?:Attribute|Type|Key|Index|Name|UnboundLocal|NoMethod|Reference|ZeroDivision|Import|ModuleNotFound)Error"
    r"|(?:NullPointer|NullReference|OutOfBounds|OutOfRange|ClassCast|KeyNotFound)Exception|runtime error:"
)
_LISTENS = re.compile(
    r"(?i)\b(?:listen\w*|serving|running|started|bound|ready)\b.{0,80}?"
    r"(?:\bport\W{1,3}|[\w\]]?:)(\d{4,5})\b(?![:.]\d)"
)
_CHANGING = CHANGE_WORDS | RELOAD_WORDS | STOP_WORDS


@dataclass(frozen=True, eq=False)
class Sign:
    kind: SignKind  # "idle" is a log whose main work stopped, while its other lines go on
    start: float | None  # None if it cannot be dated: the log has no times, or it was so from the start
    count: int = 1
    log: LogSummary | None = None
    line: LogLine | None = None
    signal: Signal | None = None
    step: SkippedStep | None = None

    @cached_property
    def words(self) -> frozenset[str]:
        return said(self.line.pattern) if self.line else frozenset()

    @cached_property
    def examples(self) -> list[LogLine]:
        assert self.log
        assert self.line
        return [line for line in self.log.lines_of[self.pattern] if line.at >= self.line.at][-_EXAMPLES:]

    @cached_property
    def header(self) -> list[LogLine]:
        """The line above its latest traceback, which is where a request's id is."""
        assert self.log
        plain = self.pattern.part is Part.MESSAGE
        return [] if plain else with_its_traceback(self.log, self.examples[-1])[:1]

    @property
    def pattern(self) -> Pattern:
        assert self.line
        return self.line.pattern

    @property
    def is_lasting(self) -> bool:
        """More than a warning's usual few, and a complaint rather than advice or a client's mistake."""
        repeated = self.count >= Threshold.FEWEST_ERRORS or bool(
            self.signal and self.signal.kind == "new_error"
        )
        ongoing = bool(self.signal and self.signal.ongoing)
        return (
            repeated
            and self.words.isdisjoint(ADVICE_WORDS | SUCCESS_WORDS)
            and (ongoing or not self.status)
            and (ongoing or bool(self.line and severity_of_words(self.line.head)))
        )

    @property
    def in_pods(self) -> bool:
        return bool(self.signal and self.signal.kind == "pods")

    @property
    def status(self) -> int:
        return self.line.pattern.status if self.line else 0

    @property
    def is_flood(self) -> bool:
        return bool(self.signal and self.signal.kind == "errors")

    @property
    def is_error(self) -> bool:
        """A few lines that say "failed" at a level below warning are not."""
        if not self.line or self.pattern.severity < Severity.ERROR:
            return False
        return bool(self.is_flood or self.status) or declared_level(self.line.text) is not Severity.NONE

    @property
    def is_chronic(self) -> bool:
        """It came now and then through most of the log, and did not rise."""
        assert self.log
        lasted, whole = self.pattern.last - self.pattern.first, self.log.end - self.log.start
        return not self.is_flood and self.count >= Threshold.ROUTINE_COUNT and lasted > whole / 2


def said(pattern: Pattern) -> frozenset[str]:
    """The words of a pattern, which leave out ids, and the fields of JSON that say nothing."""
    return words_of(b" ".join(pattern.words).decode())


@dataclass(eq=False)
class Trouble:
    service: ServiceAnalysis
    signs: list[Sign]

    @property
    def name(self) -> str:
        return self.service.name

    def of(self, *kinds: SignKind) -> list[Sign]:
        return [sign for sign in self.signs if sign.kind in kinds]

    @cached_property
    def errors(self) -> list[Sign]:
        """Those that speak for it: not the strays among a flood, nor a passing warning among errors."""
        found = [sign for sign in self.of("errors") if _is_trouble(sign.pattern)]
        found = [sign for sign in found if sign.is_error or sign.is_lasting]
        gravest = [sign for sign in found if sign.is_error] or found
        most = max((sign.count for sign in gravest), default=0)
        least = min(Threshold.MINOR_SHARE * most, Threshold.FEWEST_ERRORS)
        # What trickled in well before a flood is the service's usual noise.
        flood = (sign.start for sign in gravest if sign.start and sign.is_flood and sign.count == most)
        since = min(flood, default=-math.inf) - Threshold.SPREAD
        major = [sign for sign in found if sign.is_flood and sign.count >= Threshold.MINOR_SHARE * most]
        found = [sign for sign in found if (sign.start or since) >= since or sign in major]
        found = [sign for sign in found if sign.count >= least]
        return found + [sign for sign in self.of("down") if sign.is_error]

    @cached_property
    def failures(self) -> int:
        """How many requests or tasks it failed, or was slow over."""
        errors = [sign for sign in self.errors if sign.is_error] or self.of("errors")
        return max((sign.count for sign in (*errors, *self.of("slow", "skipped"))), default=0)

    @property
    def has_a_bug(self) -> bool:
        """Its main error is one that only its own code can raise."""
        main = (sign.line for sign in self.errors if sign.count >= Threshold.MINOR_SHARE * self.failures)
        return any(line and _BUG.search(line.head) for line in main) and not self.cannot_reach

    @property
    def times_out(self) -> bool:
        return any(sign.words & _TIMEOUT_WORDS or sign.status == 504 for sign in self.errors)

    @property
    def is_refused(self) -> bool:
        return any(sign.words & _REFUSAL_WORDS for sign in self.errors)

    @property
    def cannot_reach(self) -> bool:
        return any(map(is_passed_on, self.errors))

    @property
    def waits(self) -> bool:
        return self.times_out or bool(self.of("slow", "silent"))

    @cached_property
    def usual_words(self) -> frozenset[str]:
        """Of its routine lines, such as the logger's name. They tie an error to nothing."""
        troubled = {sign.line.pattern for sign in self.errors if sign.line}
        routine = (each for log in self.service.summaries for each in log.routine - troubled)
        since = min((sign.start for sign in self.errors if sign.start), default=math.inf) - Threshold.SKEW
        return frozenset().union(*(said(each) for each in routine if each.first < since))

    @cached_property
    def ports(self) -> set[str]:
        """Those that it said it listens on."""
        firsts = (lines[0] for log in self.service.summaries for lines in log.lines_of.values())
        plain = (line for line in firsts if not line.pattern.severity)
        rare = (line for line in plain if line.pattern.count < Threshold.ROUTINE_LINES)
        return {found[1] for line in rare if (found := _LISTENS.search(line.head))}

    def words_before(self, at: float) -> frozenset[str]:
        earlier = (each for log in self.service.summaries for each in log.messages if each.first < at)
        return frozenset().union(*map(said, earlier))


def is_client_leaving(pattern: Pattern) -> bool:
    """What a server logs when its caller dies or gives up."""
    words = said(pattern)
    left = words & _CLIENT_WORDS and words & _LEFT_WORDS and "upstream" not in words
    pairs = ({"aborted", "connection"}, {"broken", "pipe"})
    return bool(left) or pattern.status == 499 or any(pair <= words for pair in pairs)


def is_passed_on(sign: Sign) -> bool:
    """It says that something else did not answer."""
    return bool(sign.words & _UNREACHED_WORDS) or sign.status in (502, 503, 504)


def trouble_in(service: ServiceAnalysis, episode: Window, steps: Sequence[SkippedStep]) -> Trouble:
    span = Window(episode.start - Threshold.ONE_EPISODE, episode.end + Threshold.SKEW)
    signals = [each for each in service.signals if _overlaps(service, each, span)]
    signs = [sign for signal in signals for sign in _of_signal(signal)]
    for log in service.summaries:
        signs += _errors(log, [each for each in signals if each.log is log], span)
        signs += _changes(log, span) if log.timed and log.total else ()
    if any(sign.kind == "down" and not sign.signal for sign in signs):  # an orderly stop is no crash
        signs = [sign for sign in signs if sign.kind != "down" or not sign.signal or sign.is_error]
    signs += [
        Sign("skipped", step.start, step.count, step=step)
        for step in steps
        if step.service == service.name and step.start <= span.end and step.end >= span.start
    ]
    signs += [
        Sign("metric", each.at.timestamp())
        for each in service.metrics
        if each.is_trouble and (not each.ended or each.ended.timestamp() >= episode.start)
    ]
    return Trouble(service, signs)


def _overlaps(service: ServiceAnalysis, signal: Signal, span: Window) -> bool:
    judged = signal in service.assessment.episode
    if not signal.log.timed:
        return judged and service.evidence.state == "failing"
    if signal.kind.startswith("steady") and not (judged or signal.kind == "steady_slowness"):
        return False
    return signal.start <= span.end and (signal.end >= span.start or (signal.ongoing and judged))


def _of_signal(signal: Signal) -> Iterator[Sign]:
    log = signal.log
    start = signal.start if log.timed and not signal.kind.startswith("steady") else None
    crashing = signal.kind in ("crash_loop", "pods") and signal.conclusive
    if crashing or (signal.kind == "exit" and _is_final(signal)):
        yield Sign("down", start, log=log, line=signal.line, signal=signal)
    elif signal.kind == "slowness" and signal.end - signal.start >= Threshold.SKEW:
        yield Sign("slow", start, signal.count, log, signal.line, signal)
    elif signal.kind == "silence":
        yield Sign("idle" if signal.patterns else "silent", start, log=log, signal=signal)


def _is_final(signal: Signal) -> bool:
    """A log that ends on an error may only have had nothing to say since."""
    line = signal.line
    assert line
    # Some programs log each failed request or login as fatal.
    fatal = Severity.FATAL is line.pattern.severity and line.pattern.count < Threshold.FEWEST_ERRORS
    return signal.ongoing and (gave_up(line) or fatal)


def _errors(log: LogSummary, signals: list[Signal], span: Window) -> list[Sign]:
    found: dict[Pattern, tuple[float | None, int, Signal | None]] = {}
    for pattern in filter(_is_trouble, log.patterns if log.timed else ()):
        if span.start <= pattern.first <= span.end and _follows_calm(log, pattern):
            found[pattern] = pattern.first, pattern.between(*span) or 1, None
    for signal in sorted(signals, key=lambda each: (each.kind == "errors", each.ongoing)):
        for pattern in signal.patterns if "error" in signal.kind else ():
            times = pattern.times[bisect_left(pattern.times, signal.start) :]
            dated = log.timed and signal.kind != "steady_errors"
            # Pooled with others that rose, it may be no more frequent than before.
            if len(signal.patterns) == 1 or signal.kind != "errors" or pattern not in found:
                start = max(
                    signal.start, pattern.first if len(signal.patterns) == 1 or not times else times[0]
                )
                found[pattern] = start if dated else None, len(times) * pattern.stride or 1, signal
    signs = [
        Sign("errors", start, count, log, _example(log, pattern, start), signal)
        for pattern, (start, count, signal) in found.items()
        if pattern in log.lines_of
    ]
    return sorted(signs, key=lambda sign: -sign.count)[:_MOST_ERRORS]


def _is_trouble(pattern: Pattern) -> bool:
    return pattern.part is Part.RAISED or (pattern.part is Part.MESSAGE and bool(pattern.severity))


def _follows_calm(log: LogSummary, pattern: Pattern) -> bool:
    """At the start of a log, everything is new."""
    if not log.has_baseline:
        return (
            pattern.severity >= Severity.ERROR
            or not pattern.severity
            or pattern.first - log.start > Threshold.SPREAD
        )
    return log.traffic_until(pattern.first) > Threshold.ROUTINE_SPREAD * log.traffic_until(
        min(log.end, pattern.first + Threshold.ONE_EPISODE)
    )


def _example(log: LogSummary, pattern: Pattern, start: float | None) -> LogLine:
    lines = log.lines_of[pattern]
    return next((line for line in lines if start is None or line.at >= start - log.second), lines[-1])


def _changes(log: LogSummary, span: Window) -> Iterator[Sign]:
    """New lines that report a change, a reload or a stop. After a stop with no start, the service is down."""
    for pattern, lines in log.lines_of.items():
        if pattern.part is not Part.MESSAGE or pattern.status or not span.start <= pattern.first <= span.end:
            continue
        words, line = said(pattern), lines[0]
        if words & _CHANGING and pattern.count <= Threshold.RARE_MOST and _follows_calm(log, pattern):
            last = lines[-1]
            stopped = words & STOP_WORDS and _is_last_word(log, last, span)
            sign = Sign("down" if stopped else "change", (last if stopped else line).at, log=log, line=line)
            if not is_client_leaving(pattern) and words.isdisjoint(ADVICE_WORDS):
                yield sign


def _is_last_word(log: LogSummary, line: LogLine, span: Window) -> bool:
    after = log.lines[log.index_of(line) + 1 :]
    until = min(log.watched_until or span.end, span.end)
    return (
        log.total - line.position <= Threshold.LINES_TO_CARRY_ON
        and not any(each.pattern in log.routine for each in after)
        and until - log.end > 2 * Threshold.SKEW
        and severity_of_words(line.head) is not Severity.WARNING
    )
