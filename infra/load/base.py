"""The port to a load generator. Times are in seconds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from infra.core.errors import ModelError

# Called in the caller's thread, at the start and a few times a second, with the requests that have ended.
# Whatever it raises drops every stream, and is passed on.
Watcher = Callable[[int], None]


@dataclass(frozen=True)
class Traffic:
    """A closed loop: each of `concurrency` streams sends its next request when its last has ended."""

    prompt: Callable[[], str]
    output_tokens: int
    concurrency: int = 1
    requests: int = 1
    raw: bool = False  # plain completions, with no chat template


@dataclass(frozen=True, slots=True)
class RequestTiming:
    """One request that succeeded, timed from when it was sent."""

    first_token: float
    last_token: float
    gaps: Sequence[float]  # between chunks; a chunk may hold several tokens
    output_tokens: int  # from `usage`, or else the number of chunks
    input_tokens: int | None  # None if the server sent no `usage`
    cached_tokens: int | None = None


@dataclass(frozen=True)
class LoadResult:
    samples: Sequence[RequestTiming]
    errors: dict[str, int]  # by kind
    failure: ModelError | None  # the first
    seconds: float
    client_busy: float  # the share of one core that this process used
    client_lag: float  # how late it typically was to notice an event


class LoadGenerator(Protocol):
    def probe(self, traffic: Traffic, watch: Watcher) -> RequestTiming:
        """One request, which also learns the options that this server takes. Raises ModelError."""

    def run(self, traffic: Traffic, watch: Watcher) -> LoadResult:
        """A failed request is counted, not raised."""
