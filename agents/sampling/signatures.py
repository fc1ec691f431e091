"""Lines that differ only in their variable parts are of one kind."""

from typing import NamedTuple

from agents.parsing.patterns import pattern_of
from agents.parsing.severity import reports_trouble
from infra.logsources.base import LogEvent

SIGNATURE_CHARS = 600  # of a line's beginning


class Signature(NamedTuple):
    pattern: bytes
    trouble: bool


class Signatures:
    """Remembers its answers, as sampling looks at every line again after each page."""

    def __init__(self) -> None:
        self._by_event: dict[LogEvent, Signature] = {}
        self._by_pattern: dict[tuple[bytes, str], Signature] = {}

    def of(self, event: LogEvent) -> Signature:
        if signature := self._by_event.get(event):
            return signature
        text = event.text[:SIGNATURE_CHARS]
        key = pattern_of(text), event.level
        if key not in self._by_pattern:
            self._by_pattern[key] = Signature(key[0], reports_trouble(text, event.level))
        signature = self._by_event[event] = self._by_pattern[key]
        return signature
