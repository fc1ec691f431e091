"""The deployments that there are: the file's, with approved overrides, and any that outlived the file."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, Any

from pydantic import Field, ValidationError

from infra.core.errors import UsageError
from infra.core.redaction import redact
from infra.core.suggest import explain, listed, suggest
from infra.platforms.deployment import Deployment
from infra.platforms.deployment_rules import KEYS
from jobs.deployments.state import DeploymentState, load_state
from jobs.runtime.approval import Policy
from jobs.runtime.command import Syntax
from jobs.runtime.context import Services

BUILT_IN = "local"  # needs no configuration, and is listed once it has been deployed

DeploymentName = Annotated[
    str | None, Syntax("NAME", positional=True), Field(description="The deployment, if there are several.")
]


def all_deployments(services: Services) -> dict[str, Deployment]:
    known = dict(services.settings.deployments)
    for standing in reversed(services.store.recent(DeploymentState, DeploymentState.LISTED)):
        if (standing.applied or standing.id in known) and (deployment := _current(services, standing)):
            known[standing.id] = deployment
    return known


def find_deployment(services: Services, name: str | None) -> Deployment:
    """The one named, or else the only one."""
    if name is not None and (deployment := _current(services, load_state(services.store, name.lower()))):
        return deployment
    known = all_deployments(services)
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


def as_configured(services: Services, standing: DeploymentState) -> Deployment | None:
    """Without overrides. None if the file has dropped it, or now puts it somewhere else than it is."""
    configured = services.settings.deployments.get(standing.id)
    if configured is None and standing.id == BUILT_IN:
        configured = Deployment.model_validate({"name": BUILT_IN, "platform": BUILT_IN})
    if configured and standing.applied and has_moved(standing.applied, configured):
        return None
    return configured


def is_orphaned(services: Services, name: str) -> bool:
    """Whether it was deployed, and the configuration no longer describes it."""
    return as_configured(services, load_state(services.store, name)) is None


def has_moved(before: Deployment, after: Deployment) -> bool:
    return _place(before) != _place(after)


def policy_for(services: Services, name: str) -> Policy:
    """The file's, and for a stray deployment also the one that it was last changed under."""
    access, standing = services.settings.access, load_state(services.store, name)
    policy = Policy(second_approver=access.second_approver, max_hourly_usd=access.max_hourly_usd)
    return policy if as_configured(services, standing) else policy.and_also(standing.policy)


def with_overrides(deployment: Deployment, overrides: Mapping[str, Any]) -> Deployment:
    try:
        return Deployment.model_validate({**deployment.model_dump(), **overrides})
    except ValidationError as error:
        problem = error.errors()[0]
        key = "".join(f"`{part}`: " for part in problem["loc"][:1])
        raise UsageError(redact(f"{key}{explain(problem['msg'])}.")) from None


def may_sleep(deployment: Deployment) -> bool:
    """Whether its platform scales to zero, so that a request can start a bill."""
    return "wake_for_triage" in KEYS[deployment.platform].takes


def is_unmonitored(deployment: Deployment) -> bool:
    """Whether to look at it only when told to: merely asking someone else's server may wake it."""
    return deployment.platform == "external" and deployment.watch is False


def _current(services: Services, standing: DeploymentState) -> Deployment | None:
    if configured := as_configured(services, standing):
        with suppress(UsageError):  # overrides that no longer suit the file must not prevent a stop
            return with_overrides(configured, standing.overrides)
    return standing.applied or configured


def _place(deployment: Deployment) -> list[object]:
    keys = ("platform", *KEYS[deployment.platform].needs, *KEYS[deployment.platform].place)
    return [getattr(deployment, key) for key in keys if key != "model"]


def region_of(deployment: Deployment) -> str:
    return deployment.region or (deployment.zone or "").rpartition("-")[0]
