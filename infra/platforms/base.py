"""The port to a place where a model is served."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, Protocol, runtime_checkable

from pydantic import BaseModel

from infra.logsources.base import LogRef
from infra.model.base import Endpoint
from infra.platforms.deployment import Deployment, Observed

Verb = Literal["deploy", "start", "stop", "restart", "scale", "rollback", "destroy"]
Errand = Literal["quota request"]  # approved like a change, but done beside a deployment, not to it


class Step(BaseModel):
    name: str  # the platform's own, for `advance`
    label: str  # for people: "Launch the instance"
    prepares: bool = False  # it makes no server


class Plan(BaseModel):
    """The same inputs give an equal plan, which is how a stale approval is noticed."""

    verb: Verb | Errand
    target: Deployment  # with its hardware chosen
    changes: list[str]  # what will be made or changed
    steps: list[Step]  # none if things are already as asked
    serves: bool  # whether a completion must come back before the change counts as done
    hourly_usd: float | None  # the most that it can cost afterwards; None if the price is unknown
    price_note: str = ""  # the price's date and basis
    wait_seconds: int
    reach: str = ""  # who can reach the endpoint
    still_bills: list[str] = []
    warnings: list[str] = []
    facts: dict[str, str] = {}  # what the steps need from the observation, such as a revision's name


@dataclass(frozen=True)
class Turn:
    """One call of `advance`. The same turn may be given again after a crash, with the same memo."""

    operation_id: str  # derive idempotency keys from this and the memo
    plan: Plan
    step: str
    memo: Mapping[str, str]  # all that earlier turns of this operation asked to remember


@dataclass(frozen=True)
class Done:
    remember: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Wait:
    """Call again. To save an intent before acting on it, wait 0 seconds and remember it."""

    seconds: float
    note: str = ""
    remember: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Failed:
    cause: str
    fix: str = ""


Outcome = Done | Wait | Failed


class Platform(Protocol):
    """Making one calls nothing and needs no credentials.

    Methods raise Unavailable where another try may work, and another GemmaError where it will not.
    Only resources tagged as this deployment's are ever changed.
    """

    def observe(self, deployment: Deployment) -> Observed:
        """Never wakes a sleeping server."""

    def plan(self, verb: Verb, deployment: Deployment, observed: Observed) -> Plan:
        """Pure. Raises Refused, with the reason, for what the platform cannot do."""

    def advance(self, turn: Turn) -> Outcome:
        """Returns promptly, and is safe to repeat. Deleting what is already gone is a success."""

    def endpoint(self, deployment: Deployment) -> Endpoint:
        """Found afresh. Raises ModelDown or ModelCold when there is nothing to reach."""

    def log_source(self, deployment: Deployment) -> LogRef | None:
        """Pure."""

    def render(self, deployment: Deployment) -> str:
        """Pure: what a deploy would send, as the platform's own command or manifest."""


@runtime_checkable
class Reviewer(Protocol):
    """A platform whose plans depend on more of the account than `observe` should stop to read."""

    def review(self, plan: Plan) -> tuple[Plan, list[str]]:
        """The plan with what else it would make, and warnings of what would fail it. Changes nothing."""
