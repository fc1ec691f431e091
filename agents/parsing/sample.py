"""What was read from a log that is too large to read whole."""

from dataclasses import dataclass

from infra.core.evidence import SourceCoverage
from infra.logsources.base import LogEvent, Window


@dataclass(frozen=True)
class LogSample:
    """Only `spans` can show a rate, or that a line is absent: events outside them came from a filter."""

    events: list[LogEvent]  # oldest first, each once
    spans: list[Window]  # read in full at every level; in order, and apart
    coverage: SourceCoverage
    partial: bool = False  # lines may be missing even within `spans`, as when a shard failed
