"""All that is known of one log once it has been read."""

import gc
import math
import time
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, chain, repeat

from agents.parsing.batch import Batch
from agents.parsing.patterns import Pattern
from agents.parsing.reader import LogReader
from agents.parsing.sample import LogSample
from agents.parsing.tracebacks import Part
from agents.ranking.group import Grouper, LogLine
from agents.ranking.line_sample import LineSample
from agents.ranking.weights import Threshold
from infra.core.errors import OlderFileUnreadable, SourceDenied, SourceError, SourceMissing
from infra.core.evidence import SourceCoverage
from infra.logsources.base import StreamedLog, Window

_PROBE_WORDS = frozenset(b"health healthz healthcheck readyz livez liveness readiness ping heartbeat".split())


@dataclass(eq=False)
class LogSummary:
    """Signals are measured against the log's traffic and not the clock, so idle time is no baseline."""

    coverage: SourceCoverage
    timed: bool  # if not, line numbers stand in for times
    spans: list[Window]  # where every line was read
    total: int
    patterns: list[Pattern]
    lines: list[LogLine]  # the unusual ones with their neighbours, and the last ones
    watched_until: float | None = None  # a line written by then would have been read
    sample: LineSample = field(default_factory=LineSample)
    cut_short: bool = False  # its latest lines were not read
    partial: bool = False  # lines may be missing from any time

    @property
    def start(self) -> float:
        return self.spans[0].start

    @property
    def end(self) -> float:
        return self.spans[-1].end

    @property
    def second(self) -> float:
        """A log with no times is taken to last an hour."""
        return 1.0 if self.timed else max(self.total / 3600, 0.2)

    @property
    def traffic(self) -> int:
        """The messages that were read in full: a traceback counts once."""
        return self._traffic[1][-1]

    def traffic_until(self, at: float) -> int:
        times, counts = self._traffic
        return counts[bisect_right(times, at)]

    def covers(self, at: float) -> bool:
        index = bisect_right(self._starts, at) - 1
        return index >= 0 and at <= self.spans[index].end

    def elapsed(self, at: float) -> float:
        """The time up to `at` that was read in full."""
        index = max(bisect_right(self._starts, at) - 1, 0)
        start, end = self.spans[index]
        return self._elapsed_before[index] + min(max(at, start), end) - start

    def occurrences(self, patterns: Iterable[Pattern]) -> list[tuple[float, int]]:
        """In order, in what was read in full: each time, and the number of lines that it stands for."""
        found = sorted(chain.from_iterable(zip(each.times, repeat(each.stride)) for each in patterns))
        return (
            [each for each in found if self.covers(each[0])] if self.coverage.status != "complete" else found
        )

    def index_of(self, line: LogLine) -> int:
        return bisect_left(self.lines, line.position, key=lambda other: other.position)

    def times_before(self, line: LogLine) -> int:
        """How often its pattern had been seen, before this moment."""
        return line.pattern.between(-math.inf, line.at - 2 * self.second)

    @cached_property
    def messages(self) -> list[Pattern]:
        return [pattern for pattern in self.patterns if pattern.part is Part.MESSAGE]

    @cached_property
    def lines_of(self) -> dict[Pattern, list[LogLine]]:
        found: dict[Pattern, list[LogLine]] = {}
        for line in sorted(self.lines, key=lambda line: line.at):
            found.setdefault(line.pattern, []).append(line)
        return found

    @cached_property
    def routine(self) -> frozenset[Pattern]:
        """The messages that recur through much of the log."""
        spread = Threshold.ROUTINE_SPREAD * self.traffic
        return frozenset(
            pattern
            for pattern in self.messages
            if pattern.count >= Threshold.ROUTINE_COUNT
            and self.traffic_until(pattern.last) - self.traffic_until(pattern.first) > spread
        )

    @cached_property
    def work(self) -> list[Pattern]:
        """The routine without its probes and heartbeats, which go on when nothing else does."""
        routine = [pattern for pattern in self.messages if pattern in self.routine]
        return [each for each in routine if _PROBE_WORDS.isdisjoint(map(bytes.lower, each.words))] or routine

    @cached_property
    def has_baseline(self) -> bool:
        lines = sum(pattern.count for pattern in self.messages)
        repeats = sum(pattern.count for pattern in self.routine)
        repetitive = len(self.messages) * Threshold.ROUTINE_LINES < lines
        return lines >= Threshold.ROUTINE_LINES and (repeats > Threshold.ROUTINE_SHARE * lines or repetitive)

    @property
    def ran_a_while(self) -> bool:
        """Long enough for a rate to change, even if it has little routine."""
        long = self.timed and self.end - self.start >= Threshold.ONE_EPISODE
        return self.has_baseline or (long and self.traffic >= Threshold.ROUTINE_LINES)

    @cached_property
    def _traffic(self) -> tuple[list[float], list[int]]:
        lines: dict[float, int] = defaultdict(int)
        for pattern in self.messages:
            for at in pattern.times:
                lines[at] += pattern.stride
        times = sorted(lines if self.coverage.status == "complete" else filter(self.covers, lines))
        return times, [0, *accumulate(map(lines.__getitem__, times))]

    @cached_property
    def _starts(self) -> list[float]:
        return [span.start for span in self.spans]

    @cached_property
    def _elapsed_before(self) -> list[float]:
        return [0.0, *accumulate(end - start for start, end in self.spans)]


def summarise(log: StreamedLog | LogSample, window: Window | None, grep: str) -> LogSummary:
    reader = LogReader(log, None if isinstance(log, LogSample) else window)
    grouper, needle, read, failure = Grouper(), grep.casefold(), 0, None

    def wanted() -> Iterator[Batch]:
        """What came before a failure is kept."""
        nonlocal read, failure
        try:
            for batch in reader:
                read += len(batch.lines)
                if (batch := batch.containing(needle) if needle else batch).lines:
                    grouper.timed = reader.timed
                    yield batch
        except SourceError as error:
            failure = error

    collecting = gc.isenabled()
    gc.disable()  # nothing here makes a cycle, and millions of short-lived records keep waking the collector
    try:
        grouper.read(wanted())
    finally:
        if collecting:
            gc.enable()
    patterns, lines = grouper.finish()
    sample = LineSample() if grep else grouper.sample  # lines that were searched for are not the traffic
    whole = Window(min((p.first for p in patterns), default=0), max((p.last for p in patterns), default=0))
    if isinstance(log, LogSample):
        spans = [Window(start, min(end, whole.end)) for start, end in log.spans if start <= whole.end]
        # Silence shows only in the span that holds the last line, once late lines have had their time.
        until = max((end for start, end in log.spans if start <= whole.end), default=whole.end)
        watched_until = None if grep or log.partial else until - Threshold.DELIVERY_SECONDS
        spans = spans or [Window(whole.end, whole.end)]
        stopped = log.coverage.status not in ("complete", "sampled")
        cut_short = bool(stopped and window and until < window.end - Threshold.NEW_ERROR_SECONDS)
        return LogSummary(
            log.coverage,
            True,
            spans,
            grouper.total,
            patterns,
            lines,
            watched_until,
            sample,
            cut_short,
            log.partial,
        )
    coverage = _coverage(log.name, read, failure)
    coverage.note = coverage.note or _caveat(
        reader, read, window, any(p.words for p in patterns) or bool(grep)
    )
    cut_short = failure is not None and not isinstance(failure, OlderFileUnreadable)
    watched_until = (
        min(window.end, time.time()) if window and reader.timed and not (grep or cut_short) else None
    )
    return LogSummary(
        coverage, reader.timed, [whole], grouper.total, patterns, lines, watched_until, sample, cut_short
    )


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
