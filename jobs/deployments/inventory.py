"""The deployments that there are: the file's, with approved overrides, and any that outlived the file."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, Any

from pydantic import Field, ValidationError

from infra.core.errors import UsageError
from infra.core.redaction import redact
from infra.core.suggest import explain, listed, suggest
from infra.platforms.deployment import Deployment
from infra.platforms.registry import BUILT_IN
from jobs.deployments.state import DeploymentState, load_state
from jobs.runtime.approval import Policy
from jobs.runtime.command import Syntax
from jobs.runtime.context import Context

DeploymentName = Annotated[
    str | None, Syntax("NAME", positional=True), Field(description="The deployment, if there are several.")
]


def all_deployments(ctx: Context) -> dict[str, Deployment]:
    known = dict(ctx.settings.deployments)
    for state in reversed(ctx.store.recent(DeploymentState, DeploymentState.LISTED)):
        if (state.applied or state.id in known) and (deployment := _current(ctx, state)):
            known[state.id] = deployment
    return known


def find_deployment(ctx: Context, name: str | None) -> Deployment:
    """The one named, or else the only one."""
    if name is not None and (deployment := _current(ctx, load_state(ctx.store, name.lower()))):
        return deployment
    known = all_deployments(ctx)
    if not known:
        raise UsageError(
            "There is no deployment." if name is None else f"There is no deployment {name[:60]!r}.",
            f"Run `deploy {BUILT_IN}`, set VLLM_BASE_URL, or add one to gemma-sre.toml.",
        )
    if name is not None:
        raise UsageError(f"There is no deployment {name[:60]!r}.", suggest(name, {*known, BUILT_IN}))
    if len(known) > 1:
        raise UsageError("There are several deployments.", f"Name one: {listed(known)}.")
    return next(iter(known.values()))


def as_configured(ctx: Context, state: DeploymentState) -> Deployment | None:
    """Without overrides. None if the file has dropped it, or now puts it somewhere else than it is."""
    configured = ctx.settings.deployments.get(state.id)
    if configured is None and state.id == BUILT_IN:
        configured = Deployment.model_validate({"name": BUILT_IN, "platform": BUILT_IN})
    if configured and state.applied and state.applied.location != configured.location:
        return None
    return configured


def is_orphaned(ctx: Context, name: str) -> bool:
    """Whether it was deployed, and the configuration no longer describes it."""
    return as_configured(ctx, load_state(ctx.store, name)) is None


def policy_for(ctx: Context, name: str) -> Policy:
    """The file's, and for an orphaned deployment also the one that it was last changed under."""
    access, state = ctx.settings.access, load_state(ctx.store, name)
    policy = Policy(second_approver=access.second_approver, max_hourly_usd=access.max_hourly_usd)
    return policy if as_configured(ctx, state) else policy.and_also(state.policy)


def with_overrides(deployment: Deployment, overrides: Mapping[str, Any]) -> Deployment:
    try:
        return Deployment.model_validate({**deployment.model_dump(), **overrides})
    except ValidationError as error:
        problem = error.errors()[0]
        key = "".join(f"`{part}`: " for part in problem["loc"][:1])
        raise UsageError(redact(f"{key}{explain(problem['msg'])}.")) from None


def is_unmonitored(deployment: Deployment) -> bool:
    """Whether to look at it only when told to: merely asking someone else's server may wake it."""
    return not deployment.MANAGED and deployment.watch is False


def _current(ctx: Context, state: DeploymentState) -> Deployment | None:
    if configured := as_configured(ctx, state):
        with suppress(UsageError):  # overrides that no longer suit the file must not prevent a stop
            return with_overrides(configured, state.overrides)
    return state.applied or configured
