"""Lines that differ only in their variable parts have one signature."""

from typing import NamedTuple

from agents.parsing.durations import durations
from agents.parsing.patterns import pattern_of
from agents.parsing.severity import reports_trouble
from infra.logsources.base import LogEvent

SIGNATURE_CHARS = 600  # of a line's beginning
_SLOW_SECONDS = (0.1, 0.3, 1, 3, 10, 30)


class Signature(NamedTuple):
    pattern: bytes
    trouble: bool
    slower_than: float = 0  # seconds; if set, only the lines that took longer


class Signatures:
    """Remembers its answers, as sampling looks at every line again after each page."""

    def __init__(self) -> None:
        self._by_event: dict[LogEvent, Signature] = {}
        self._slower_than: dict[LogEvent, list[float]] = {}
        self._by_pattern: dict[tuple[bytes, str], Signature] = {}

    def slower_than(self, event: LogEvent) -> list[float]:
        """The limits that the line's duration exceeds, so that a slowdown shows as a spike of slow lines."""
        if event not in self._slower_than:
            longest = max((each.seconds for each in durations(event.text)), default=0)
            self._slower_than[event] = [limit for limit in _SLOW_SECONDS if longest > limit]
        return self._slower_than[event]

    def of(self, event: LogEvent) -> Signature:
        if signature := self._by_event.get(event):
            return signature
        text = event.text[:SIGNATURE_CHARS]
        key = pattern_of(text), event.level
        if key not in self._by_pattern:
            self._by_pattern[key] = Signature(key[0], reports_trouble(text, event.level))
        signature = self._by_event[event] = self._by_pattern[key]
        return signature
