"""`status`: what the platforms say exists. It never wakes a sleeping server."""

import logging
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, Any

from pydantic import Field

from infra.core.errors import GemmaError
from infra.core.redaction import redact
from infra.core.times import iso_time
from infra.platforms.deployment import Deployment, Observed
from jobs.deployments.inventory import BUILT_IN, all_deployments, find_deployment, is_orphaned
from jobs.deployments.state import AutoStop, load_state, record_observed
from jobs.deployments.views.status import DeploymentStatus, status_card
from jobs.operations.record import recent_operations
from jobs.runtime.command import Args, Command, Result, Syntax
from jobs.runtime.context import Services

log = logging.getLogger(__name__)

_AT_ONCE = 8


class StatusArgs(Args):
    name: Annotated[str | None, Syntax("NAME", positional=True)] = Field(
        None, description="One deployment. Default: all."
    )


def status(services: Services, args: StatusArgs) -> Result:
    wanted = [find_deployment(services, args.name)] if args.name else list(all_deployments(services).values())
    found, now = statuses(services, wanted), time.time()
    if args.name is None and all(each.name != BUILT_IN for each in wanted):
        # No file describes it, so an emptied Redis would forget it.
        (local,) = statuses(services, [find_deployment(services, BUILT_IN)])
        found += [local] if local.observed and local.observed.state != "absent" else []
    document = {"deployments": [_document(each, now) for each in found]}
    return Result(status_card(found, now), document, ok=not found or any(each.observed for each in found))


def statuses(services: Services, deployments: list[Deployment]) -> list[DeploymentStatus]:
    """A platform that fails costs only its own deployment's entry."""
    platforms = {each.platform: services.platform(each.platform) for each in deployments}

    def observe(deployment: Deployment) -> Observed | str:
        try:
            return platforms[deployment.platform].observe(deployment)
        except GemmaError as error:
            return redact(str(error))
        except Exception:
            log.exception("%s was not observed; reference %s", deployment.name, services.request.id)
            return f"I hit a bug; my log has it under {services.request.id}."

    with ThreadPoolExecutor(_AT_ONCE) as pool:
        seen = list(pool.map(observe, deployments))
    return [_status(services, *pair) for pair in zip(deployments, seen, strict=True)]


def _status(services: Services, deployment: Deployment, seen: Observed | str) -> DeploymentStatus:
    store, name = services.store, deployment.name
    observed, problem = (None, seen) if isinstance(seen, str) else (seen, "")
    if observed:
        store.transact(lambda transaction: record_observed(transaction, name, observed))
    watch = store.get(AutoStop, name)
    return DeploymentStatus(
        deployment=deployment,
        observed=observed,
        problem=problem,
        standing=load_state(store, name),
        stray=is_orphaned(services, name),
        stop_at=watch.since + deployment.ttl if watch and deployment.ttl else None,
        open=[each for each in recent_operations(store, name, among=50) if each.active or each.waiting],
    )


def _document(status: DeploymentStatus, now: float) -> dict[str, Any]:
    observed, ledger = status.observed or Observed(state="absent"), status.standing.ledger
    return {
        "name": status.deployment.name,
        "platform": status.deployment.platform,
        **observed.model_dump(mode="json", exclude={"facts", "address"}),
        **({} if status.observed else {"state": "unknown", "detail": status.problem}),
        "endpoint": observed.address,
        "arguments": [redact(each) for each in observed.arguments],
        "overrides": status.standing.overrides,
        "configured": not status.stray,
        "hourly_usd": ledger.hourly_usd if ledger.running_since else 0,
        "spend_usd": round(ledger.usd(now), 4),
        "stop_at": iso_time(status.stop_at),
        "operations": [
            {"id": each.id, "verb": each.change.verb, "state": each.state} for each in status.open
        ],
    }


STATUS = Command(
    "status",
    status,
    StatusArgs,
    "ops",
    "What is running, and what it has cost.",
    "status prod",
    needs_redis=False,
)
