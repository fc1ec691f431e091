"""An operation as it is stored: the truth about what is in flight.

proposed → approved → running → verifying → succeeded | failed | cancelled      (or rejected, expired)
"""

import time
from typing import Annotated, Any, Literal, get_args

from pydantic import BaseModel

from infra.catalog.offers import MONTH_HOURS
from infra.core.errors import UsageError
from infra.core.evidence import Evidence
from infra.core.records import DAY, Record
from infra.core.request import Actor, Place
from infra.platforms.base import Plan, Verb
from infra.platforms.deployment import Observed
from infra.store.base import Store, Timer, Transaction
from jobs.deployments.state import WITHOUT_DEFAULTS
from jobs.runtime.approval import Proposal
from jobs.runtime.audit import AuditEntry

OperationState = Literal[
    "proposed", "approved", "running", "verifying", "succeeded", "failed", "cancelled", "rejected", "expired"
]
ACTIVE = ("approved", "running", "verifying")
STOP_VERBS = ("stop", "destroy")

# The commands that an operation's timers run.
ADVANCE, ANNOUNCE, CONCLUDE = "advance", "announce", "conclude"


class ChangeRequest(BaseModel):
    """What was asked for."""

    verb: Verb
    deployment: str
    overrides: dict[str, Any] = {}  # keys of a deployment, to lay over those approved before
    reset: bool = False  # drop those approved before

    def __str__(self) -> str:
        return f"{self.verb} {self.deployment}"


class Draft(BaseModel):
    """What a change would do: the platform's plan, and our own part."""

    plan: Annotated[Plan, WITHOUT_DEFAULTS]
    overrides: dict[str, Any]  # all that will be in force
    hardware: dict[str, str]  # chosen for the user, to be kept
    changes: list[str]  # to our own records
    warnings: list[str]
    absent: bool = False  # the platform showed no server
    was_off: bool = False  # nothing of it was running
    scales_down: bool = False  # it leaves less billing than there is now
    likely_to_fail: bool = False  # one of its warnings says so
    disk_usd: float = 0  # a month
    interrupts: str = ""  # the abandoned change that approving this one cancels

    @property
    def all_changes(self) -> list[str]:
        first = [f"Cancel {self.interrupts}, whose process has died."] if self.interrupts else []
        return first + self.plan.changes + self.changes

    @property
    def monthly_usd(self) -> float | None:
        """If left on, with its disk, as `cost` gives it."""
        return self.plan.hourly_usd and round(self.plan.hourly_usd * MONTH_HOURS + self.disk_usd, 2)

    @property
    def changes_nothing(self) -> bool:
        return not (self.plan.steps or self.changes or self.interrupts)

    def does_the_same_as(self, other: "Draft") -> bool:
        remarks = {"warnings", "absent", "was_off", "scales_down", "likely_to_fail", "disk_usd"}
        return self.model_dump(exclude=remarks) == other.model_dump(exclude=remarks)


class Operation(Proposal, Record):
    """`id` is also the key of its message."""

    KIND = "operation"
    KEEP_SECONDS = 90 * DAY
    LISTED = 1000

    change: ChangeRequest
    draft: Draft
    origin: str = ""  # the proposing code's own note, such as an incident's id
    state: OperationState = "proposed"
    automatic: str = ""  # why it needed nobody's approval
    canceller: Actor | None = None

    # Progress, written only under the lease
    began_at: float | None = None  # from then on, something may have changed
    stage_began_at: float = 0
    step_seconds: list[float] = []  # one for each step that is done
    memo: dict[str, str] = {}
    note: str = ""
    due: float = 0  # when its next step call is expected

    # The outcome
    ended_at: float | None = None
    cause: str = ""
    fix: str = ""
    found: Observed | None = None  # what the platform showed at the end
    launched_nothing: bool = False  # it is known to have ended before any server was made
    needs_stop: bool = False  # it started a server that never answered
    stopped_by: str | None = None  # the automatic stop of that server
    still_bills: list[str] = []  # once that server is off
    not_annotated: str = ""  # why its deadline and overrides are not on the resource
    answer_seconds: float | None = None
    evidence: Evidence | None = None  # from the start-up logs
    successor: str | None = None  # the plan that replaced this one
    concluded: bool = False  # all that follows its end has been done

    # The message
    thread: Place | None = None  # where replies to it go, once it is shown
    version: int = 0
    shown_version: int = 0

    @classmethod
    def is_this_kind(cls, fields: dict[str, Any]) -> bool:
        return fields["change"]["verb"] in get_args(Verb)  # 0.1.0 also stored quota requests here

    @property
    def plan(self) -> Plan:
        return self.draft.plan

    @property
    def active(self) -> bool:
        return self.state in ACTIVE

    @property
    def waiting(self) -> bool:
        return self.state == "proposed" and time.time() < self.expires_at

    @property
    def in_chat(self) -> bool:
        return self.place.is_chat

    @property
    def has_logs_to_read(self) -> bool:
        may_have_run = self.plan.serves and self.began_at is not None and not self.launched_nothing
        return (self.state == "failed" or self.needs_stop) and may_have_run and not self.concluded

    @property
    def is_idle(self) -> bool:
        """Whether nothing more will happen, or be shown, until a person acts."""
        at_rest = self.state == "proposed" or self.concluded
        return at_rest and (self.shown_version == self.version or not self.in_chat)

    def entry(self, actor: Actor, action: str, detail: str = "") -> AuditEntry:
        return AuditEntry(
            id=f"{self.id}-{action}",
            actor=actor,
            action=action,
            subject=str(self.change),
            detail=detail,
            operation=self.id,
        )


def load(reader: Transaction, operation_id: str) -> Operation:
    if operation := reader.get(Operation, operation_id.lower()):
        return operation
    raise UsageError(f"There is no plan {operation_id[:60]!r}.", "`status` lists those that are open.")


def publish(transaction: Transaction, operation: Operation) -> Operation:
    """Store it, and have its message brought up to date."""
    operation.version += 1
    transaction.put(operation)
    if operation.in_chat:
        transaction.set_timer(Timer(ANNOUNCE, operation.id), time.time())
    return operation


def recent_operations(store: Store, deployment: str | None = None, among: int = 200) -> list[Operation]:
    """Those on one deployment, or on any, among the latest. Newest first."""
    return [each for each in store.recent(Operation, among) if deployment in (None, each.change.deployment)]


def has_pending_at(store: Store, place: Place) -> bool:
    return any(each.place.is_same(place) and not each.is_idle for each in recent_operations(store, among=20))
