"""Whether a series of health checks shows a problem. One failed check is seldom enough."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from pydantic import BaseModel

from infra.core.times import format_duration
from infra.platforms.deployment import ServerState

_LOOKS_TO_BE_DEAD = 2
_LOOKS_TO_BE_QUEUED = 5
_LOOKS_TO_BE_STUCK = 15  # a cold start takes up to ten minutes
_RESTARTS_TO_BE_LOOPING = 2


class HealthCheck(BaseModel):
    at: float
    state: ServerState
    detail: str = ""
    answers: bool = True
    waiting: float | None = None
    tokens: float | None = None  # served since the server started

    @property
    def healthy(self) -> bool:
        return self.state in ("running", "sleeping") and self.answers


@dataclass(frozen=True)
class HealthProblem:
    title: str  # follows the deployment's name
    detail: str
    known_failure: str | None = None


def problem_in(looks: Sequence[HealthCheck]) -> HealthProblem | None:
    """For a server that is meant to be up. The looks are oldest first."""
    now = looks[-1]
    if now.state in ("failed", "stopped", "absent"):
        return HealthProblem(
            "is down", f"The platform shows it {now.state}, and I did not stop it. {now.detail}".strip()
        )
    restarts = sum(_went_down(*pair) for pair in pairwise(looks))
    if restarts >= _RESTARTS_TO_BE_LOOPING:
        return HealthProblem(
            "is in a crash loop", f"It went down {restarts} times in {_span(looks)}.", "crash-loop"
        )
    if _lasted(looks, _LOOKS_TO_BE_DEAD, lambda look: not look.answers):
        return HealthProblem("is running, but its engine does not answer", now.detail, "engine-dead")
    if span := _lasted(looks, _LOOKS_TO_BE_STUCK, lambda look: look.state == "starting"):
        return HealthProblem(
            "does not finish starting", f"It has been at it for {span}. {now.detail}".strip()
        )
    if span := _lasted(looks, _LOOKS_TO_BE_QUEUED, lambda look: bool(look.waiting)):
        return HealthProblem(
            "has a lasting queue",
            f"Requests have been waiting for {span}: {now.waiting:.0f} now.",
            "overloaded",
        )
    return None


def _went_down(before: HealthCheck, after: HealthCheck) -> bool:
    """A restart between two looks shows as a counter that fell."""
    counted_again = before.tokens is not None and after.tokens is not None and after.tokens < before.tokens
    return counted_again or (before.healthy and not after.healthy)


def _lasted(looks: Sequence[HealthCheck], count: int, holds: Callable[[HealthCheck], bool]) -> str | None:
    """For how long, if it held at each of the last `count` looks."""
    last = looks[-count:]
    return _span(last) if len(last) == count and all(map(holds, last)) else None


def _span(looks: Sequence[HealthCheck]) -> str:
    return format_duration(looks[-1].at - looks[0].at)
