"""One pass over a log, in bounded memory: when each pattern occurred, and the text of unusual lines."""

from array import array
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from agents.parsing.batch import Batch
from agents.parsing.patterns import Pattern, PatternTable
from agents.parsing.reader import stamp_near
from agents.parsing.severity import Severity
from agents.parsing.tracebacks import Part

_MOST_TIMES = 2048  # for each pattern
_MOST_PATTERNS = 30_000
_MOST_KEPT_BYTES = 32 << 20
_FIRST_FEW = 4  # occurrences of each pattern that are kept
_NEIGHBOURS = 12  # lines kept on each side of trouble
_LONGEST_TRACEBACK = 200
_ENDING = 60  # last lines of the log, always kept


@dataclass(slots=True, eq=False)
class LogLine:
    position: int
    at: float
    text: str
    stream: str
    pattern: Pattern


@dataclass(slots=True)
class _Matched:
    batch: Batch
    patterns: list[Pattern]
    start: int  # the position of its first line in the log


class Grouper:
    def __init__(self) -> None:
        self.total = 0
        self._table = PatternTable()
        self._kept: dict[int, LogLine] = {}
        self._kept_bytes = 0
        self._recent: list[_Matched] = []  # a line's neighbours may be in the batch before or after
        self._waiting: list[int] = []  # positions whose neighbours are still to be kept
        self._forgotten = Pattern((), 0, Severity.NONE, Part.MESSAGE)

    def add(self, batch: Batch, timed: bool) -> None:
        matched = _Matched(batch, self._table.match(batch), self.total)
        self._recent = [*self._recent[-2:], matched]
        self.total += len(batch.lines)
        self._keep_neighbours()
        occurrences = defaultdict(list)
        for index, pattern in enumerate(matched.patterns):
            occurrences[pattern].append(index)
        for pattern, indexes in occurrences.items():
            for index in _unusual(pattern, indexes, matched):
                self._keep_unusual(matched, index, timed)
            _count(pattern, indexes, batch.times)
            pattern.last_position = matched.start + indexes[-1]
        self._shed_load()

    def finish(self) -> tuple[list[Pattern], list[LogLine]]:
        """The patterns, and the lines that were kept, in the log's order."""
        self._keep_neighbours()
        for position in range(max(self.total - _ENDING, 0), self.total):
            self._keep(position)
        patterns = [pattern for pattern in (*self._table.patterns, self._forgotten) if pattern.times]
        for pattern in patterns:
            pattern.times = array("d", sorted(pattern.times))
            pattern.first, pattern.last = (
                min(pattern.first, pattern.times[0]),
                max(pattern.last, pattern.times[-1]),
            )
        return patterns, [self._kept[position] for position in sorted(self._kept)]

    def _keep_unusual(self, matched: _Matched, index: int, timed: bool) -> None:
        batch, pattern = matched.batch, matched.patterns[index]
        exact = stamp_near(batch, index) if timed else None
        if exact and abs(exact - batch.times[index]) < 1500:  # or else it is in another zone
            batch.times[index] = exact
        if line := self._keep(matched.start + index):
            line.at = batch.times[index]
        if pattern.part is not Part.MESSAGE or pattern.severity >= Severity.ERROR:
            self._waiting.append(matched.start + index)

    def _keep_neighbours(self) -> None:
        """The lines near trouble, and the whole of a traceback even if its frames are common."""
        reached = -1
        for position in sorted(self._waiting):
            self._keep_run(range(position - 1, max(position - _LONGEST_TRACEBACK, reached), -1))
            if position + _NEIGHBOURS > reached:
                start = max(position, reached) + 1
                reached = self._keep_run(range(start, start + _LONGEST_TRACEBACK))
        self._waiting = []

    def _keep_run(self, positions: range) -> int:
        position, patience = positions.start, _NEIGHBOURS
        for position in positions:
            line = self._keep(position)
            patience = patience - 1 if not line or line.pattern.part is not Part.FRAME else max(patience, 6)
            if not patience:
                break
        return position

    def _keep(self, position: int) -> LogLine | None:
        if position in self._kept:
            return self._kept[position]
        for matched in self._recent:
            if 0 <= (index := position - matched.start) < len(matched.patterns):
                at = matched.batch.times[index]
                _, text, stream, _ = matched.batch.event(index, at)
                self._kept[position] = LogLine(position, at, text, stream, matched.patterns[index])
                self._kept_bytes += _size(self._kept[position])
                return self._kept[position]
        return None

    def _shed_load(self) -> None:
        """Only a log with hardly any repetition gets here. What is old and harmless goes first."""
        if len(self._table.patterns) > _MOST_PATTERNS:
            by_worth = sorted(self._table.patterns, key=lambda p: (p.count > 9, p.severity, p.last_position))
            doomed = by_worth[: len(by_worth) // 2]
            times = sorted(at for pattern in doomed for at in pattern.times.tolist() * pattern.stride)
            _count(self._forgotten, range(len(times)), times)
            self._table.forget(gone := set(doomed))
            self._retain([line for line in self._kept.values() if line.pattern not in gone])
        if self._kept_bytes > _MOST_KEPT_BYTES:
            lines = sorted(self._kept.values(), key=_worth)
            self._retain(lines[len(lines) // 2 :])

    def _retain(self, lines: list[LogLine]) -> None:
        self._kept = {line.position: line for line in lines}
        self._kept_bytes = sum(map(_size, lines))


def _size(line: LogLine) -> int:
    return len(line.text) + 300


def _worth(line: LogLine) -> tuple[bool, int]:
    return line.pattern.severity > Severity.NONE and line.at <= line.pattern.first, line.position


def _unusual(pattern: Pattern, indexes: list[int], matched: _Matched) -> list[int]:
    """A pattern's first few occurrences, and any that end a long silence."""
    unusual = indexes[: max(_FIRST_FEW - pattern.count, 0)]
    if matched.batch.times[indexes[0]] < pattern.first - 60:  # the log is several, end to end
        unusual.append(indexes[0])
    young = matched.start < 8 * len(matched.patterns)  # later, no batch can hold a silence that long
    for earlier, index in pairwise([pattern.last_position - matched.start, *indexes[: 32 if young else 1]]):
        if index - earlier > 50 + (matched.start + index) // 8:
            unusual.append(index)
    return unusual


def _count(pattern: Pattern, indexes: Sequence[int], times: list[float]) -> None:
    pattern.times.extend(map(times.__getitem__, indexes[-pattern.count % pattern.stride :: pattern.stride]))
    pattern.count += len(indexes)
    ends = times[indexes[0]], times[indexes[-1]]
    pattern.first, pattern.last = min(pattern.first, *ends), max(pattern.last, *ends)
    while len(pattern.times) > _MOST_TIMES:
        pattern.times = pattern.times[::2]
        pattern.stride *= 2
