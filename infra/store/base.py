"""The ports to shared state: records, timers, rate limits, the job queues and our own metrics."""

from collections.abc import Callable
from typing import NamedTuple, Protocol, TypeVar

from infra.core.errors import ModelError
from infra.core.records import Record
from infra.core.request import QueueName, Request
from infra.platforms.base import Verb

R = TypeVar("R", bound=Record)
T = TypeVar("T")


TIMER_REPEAT_SECONDS = 2  # a claimed timer is due again after this, until its job moves or clears it


class Timer(NamedTuple):
    """When it is due, the clock runs `command` with `id`, and again and again until it is cleared."""

    command: str
    id: str


class Transaction(Protocol):
    def get(self, kind: type[R], record_id: str) -> R | None: ...

    def put(self, record: Record, keep_seconds: int | None = None) -> None:
        """`keep_seconds` overrides the record's own KEEP_SECONDS."""

    def delete(self, kind: type[Record], record_id: str) -> None: ...

    def set_timer(self, timer: Timer, due: float) -> None: ...

    def clear_timer(self, timer: Timer) -> None: ...


class Store(Transaction, Protocol):
    """Each method is a transaction of its own. All raise Unavailable and NewerFormat."""

    def transact(self, work: Callable[[Transaction], T]) -> T:
        """Apply all of `work`'s writes, or none if it raises.

        It runs again when a record that it read has changed meanwhile, so it must have no other effect.
        """

    def recent(self, kind: type[R], limit: int) -> list[R]:
        """The newest records of a LISTED kind, by their first write."""

    def timers_due(self, command: str, by: float) -> list[Timer]:
        """One command's timers, oldest first. It claims none."""

    def claim_due(self, now: float, again_after: float) -> list[Timer]:
        """The timers that are due, each given to one caller and put off by `again_after` seconds."""

    def rate_limit(self, name: str, limit: int, seconds: float) -> float:
        """Allows `limit` calls in any `seconds`: 0 if this is one of them, else the seconds to wait."""


class Meter:
    """No method raises. This one records nothing, for a shell that has no Redis."""

    def evidence_shown(self, seconds: float) -> None:
        """`seconds` after its alert reached the bot."""

    def model_failed(self, error: ModelError) -> None: ...

    def operation_ended(self, verb: Verb, outcome: str) -> None: ...

    def clock_ticked(self) -> None: ...


class Queue(Protocol):
    """Methods raise Unavailable."""

    def put(
        self,
        request: Request,
        queue: QueueName,
        timeout: int,
        *,
        remember: bool = True,
        limit: int | None = None,
        at_front: bool = False,
    ) -> None:
        """Does nothing if that attempt is waiting or running, or has run with `remember` in the last day.

        Raises QueueFull if `limit` requests are waiting already.
        """

    def unfinished(self, prefix: str) -> bool:
        """Whether a request whose id starts with `prefix` is waiting or running."""
