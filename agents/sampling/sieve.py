"""Finds the rare lines of a whole window in a few pages, by asking for all but the lines already known.

Each page adds its common kinds of line to what is excluded, so each covers more time than the last.
"""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field

from agents.sampling.kinds import TELLING_CHARS, Kind, Kinds
from agents.sampling.phrases import Example, distinctive, recurring
from agents.sampling.reader import Reader, Stretch, length, time_of
from infra.core.errors import SourceError
from infra.logsources.base import Budget, Window

_COMMON = 4  # moments at which a kind was seen; a rarer one is never excluded
_MOST_KINDS = 600
_FLOOD_LINES = 30
_STUDIED_LINES = 1000


@dataclass
class _Sightings:
    first: float
    last: float = 0
    moments: int = 0
    rate: float = 0  # the highest of any page
    examples: list[str] = field(default_factory=list)


class Sieve:
    def __init__(self, reader: Reader, kinds: Kinds) -> None:
        self._reader = reader
        self._kinds = kinds
        self._seen: dict[Kind, _Sightings] = {}
        self._recurring: dict[str, float] = {}  # phrases of lines that never repeat, with their rates
        self.searched: Window | None = None

    def run(self, budget: Budget) -> None:
        """Gives up quietly on a service that rejects, ignores, misreads or is slow with exclusions."""
        for stretch in self._reader.stretches:
            self._learn(stretch)
        start, end = self._reader.gaps()[0].start, self._reader.window.end
        phrases = self._phrases()
        with suppress(SourceError):
            while phrases and start < end:
                stretch = self._reader.without(phrases, start, budget)
                if not self._obeyed(stretch, phrases):
                    return
                start = stretch.window.end
                self.searched = Window(self._reader.window.start, start)
                self._learn(stretch)
                known, phrases = set(phrases), self._phrases()
                if known.issuperset(phrases) and end - start > budget.left * length(stretch.window):
                    return  # nothing more can be excluded, and the end is out of reach

    def first_seen(self, kind: Kind) -> float | None:
        return self._seen[kind].first if self.searched and kind in self._seen else None

    def floods(self) -> list[float]:
        """When each kind of line began that came in numbers, yet is in no stretch read in full."""
        read = {self._kinds.of(event) for stretch in self._reader.stretches for event in stretch.events}
        floods = [
            (kind.trouble, seen.moments, seen.first)
            for kind, seen in self._seen.items()
            if kind not in read and seen.moments >= _FLOOD_LINES
        ]
        return [first for *_, first in sorted(floods, reverse=True)]

    def _obeyed(self, stretch: Stretch, phrases: tuple[str, ...]) -> bool:
        if stretch.events:
            unwanted = sum(any(phrase in event.text for phrase in phrases[:5]) for event in stretch.events)
            return unwanted < len(stretch.events) / 4
        start, end = stretch.window
        known = (event.text for event in self._reader.events() if start <= time_of(event) <= end)
        return all(any(phrase in text for phrase in phrases) for text in known)

    def _learn(self, stretch: Stretch) -> None:
        counts: Counter[Kind] = Counter()
        for event in stretch.events:
            kind, at = self._kinds.of(event), time_of(event)
            counts[kind] += 1
            seen = self._seen.setdefault(kind, _Sightings(at))
            seen.moments += at != seen.last
            seen.first, seen.last = min(seen.first, at), at
            seen.examples[_COMMON:] = [event.text[:TELLING_CHARS]]  # the first few, and the latest
        seconds = max(length(stretch.window), 0.001)
        for kind, count in counts.items():
            if self._seen[kind].moments >= _COMMON:
                self._seen[kind].rate = max(self._seen[kind].rate, (count - 1) / seconds)
        odd = [event.text[:TELLING_CHARS] for event in stretch.events if self._is_rare(self._kinds.of(event))]
        if len(odd) > max(len(stretch.events) / 2, self._reader.page_lines / 4):
            self._learn_recurring(odd[:_STUDIED_LINES], len(odd) / seconds)

    def _is_rare(self, kind: Kind) -> bool:
        return self._seen[kind].moments < _COMMON

    def _learn_recurring(self, lines: list[str], rate: float) -> None:
        common = [Example(seen.examples[0], kind.trouble) for kind, seen in self._busiest() if seen.rate]
        for phrase in recurring(lines, max(_COMMON, len(lines) // 50), common):
            self._recurring.setdefault(phrase, rate * sum(phrase in line for line in lines) / len(lines))

    def _busiest(self) -> list[tuple[Kind, _Sightings]]:
        return sorted(self._seen.items(), key=lambda item: item[1].rate, reverse=True)[:_MOST_KINDS]

    def _phrases(self) -> tuple[str, ...]:
        """The one that excludes the most comes first."""
        busiest, rates = self._busiest(), dict(self._recurring)
        kinds = [Example(seen.examples[0], kind.trouble) for kind, seen in busiest]
        for kind, seen in busiest:
            wanted = not self._is_rare(kind) and not any(phrase in seen.examples[0] for phrase in rates)
            if wanted and (phrase := distinctive(seen.examples, kind.trouble, kinds)):
                rates[phrase] = seen.rate
        return tuple(sorted(rates, key=rates.__getitem__, reverse=True))
