"""A bounded sample of a log's lines, kept while it is read, so that their fields can be compared later."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

from agents.parsing.batch import Batch
from agents.parsing.patterns import Pattern
from infra.logsources.base import LogEvent

_MOST_LINES = 1024  # from the older batches together, and from each of the latest
_LATEST_BATCHES = 2
# Multiples of the golden ratio spread evenly however many are taken, and keep step with no cycle in a log.
_SPREAD = [index * 0.6180339887498949 % 1 for index in range(_MOST_LINES)]


@dataclass(slots=True)
class _Stratum:
    """Some lines of one batch. Any number of them, from the first, is an even sample too."""

    batch: Batch
    patterns: list[Pattern]
    size: int  # the lines that they stand for

    def thin(self, most: int) -> None:
        for column in (self.batch.lines, self.batch.times, self.batch.records or [], self.patterns):
            del column[most:]


class LineSample:
    """Lines that report trouble are sampled apart from the rest, as they may be one in a thousand."""

    def __init__(self) -> None:
        self._troubled: list[_Stratum] = []
        self._all: list[_Stratum] = []
        self._latest: deque[tuple[Batch, list[Pattern], Mapping[Pattern, list[int]]]] = deque()

    def add(self, batch: Batch, patterns: list[Pattern], indexes: Mapping[Pattern, list[int]]) -> None:
        self._latest.append((batch, patterns, indexes))
        if len(self._latest) > _LATEST_BATCHES:
            most = _MOST_LINES >> len(self._all).bit_length() or 1
            self._take(most)
            if (len(self._all) - 1).bit_count() == 1:  # each time that the batches have doubled
                for stratum in chain(self._all, self._troubled):
                    stratum.thin(most)

    def finish(self) -> None:
        while self._latest:
            self._take(_MOST_LINES)

    def events(
        self, wanted: Callable[[Pattern, float], bool], most: int, *, troubled: bool = False
    ) -> Iterator[tuple[LogEvent, float]]:
        """About `most` of the wanted lines, not masked, each with the number of lines that it stands for."""
        found = [
            (each, [index for index, kept in enumerate(map(wanted, each.patterns, each.batch.times)) if kept])
            for each in (self._troubled if troubled else self._all)
        ]
        total = sum(each.size * len(indexes) / len(each.patterns) for each, indexes in found)
        for each, indexes in found:
            if indexes:
                lines = each.size * len(indexes) / len(each.patterns)
                taken = indexes[: round(most * lines / total) or 1]
                yield from ((each.batch.event(index, None), lines / len(taken)) for index in taken)

    def _take(self, most: int) -> None:
        batch, patterns, indexes = self._latest.popleft()
        troubled = list(chain.from_iterable(each for pattern, each in indexes.items() if pattern.severity))
        self._all.append(_stratum(batch, patterns, range(len(patterns)), most))
        if troubled:
            self._troubled.append(_stratum(batch, patterns, troubled, most))


def _stratum(batch: Batch, patterns: list[Pattern], among: Sequence[int], most: int) -> _Stratum:
    size = len(among)
    picks = list(dict.fromkeys(among[int(share * size)] for share in _SPREAD[: min(most, 3 * size)]))
    records = batch.records and [batch.records[index] for index in picks]
    lines, times = [batch.lines[index] for index in picks], [batch.times[index] for index in picks]
    return _Stratum(
        Batch(lines, batch.timestamps, records, times), [patterns[index] for index in picks], size
    )
