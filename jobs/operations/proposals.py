"""Proposing a change. Anyone who may read may propose, and so may code; only a person approves."""

import time
from contextlib import suppress

from infra.core.errors import GemmaError, Refused
from infra.core.records import short_id
from infra.core.request import Place
from infra.store.base import Transaction
from jobs.deployments.inventory import policy_for
from jobs.deployments.state import load_state
from jobs.operations.message import announce
from jobs.operations.planning import check_price, draft_for
from jobs.operations.record import ChangeRequest, Draft, Operation
from jobs.operations.transitions import require_idle, save_proposal
from jobs.runtime.audit import audit
from jobs.runtime.context import Services


class NothingToChange(Refused):
    """There is nothing to change."""

    def __init__(self, draft: Draft) -> None:
        super().__init__(f"{draft.plan.target.name} is already as asked, so there is nothing to change.")
        self.draft = draft


def propose(
    services: Services, change: ChangeRequest, *, place: Place | None = None, origin: str = ""
) -> Operation:
    """Show a change's plan with its buttons, in this request's actor's name. Safe to repeat.

    Raises Refused (AlreadySo if there is nothing to do), or UsageError for overrides that do not suit.
    """
    request = services.request
    operation_id = short_id(request.id, change)
    operation = services.store.get(Operation, operation_id)
    if operation is None:
        proposal = Operation(
            id=operation_id,
            change=change,
            draft=_allowed_draft(services, change),
            origin=origin,
            proposer=request.actor,
            proposed_at=time.time(),
            policy=policy_for(services, change.deployment),
            place=place or _where_to_ask(services),
        )
        # As the platform settled them, so that a relative path means the same to every worker.
        proposal.change = change.model_copy(
            update={"overrides": {key: proposal.draft.overrides.get(key) for key in change.overrides}}
        )

        def store(transaction: Transaction) -> Operation:
            stored, standing = (
                transaction.get(Operation, operation_id),
                load_state(transaction, change.deployment),
            )
            if standing.applied and standing.policy != proposal.policy:
                transaction.put(standing.model_copy(update={"policy": proposal.policy}))
            return stored or save_proposal(transaction, proposal.model_copy(deep=True))

        operation = services.store.transact(store)
    announce(services, operation.id)
    return operation


def _where_to_ask(services: Services) -> Place:
    """An MCP client has nobody who can approve, so its plan goes to the operators, if Slack is there."""
    if services.request.actor.via == "mcp" and services.settings.env.slack_bot_token:
        with suppress(GemmaError):
            return services.alert_channel()
    return services.request.place


def _allowed_draft(services: Services, change: ChangeRequest) -> Draft:
    abandoned = require_idle(services.store, change, services.request.actor)
    draft = draft_for(services, change, check_quotas=True)
    draft.interrupts = f"`{abandoned.change}` ({abandoned.id})" if abandoned else ""
    if draft.changes_nothing:
        raise NothingToChange(draft)
    try:
        check_price(services, draft.plan)
    except Refused as refusal:
        audit(services, "was refused", str(change), refusal.cause)
        raise
    return draft
