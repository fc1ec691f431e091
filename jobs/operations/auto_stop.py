"""Watches each deployment that may be billing: keeps its ledger, and stops it at `ttl` or `idle_stop`."""

import logging
import time
from contextlib import suppress

from agents.health.server_metrics import digest
from infra.core.errors import GemmaError, Refused
from infra.core.records import HOUR, MINUTE
from infra.core.request import SYSTEM, Actor
from infra.platforms.deployment import Deployment, Observed
from infra.store.base import Timer, Transaction
from jobs.deployments.annotations import restore, sync_annotations
from jobs.deployments.commands import read_metrics
from jobs.deployments.inventory import all_deployments, find_deployment
from jobs.deployments.state import WATCH, AutoStop, StopWarning, is_off, load_state, record_observed
from jobs.operations import transitions
from jobs.operations.cleanup import retry_cleanup
from jobs.operations.limits import check_interval, limits_of, warning_for
from jobs.operations.planning import draft_for
from jobs.operations.record import ChangeRequest, Operation
from jobs.operations.stop_warnings import edit_warning, place_for_the_stop, send_warning
from jobs.operations.views.auto_stop import kept_card, reason_text, withdrawn_card
from jobs.runtime.audit import AuditEntry
from jobs.runtime.command import Command, IdArgs, Result
from jobs.runtime.context import Context
from jobs.runtime.lease import Lease, LeaseLost

log = logging.getLogger(__name__)

_RETRY_SECONDS = 10


def check_limits(ctx: Context, args: IdArgs) -> Result:
    store, timer = ctx.store, Timer(WATCH, args.id)
    with suppress(LeaseLost), Lease(store, f"{WATCH}-{args.id}") as lease:
        deployment = all_deployments(ctx).get(args.id)
        if deployment is None or store.get(AutoStop, args.id) is None:
            store.clear_timer(timer)
        elif load_state(store, args.id).owner:  # its stages have deadlines of their own
            store.set_timer(timer, time.time() + _RETRY_SECONDS)
        else:
            try:
                is_pending = retry_cleanup(ctx, args.id)
                _check(ctx, lease, deployment, _RETRY_SECONDS if is_pending else HOUR)
            except GemmaError as error:
                log.warning("%s could not be watched: %s", args.id, error)
                store.set_timer(timer, time.time() + min(check_interval(deployment), MINUTE))
    return Result()


def keep(ctx: Context, args: IdArgs) -> Result:
    """The Keep button: the limit that was about to be reached starts again."""
    request, (name, _, warning_id) = ctx.request, args.id.partition(":")

    def put_off(transaction: Transaction) -> tuple[AutoStop, StopWarning]:
        watch, state = transaction.get(AutoStop, name), load_state(transaction, name)
        if watch is None or (warning := watch.notice) is None or warning.id != warning_id:
            raise Refused("That warning is no longer open.", f"`status {name}` shows how things stand.")
        watch.notice, watch.active_at = None, time.time()
        if warning.reason == "ttl":
            watch.since = time.time()
            state.touch()
            transaction.put(state)
        transaction.put(watch)
        transaction.put(_entry(name, warning, "kept", request.actor))
        transaction.set_timer(Timer(WATCH, name), time.time())  # it writes the deadline if this job cannot
        return watch, warning

    watch, warning = ctx.store.transact(put_off)
    problem = _move_deadline(ctx, name) if warning.reason == "ttl" else ""
    edit_warning(ctx, watch, warning, kept_card(name, warning, request.actor, problem))
    return Result()


def _move_deadline(ctx: Context, name: str) -> str:
    """Returns what went wrong, if anything."""
    deployment = find_deployment(ctx, name)
    try:
        sync_annotations(ctx, deployment, ctx.adapters.platform(deployment.platform).observe(deployment))
    except GemmaError as error:
        risk = "stop itself" if deployment.STOPS_ITSELF else "be stopped, should Redis be emptied,"
        return f"Until I can write the new deadline on it, it may still {risk} at the old one. {error}"
    return ""


def _check(ctx: Context, lease: Lease, deployment: Deployment, longest_pause: float) -> None:
    observed = ctx.adapters.platform(deployment.platform).observe(deployment)
    if restore(ctx, deployment.name, observed):
        deployment = find_deployment(ctx, deployment.name)
    before = ctx.store.get(AutoStop, deployment.name)
    if before is None:
        return
    latest = _with_activity(ctx, deployment, observed, before)
    watch = lease.transact(lambda each: _update(each, deployment, observed, before, latest, longest_pause))
    if watch is None:
        return
    if before.notice and (watch.notice is None or watch.notice.id != before.notice.id):
        edit_warning(ctx, watch, before.notice, withdrawn_card(watch.id))
    warning = watch.notice
    if warning and time.time() >= warning.stop_at:  # shown or not: Slack's being down must not leave a bill
        _stop(ctx, lease, deployment, watch, warning)
        return
    if warning and not warning.shown and (sent := send_warning(ctx, watch, warning)):
        lease.transact(lambda transaction: _mark_shown(transaction, watch.id, sent))
    try:
        if not is_off(observed):
            sync_annotations(ctx, deployment, observed)
    except GemmaError as error:  # the timer is set, and must not be put off for this
        log.warning("the deadline and overrides of %s were not written: %s", deployment.name, error)


def _with_activity(ctx: Context, deployment: Deployment, observed: Observed, watch: AutoStop) -> AutoStop:
    """A server counts as in use unless it is known not to be."""
    if observed.state == "stopped":  # whoever starts it again gets the whole of each limit
        return watch.model_copy(update={"since": time.time(), "active_at": time.time()})
    if not deployment.idle_stop or observed.state == "failed":
        return watch
    tokens, busy = None, True
    if observed.state == "running":
        with suppress(GemmaError):
            load = digest(read_metrics(ctx, deployment))
            tokens, busy = load.tokens, bool(load.running or load.waiting)
    if busy or tokens is None or tokens != watch.tokens:
        return watch.model_copy(update={"tokens": tokens, "active_at": time.time()})
    return watch


def _update(
    transaction: Transaction,
    deployment: Deployment,
    observed: Observed,
    before: AutoStop,
    latest: AutoStop,
    longest_pause: float,
) -> AutoStop | None:
    name, now, timer = deployment.name, time.time(), Timer(WATCH, deployment.name)
    if transaction.get(AutoStop, name) != before or record_observed(transaction, name, observed).owner:
        return None  # someone acted meanwhile; the timer comes round again
    if observed.state == "absent" and now > before.since + HOUR:
        transaction.delete(AutoStop, name)
        transaction.clear_timer(timer)
        return None
    limits = [] if is_off(observed) else limits_of(deployment, latest)
    watch = latest.model_copy(update={"notice": warning_for(latest, limits, now)})
    due = [now + min(check_interval(deployment), longest_pause)]
    due += [each.warn_at for each in limits if each.warn_at > now]
    if warning := watch.notice:
        due += [warning.stop_at] if warning.shown else [warning.stop_at, now + _RETRY_SECONDS]
        if warning != latest.notice:
            transaction.put(_entry(name, warning, "warned"))
    transaction.put(watch)
    transaction.set_timer(timer, min(due))
    return watch


def _stop(ctx: Context, lease: Lease, deployment: Deployment, watch: AutoStop, warning: StopWarning) -> None:
    """Whoever approved the limit approved this. It takes over the warning's message."""
    change = ChangeRequest(verb="stop", deployment=deployment.name)
    stop = Operation(
        id=warning.id,
        change=change,
        draft=draft_for(ctx, change),
        automatic=reason_text(warning),
        proposer=SYSTEM,
        proposed_at=time.time(),
        place=place_for_the_stop(ctx, watch, warning),
    )

    def start(transaction: Transaction) -> None:
        if transaction.get(AutoStop, watch.id) == watch:  # or else it was kept at the last moment
            transaction.put(watch.model_copy(update={"notice": None}))
            transitions.approve(
                transaction, transitions.save_proposal(transaction, stop.model_copy()), SYSTEM
            )

    lease.transact(start)


def _mark_shown(transaction: Transaction, name: str, sent: StopWarning) -> None:
    if (watch := transaction.get(AutoStop, name)) and watch.notice and watch.notice.id == sent.id:
        transaction.put(watch.model_copy(update={"notice": sent}))


def _entry(name: str, warning: StopWarning, action: str, actor: Actor = SYSTEM) -> AuditEntry:
    return AuditEntry(
        id=f"{warning.id}-{action}", actor=actor, action=action, subject=name, detail=reason_text(warning)
    )


CHECK_LIMITS = Command(WATCH, check_limits, IdArgs, "ops", role="system", urgent=True)
KEEP = Command("keep", keep, IdArgs, "ops", role="operator", on_button=True, urgent=True)
