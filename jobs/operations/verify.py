"""One check of whether a change has had its effect."""

import time
from dataclasses import dataclass

from infra.core.errors import ModelError
from infra.platforms.base import Failed, Wait
from infra.platforms.deployment import Observed
from jobs.deployments.failover import PROBE
from jobs.deployments.state import is_off
from jobs.operations.record import STOP_VERBS, Operation
from jobs.runtime.context import Context

_PROBE_SECONDS = 15  # it holds an ops worker; a server that needs longer is asked again
_POLL_SECONDS = 3
_STALE_READ_SECONDS = 60  # a cloud may go on showing a server that was just started as off


@dataclass(frozen=True)
class Verified:
    found: Observed
    answer_seconds: float | None = None


def verify(ctx: Context, operation: Operation) -> Verified | Wait | Failed:
    plan = operation.plan
    platform = ctx.adapters.platform(plan.target.platform)
    found = platform.observe(plan.target)
    if plan.verb in STOP_VERBS:
        confirmed = found.state == "absent" or (plan.verb == "stop" and is_off(found))
        if not (confirmed or plan.steps):
            return Failed(
                "A server has appeared since the plan was made.", f"Run `{operation.change}` again."
            )
        return Verified(found) if confirmed else Wait(_POLL_SECONDS, f"It is still {found.state}")
    if not plan.serves:
        return Verified(found)
    if found.state == "failed":
        return Failed(found.detail or "The server failed as it started.")
    if is_off(found) and time.time() > operation.stage_began_at + _STALE_READ_SECONDS:
        return Failed(f"The server went away before it answered: it is {found.state}.")
    try:
        completion = ctx.adapters.model(platform.endpoint(plan.target), _PROBE_SECONDS).complete(PROBE)
    except ModelError as error:
        return Wait(_POLL_SECONDS, str(error))
    return Verified(platform.observe(plan.target), completion.seconds)
