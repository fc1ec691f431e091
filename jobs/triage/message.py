"""The one message of a triage or an incident, which several jobs bring up to date."""

from infra.core.card import Card
from infra.core.request import Place
from infra.store.base import Timer
from jobs.incidents.views.incidents import shared_card, unmapped_card
from jobs.runtime.command import Command, IdArgs, Result
from jobs.runtime.context import Services
from jobs.triage.incident import Incident
from jobs.triage.record import Triage
from jobs.triage.views import triage_card


def show_latest(services: Services, message_id: str) -> Place | None:
    """Shows again if the records changed meanwhile, so that the last writer never leaves a stale card."""
    shown, thread = None, None
    while (current := _current(services, message_id)) and current != shown:
        shown = current
        thread = services.show(current[0], message_id, current[1])
    return thread


def redraw(services: Services, args: IdArgs) -> Result:
    """The timer goes first, since a repeat that comes during the edit must set it again."""
    services.store.clear_timer(Timer(REDRAW.name, args.id))
    show_latest(services, args.id)
    return Result()


def _current(services: Services, message_id: str) -> tuple[Card, Place] | None:
    store = services.store
    triage, incident = store.get(Triage, message_id), store.get(Incident, message_id)
    if triage:
        return triage_card(triage, incident), triage.place
    if incident is None:
        return None
    if incident.unmapped is not None:
        return unmapped_card(incident), incident.place
    if incident.triage_id and incident.triage_id != incident.id:
        sibling = store.get(Incident, incident.triage_id)
        return shared_card(incident, sibling), incident.place
    return None  # its triage is still reading


REDRAW = Command("redraw", redraw, IdArgs, "ops", role="system")
