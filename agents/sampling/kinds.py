"""Lines that differ only in their variable parts are of one kind."""

from typing import NamedTuple

from agents.parsing.patterns import pattern_of
from agents.parsing.severity import reports_trouble
from infra.logsources.base import LogEvent

TELLING_CHARS = 600  # of a line's beginning


class Kind(NamedTuple):
    pattern: bytes
    trouble: bool


class Kinds:
    """Remembers its answers, as sampling looks at every line again after each page."""

    def __init__(self) -> None:
        self._by_event: dict[LogEvent, Kind] = {}
        self._by_pattern: dict[tuple[bytes, str], Kind] = {}

    def of(self, event: LogEvent) -> Kind:
        if kind := self._by_event.get(event):
            return kind
        text = event.text[:TELLING_CHARS]
        key = pattern_of(text), event.level
        if key not in self._by_pattern:
            self._by_pattern[key] = Kind(key[0], reports_trouble(text, event.level))
        kind = self._by_event[event] = self._by_pattern[key]
        return kind
