"""Finds the servers that run with no timer: Redis was emptied, or they were started from elsewhere."""

import logging

from infra.core.errors import GemmaError
from infra.platforms.deployment import Deployment
from infra.platforms.registry import BUILT_IN
from infra.store.base import Transaction
from jobs.deployments.annotations import remember, restore, start_watching
from jobs.deployments.inventory import all_deployments, find_deployment
from jobs.deployments.state import AutoStop, is_off, load_state
from jobs.runtime.command import Args, Command, Result
from jobs.runtime.context import Context

log = logging.getLogger(__name__)


def recover_timers(ctx: Context, args: Args) -> Result:
    for deployment in ({BUILT_IN: find_deployment(ctx, BUILT_IN)} | all_deployments(ctx)).values():
        if deployment.MANAGED and ctx.store.get(AutoStop, deployment.name) is None:
            try:
                _recover(ctx, deployment)
            except GemmaError as error:
                log.warning("%s could not be checked for a deadline: %s", deployment.name, error)
    return Result()


def _recover(ctx: Context, deployment: Deployment) -> None:
    before = load_state(ctx.store, deployment.name)
    if before.owner:
        return
    observed = ctx.adapters.platform(deployment.platform).observe(deployment)

    def watch(transaction: Transaction) -> None:
        state = load_state(transaction, deployment.name)
        if state.owner or state.updated_at != before.updated_at:
            return  # what was observed may be out of date
        if not state.applied:
            remember(transaction, state, deployment, observed)
        start_watching(transaction, deployment, observed)

    if not restore(ctx, deployment.name, observed) and not is_off(observed):
        ctx.store.transact(watch)


RECOVER_TIMERS = Command("recover-timers", recover_timers, Args, "ops", role="system", timeout=300)
