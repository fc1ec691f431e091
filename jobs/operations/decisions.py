"""Approving, rejecting and cancelling. Each is one transaction, so of racing clicks just one counts."""

import time

from infra.core.errors import Refused
from infra.store.base import Timer, Transaction
from jobs.deployments.inventory import find_deployment, policy_for
from jobs.operations import transitions
from jobs.operations.planning import check_price
from jobs.operations.record import ADVANCE, Operation, load, publish
from jobs.runtime.audit import audit
from jobs.runtime.context import Context


def approve(ctx: Context, operation_id: str) -> Operation:
    request = ctx.request
    operation = _up_to_date(ctx, operation_id)
    if operation.state == "proposed":
        find_deployment(ctx, operation.change.deployment)  # a shell may be in the wrong folder
        _check_policy(ctx, operation)

    def decide(transaction: Transaction) -> Operation:
        operation = load(transaction, operation_id)
        if operation.decided_in == request.id and operation.state != "proposed":
            return operation
        _require_waiting(operation)
        operation.decide(request)
        operation.follow_at(request.place)
        return transitions.approve(transaction, operation, request.actor, foreground=ctx.ui.can_prompt)

    return ctx.store.transact(decide)


def reject(ctx: Context, operation_id: str) -> Operation:
    request = ctx.request
    _up_to_date(ctx, operation_id)

    def decide(transaction: Transaction) -> Operation:
        operation = load(transaction, operation_id)
        if operation.decided_in == request.id:
            return operation
        _require_waiting(operation)
        operation.decide(request)
        return transitions.end(transaction, operation, "rejected", by=request.actor)

    return ctx.store.transact(decide)


def cancel(ctx: Context, operation_id: str) -> Operation:
    """The driver ends it between two step calls, so that no call to the cloud outlives the operation."""
    actor = ctx.request.actor
    if _up_to_date(ctx, operation_id).state == "proposed":
        return reject(ctx, operation_id)

    def ask(transaction: Transaction) -> Operation:
        operation = load(transaction, operation_id)
        if not operation.active:
            raise _too_late(operation)
        if operation.canceller:
            return operation
        operation.canceller = actor
        transaction.set_timer(Timer(ADVANCE, operation.id), time.time())
        return publish(transaction, operation)

    return ctx.store.transact(ask)


def _up_to_date(ctx: Context, operation_id: str) -> Operation:
    return ctx.store.transact(lambda each: transitions.expire_if_due(each, load(each, operation_id)))


def _check_policy(ctx: Context, operation: Operation) -> None:
    policy = policy_for(ctx, operation.change.deployment).and_also(operation.policy)
    try:
        operation.check_approver(ctx.request.actor, policy)
        check_price(ctx, operation.draft, policy)
    except Refused as refusal:
        audit(ctx, "was refused", f"approve {operation.id} ({operation.change})", refusal.cause)
        raise


def _require_waiting(operation: Operation) -> None:
    if not operation.waiting:
        raise _too_late(operation)


def _too_late(operation: Operation) -> Refused:
    subject = f"The plan {operation.id} (`{operation.change}`)"
    if operation.active:
        return Refused(f"{subject} is already approved.", f"`cancel {operation.id}` interrupts it.")
    if operation.successor:
        return Refused(f"{subject} has expired.", f"The plan {operation.successor} replaced it.")
    if operation.state in ("proposed", "expired"):
        return Refused(f"{subject} has expired.", f"Run `{operation.change}` again for a fresh one.")
    return Refused(f"{subject} is already over: {operation.state}.")
