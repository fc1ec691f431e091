"""Each change of an operation's state, with all that must be written together with it."""

import time

from infra.core.errors import Refused
from infra.core.redaction import redact
from infra.core.request import SYSTEM, Actor
from infra.store.base import Timer, Transaction
from jobs.deployments.failover import CircuitBreaker
from jobs.deployments.state import WATCH, AutoStop, DeploymentState, load_state
from jobs.deployments.views.settings import settings_text
from jobs.operations.planning import restarts_ttl
from jobs.operations.record import (
    ADVANCE,
    CONCLUDE,
    STOP_VERBS,
    ChangeRequest,
    Operation,
    OperationState,
    publish,
)
from jobs.runtime.lease import LEASE_SECONDS, LeaseRecord

LATE_SECONDS = 3  # a running clock and its workers run a due step sooner than this
_SETS_THE_SERVER = ("deploy", "scale", "rollback")


def owner_of(reader: Transaction, name: str) -> Operation | None:
    owner = load_state(reader, name).owner
    return reader.get(Operation, owner) if owner else None


def next_heartbeat(reader: Transaction, operation: Operation) -> float:
    hold = reader.get(LeaseRecord, operation.id)
    return max(operation.due, hold.until if hold else 0)


def require_idle(reader: Transaction, change: ChangeRequest, *, foreground: bool) -> Operation | None:
    """Raises Refused if the deployment is busy. Returns an abandoned owner that must give way.

    Only in the `foreground`: wherever there is a chat, there are workers to carry the owner on.
    """
    owner = owner_of(reader, change.deployment)
    if owner is None:
        return None
    overdue = time.time() > next_heartbeat(reader, owner) + LATE_SECONDS
    if overdue and change.verb in STOP_VERBS and foreground:
        return owner
    raise Refused(
        f"{change.deployment} is busy: `{owner.change}` ({owner.id}) is under way.",
        f"Wait for it to end, or interrupt it with `cancel {owner.id}` and then try again.",
    )


def save_proposal(transaction: Transaction, operation: Operation) -> Operation:
    price = operation.plan.hourly_usd
    details = (
        operation.automatic,
        "--reset" if operation.change.reset else "",
        settings_text(operation.change.overrides),
        f"up to ${price:.2f} an hour" if price else "",
    )
    transaction.put(operation.entry(operation.proposer, "proposed", "; ".join(filter(None, details))))
    transaction.set_timer(Timer(ADVANCE, operation.id), operation.expires_at)
    return publish(transaction, operation)


def approve(
    transaction: Transaction, operation: Operation, approver: Actor, *, foreground: bool = False
) -> Operation:
    if abandoned := require_idle(transaction, operation.change, foreground=foreground):
        transaction.delete(LeaseRecord, abandoned.id)  # should its process wake, it can write nothing
        abandoned.canceller = approver
        cause = f"Its process had died, and `{operation.change}` ({operation.id}) took over."
        end(transaction, abandoned, "cancelled", cause, by=approver)
    server = load_state(transaction, operation.change.deployment)
    server.owner = operation.id
    transaction.put(server)
    now = time.time()
    operation.state, operation.decider = "approved", approver
    operation.decided_at = operation.stage_began_at = operation.due = now
    transaction.put(operation.entry(approver, "approved", operation.automatic))
    # A shell drives what it approves; the clock steps in only if the shell dies.
    transaction.set_timer(Timer(ADVANCE, operation.id), now + (LEASE_SECONDS if foreground else 0))
    return publish(transaction, operation)


def begin(transaction: Transaction, operation: Operation) -> Operation:
    """Before the first step, so that whatever the steps make is never forgotten."""
    plan, now = operation.plan, time.time()
    operation.state, operation.note = "running", ""
    operation.began_at = operation.stage_began_at = now
    server = load_state(transaction, plan.target.name)
    server.stop_after = None
    server.touch()
    if plan.verb not in STOP_VERBS:
        server.never_answered |= plan.serves and operation.draft.was_off
        if plan.verb == "deploy" and server.applied and server.applied.location != plan.target.location:
            server.forget_server()
        server.policy = operation.policy
        server.overrides, server.hardware = operation.draft.overrides, operation.draft.hardware
        if plan.verb in _SETS_THE_SERVER or not server.applied:
            server.applied = plan.target
        server.ledger.mark(now, running=plan.serves or server.ledger.running_since is not None)
        server.ledger.hourly_usd = plan.hourly_usd
        _watch(transaction, operation, now)
    transaction.put(server)
    return publish(transaction, operation)


def end(
    transaction: Transaction,
    operation: Operation,
    state: OperationState,
    cause: str = "",
    fix: str = "",
    *,
    by: Actor = SYSTEM,
) -> Operation:
    now = time.time()
    operation.state, operation.ended_at, operation.note = state, now, ""
    operation.cause, operation.fix = redact(cause), redact(fix)
    server = load_state(transaction, operation.change.deployment)
    if server.owner == operation.id:
        server.owner = None
        if operation.began_at:
            _record_outcome(transaction, operation, server, now)
        transaction.put(server)
    transaction.put(operation.entry(by, state, operation.cause))
    transaction.clear_timer(Timer(ADVANCE, operation.id))
    transaction.set_timer(Timer(CONCLUDE, operation.id), now)
    return publish(transaction, operation)


def expire_if_due(transaction: Transaction, operation: Operation) -> Operation:
    if operation.state == "proposed" and not operation.waiting:
        return end(transaction, operation, "expired", "Nobody approved it in time.", "Ask for it again.")
    return operation


def _record_outcome(
    transaction: Transaction, operation: Operation, server: DeploymentState, now: float
) -> None:
    verb, name = operation.change.verb, server.id
    if operation.found:
        server.ledger.update(now, operation.plan.target, operation.found)
    if operation.state != "succeeded":
        if server.never_answered and operation.plan.serves and not operation.launched_nothing:
            operation.needs_stop, server.stop_after = True, operation.id
        return  # its watch goes on: a server may be there that the platform does not show yet
    if operation.plan.serves or verb in STOP_VERBS:
        server.never_answered = False
    if verb in STOP_VERBS:
        transaction.delete(AutoStop, name)
        transaction.clear_timer(Timer(WATCH, name))
        if verb == "destroy":
            server.forget_server()
        return
    if verb in _SETS_THE_SERVER:
        server.mark_good()
    if operation.plan.target.ttl:
        server.touch()
    transaction.delete(CircuitBreaker, name)
    _watch(transaction, operation, now)


def _watch(transaction: Transaction, operation: Operation, now: float) -> None:
    name = operation.change.deployment
    place = operation.place.model_copy(update={"response_url": None})  # it would have expired
    watch = transaction.get(AutoStop, name) or AutoStop(id=name, place=place, since=now, active_at=now)
    watch.active_at, watch.tokens, watch.notice = now, None, None
    if restarts_ttl(operation.change, operation.plan, watch):
        watch.since = now
    if operation.in_chat:
        watch.place = place
    if people := [each.id for each in (operation.proposer, operation.decider) if each and each.is_slack_user]:
        watch.users = tuple(dict.fromkeys(people))
    transaction.put(watch)
    transaction.set_timer(Timer(WATCH, name), now)
