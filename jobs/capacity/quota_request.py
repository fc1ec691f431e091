"""`quota request`: proposed and approved like a change, but it neither touches nor locks the deployment."""

import time
from dataclasses import replace
from functools import partial
from typing import Annotated, Literal

from pydantic import Field

from infra.capacity.base import Increase
from infra.catalog.serving import serving_for
from infra.core.errors import Refused, UsageError
from infra.core.records import short_id
from infra.store.base import Transaction
from jobs.capacity.quota_filing import RETRY_SECONDS, file_when_due, show_request
from jobs.capacity.quota_record import FILE_QUOTA_REQUEST, PlannedIncrease, QuotaRequest, load_request
from jobs.capacity.views.quota import (
    dry_run_card,
    enough_quota_card,
    increase_label,
    increase_text,
    request_card,
    request_document,
)
from jobs.deployments.inventory import DeploymentName, find_deployment, policy_for, with_overrides
from jobs.deployments.state import load_state
from jobs.deployments.views.settings import settings_text
from jobs.operations.commands import CancelArgs, DecisionArgs, DryRun, InstanceType
from jobs.operations.quota_check import instances_of, shortfalls
from jobs.runtime.approval import unapproved_card
from jobs.runtime.audit import audit
from jobs.runtime.command import Args, Command, IdArgs, Result, Syntax
from jobs.runtime.context import Context

Decision = Literal["approved", "rejected", "cancelled"]


class QuotaRequestArgs(Args):
    name: DeploymentName = None
    instances: Annotated[int | None, Syntax("N")] = Field(
        None, ge=1, le=1000, description="How many must fit. Default: as many as the deployment runs."
    )
    instance_type: InstanceType = None
    gpu: Annotated[str | None, Syntax("G")] = Field(None, description="A GPU, such as l4.")
    spot: bool | None = Field(None, description="Ask for spot capacity, which has its own quota.")
    email: Annotated[str | None, Syntax("ADDRESS")] = Field(
        None,
        pattern=r"^[!-?A-~]{1,64}@[A-Za-z0-9.-]{3,190}$",
        description="Whom Google Cloud may write to about it.",
    )
    dry_run: DryRun = False


def request_quota(ctx: Context, args: QuotaRequestArgs) -> Result:
    request = ctx.store.get(QuotaRequest, short_id(ctx.request.id)) or _plan(ctx, args)
    if not request.increases:
        return Result(
            enough_quota_card(request), request_document(request) | {"id": None, "state": "unchanged"}
        )
    if args.dry_run:
        return Result(dry_run_card(request), request_document(request) | {"id": None, "state": "dry_run"})
    ctx.store.transact(lambda transaction: _propose(transaction, request))
    show_request(ctx, request)
    if ctx.ui.buttons:
        return Result(None, request_document(request))
    ctx.ui.show(request_card(request, buttons=False), request.id)
    answer = None if request.policy.second_approver else ctx.ui.confirm("Approve?")
    if answer is None:  # no failure for a caller that can only propose
        return Result(unapproved_card(request), request_document(request), ok=not ctx.ui.can_prompt)
    outcome = _decide(ctx, request.id, "approved" if answer else "rejected") or Result()
    return replace(outcome, ok=outcome.ok and answer)


def approve_request(ctx: Context, args: DecisionArgs) -> Result | None:
    return _decide(ctx, args.id, "approved")


def reject_request(ctx: Context, args: DecisionArgs) -> Result | None:
    return _decide(ctx, args.id, "rejected")


def cancel_request(ctx: Context, args: CancelArgs) -> Result | None:
    return _decide(ctx, args.id, "cancelled") if args.id else None


def _plan(ctx: Context, args: QuotaRequestArgs) -> QuotaRequest:
    current = find_deployment(ctx, args.name)
    if not current.QUOTAS:
        raise Refused(f"I know of no quota on {current.platform}.", "`quota --region R` reads a cloud's.")
    target = with_overrides(
        current, args.model_dump(include={"instance_type", "gpu", "spot"}, exclude_none=True)
    )
    observed = ctx.adapters.platform(target.platform).observe(target)
    saved = next(iter(load_state(ctx.store, target.name).hardware.values()), observed.hardware)
    hardware, instances = serving_for(target, saved).hardware, args.instances or instances_of(current)
    short = shortfalls(ctx, target, hardware, instances, observed)
    if short and not args.email and target.CLOUD == "gcp":
        raise UsageError("Google Cloud wants someone to write to about an increase.", "Add --email ADDRESS.")
    return QuotaRequest(
        id=short_id(ctx.request.id),
        deployment=target.name,
        platform=target.platform,
        options=args.model_dump(exclude={"name", "dry_run"}, exclude_none=True),
        increases=[
            PlannedIncrease(
                increase=Increase(quota=each.quota, to=each.needed, email=args.email),
                description=increase_text(each, hardware, instances),
                label=increase_label(each),
            )
            for each in short
        ],
        proposer=ctx.request.actor,
        proposed_at=time.time(),
        policy=policy_for(ctx, target.name),
        place=ctx.ui.approval_place(),
    )


def _propose(transaction: Transaction, request: QuotaRequest) -> None:
    if transaction.get(QuotaRequest, request.id) is None:
        transaction.put(request)
        transaction.put(request.entry(request.proposer, "proposed", settings_text(request.options)))
        transaction.set_timer(request.timer, time.time() + RETRY_SECONDS)


def _decide(ctx: Context, request_id: str, decision: Decision) -> Result | None:
    """None if that is not the id of a quota request."""
    if (request := ctx.store.transact(lambda transaction: load_request(transaction, request_id))) is None:
        return None
    if decision == "approved" and request.state == "proposed":
        _check_approver(ctx, request)
    if not (ctx.ui.can_prompt and decision == request.state == "approved"):  # or take over from a dead shell
        request = ctx.store.transact(partial(_record_decision, ctx, request, decision))
    ctx.start_job(FILE_QUOTA_REQUEST, IdArgs(id=request.id))
    if ctx.ui.can_prompt:
        request = _wait_for_filing(ctx, request)
    elif request.place.channel == ctx.request.place.channel:
        return Result()  # its own message says so
    card, ok = request_card(request, buttons=False), request.state != "failed"
    return Result(card, request_document(request), ok=ok, private=True)


def _check_approver(ctx: Context, request: QuotaRequest) -> None:
    try:
        request.check_approver(ctx.request.actor, policy_for(ctx, request.deployment))
    except Refused as refusal:
        audit(ctx, "was refused", f"approve {request.id} ({request})", refusal.cause)
        raise


def _record_decision(
    ctx: Context, seen: QuotaRequest, decision: Decision, transaction: Transaction
) -> QuotaRequest:
    """One transaction, so that of racing clicks just one counts."""
    request, now = transaction.get(QuotaRequest, seen.id) or seen, time.time()
    if request.decided_in == ctx.request.id:
        return request
    if request.state == "proposed" and now < request.expires_at:
        request.decide(ctx.request)
        request.state = "approved" if decision == "approved" else "rejected"
    elif (request.state, decision) == ("approved", "cancelled"):
        request.state = decision
    elif request.state in ("proposed", "expired"):
        raise Refused(
            f"The plan {request.id} (`{request}`) has expired.", f"Run `{request}` again for a fresh one."
        )
    else:
        how = "approved" if request.state == "approved" else f"over: {request.state}"
        raise Refused(f"The plan {request.id} (`{request}`) is already {how}.")
    if request.state == "approved":
        request.follow_at(ctx.request.place)
    else:
        request.ended_at = now
    transaction.put(request)
    transaction.put(request.entry(ctx.request.actor, request.state))
    transaction.set_timer(request.timer, now + RETRY_SECONDS)  # in case this job dies
    return request


def _wait_for_filing(ctx: Context, request: QuotaRequest) -> QuotaRequest:
    while (request := ctx.store.get(QuotaRequest, request.id) or request).state == "approved":
        time.sleep(RETRY_SECONDS)
        file_when_due(ctx, IdArgs(id=request.id))
    return request


QUOTA_REQUEST = Command("quota request", request_quota, QuotaRequestArgs, "ops", effect="adds")
