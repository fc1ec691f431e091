"""Log sources come in two kinds: those read from end to end, and those too large to download."""

import re
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import tzinfo
from typing import Literal, NamedTuple, Protocol, runtime_checkable

from infra.core.environment import Environment
from infra.core.errors import GemmaError, OverBudget


class Budget:
    def __init__(self, requests: int, seconds: float, parent: "Budget | None" = None) -> None:
        self.requests = requests
        self.spent = 0
        self._deadline = time.monotonic() + seconds
        self._parent = parent

    @property
    def left(self) -> int:
        return self.requests - self.spent

    @property
    def seconds_left(self) -> float:
        return self._deadline - time.monotonic()

    def part(self, requests: int, share_of_time: float = 1) -> "Budget":
        """A smaller budget, whose requests also count against this one."""
        return Budget(min(requests, self.left), self.seconds_left * share_of_time, self)

    def require(self, wait: float = 0, requests: int = 1) -> None:
        """Raises OverBudget unless there is room for `requests` more after `wait` seconds."""
        if self.left < requests:
            raise OverBudget("The requests allowed for one reading ran out.", "Try a shorter --since.")
        if self.seconds_left <= wait:
            raise OverBudget("The time allowed for one reading ran out.", "Try a shorter --since.")

    def charge(self) -> None:
        self.spent += 1
        if self._parent:
            self._parent.charge()


# Takes a name, a limit and its period in seconds. Gives 0 if a request may go now, else the seconds to wait.
SharedRateLimit = Callable[[str, int, float], float]
ProgressCallback = Callable[[int, int | None], None]  # bytes read, and bytes in all

# Text made of these characters means the same, between double quotes, in every query language.
QUOTABLE = re.compile(r"[A-Za-z0-9 _.:/@=-]+")


class Window(NamedTuple):
    """Epoch seconds, both ends included."""

    start: float
    end: float


class LogEvent(NamedTuple):
    at: float | None
    text: str
    stream: str = ""  # the instance or container; tracebacks are joined within one
    level: str = ""  # the platform's own severity, which is often absent


@dataclass(frozen=True)
class LogRef:
    """Where a log is: `cloudwatch:/ecs/checkout` has the scheme `cloudwatch`."""

    scheme: str
    target: str
    region: str | None = None
    role_arn: str | None = None
    project: str | None = None
    timezone: str | None = None  # of times written with no zone

    def __str__(self) -> str:
        return f"{self.scheme}:{self.target}"


@dataclass(frozen=True)
class SourceContext:
    """What a log source may need from the process that it runs in."""

    env: Environment
    shared_limit: SharedRateLimit | None = None
    progress: ProgressCallback | None = None


@runtime_checkable
class StreamedLog(Protocol):
    """A file, standard input or a paste."""

    @property
    def name(self) -> str: ...

    @property
    def zone(self) -> tzinfo | None:
        """Of times written with no zone. None stands for this machine's."""

    def chunks(self) -> Iterator[bytes]:
        """The log as UTF-8, each chunk ending at a line's end. Raises SourceError."""


@dataclass(frozen=True)
class LogQuery:
    """A service may not apply all of `containing`, `excluding` and `newest_first`: check the page."""

    window: Window
    containing: str = ""  # plain text in any case, never query syntax
    excluding: tuple[str, ...] = ()  # QUOTABLE phrases, the most useful first
    newest_first: bool = False
    limit: int | None = None
    cursor: str | None = None


@dataclass(frozen=True)
class LogPage:
    events: list[LogEvent]  # in the order served, each with a time
    cursor: str | None  # None once the query is exhausted; a page may be empty and still have one
    left_out: str = ""  # from a source that sets its own bounds: what it did not read, and why
    whole: Window | None = None  # and the time for which it has every line
    partial: str = ""  # why any of its lines may be missing, as when a shard failed: a sentence with no stop


@runtime_checkable
class QueriedLog(Protocol):
    """A cloud's log service, where every request counts against a quota."""

    @property
    def name(self) -> str: ...

    def fetch(self, query: LogQuery, budget: Budget) -> LogPage:
        """One page. Every request, retry and wait is charged to `budget`. Raises SourceError."""

    def link(self, window: Window, containing: str = "") -> str | None:
        """The same lines in the cloud's console."""


@dataclass(frozen=True)
class MatchCounts:
    lines: int | None  # in the whole window, if the service says
    bin_seconds: int
    matches: dict[float, int]  # by the start of each bin that has any
    loose: bool = False  # the service went by a text's words, whatever is between them


@runtime_checkable
class CountedLog(Protocol):
    """A queried log that can count lines without sending them."""

    def count(self, window: Window, words: Sequence[str], size: float, budget: Budget) -> MatchCounts | None:
        """The lines with any of `words`. None if it cannot say, or `size` bytes are too many to scan.

        A single text is counted as `fetch` finds it. Several may go by whole words.
        """


class ValueCounts(NamedTuple):
    field: str  # as the service names it
    matches: dict[str, int]


@runtime_checkable
class IndexedLog(Protocol):
    """A counted log that also knows its events' fields."""

    def count_by(self, window: Window, text: str, field: str, budget: Budget) -> ValueCounts | None:
        """The events that `count` counts, by the value of a field. None if it cannot say."""


POD_STREAM = "events"  # of the lines that a source makes from its pods' state, so that a search finds them


@dataclass(frozen=True)
class PodProblem:
    lines: tuple[str, ...]  # the first is its headline
    start: float
    end: float
    role: Literal["cause", "symptom", "other"]  # a cause needs no log to explain it
    ongoing: bool
    conclusive: bool  # it means trouble even with no alert
    pods: tuple[str, ...] = ()


class PodState(NamedTuple):
    ready: int
    total: int
    problems: list[PodProblem]
    missing: GemmaError | None = None  # why their events were not read


@runtime_checkable
class PodSource(Protocol):
    """A queried log that also knows the state of the pods which write it."""

    def pod_state(self) -> PodState | None:
        """As found by the last `fetch`. It calls nothing."""


LogSource = StreamedLog | QueriedLog
