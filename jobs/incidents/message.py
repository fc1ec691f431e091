"""An incident's one message: its triage, or else why it has none."""

from functools import partial

from infra.core.card import Card
from infra.core.request import Place
from infra.store.base import Store, Timer
from jobs.incidents.views.incidents import shared_card, unmapped_card
from jobs.runtime.command import Command, IdArgs, Result
from jobs.runtime.context import Context
from jobs.triage.incident import Incident
from jobs.triage.message import show_latest, show_triage


def show_incident(ctx: Context, incident_id: str) -> None:
    if not show_triage(ctx, incident_id):
        show_latest(ctx, incident_id, partial(_without_triage, ctx.store, incident_id))


def redraw(ctx: Context, args: IdArgs) -> Result:
    """The timer goes first, since a repeat that comes during the edit must set it again."""
    ctx.store.clear_timer(Timer(REDRAW.name, args.id))
    show_incident(ctx, args.id)
    return Result()


def _without_triage(store: Store, incident_id: str) -> tuple[Card, Place] | None:
    if (incident := store.get(Incident, incident_id)) is None:
        return None
    if incident.unmapped is not None:
        return unmapped_card(incident), incident.place
    if incident.triage_id and incident.triage_id != incident.id:
        return shared_card(incident, store.get(Incident, incident.triage_id)), incident.place
    return None  # its triage is still reading


REDRAW = Command("redraw", redraw, IdArgs, "ops", role="system")
