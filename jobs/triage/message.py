"""A triage's one message, which several jobs bring up to date."""

from collections.abc import Callable

from infra.core.card import Card
from infra.core.request import Place
from jobs.runtime.context import Context
from jobs.triage.incident import Incident
from jobs.triage.record import Triage
from jobs.triage.views.card import triage_card
from jobs.triage.views.full import shell_card


def show_triage(ctx: Context, triage_id: str) -> Place | None:
    """Returns its thread; None if there is no such triage to show."""

    def render() -> tuple[Card, Place] | None:
        if (triage := ctx.ui.store.get(Triage, triage_id)) is None:
            return None
        if triage.following and not (triage.place.can_edit or triage.awaits_logs):
            return None  # the answer may soon be another service
        is_retriage = triage.earlier_cause is not None
        incident = ctx.ui.store.get(Incident, (is_retriage and triage.incident_id) or triage_id)
        return triage_card(triage, incident) if ctx.ui.buttons else shell_card(triage), triage.place

    return show_latest(ctx, triage_id, render)


def show_latest(ctx: Context, key: str, render: Callable[[], tuple[Card, Place] | None]) -> Place | None:
    """Shows again if the records changed meanwhile, so that the last writer never leaves a stale card."""
    shown, thread = None, None
    while (current := render()) and current != shown:
        shown = current
        thread = ctx.ui.show_partial(current[0], key, current[1])
    return thread
