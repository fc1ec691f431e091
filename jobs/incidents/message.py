"""An incident's one message: its triage, or else why it has none."""

import logging
import time
from contextlib import suppress
from functools import partial

from infra.core.card import Card
from infra.core.errors import Refused, Unavailable
from infra.core.request import Place
from infra.store.base import TIMER_REPEAT_SECONDS, Store, Timer, Transaction
from jobs.incidents.views.incidents import shared_card, unmapped_card
from jobs.runtime.command import Command, IdArgs, Result
from jobs.runtime.context import Context
from jobs.runtime.lease import Lease, LeaseLost
from jobs.triage.incident import Incident
from jobs.triage.message import show_latest, show_triage
from jobs.triage.views.incident import retriaged_title, with_incident

log = logging.getLogger(__name__)

_JOB_SECONDS = 1  # after this, other jobs get the worker
_RETRY_SECONDS = 10


def show_incident(ctx: Context, incident_id: str) -> None:
    if not show_triage(ctx, incident_id):
        show_latest(ctx, incident_id, partial(_without_triage, ctx.store, incident_id))
    if (incident := ctx.store.get(Incident, incident_id)) and incident.retriage:
        show_triage(ctx, incident.triage_id or "")


def redraw(ctx: Context, args: IdArgs) -> Result:
    """Slack limits edits, so in a storm this waits. The lease keeps that to one worker."""
    with suppress(LeaseLost), Lease(ctx.store, REDRAW.name):
        stop_at = time.time() + _JOB_SECONDS
        own = Timer(REDRAW.name, args.id)
        due = ctx.store.timers_due(REDRAW.name, time.time() + TIMER_REPEAT_SECONDS)  # with those just claimed
        for timer in dict.fromkeys([own, *due]):
            _redraw(ctx, timer)
            if time.time() > stop_at:
                break
    return Result()


def _redraw(ctx: Context, timer: Timer) -> None:
    ctx.store.set_timer(timer, time.time() + _RETRY_SECONDS)  # in case Slack fails, or this job dies
    shown = ctx.store.get(Incident, timer.id)

    def finish(transaction: Transaction) -> None:
        if transaction.get(Incident, timer.id) == shown:  # or else a repeat came during the edit
            transaction.clear_timer(timer)

    try:
        show_incident(ctx, timer.id)
    except Unavailable as error:
        log.warning("incident %s will be redrawn later: %s", timer.id, error)
        return
    except Refused as refusal:
        log.error("incident %s cannot be shown: %s", timer.id, refusal)
    ctx.store.transact(finish)


def _without_triage(store: Store, incident_id: str) -> tuple[Card, Place] | None:
    if (incident := store.get(Incident, incident_id)) is None:
        return None
    if incident.retriage:
        return with_incident(Card(retriaged_title(incident.retriage)), incident), incident.place
    if incident.unmapped is not None:
        return unmapped_card(incident), incident.place
    if incident.triage_id and incident.triage_id != incident.id:
        return shared_card(incident, store.get(Incident, incident.triage_id)), incident.place
    return None  # its triage is still reading


REDRAW = Command("redraw", redraw, IdArgs, "ops", role="system", one_at_a_time=True)
