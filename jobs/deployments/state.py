"""What is remembered about a deployment between operations."""

import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, Field, PlainSerializer

from infra.core.errors import Refused
from infra.core.records import Record
from infra.core.request import Place
from infra.platforms.deployment import Deployment, Observed
from infra.store.base import Transaction
from jobs.deployments.ledger import Ledger
from jobs.runtime.approval import Policy

Reason = Literal["ttl", "idle_stop"]
WATCH = "watch"  # the command that an AutoStop's timer runs

# These say how much of a server runs and for how long, not which server: a rollback leaves them alone.
_NOT_OF_A_RELEASE = {"min", "max", "ttl", "idle_stop", "hourly_usd", "wake_for_triage", "watch"}

# A deployment refuses unknown keys, so an older worker could not read a newer release's unused ones.
WITHOUT_DEFAULTS = PlainSerializer(lambda model: model.model_dump(mode="json", exclude_defaults=True))
StoredDeployment = Annotated[Deployment, WITHOUT_DEFAULTS]


def release(deployment: Deployment) -> dict[str, Any]:
    return deployment.model_dump(mode="json", exclude=_NOT_OF_A_RELEASE)


class DeploymentState(Record):
    """`id` is the deployment's name."""

    KIND = "standing"
    LISTED = 1000

    owner: str | None = None  # the operation that alone may change it
    overrides: dict[str, Any] = {}
    hardware: dict[str, str] = {}  # chosen once and kept
    applied: StoredDeployment | None = None  # the latest sent to the platform; None once destroyed
    good: StoredDeployment | None = None  # the latest that succeeded
    previous: StoredDeployment | None = None  # the one that succeeded before that
    policy: Policy = Policy()  # as of the latest proposal, for when the file no longer describes it
    ledger: Ledger = Field(default_factory=Ledger)
    updated_at: float = 0  # of its overrides or its deadline, which its resource also holds
    never_answered: bool = False  # a change started it, and no completion has come back since
    stop_after: str | None = None  # the failed or cancelled operation whose server has yet to be stopped

    @property
    def rollback_target(self) -> Deployment | None:
        if self.good and self.applied and release(self.good) != release(self.applied):
            return self.good
        return self.previous

    def touch(self) -> None:
        self.updated_at = max(time.time(), self.updated_at + 0.001)  # another machine's clock may be ahead

    def mark_good(self) -> None:
        if self.good and self.applied and release(self.good) != release(self.applied):
            self.previous = self.good
        self.good = self.applied

    def forget_server(self) -> None:
        self.applied = self.good = self.previous = None
        self.hardware = {}


class StopWarning(BaseModel):
    """A warning that a deployment is about to be stopped. `id` becomes that of the operation."""

    id: str
    reason: Reason
    limit: float
    stop_at: float
    shown: bool = False
    places: list[Place] = []  # where


class AutoStop(Record):
    """Exists while a deployment may be billing. `id` is its name."""

    KIND = "watch"

    place: Place
    users: tuple[str, ...] = ()  # who last changed it from Slack: the proposer, and the approver
    since: float  # `ttl` counts from here
    active_at: float  # and `idle_stop` from here
    tokens: float | None = None  # the server's count at the last check
    notice: StopWarning | None = None

    def deadline(self, deployment: Deployment) -> float | None:
        """When `ttl` stops it. A warning that came late puts that off."""
        if not deployment.ttl:
            return None
        return (
            self.notice.stop_at
            if self.notice and self.notice.reason == "ttl"
            else self.since + deployment.ttl
        )


def load_state(reader: Transaction, name: str) -> DeploymentState:
    return reader.get(DeploymentState, name) or DeploymentState(id=name)


def is_off(observed: Observed) -> bool:
    return observed.state in ("absent", "stopped", "failed") and not observed.instances


def record_observed(transaction: Transaction, name: str, observed: Observed) -> DeploymentState:
    """Keeps the ledger true when a server starts or stops without us."""
    state = load_state(transaction, name)
    if state.applied and not state.owner:
        state.ledger.update(time.time(), state.applied, observed)
        transaction.put(state)
    return state


T = TypeVar("T")

HARDWARE_KEYS = ("instance_type", "gpu")


def on_saved_hardware(
    hardware: Mapping[str, str], deployment: Deployment, work: Callable[[Deployment], T]
) -> T:
    """`work` on the hardware chosen earlier, unless the deployment names its own or has outgrown it."""
    if hardware and not hardware_of(deployment):
        with suppress(Refused):
            return work(deployment.model_copy(update=hardware))
    return work(deployment)


def hardware_of(deployment: Deployment) -> dict[str, str]:
    return {key: value for key in HARDWARE_KEYS if (value := getattr(deployment, key))}
