"""Finds the rare lines of a whole window in a few pages, by asking for all but the lines already known.

Each page adds its common kinds of line to what is excluded, so each covers more time than the last.
"""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field

from agents.sampling.exclusions import Example, exclusion_for, shared_phrases
from agents.sampling.pager import Pager, Segment, length, time_of
from agents.sampling.signatures import SIGNATURE_CHARS, Signature, Signatures
from infra.core.errors import SourceError
from infra.logsources.base import Budget, LogEvent, Window
from infra.logsources.entries import split_fields

_COMMON = 4  # moments at which a kind was seen; a rarer one is never excluded
_MOST_SIGNATURES = 600
_FLOOD_LINES = 30
_STUDIED_LINES = 1000


@dataclass
class _Occurrences:
    first: float
    last: float = 0
    moments: int = 0
    rate: float = 0  # the highest of any page
    examples: list[str] = field(default_factory=list)


class RareLineSearch:
    def __init__(self, pager: Pager, signatures: Signatures) -> None:
        self._pager = pager
        self._signatures = signatures
        self._seen: dict[Signature, _Occurrences] = {}
        self._recurring: dict[str, float] = {}  # phrases of lines that never repeat, with their rates
        self.searched: Window | None = None

    def run(self, budget: Budget) -> None:
        """Gives up quietly on a service that rejects, ignores, misreads or is slow with exclusions."""
        for segment in self._pager.segments:
            self._learn(segment)
        start, end = self._pager.gaps()[0].start, self._pager.window.end
        phrases = self._phrases()
        with suppress(SourceError):
            while phrases and start < end:
                segment = self._pager.without(phrases, start, budget)
                if not self._obeyed(segment, phrases):
                    return
                start = segment.window.end
                self.searched = Window(self._pager.window.start, start)
                self._learn(segment)
                known, phrases = set(phrases), self._phrases()
                if known.issuperset(phrases) and end - start > budget.left * length(segment.window):
                    return  # nothing more can be excluded, and the end is out of reach

    def first_seen(self, signature: Signature) -> float | None:
        return self._seen[signature].first if self.searched and signature in self._seen else None

    def floods(self) -> list[float]:
        """When each kind of line began that came in numbers, yet is in no segment read in full."""
        read = {self._signatures.of(event) for segment in self._pager.segments for event in segment.events}
        floods = [
            (signature.trouble, seen.moments, seen.first)
            for signature, seen in self._seen.items()
            if signature not in read and seen.moments >= _FLOOD_LINES
        ]
        return [first for *_, first in sorted(floods, reverse=True)]

    def _obeyed(self, segment: Segment, phrases: tuple[str, ...]) -> bool:
        if segment.events:
            unwanted = sum(any(phrase in event.text for phrase in phrases[:5]) for event in segment.events)
            return unwanted < len(segment.events) / 4
        start, end = segment.window
        known = (event.text for event in self._pager.events() if start <= time_of(event) <= end)
        return all(any(phrase in text for phrase in phrases) for text in known)

    def _learn(self, segment: Segment) -> None:
        counts: Counter[Signature] = Counter()
        for event in segment.events:
            signature, at = self._signatures.of(event), time_of(event)
            counts[signature] += 1
            seen = self._seen.setdefault(signature, _Occurrences(at))
            seen.moments += at != seen.last
            seen.first, seen.last = min(seen.first, at), at
            seen.examples[_COMMON:] = [_message(event)]  # the first few, and the latest
        seconds = max(length(segment.window), 0.001)
        for signature, count in counts.items():
            if self._seen[signature].moments >= _COMMON:
                self._seen[signature].rate = max(self._seen[signature].rate, (count - 1) / seconds)
        odd = [_message(event) for event in segment.events if self._is_rare(self._signatures.of(event))]
        if len(odd) > max(len(segment.events) / 2, self._pager.page_lines / 4):
            self._learn_recurring(odd[:_STUDIED_LINES], len(odd) / seconds)

    def _is_rare(self, signature: Signature) -> bool:
        return self._seen[signature].moments < _COMMON

    def _learn_recurring(self, lines: list[str], rate: float) -> None:
        common = [
            Example(seen.examples[0], signature.trouble) for signature, seen in self._busiest() if seen.rate
        ]
        for phrase in shared_phrases(lines, max(_COMMON, len(lines) // 50), common):
            self._recurring.setdefault(phrase, rate * sum(phrase in line for line in lines) / len(lines))

    def _busiest(self) -> list[tuple[Signature, _Occurrences]]:
        return sorted(self._seen.items(), key=lambda item: item[1].rate, reverse=True)[:_MOST_SIGNATURES]

    def _phrases(self) -> tuple[str, ...]:
        """The one that excludes the most comes first."""
        busiest, rates = self._busiest(), dict(self._recurring)
        signatures = [Example(seen.examples[0], signature.trouble) for signature, seen in busiest]
        for signature, seen in busiest:
            wanted = not self._is_rare(signature) and not any(phrase in seen.examples[0] for phrase in rates)
            if wanted and (phrase := exclusion_for(seen.examples, signature.trouble, signatures)):
                rates[phrase] = seen.rate
        return tuple(sorted(rates, key=rates.__getitem__, reverse=True))


def _message(event: LogEvent) -> str:
    """The part that a service can exclude by: a document's other fields are not in its message."""
    message, fields = split_fields(event.text)
    return (message.partition("\n")[0] if fields else message)[:SIGNATURE_CHARS]
