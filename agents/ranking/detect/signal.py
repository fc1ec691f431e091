"""A sign of trouble in one log."""

from dataclasses import dataclass
from typing import Literal

from agents.parsing.durations import LoggedDuration
from agents.parsing.patterns import Pattern
from agents.ranking.group import LogLine
from agents.ranking.summary import LogSummary

SignalKind = Literal[
    "errors",
    "steady_errors",
    "new_error",
    "slowness",
    "steady_slowness",
    "silence",
    "crash_loop",
    "same_runs",  # which may be a crash loop, or only a job on a timer
    "exit",
    "pods",
]


@dataclass(frozen=True, eq=False)
class Signal:
    kind: SignalKind
    log: LogSummary
    start: float
    end: float
    strength: float  # the evidence that it is not chance, in nats
    ongoing: bool  # nothing in the log shows that it is over
    conclusive: bool  # it means trouble even with no alert
    patterns: tuple[Pattern, ...] = ()
    count: int = 0  # of lines; for a crash loop, of starts
    share: float = 0.0  # of the log's messages, while it lasted
    rise: float = 0.0  # times the earlier level; infinite for something new
    line: LogLine | None = None  # where one line shows it best
    step: tuple[LoggedDuration, LoggedDuration] | None = None  # the median duration, before and after
