"""`status`: what the platforms say exists. It never wakes a sleeping server."""

import logging
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, Any

from pydantic import Field

from infra.core.errors import GemmaError
from infra.core.redaction import redact
from infra.core.times import iso_time
from infra.platforms.deployment import Deployment, Observed
from infra.platforms.registry import BUILT_IN
from infra.store.base import Store
from jobs.deployments.annotations import restore
from jobs.deployments.inventory import all_deployments, find_deployment, is_orphaned
from jobs.deployments.state import AutoStop, load_state, record_observed
from jobs.deployments.views.status import DeploymentStatus, PendingChange, status_card
from jobs.runtime.command import Args, Result, Syntax
from jobs.runtime.context import Context

log = logging.getLogger(__name__)

_AT_ONCE = 8

ListPending = Callable[[Store, str], list[PendingChange]]  # from jobs.operations, which imports this package


class StatusArgs(Args):
    name: Annotated[str | None, Syntax("NAME", positional=True)] = Field(
        None, description="One deployment. Default: all."
    )


def status(pending: ListPending, ctx: Context, args: StatusArgs) -> Result:
    wanted = [find_deployment(ctx, args.name)] if args.name else list(all_deployments(ctx).values())
    found, now = statuses(ctx, wanted, pending), time.time()
    if args.name is None and all(each.name != BUILT_IN for each in wanted):
        # No file describes it, so an emptied Redis would forget it.
        (local,) = statuses(ctx, [find_deployment(ctx, BUILT_IN)], pending)
        found += [local] if local.observed and local.observed.state != "absent" else []
    document = {"deployments": [_document(each, now) for each in found]}
    return Result(status_card(found, now), document, ok=not found or any(each.observed for each in found))


def statuses(ctx: Context, deployments: list[Deployment], pending: ListPending) -> list[DeploymentStatus]:
    """A platform that fails costs only its own deployment's entry."""
    platforms = {each.platform: ctx.adapters.platform(each.platform) for each in deployments}

    def observe(deployment: Deployment) -> Observed | str:
        try:
            return platforms[deployment.platform].observe(deployment)
        except GemmaError as error:
            return redact(str(error))
        except Exception:
            log.exception("%s was not observed; reference %s", deployment.name, ctx.request.id)
            return f"I hit a bug; my log has it under {ctx.request.id}."

    with ThreadPoolExecutor(_AT_ONCE) as pool:
        seen = list(pool.map(observe, deployments))
    return [_status(ctx, *pair, pending) for pair in zip(deployments, seen, strict=True)]


def _status(
    ctx: Context, deployment: Deployment, seen: Observed | str, pending: ListPending
) -> DeploymentStatus:
    store, name = ctx.store, deployment.name
    observed, problem = (None, seen) if isinstance(seen, str) else (seen, "")
    if observed and restore(ctx, name, observed):
        deployment = find_deployment(ctx, name)
    if observed:
        store.transact(lambda transaction: record_observed(transaction, name, observed))
    watch = store.get(AutoStop, name)
    return DeploymentStatus(
        deployment=deployment,
        observed=observed,
        problem=problem,
        state=load_state(store, name),
        orphaned=is_orphaned(ctx, name),
        stop_at=watch.deadline(deployment) if watch else None,
        open=pending(store, name),
    )


def _document(status: DeploymentStatus, now: float) -> dict[str, Any]:
    observed, ledger = status.observed or Observed(state="absent"), status.state.ledger
    return {
        "name": status.deployment.name,
        "platform": status.deployment.platform,
        **observed.model_dump(mode="json", exclude={"facts", "address"}),
        **({} if status.observed else {"state": "unknown", "detail": status.problem}),
        "answered": status.has_answered,
        "endpoint": observed.address,
        "arguments": [redact(each) for each in observed.arguments],
        "overrides": status.state.overrides,
        "configured": not status.orphaned,
        "hourly_usd": ledger.hourly_usd if ledger.running_since else 0,
        "spend_usd": round(ledger.usd(now), 4),
        "stop_at": iso_time(status.stop_at),
        "operations": [{"id": each.id, "verb": each.verb, "state": each.state} for each in status.open],
    }
