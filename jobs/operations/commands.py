"""The commands that change a deployment, and those that decide on a change."""

from dataclasses import replace
from functools import partial
from typing import Annotated, Self

from pydantic import Field, model_validator

from infra.core.errors import Refused, UsageError
from infra.core.times import Duration
from infra.platforms.base import Verb
from jobs.benchmark.control import cancel_run, runs_in_progress
from jobs.deployments.inventory import DeploymentName, find_deployment
from jobs.operations import decisions
from jobs.operations.foreground import confirm_and_run, is_abandoned, run_in_foreground, shell_card
from jobs.operations.message import announce
from jobs.operations.planning import check_price, draft_for
from jobs.operations.proposals import NothingToChange, propose
from jobs.operations.record import STOP_VERBS, ChangeRequest, Operation, load, recent_operations
from jobs.operations.transitions import owner_of
from jobs.operations.views.json import draft_document, operation_document
from jobs.operations.views.operations import decided_card, unapproved_card
from jobs.operations.views.plans import dry_run_card, nothing_to_do_card
from jobs.runtime.command import Args, Command, Effect, Result, Syntax
from jobs.runtime.context import Services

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


def make_change(
    verb: Verb, services: Services, args: ChangeArgs | DeployArgs | ScaleArgs | DestroyArgs
) -> Result:
    overrides = args.model_dump(mode="json", exclude={"name", "dry_run"}, exclude_none=True)
    reset = overrides.pop("reset", False)
    name = find_deployment(services, args.name).name
    _refuse_a_file_over_mcp(services, overrides.get("model", ""))
    change = ChangeRequest(verb=verb, deployment=name, overrides=overrides, reset=reset)
    return request_approval(services, change, dry_run=args.dry_run)


def request_approval(services: Services, change: ChangeRequest, *, dry_run: bool) -> Result:
    if dry_run:
        return _dry_run(services, change)
    if _at_shell(services):
        _finish_abandoned(services, change)
    try:
        operation = propose(services, change)
    except NothingToChange as already:
        return Result(nothing_to_do_card(already.draft), draft_document(already.draft, "unchanged"))
    if _at_shell(services):
        return _outcome(services, confirm_and_run(services, operation))
    if not services.in_place:
        return Result(None, operation_document(operation))
    services.show(shell_card(operation), key=operation.id)
    return replace(_outcome(services, operation), ok=True)  # proposing is all that an MCP client can do


def approve(services: Services, args: DecisionArgs) -> Result:
    if not _at_shell(services):
        return _acknowledge(services, decisions.approve(services, args.id))
    operation = load(services.store, args.id)
    if not operation.active:  # or else take over from a process that died
        if operation.waiting:
            services.show(shell_card(operation))
        operation = decisions.approve(services, args.id)
    operation = run_in_foreground(services, operation)
    if operation.successor:
        services.show(shell_card(operation))
        operation = load(services.store, operation.successor)
        services.show(shell_card(operation))
    return _outcome(services, operation)


def reject(services: Services, args: DecisionArgs) -> Result:
    return _acknowledge(services, decisions.reject(services, args.id))


def cancel(services: Services, args: CancelArgs) -> Result:
    chosen = _to_cancel(services, args.id)
    return cancel_run(services, chosen) or _acknowledge(services, decisions.cancel(services, chosen))


def _at_shell(services: Services) -> bool:
    return services.request.actor.via == "shell"


def _refuse_a_file_over_mcp(services: Services, model: str) -> None:
    is_file = model.startswith(("/", "~", ".")) or model.lower().endswith(".gguf")
    if is_file and services.request.actor.via == "mcp":
        raise Refused("An MCP client cannot name a file.", "Give an alias or a hub id, or use the shell.")


def _dry_run(services: Services, change: ChangeRequest) -> Result:
    draft = draft_for(services, change, check_quotas=True)
    if draft.changes_nothing:
        return Result(nothing_to_do_card(draft), draft_document(draft, "unchanged"))
    check_price(services, draft.plan)
    return Result(dry_run_card(draft), draft_document(draft, "dry_run"))


def _finish_abandoned(services: Services, change: ChangeRequest) -> None:
    """Running a command again after its process died carries on where that one left off.

    A stop or a destroy waits just as long to learn of a death, since approving it cancels any other change.
    """
    owner = owner_of(services.store, change.deployment)
    if owner is None:
        return
    is_repeat = owner.change.verb == change.verb
    has_died = (is_repeat or change.verb in STOP_VERBS) and is_abandoned(services, owner)
    if has_died and is_repeat:
        services.show(shell_card(run_in_foreground(services, owner)))


def _outcome(services: Services, operation: Operation) -> Result:
    card = shell_card(operation)
    if operation.state == "proposed":
        card = unapproved_card(operation, needs_another=operation.policy.second_approver)
    return Result(card, operation_document(operation), ok=operation.state == "succeeded")


def _acknowledge(services: Services, operation: Operation) -> Result:
    if _at_shell(services):
        operation = run_in_foreground(services, operation)
        return Result(shell_card(operation), operation_document(operation))
    if operation.in_chat and operation.place.channel == services.request.place.channel:
        if not operation.active:
            announce(services, operation.id)
        return Result()  # its own message says so
    return Result(decided_card(operation), private=True)


def _to_cancel(services: Services, named: str | None) -> str:
    runs = runs_in_progress(services.store)
    if named is not None:
        owner = owner_of(services.store, named.lower())
        return owner.id if owner else runs.get(named.lower(), named)
    active = {each.id: str(each.change) for each in recent_operations(services.store) if each.active}
    active |= {run_id: f"benchmark {name}" for name, run_id in runs.items()}
    if not active:
        raise Refused("No change is under way, so there is nothing to cancel.")
    if len(active) > 1:
        choices = ", ".join(f"{each} ({what})" for each, what in active.items())
        raise UsageError("Several changes are under way.", f"Name one: {choices}.")
    return next(iter(active))


def _change(verb: Verb, args: type[Args], summary: str, example: str) -> Command:
    effect: Effect = "adds" if verb == "start" else "destroys"
    return Command(verb, partial(make_change, verb), args, "ops", summary, example, effect=effect)


_decision = partial(Command, queue="ops", role="operator", effect="destroys", on_button=True)

CHANGES = (
    _change("deploy", DeployArgs, "Create or update a model server.", "deploy prod --context 16384 --ttl 4h"),
    _change("start", ChangeArgs, "Start a stopped server.", "start prod"),
    _change("stop", ChangeArgs, "Stop a server, and its GPU's bill.", "stop prod"),
    _change("restart", ChangeArgs, "Restart a server.", "restart prod"),
    _change("scale", ScaleArgs, "Change a server's size or number.", "scale prod --instance-type g6e.xlarge"),
    _change("rollback", ChangeArgs, "Go back to the last version that worked.", "rollback prod"),
    _change("destroy", DestroyArgs, "Delete a server.", "destroy prod"),
    _decision("approve", approve, DecisionArgs, summary="Carry out a plan.", example="approve k3f7q2ab"),
    _decision("reject", reject, DecisionArgs, summary="Turn a plan down.", example="reject k3f7q2ab"),
    _decision("cancel", cancel, CancelArgs, summary="Stop a change or a benchmark.", example="cancel prod"),
)
