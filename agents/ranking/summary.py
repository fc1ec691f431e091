"""All that is known of one log once it has been read."""

import gc
import heapq
from bisect import bisect_right
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

from agents.parsing.patterns import Pattern
from agents.parsing.reader import LogReader
from agents.parsing.sample import LogSample
from agents.parsing.tracebacks import Part
from agents.ranking.grouping import Grouper, LogLine
from infra.core.errors import SourceDenied, SourceError, SourceMissing
from infra.core.evidence import SourceCoverage
from infra.logsources.base import StreamedLog, Window


@dataclass(eq=False)
class LogSummary:
    coverage: SourceCoverage
    timed: bool  # if not, line numbers stand in for times
    spans: list[Window]  # where every line was read
    total: int
    patterns: list[Pattern]
    lines: list[LogLine]  # the unusual ones, with their neighbours

    @property
    def end(self) -> float:
        return self.spans[-1].end

    @property
    def second(self) -> float:
        """A log with no times is taken to last an hour."""
        return 1.0 if self.timed else max(self.total / 3600, 0.2)

    @property
    def duration(self) -> float:
        return self._elapsed_before[-1]

    def covers(self, at: float) -> bool:
        index = bisect_right(self._starts, at) - 1
        return index >= 0 and at <= self.spans[index].end

    def elapsed(self, at: float) -> float:
        """The time up to `at` that was read in full."""
        index = max(bisect_right(self._starts, at) - 1, 0)
        start, end = self.spans[index]
        return self._elapsed_before[index] + min(max(at, start), end) - start

    def count(self, pattern: Pattern, start: float, end: float) -> int:
        """Occurrences from `start` to `end`, in what was read in full."""
        return sum(
            pattern.between(max(start, span.start), min(end, span.end))
            for span in self.spans[
                max(bisect_right(self._starts, start) - 1, 0) : bisect_right(self._starts, end)
            ]
        )

    def traffic(self, start: float, end: float) -> int:
        return sum(self.count(pattern, start, end) for pattern in self.commonest)

    @cached_property
    def lines_of(self) -> dict[Pattern, list[LogLine]]:
        found: dict[Pattern, list[LogLine]] = {}
        for line in sorted(self.lines, key=lambda line: line.at):
            found.setdefault(line.pattern, []).append(line)
        return found

    @cached_property
    def commonest(self) -> list[Pattern]:
        return heapq.nlargest(100, self.patterns, key=lambda pattern: pattern.count)

    @cached_property
    def routine(self) -> list[Pattern]:
        """The messages that recur through much of the log."""
        length = self.end - self.spans[0].start
        return [
            pattern
            for pattern in self.patterns
            if pattern.part is Part.MESSAGE
            and pattern.count >= 4
            and pattern.last - pattern.first > length / 4
        ]

    @cached_property
    def has_baseline(self) -> bool:
        """A running service repeats itself; a start-up or a build says most things once."""
        messages = [pattern for pattern in self.patterns if pattern.part is Part.MESSAGE]
        lines = sum(pattern.count for pattern in messages)
        repeats = sum(pattern.count for pattern in self.routine)
        return lines >= 20 and self.duration > 0 and (repeats > 0.6 * lines or len(messages) < lines / 25)

    @cached_property
    def _starts(self) -> list[float]:
        return [span.start for span in self.spans]

    @cached_property
    def _elapsed_before(self) -> list[float]:
        return [0.0, *accumulate(end - start for start, end in self.spans)]


def summarise(log: StreamedLog | LogSample, window: Window | None, grep: str) -> LogSummary:
    reader = LogReader(log, None if isinstance(log, LogSample) else window)
    tally, needle, read, failure = Grouper(), grep.casefold(), 0, None
    collecting = gc.isenabled()
    gc.disable()  # nothing here makes a cycle, and millions of short-lived records keep waking the collector
    try:
        for batch in reader:
            read += len(batch.lines)
            if needle:
                batch = batch.containing(needle)
            if batch.lines:
                tally.add(batch, reader.timed)
    except SourceError as error:
        failure = error
    finally:
        if collecting:
            gc.enable()
    patterns, lines = tally.finish()
    whole = Window(min((p.first for p in patterns), default=0), max((p.last for p in patterns), default=0))
    if isinstance(log, LogSample):
        # A cloud's last lines arrive late, so the time after the last line shows nothing.
        spans = [Window(start, min(end, whole.end)) for start, end in log.spans if start <= whole.end]
        return LogSummary(
            log.coverage, True, spans or [Window(whole.end, whole.end)], tally.total, patterns, lines
        )
    coverage = _coverage(log.name, read, failure)
    coverage.note = coverage.note or _caveat(
        reader, read, window, any(p.words for p in patterns) or bool(grep)
    )
    return LogSummary(coverage, reader.timed, [whole], tally.total, patterns, lines)


def _coverage(name: str, lines: int, failure: SourceError | None) -> SourceCoverage:
    if failure is None:
        return SourceCoverage(name=name, status="complete" if lines else "empty", lines=lines)
    coverage = SourceCoverage(name=name, status="failed", lines=lines, note=str(failure))
    if lines:
        coverage.status = "cut_short"
    elif isinstance(failure, SourceMissing):
        coverage.status = "missing"
    elif isinstance(failure, SourceDenied):
        coverage.status = "denied"
    return coverage


def _caveat(reader: LogReader, lines: int, window: Window | None, worded: bool) -> str:
    if window and lines and not reader.timed:
        return "It has no timestamps, so it was read whole."
    if reader.lines_outside_window and not lines:
        return f"Its {reader.lines_outside_window:,} lines are all outside the time asked for."
    if lines and not worded:
        return "None of its lines holds a word: check what was exported."
    if reader.timestamps.guessed_day_order:
        return "Its dates could be day first or month first; the more recent reading was taken."
    return ""
