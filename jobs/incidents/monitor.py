"""Watches our own deployments, and raises an alert as any monitoring tool would. It wakes nothing."""

import logging
import time
from contextlib import suppress

from pydantic import BaseModel

from agents.health.checks import HealthCheck, HealthProblem, problem_in
from agents.health.server_metrics import digest
from infra.core.alert import Alert
from infra.core.errors import GemmaError, ModelError
from infra.core.records import DAY, Record
from infra.core.redaction import redact
from infra.core.request import Place
from infra.platforms.annotations import EXPIRED
from infra.platforms.deployment import Deployment
from jobs.deployments.inventory import all_deployments
from jobs.incidents.alerts import ALERT, AlertArgs
from jobs.incidents.mute import is_muted
from jobs.incidents.views.incidents import own_alert_card
from jobs.operations.record import STOP_VERBS, recent_operations
from jobs.runtime.command import Args, Command, Result
from jobs.runtime.context import Context

log = logging.getLogger(__name__)

_CHECKS_KEPT = 15
_PROBE_SECONDS = 10


class OpenAlert(BaseModel):
    alert: Alert
    thread: Place


class HealthHistory(Record):
    """`id` is the deployment's name."""

    KIND = "vitals"
    KEEP_SECONDS = 7 * DAY

    operation_id: str | None = None  # the latest to have changed it; earlier checks say nothing of it now
    expected_up: bool = False
    looks: list[HealthCheck] = []
    raised: dict[str, OpenAlert] = {}  # by title: each kind of trouble once, until all is well again


def monitor_deployments(ctx: Context, args: Args) -> Result:
    for deployment in all_deployments(ctx).values():
        if deployment.watched:
            try:
                _monitor(ctx, deployment)
            except GemmaError as error:  # an unreadable platform is no sign of trouble with the server
                log.warning("%s could not be checked: %s", deployment.name, error)
    return Result()


def _monitor(ctx: Context, deployment: Deployment) -> None:
    history = ctx.store.get(HealthHistory, deployment.name) or HealthHistory(id=deployment.name)
    changes = recent_operations(ctx.store, deployment.name)
    latest = next((each for each in changes if each.began_at or each.active), None)
    if latest and latest.active:
        return
    if latest and latest.id != history.operation_id:
        meant_to_run = (
            latest.state == "succeeded" and latest.plan.serves and latest.change.verb not in STOP_VERBS
        )
        history.operation_id, history.looks, history.expected_up = latest.id, [], meant_to_run
    check = _health_check(ctx, deployment)
    if any(each.active for each in recent_operations(ctx.store, deployment.name, among=20)):
        return  # what was seen may be that operation's doing
    history.looks = [*history.looks, check][-_CHECKS_KEPT:]
    history.expected_up = (history.expected_up or check.healthy) and check.detail != EXPIRED
    problem = problem_in(history.looks) if history.expected_up else None
    if problem is None and (check.healthy or not history.expected_up):
        for raised in history.raised.values():
            resolved = raised.alert.model_copy(update={"state": "resolved", "at": time.time()})
            ctx.start_job(ALERT.name, AlertArgs(alert=resolved), raised.thread, f"{raised.alert.at}-resolved")
        history.raised = {}
    elif problem and problem.title not in history.raised:
        _fire_alert(ctx, deployment, problem, history)
    ctx.store.put(history)


def _health_check(ctx: Context, deployment: Deployment) -> HealthCheck:
    platform = ctx.adapters.platform(deployment.platform)
    observed = platform.observe(deployment)
    check = HealthCheck(at=time.time(), state=observed.state, detail=redact(observed.detail))
    if observed.state != "running":
        return check
    try:
        model = ctx.adapters.model(platform.endpoint(deployment), _PROBE_SECONDS)
        model.check_health()
    except ModelError as error:
        return check.model_copy(update={"answers": False, "detail": error.cause})
    with suppress(ModelError):  # not every server publishes metrics
        load = digest(model.metrics())
        check.waiting = load.waiting
        check.tokens = load.tokens if observed.instances <= 1 else None  # each instance counts for itself
    return check


def _fire_alert(ctx: Context, deployment: Deployment, problem: HealthProblem, history: HealthHistory) -> None:
    name = f"{deployment.name} {problem.title}"
    key = f"patrol/{deployment.name}/{problem.title}"
    alert = Alert(
        state="firing",
        name=name,
        key=key,
        text=f"{name}. {problem.detail}",
        at=time.time(),
        service=deployment.name,
    )
    if is_muted(ctx, alert, deployment.name):
        return
    # Keyed by the last check that was stored, so that a repeated job posts once.
    message = f"{key}/{history.looks[-2].at if len(history.looks) > 1 else history.operation_id}"
    thread = ctx.ui.show(own_alert_card(name, problem.detail), message, ctx.ui.alert_channel())
    ctx.start_job(
        ALERT.name, AlertArgs(alert=alert, ours=True, suspected=problem.known_failure), thread, message
    )
    history.raised[problem.title] = OpenAlert(alert=alert, thread=thread)


MONITOR = Command("patrol", monitor_deployments, Args, "ops", role="system", timeout=300)
