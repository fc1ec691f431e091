"""Stops a server that a failed or cancelled change started, and that never answered."""

import time

from infra.core.records import MINUTE, short_id
from infra.core.request import SYSTEM
from infra.store.base import Transaction
from jobs.deployments.state import is_off, load_state
from jobs.operations import transitions
from jobs.operations.planning import draft_for
from jobs.operations.record import ChangeRequest, Operation, load, publish
from jobs.runtime.context import Context

_LATE_SERVER_SECONDS = 5 * MINUTE  # a cloud may show a server only some time after it was asked for
_LOGS_SECONDS = 10 * MINUTE  # the longest that saving its logs may keep a GPU billing


def stop_what_it_started(ctx: Context, operation: Operation) -> None:
    """Whoever approved the change approved this. Safe to repeat. Raises GemmaError."""
    name = operation.change.deployment
    if load_state(ctx.store, name).stop_after != operation.id:
        return
    change = ChangeRequest(verb="stop", deployment=name)
    draft = draft_for(ctx, change)
    is_harmless = draft.was_off and operation.plan.hourly_usd == 0  # and `status` keeps saying why it died
    stop = Operation(
        id=short_id(operation.id, "stop"),
        change=change,
        draft=draft,
        automatic=f"{operation.change} ({operation.id}) ended before the server answered",
        proposer=SYSTEM,
        proposed_at=time.time(),
        place=operation.place,
    )

    def start(transaction: Transaction) -> None:
        state, ended = load_state(transaction, name), load(transaction, operation.id)
        if state.stop_after != operation.id or state.owner:
            return  # a later change has taken over, or is about to
        if draft.plan.steps and not is_harmless:
            ended.stopped_by, state.stop_after = stop.id, None
            transaction.put(state)
            proposal = transitions.save_proposal(transaction, stop.model_copy())
            transitions.approve(transaction, proposal, SYSTEM, foreground=ctx.ui.can_prompt)
        elif ended.still_bills == draft.plan.still_bills:
            return
        ended.still_bills = draft.plan.still_bills
        publish(transaction, ended)

    ctx.store.transact(start)


def retry_cleanup(ctx: Context, name: str) -> bool:
    """For a server that the platform showed late, or not at all. True while there may be one to stop."""
    if (operation_id := load_state(ctx.store, name).stop_after) is None:
        return False
    operation = ctx.store.get(Operation, operation_id)
    age = time.time() - (operation.ended_at or 0) if operation else 0
    if operation and not operation.concluded and age < _LOGS_SECONDS:
        return True
    is_late = age > _LATE_SERVER_SECONDS
    # What was off when it ended, and runs so much later, was started by someone else.
    if operation and not (is_late and operation.found and is_off(operation.found)):
        stop_what_it_started(ctx, operation)
        if not is_late:
            return True

    def forget(transaction: Transaction) -> None:
        if (state := load_state(transaction, name)).stop_after == operation_id:
            transaction.put(state.model_copy(update={"stop_after": None, "never_answered": False}))

    ctx.store.transact(forget)
    return False
