"""The commands that change a deployment, and those that decide on a change."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Annotated, Self

from pydantic import Field, model_validator

from infra.core.errors import Refused, UsageError
from infra.core.times import Duration
from infra.platforms.base import Verb
from jobs.deployments.inventory import DeploymentName, find_deployment
from jobs.deployments.status import StatusArgs, status
from jobs.operations import decisions
from jobs.operations.foreground import confirm_and_run, is_abandoned, run_in_foreground, shell_card
from jobs.operations.message import announce
from jobs.operations.planning import check_price, draft_for
from jobs.operations.proposals import NothingToChange, propose
from jobs.operations.record import STOP_VERBS, ChangeRequest, Operation, load, recent_operations
from jobs.operations.transitions import owner_of
from jobs.operations.views.json import draft_document, operation_document
from jobs.operations.views.operations import decided_card, pending_changes
from jobs.operations.views.plans import dry_run_card, nothing_to_do_card
from jobs.runtime.approval import unapproved_card
from jobs.runtime.command import Args, Command, Effect, Result, Syntax
from jobs.runtime.context import Context

DryRun = Annotated[bool, Field(description="Show the plan, and propose nothing.")]
InstanceType = Annotated[str | None, Syntax("T"), Field(description="An instance type, such as g6.2xlarge.")]


class ChangeArgs(Args):
    name: DeploymentName = None
    dry_run: DryRun = False


class DeployArgs(Args):
    name: DeploymentName = None
    model: Annotated[str | None, Syntax("M")] = Field(
        None, min_length=1, max_length=1000, description="Such as gemma-4-12b-qat, a hub id or a bucket."
    )
    instance_type: InstanceType = None
    gpu: Annotated[str | None, Syntax("G")] = Field(None, description="A GPU, such as l4.")
    spot: bool | None = Field(None, description="Use spot capacity; --spot=false goes back to on-demand.")
    context: Annotated[int | None, Syntax("N")] = Field(None, description="The longest request, in tokens.")
    ttl: Annotated[Duration | None, Syntax("4h")] = Field(None, description="Stop it after this long.")
    reset: bool = Field(False, description="Drop the overrides that were approved before.")
    dry_run: DryRun = False


class ScaleArgs(Args):
    name: DeploymentName = None
    instance_type: InstanceType = None
    min: Annotated[int | None, Syntax("N")] = Field(None, ge=0, description="Instances kept running.")
    max: Annotated[int | None, Syntax("N")] = Field(None, ge=1, le=1000, description="The most instances.")
    dry_run: DryRun = False

    @model_validator(mode="after")
    def _says_how(self) -> Self:
        if self.instance_type is None and self.min is None and self.max is None:
            raise ValueError("give --instance-type, --min or --max")
        return self


class DestroyArgs(Args):
    name: Annotated[str, Syntax("NAME", positional=True)] = Field(description="The deployment.")
    dry_run: DryRun = False


class DecisionArgs(Args):
    id: Annotated[str, Syntax("ID", positional=True)] = Field(description="The id that the plan shows.")


class CancelArgs(Args):
    id: Annotated[str | None, Syntax("ID", positional=True)] = Field(
        None, description="Its id or its deployment, if several are under way."
    )


def make_change(verb: Verb, ctx: Context, args: ChangeArgs | DeployArgs | ScaleArgs | DestroyArgs) -> Result:
    overrides = args.model_dump(mode="json", exclude={"name", "dry_run"}, exclude_none=True)
    reset = overrides.pop("reset", False)
    name = find_deployment(ctx, args.name).name
    change = ChangeRequest(verb=verb, deployment=name, overrides=overrides, reset=reset)
    if args.dry_run:
        return _dry_run(ctx, change)
    if ctx.ui.can_prompt:
        _finish_abandoned(ctx, change)
    try:
        operation = propose(ctx, change)
    except NothingToChange as already:
        return Result(nothing_to_do_card(already.draft), draft_document(already.draft, "unchanged"))
    if ctx.ui.can_prompt:
        return _outcome(ctx, confirm_and_run(ctx, operation))
    if ctx.ui.buttons:  # the plan's own message has them
        return Result(None, operation_document(operation))
    ctx.ui.show(shell_card(operation), key=operation.id)
    return replace(_outcome(ctx, operation), ok=True)  # proposing is all that this caller can do


def approve(ctx: Context, args: DecisionArgs) -> Result:
    if not ctx.ui.can_prompt:
        return _acknowledge(ctx, decisions.approve(ctx, args.id))
    operation = load(ctx.store, args.id)
    if not operation.active:  # or else take over from a process that died
        if operation.waiting:
            ctx.ui.show(shell_card(operation))
        operation = decisions.approve(ctx, args.id)
    operation = run_in_foreground(ctx, operation)
    if operation.successor:
        ctx.ui.show(shell_card(operation))
        operation = load(ctx.store, operation.successor)
        ctx.ui.show(shell_card(operation))
    return _outcome(ctx, operation)


def reject(ctx: Context, args: DecisionArgs) -> Result:
    return _acknowledge(ctx, decisions.reject(ctx, args.id))


def cancel(ctx: Context, args: CancelArgs) -> Result:
    return _acknowledge(ctx, decisions.cancel(ctx, id_to_cancel(ctx, args.id, runs={})))


def _dry_run(ctx: Context, change: ChangeRequest) -> Result:
    draft = draft_for(ctx, change, check_quotas=True)
    if draft.changes_nothing:
        return Result(nothing_to_do_card(draft), draft_document(draft, "unchanged"))
    check_price(ctx, draft)
    return Result(dry_run_card(draft), draft_document(draft, "dry_run"))


def _finish_abandoned(ctx: Context, change: ChangeRequest) -> None:
    """Running a command again after its process died carries on where that one left off.

    A stop or a destroy waits just as long to learn of a death, since approving it cancels any other change.
    """
    owner = owner_of(ctx.store, change.deployment)
    if owner is None:
        return
    is_repeat = owner.change.verb == change.verb
    has_died = (is_repeat or change.verb in STOP_VERBS) and is_abandoned(ctx, owner)
    if has_died and is_repeat:
        ctx.ui.show(shell_card(run_in_foreground(ctx, owner)))


def _outcome(ctx: Context, operation: Operation) -> Result:
    card = shell_card(operation)
    if operation.state == "proposed":
        card = unapproved_card(operation)
    return Result(card, operation_document(operation), ok=operation.state == "succeeded")


def _acknowledge(ctx: Context, operation: Operation) -> Result:
    if ctx.ui.can_prompt:
        operation = run_in_foreground(ctx, operation)
        return Result(shell_card(operation), operation_document(operation))
    if operation.in_chat and operation.place.channel == ctx.request.place.channel:
        if not operation.active:
            announce(ctx, operation.id)
        return Result()  # its own message says so
    return Result(decided_card(operation), private=True)


def id_to_cancel(ctx: Context, named: str | None, runs: Mapping[str, str]) -> str:
    """`runs` has the id of each benchmark in progress, by its deployment."""
    if named is not None:
        owner = owner_of(ctx.store, named.lower())
        return owner.id if owner else runs.get(named.lower(), named)
    active = {each.id: str(each.change) for each in recent_operations(ctx.store) if each.active}
    active |= {run_id: f"benchmark {name}" for name, run_id in runs.items()}
    if not active:
        raise Refused("No change is under way, so there is nothing to cancel.")
    if len(active) > 1:
        choices = ", ".join(f"{each} ({what})" for each, what in active.items())
        raise UsageError("Several changes are under way.", f"Name one: {choices}.")
    return next(iter(active))


def _change(verb: Verb, args: type[Args] = ChangeArgs) -> Command:
    effect: Effect = "adds" if verb == "start" else "destroys"
    return Command(verb, partial(make_change, verb), args, "ops", effect=effect, urgent=verb in STOP_VERBS)


_decision = partial(Command, queue="ops", role="operator", effect="destroys", on_button=True, urgent=True)

DEPLOY = _change("deploy", DeployArgs)
START = _change("start")
STOP = _change("stop")
RESTART = _change("restart")
SCALE = _change("scale", ScaleArgs)
ROLLBACK = _change("rollback")
DESTROY = _change("destroy", DestroyArgs)
STATUS = Command("status", partial(status, pending_changes), StatusArgs, "ops", needs_redis=False)
APPROVE = _decision("approve", approve, DecisionArgs)
REJECT = _decision("reject", reject, DecisionArgs)
CANCEL = _decision("cancel", cancel, CancelArgs)
