"""The port to a place where a model is served."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, Protocol, TypeVar, runtime_checkable

from pydantic import BaseModel, SerializeAsAny

from infra.logsources.base import LogRef
from infra.model.base import Endpoint
from infra.platforms.annotations import Annotations
from infra.platforms.deployment import Deployment, Observed

Verb = Literal["deploy", "start", "stop", "restart", "scale", "rollback", "destroy"]

D = TypeVar("D", bound=Deployment)


class Step(BaseModel):
    name: str  # the platform's own, for `advance`
    label: str  # for people: "Launch the instance"
    prepares: bool = False  # it makes no server


class Plan(BaseModel):
    """The same inputs give an equal plan, which is how a stale approval is noticed."""

    verb: Verb
    target: SerializeAsAny[Deployment]  # with its hardware chosen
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

    def target_as(self, config: type[D]) -> D:
        """For the platform that made the plan, which reads its own keys."""
        assert isinstance(self.target, config)
        return self.target


@dataclass(frozen=True)
class StepCall:
    """One call of `advance`. After a crash, the same call may be made again."""

    operation_id: str  # derive idempotency keys from this and `saved`
    plan: Plan
    step: str
    saved: Mapping[str, str]  # all that earlier calls of this operation asked to save
    annotations: Annotations = field(default_factory=Annotations)  # for a server that it makes


@dataclass(frozen=True)
class Done:
    save: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Wait:
    """Call again. To save an intent before acting on it, wait 0 seconds with it in `save`."""

    seconds: float
    note: str = ""
    save: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Failed:
    cause: str
    fix: str = ""


Outcome = Done | Wait | Failed


class Platform(Protocol):
    """Made from the environment, which calls nothing and needs no credentials.

    Every deployment that it is given is of its own subclass of `Deployment`.
    Methods raise Unavailable where another try may work, and another GemmaError where it will not.
    Only resources tagged as this deployment's are ever changed.
    """

    def observe(self, deployment: Deployment) -> Observed:
        """Never wakes a sleeping server."""

    def plan(self, verb: Verb, deployment: Deployment, observed: Observed) -> Plan:
        """Pure. Raises Refused, with the reason, for what the platform cannot do."""

    def advance(self, call: StepCall) -> Outcome:
        """Returns promptly, and is safe to repeat. Deleting what is already gone is a success."""

    def endpoint(self, deployment: Deployment) -> Endpoint:
        """Found afresh. Raises ModelDown or ModelCold when there is nothing to reach."""

    def log_source(self, deployment: Deployment) -> LogRef | None:
        """Pure."""

    def render(self, deployment: Deployment) -> str:
        """Pure: what a deploy would send, as the platform's own command or manifest."""


@runtime_checkable
class Annotator(Protocol):
    """A platform that keeps a deadline and overrides on the server's resource, where `observe` finds them."""

    def annotate(self, deployment: Deployment, annotations: Annotations) -> None:
        """Never restarts the server or changes its revision. Does nothing if there is no resource."""


@runtime_checkable
class Reviewer(Protocol):
    """A platform whose plans depend on more of the account than `observe` should stop to read."""

    def review(self, plan: Plan) -> tuple[Plan, list[str]]:
        """The plan with what else it would make, and warnings. Raises for what would fail it. Only reads."""


@runtime_checkable
class AccessChecker(Protocol):
    def check_access(self, deployment: Deployment) -> str:
        """How this machine would call the server. Raises Refused if it could not. Wakes nothing."""


@runtime_checkable
class PermissionChecker(Protocol):
    def missing_permissions(self, deployment: Deployment) -> list[str]:
        """Of the main ones that changes need. Raises GemmaError if the cloud will not say."""


@runtime_checkable
class NetworkChecker(Protocol):
    def check_network(self, deployment: Deployment) -> str:
        """What a first deploy would find. Raises GemmaError for what would fail it. Changes nothing."""
