"""Group: one pass over a log, in bounded memory, that counts patterns and keeps the lines worth showing."""

from array import array
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from agents.parsing.batch import Batch
from agents.parsing.durations import durations
from agents.parsing.patterns import Pattern, PatternTable
from agents.parsing.reader import stamp_near
from agents.parsing.severity import Severity
from agents.parsing.tracebacks import Part
from agents.ranking.line_sample import LineSample
from agents.ranking.weights import Threshold

_MOST_TIMES = 2048  # for each pattern
_MOST_DURATIONS = 128  # likewise, besides those of its latest lines
_LATEST_DURATIONS = 32
_DURATIONS_THIN_AFTER = 200  # a log this many times as long as a sample thins even those of rare patterns
_MOST_KEPT_BYTES = 32 << 20
_FIRST_FEW = 4  # occurrences of each pattern that are kept
_NEIGHBOURS = 12  # lines kept on each side of trouble
_LONGEST_TRACEBACK = 200
_HEAD_CHARS = 600
TAIL = 1500  # last lines of the log, always kept


@dataclass(slots=True, eq=False)
class LogLine:
    position: int
    at: float
    text: str
    stream: str
    pattern: Pattern

    @property
    def head(self) -> str:
        """As much as is searched for words: the rest of a long line is data."""
        return self.text[:_HEAD_CHARS]


@dataclass(slots=True)
class _Matched:
    batch: Batch
    patterns: list[Pattern]
    start: int  # the position of its first line in the log
    indexes: dict[Pattern, list[int]]


class Grouper:
    def __init__(self) -> None:
        self.total = 0
        self._table = PatternTable()
        self.timed = False
        self.sample = LineSample()
        self._kept: dict[int, LogLine] = {}
        self._kept_bytes = 0
        self._recent: deque[_Matched] = deque(maxlen=4)  # a line's neighbours may be in another batch
        self._waiting: list[int] = []  # positions whose neighbours are still to be kept

    def read(self, batches: Iterable[Batch]) -> None:
        for batch, patterns, indexes in self._table.match_all(batches):
            self._add(_Matched(batch, patterns, self.total, indexes))

    def _add(self, matched: _Matched) -> None:
        batch = matched.batch
        self._recent.append(matched)
        self.total += len(batch.lines)
        self.sample.add(batch, matched.patterns, matched.indexes)
        self._keep_neighbours()
        for pattern, indexes in matched.indexes.items():
            for index in _unusual(pattern, indexes, matched):
                self._keep_example(matched, index)
            if pattern.has_durations:
                self._sample_durations(pattern, indexes, matched)
            _count(pattern, indexes, batch.times)
            pattern.last_position = matched.start + indexes[-1]
        if self._kept_bytes > _MOST_KEPT_BYTES:
            self._shed_load()

    def finish(self) -> tuple[list[Pattern], list[LogLine]]:
        """The patterns, and the lines that were kept, in the log's order."""
        self.sample.finish()
        variants = self._table.early_variants()
        for variant, pattern in variants.items():
            _count(pattern, range(len(variant.times)), variant.times)
        patterns = [pattern for pattern in self._table.patterns if pattern.times and pattern not in variants]
        for pattern in patterns:
            self._keep_latest(pattern)
            pattern.times = array("d", sorted(pattern.times))
            pattern.first = min(pattern.first, pattern.times[0])
            pattern.last = max(pattern.last, pattern.times[-1])
            pattern.durations.sort()
        self._keep_neighbours()
        for position in range(max(self.total - TAIL, 0), self.total):
            self._keep(position)
        for line in self._kept.values():
            line.pattern = variants.get(line.pattern, line.pattern)
        return patterns, [self._kept[position] for position in sorted(self._kept)]

    def _keep_latest(self, pattern: Pattern) -> None:
        """The end of the log matters most, and an even sample of a long log has little of it."""
        latest = [(each, index) for each in self._recent for index in each.indexes.get(pattern, ())]
        if latest and (pattern.severity or pattern.part is Part.RAISED):
            self._keep_example(*latest[-1])
        if latest and pattern.has_durations and len(pattern.durations) < pattern.count:
            latest = latest[-_LATEST_DURATIONS:]
            since = latest[0][0].batch.times[latest[0][1]]
            pattern.durations = [sample for sample in pattern.durations if sample[0] < since]
            self._read_durations(pattern, latest)

    def _sample_durations(self, pattern: Pattern, indexes: list[int], matched: _Matched) -> None:
        step = max(_step(pattern.count + len(indexes)), _step(self.total // _DURATIONS_THIN_AFTER))
        self._read_durations(pattern, [(matched, index) for index in indexes[-pattern.count % step :: step]])
        while len(pattern.durations) > 2 * _MOST_DURATIONS:
            del pattern.durations[::2]

    def _read_durations(self, pattern: Pattern, places: Sequence[tuple[_Matched, int]]) -> None:
        """A line that takes far longer than the one before is kept, to be shown if it began a trend."""
        for matched, index in places:
            if found := durations(matched.batch.lines[index].decode(errors="replace")):
                previous = pattern.durations[-1][1] if pattern.durations else found
                if any(
                    now.seconds > Threshold.SLOWDOWN * then.seconds
                    for now, then in zip(found, previous, strict=False)
                ):
                    self._keep(matched.start + index)
                pattern.durations.append((matched.batch.times[index], found))

    def _keep_example(self, matched: _Matched, index: int) -> None:
        batch, pattern = matched.batch, matched.patterns[index]
        exact = stamp_near(batch, index) if self.timed else None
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
        """Only a log with hardly any repetition gets here. Old lines go first, and first sightings last."""
        lines = sorted(self._kept.values(), key=lambda line: (line.at <= line.pattern.first, line.position))
        self._kept = {line.position: line for line in lines[len(lines) // 2 :]}
        self._kept_bytes = sum(map(_size, self._kept.values()))


def _size(line: LogLine) -> int:
    return len(line.text) + 300


def _step(occurrences: int) -> int:
    """The power of two that thins so many occurrences to the durations that are kept."""
    return 1 << (occurrences // (2 * _MOST_DURATIONS)).bit_length()


def _unusual(pattern: Pattern, indexes: list[int], matched: _Matched) -> list[int]:
    """A pattern's first few occurrences, any that end a long silence, and some from each burst of trouble."""
    unusual = indexes[: max(_FIRST_FEW - pattern.count, 0)]
    if matched.batch.times[indexes[0]] < pattern.first - 60:  # the log is several, end to end
        unusual.append(indexes[0])
    young = matched.start < 8 * len(matched.patterns)  # later, no batch can hold a silence that long
    for earlier, index in pairwise([pattern.last_position - matched.start, *indexes[: 32 if young else 1]]):
        if index - earlier > 50 + (matched.start + index) // 8:
            unusual.append(index)
    if pattern.severity or pattern.part is Part.RAISED:  # each time that its count doubles
        powers = range(pattern.count.bit_length(), (pattern.count + len(indexes)).bit_length())
        unusual += [indexes[(1 << power) - pattern.count - 1] for power in powers]
    return unusual


def _count(pattern: Pattern, indexes: Sequence[int], times: Sequence[float]) -> None:
    pattern.times.extend(map(times.__getitem__, indexes[-pattern.count % pattern.stride :: pattern.stride]))
    pattern.count += len(indexes)
    ends = times[indexes[0]], times[indexes[-1]]
    pattern.first, pattern.last = min(pattern.first, *ends), max(pattern.last, *ends)
    while len(pattern.times) > _MOST_TIMES:
        pattern.times = pattern.times[::2]
        pattern.stride *= 2
