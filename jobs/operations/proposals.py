"""Proposing a change. Anyone who may read may propose, and so may code; only a person approves."""

import time

from infra.core.card import Card
from infra.core.errors import Interrupted, Refused
from infra.core.records import short_id
from infra.store.base import Transaction
from jobs.deployments.inventory import policy_for
from jobs.deployments.state import load_state
from jobs.operations.message import announce
from jobs.operations.planning import check_price, draft_for
from jobs.operations.record import ChangeRequest, Draft, Operation
from jobs.operations.transitions import owner_of, require_idle, save_proposal
from jobs.runtime.audit import audit
from jobs.runtime.command import Result
from jobs.runtime.context import Context


class NothingToChange(Refused):
    """There is nothing to change."""

    def __init__(self, draft: Draft) -> None:
        super().__init__(f"{draft.plan.target.name} is already as asked, so there is nothing to change.")
        self.draft = draft


def propose(ctx: Context, change: ChangeRequest, *, origin: str = "") -> Operation:
    """Show a change's plan with its buttons, in this request's actor's name. Safe to repeat.

    Raises Refused (AlreadySo if there is nothing to do), or UsageError for overrides that do not suit.
    """
    request = ctx.request
    operation_id = short_id(request.id, change)
    operation = ctx.store.get(Operation, operation_id)
    if operation is None:
        if origin:
            _wait_for_an_automatic_stop(ctx, change)
        proposal = Operation(
            id=operation_id,
            change=change,
            draft=_allowed_draft(ctx, change),
            origin=origin,
            proposer=request.actor,
            proposed_at=time.time(),
            policy=policy_for(ctx, change.deployment),
            place=ctx.ui.approval_place(),
        )
        # As the platform resolved them, so that a relative path means the same to every worker.
        proposal.change = change.model_copy(
            update={"overrides": {key: proposal.draft.overrides.get(key) for key in change.overrides}}
        )

        def store(transaction: Transaction) -> Operation:
            stored, state = (
                transaction.get(Operation, operation_id),
                load_state(transaction, change.deployment),
            )
            if state.applied and state.policy != proposal.policy:
                transaction.put(state.model_copy(update={"policy": proposal.policy}))
            return stored or save_proposal(transaction, proposal.model_copy(deep=True))

        operation = ctx.store.transact(store)
    announce(ctx, operation.id)
    return operation


def _wait_for_an_automatic_stop(ctx: Context, change: ChangeRequest) -> None:
    """A fix for a failed deploy may be clicked while its server is being stopped. The click is not lost."""
    owner = owner_of(ctx.store, change.deployment)
    if owner and owner.automatic:
        text = f"{change.deployment} is still being stopped. The plan for this fix will follow here."
        if not ctx.request.attempt:
            ctx.ui.reply(Result(Card(text), private=True))
        raise Interrupted(text)


def _allowed_draft(ctx: Context, change: ChangeRequest) -> Draft:
    abandoned = require_idle(ctx.store, change, foreground=ctx.ui.can_prompt)
    draft = draft_for(ctx, change, check_quotas=True)
    draft.interrupts = f"`{abandoned.change}` ({abandoned.id})" if abandoned else ""
    if draft.changes_nothing:
        raise NothingToChange(draft)
    try:
        check_price(ctx, draft)
    except Refused as refusal:
        audit(ctx, "was refused", str(change), refusal.cause)
        raise
    return draft
