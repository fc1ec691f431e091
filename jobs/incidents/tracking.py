"""Which incident an alert belongs to. Each decision is one transaction: in a storm, workers race."""

import re
import time
from dataclasses import dataclass
from typing import Literal

from infra.core.alert import Alert
from infra.core.records import DAY, MINUTE, short_id
from infra.store.base import Timer, Transaction
from jobs.incidents.groups import TrackedAlert
from jobs.incidents.message import REDRAW
from jobs.runtime.context import Context
from jobs.triage.incident import Incident, IncidentIndex, TimelineEntry, latest_incident, service_key
from jobs.triage.record import Triage, retention, topic_of

_SHARES_WITHIN = 5 * MINUTE
_QUIET_SHARES_WITHIN = MINUTE
_REMINDS_AFTER = 30 * MINUTE
_REDRAW_INTERVAL = 5
_MAX_REQUEST_IDS = 20
_SAYS_RESOLVED = re.compile(
    r"(?i)\b(?:resolved|recover|closed|cleared|restored|normal|healthy|ok\b|up\b|again)"
)


@dataclass(frozen=True)
class Firing:
    incident: Incident
    # `reminder`: a repeat so long after the last reply that it deserves a link to the incident's thread
    kind: Literal["new", "repeat", "reminder", "reopening"]


def as_tracked(ctx: Context, alert: Alert, service: str | None) -> TrackedAlert:
    return TrackedAlert(key=_key(ctx, alert, service), service=service)


def track_firing(ctx: Context, alert: Alert, tracked: TrackedAlert) -> Firing:
    request, keep = ctx.request, retention(ctx)
    key, service = tracked.key, tracked.service

    def track(transaction: Transaction) -> Firing:
        if own := transaction.get(Incident, short_id(request.id)):
            return Firing(own, "new")  # this job ran before, and died
        incident = latest_incident(transaction, key)
        if incident and incident.takes_firing_at(alert.at):
            firing = _count_repeat(transaction, incident, alert, request.id)
        else:
            firing = Firing(_open(ctx, alert, service), "new")
        _apply_early_resolve(transaction, firing.incident, key)
        transaction.put(firing.incident, keep)
        for index_key in {key, _key(ctx, alert, None)}:
            transaction.put(IncidentIndex(id=index_key, incident_id=firing.incident.id), DAY)
        return firing

    return ctx.store.transact(track)


def track_resolve(ctx: Context, alert: Alert, key: str, at: float) -> None:
    # A bare "Resolved" names no alert, but is posted in its thread. So are other bots' check marks.
    in_thread = _SAYS_RESOLVED.search(alert.text) and topic_of(ctx.store, ctx.request.place).incident_id

    def track(transaction: Transaction) -> None:
        incident = latest_incident(transaction, key) or transaction.get(Incident, in_thread or "")
        transaction.put(IncidentIndex(id=f"resolved/{key}", at=at), 10 * MINUTE)
        if incident and incident.resolved_at is None and at >= incident.fired_at:
            _resolve(incident, at)
            transaction.put(incident, retention(ctx))
            _redraw_soon(transaction, incident)

    ctx.store.transact(track)


def claim_triage(ctx: Context, incident: Incident, service: str, *, may_share: bool) -> str:
    """The id of the triage for a new incident: a sibling's that still holds, or else its own to make."""

    def claim(transaction: Transaction) -> str:
        stored = transaction.get(Incident, incident.id) or incident
        stored.service = service
        stored.triage_id = (
            stored.triage_id
            or (_sibling_triage(transaction, service, stored) if may_share else None)
            or stored.id
        )
        if stored.triage_id == stored.id:
            transaction.put(IncidentIndex(id=service_key(service), incident_id=stored.id), DAY)
        transaction.put(stored, retention(ctx))
        return stored.triage_id

    return ctx.store.transact(claim)


def _sibling_triage(transaction: Transaction, service: str, incident: Incident) -> str | None:
    sibling = latest_incident(transaction, service_key(service))
    if sibling is None or sibling.resolved_at is not None:
        return None
    # One that found nothing soon goes stale: the new alert may be the real outage.
    triage = transaction.get(Triage, sibling.triage_id or "")
    if triage and not triage.has_lines:
        return None
    within = _SHARES_WITHIN if triage is None or triage.evidence.state == "failing" else _QUIET_SHARES_WITHIN
    return sibling.triage_id if abs(incident.opened_at - sibling.opened_at) < within else None


def _key(ctx: Context, alert: Alert, service: str | None) -> str:
    """The alert's own key cannot tell apart two services that only its text names."""
    return f"alert/{ctx.request.place.channel}/{alert.key}/{'' if alert.service else service or ''}"


def _open(ctx: Context, alert: Alert, service: str | None) -> Incident:
    incident = Incident(
        id=short_id(ctx.request.id),
        name=alert.name,
        alert=alert.text,
        service=service,
        labelled=alert.service,
        place=ctx.request.place,
        opened_at=alert.at,
        fired_at=alert.at,
        spoke_at=alert.at,
    )
    incident.note(TimelineEntry(id="fired", at=alert.at, text=f"The alert fired: {alert.name}"))
    return incident


def _apply_early_resolve(transaction: Transaction, incident: Incident, key: str) -> None:
    """Another worker may have taken the resolve before this one took the firing."""
    resolved = transaction.get(IncidentIndex, f"resolved/{key}")
    if resolved and incident.resolved_at is None and resolved.at > incident.fired_at:
        _resolve(incident, resolved.at)


def _count_repeat(transaction: Transaction, incident: Incident, alert: Alert, request_id: str) -> Firing:
    if request_id not in incident.counted:
        incident.counted = [*incident.counted, request_id][-_MAX_REQUEST_IDS:]
        incident.firings += 1
        incident.fired_at = max(incident.fired_at, alert.at)
        if incident.resolved_at is not None and alert.at > incident.resolved_at:
            incident.resolved_at, incident.reopenings = None, incident.reopenings + 1
            incident.note(TimelineEntry(id=request_id, at=alert.at, text="The alert fired again"))
        if alert.at - incident.spoke_at > _REMINDS_AFTER:
            incident.spoke_at = alert.at
        _redraw_soon(transaction, incident)
    if any(entry.id == request_id for entry in incident.timeline):
        return Firing(incident, "reopening")
    return Firing(incident, "reminder" if incident.spoke_at == alert.at else "repeat")


def _resolve(incident: Incident, at: float) -> None:
    incident.resolved_at = at
    incident.note(TimelineEntry(id=f"resolved-{at}", at=at, text="The alert resolved"))


def _redraw_soon(transaction: Transaction, incident: Incident) -> None:
    """At the next multiple of the period, so that any number of repeats before then make one edit."""
    due = (time.time() // _REDRAW_INTERVAL + 1) * _REDRAW_INTERVAL
    transaction.set_timer(Timer(REDRAW.name, incident.id), due)
