"""Lines chosen for a finding."""

from dataclasses import dataclass
from typing import Literal

from agents.ranking.group import LogLine
from agents.ranking.summary import LogSummary
from infra.core.times import format_duration


@dataclass(frozen=True)
class Candidate:
    log: LogSummary
    lines: list[LogLine]
    key: LogLine  # the one that is counted, and that stands for them all
    why: str
    role: Literal["cause", "symptom", "other"]
    count: int = 0  # if not that of the key's pattern
    since: float | None = None  # likewise
    slower_than: float | None = None
    silent_for: float | None = None


def distance(log: LogSummary, length: float) -> str:
    """A length of the log: in time, or in lines if it has no times."""
    return format_duration(max(length, 1)) if log.timed else f"{length:,.0f} line{'s' * (length >= 2)}"
