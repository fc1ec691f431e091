"""Watches each deployment that may be billing: keeps its ledger, and stops it at `ttl` or `idle_stop`."""

import logging
import time
from contextlib import suppress

from agents.health.server_metrics import digest
from infra.core.card import Card
from infra.core.errors import GemmaError, Refused
from infra.core.records import HOUR, MINUTE
from infra.core.request import SYSTEM, Actor, Place
from infra.platforms.deployment import Deployment, Observed
from infra.store.base import Timer, Transaction
from jobs.deployments.commands import read_metrics
from jobs.deployments.inventory import all_deployments
from jobs.deployments.state import WATCH, AutoStop, StopWarning, is_off, load_state, record_observed
from jobs.operations import transitions
from jobs.operations.limits import limits_of, notice_for, pause_for
from jobs.operations.planning import draft_for
from jobs.operations.record import ChangeRequest, Operation
from jobs.operations.views.auto_stop import kept_card, notice_card, reason_text, withdrawn_card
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
                _look(ctx, lease, deployment)
            except GemmaError as error:
                log.warning("%s could not be watched: %s", args.id, error)
                store.set_timer(timer, time.time() + min(pause_for(deployment), MINUTE))
    return Result()


def keep(ctx: Context, args: IdArgs) -> Result:
    """The Keep button: the limit that was about to be reached starts again."""
    request, (name, _, notice_id) = ctx.request, args.id.partition(":")

    def put_off(transaction: Transaction) -> tuple[AutoStop, StopWarning]:
        watch = transaction.get(AutoStop, name)
        if watch is None or (notice := watch.notice) is None or notice.id != notice_id:
            raise Refused("That warning is no longer open.", f"`status {name}` shows how things stand.")
        watch.notice, watch.active_at = None, time.time()
        if notice.reason == "ttl":
            watch.since = time.time()
        transaction.put(watch)
        transaction.put(_entry(name, notice, "kept", request.actor))
        return watch, notice

    watch, notice = ctx.store.transact(put_off)
    _tell(ctx, watch, notice, kept_card(name, notice, request.actor))
    return Result()


def _look(ctx: Context, lease: Lease, deployment: Deployment) -> None:
    observed = ctx.adapters.platform(deployment.platform).observe(deployment)
    before = ctx.store.get(AutoStop, deployment.name)
    if before is None:
        return
    seen = _with_activity(ctx, deployment, observed, before)
    watch = lease.transact(lambda transaction: _update(transaction, deployment, observed, before, seen))
    if watch is None:
        return
    if before.notice and (watch.notice is None or watch.notice.id != before.notice.id):
        _tell(ctx, watch, before.notice, withdrawn_card(watch.id))
    if (notice := watch.notice) is None:
        return
    if time.time() >= notice.stop_at:  # shown or not: Slack's being down must not leave a GPU billing
        _stop(ctx, lease, deployment, watch, notice)
    elif not notice.shown and _tell(ctx, watch, notice, notice_card(watch.id, notice)):
        lease.transact(lambda transaction: _mark_shown(transaction, watch.id, notice))


def _with_activity(ctx: Context, deployment: Deployment, observed: Observed, watch: AutoStop) -> AutoStop:
    """A server counts as in use unless it is known not to be."""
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
    transaction: Transaction, deployment: Deployment, observed: Observed, before: AutoStop, seen: AutoStop
) -> AutoStop | None:
    name, now, timer = deployment.name, time.time(), Timer(WATCH, deployment.name)
    if transaction.get(AutoStop, name) != before or record_observed(transaction, name, observed).owner:
        return None  # someone acted meanwhile; the timer comes round again
    if observed.state == "absent" and now > before.since + HOUR:
        transaction.delete(AutoStop, name)
        transaction.clear_timer(timer)
        return None
    limits = [] if is_off(observed) else limits_of(deployment, seen)
    watch = seen.model_copy(update={"notice": notice_for(seen, limits, now)})
    due = [now + pause_for(deployment), *(each.warn_at for each in limits if each.warn_at > now)]
    if notice := watch.notice:
        due += [notice.stop_at] if notice.shown else [notice.stop_at, now + _RETRY_SECONDS]
        if notice != seen.notice:
            transaction.put(_entry(name, notice, "warned"))
    transaction.put(watch)
    transaction.set_timer(timer, min(due))
    return watch


def _stop(ctx: Context, lease: Lease, deployment: Deployment, watch: AutoStop, notice: StopWarning) -> None:
    """Whoever approved the limit approved this. It takes over the warning's message."""
    change = ChangeRequest(verb="stop", deployment=deployment.name)
    stop = Operation(
        id=notice.id,
        change=change,
        draft=draft_for(ctx, change),
        automatic=reason_text(notice),
        proposer=SYSTEM,
        proposed_at=time.time(),
        place=_audience(ctx, watch),
    )

    def start(transaction: Transaction) -> None:
        if transaction.get(AutoStop, watch.id) == watch:  # or else it was kept at the last moment
            transaction.put(watch.model_copy(update={"notice": None}))
            transitions.approve(
                transaction, transitions.save_proposal(transaction, stop.model_copy()), SYSTEM
            )

    lease.transact(start)


def _mark_shown(transaction: Transaction, name: str, notice: StopWarning) -> None:
    if (watch := transaction.get(AutoStop, name)) and watch.notice and watch.notice.id == notice.id:
        watch.notice.shown = True
        transaction.put(watch)


def _tell(ctx: Context, watch: AutoStop, notice: StopWarning, card: Card) -> bool:
    try:
        ctx.ui.show(card, notice.id, _audience(ctx, watch))
    except GemmaError as error:
        log.warning("the notice about %s was not shown: %s", watch.id, error)
        return False
    return True


def _audience(ctx: Context, watch: AutoStop) -> Place:
    """What was deployed from a shell is spoken of in the first alert channel."""
    if not watch.place.is_chat:
        with suppress(GemmaError):
            return ctx.ui.alert_channel()
    return watch.place


def _entry(name: str, notice: StopWarning, action: str, actor: Actor = SYSTEM) -> AuditEntry:
    return AuditEntry(
        id=f"{notice.id}-{action}", actor=actor, action=action, subject=name, detail=reason_text(notice)
    )


CHECK_LIMITS = Command(WATCH, check_limits, IdArgs, "ops", role="system", urgent=True)
KEEP = Command("keep", keep, IdArgs, "ops", role="operator", on_button=True, urgent=True)
