"""Remembers each incident by its cause, and finds it when that comes again or reaches another service."""

from agents.metrics.units import describe_change
from infra.core.records import DAY, MINUTE
from infra.store.base import Transaction
from jobs.runtime.context import Context
from jobs.runtime.views.evidence import one_line
from jobs.triage.incident import (
    Incident,
    IncidentIndex,
    TimelineEntry,
    fault_key,
    latest_incident,
    update_incident,
)
from jobs.triage.record import PastIncident, SharedAnalysis, Triage, retention

_CAUSE_CHARS = 300
_ONE_FAULT = 5 * MINUTE  # between the onsets in two services that trace back to the same one


def claim_fault(ctx: Context, triage: Triage) -> SharedAnalysis | None:
    """The first incident to trace its trouble to a service has the analysis, and others link to it."""
    at_fault, onset = triage.evidence.cause_service, triage.evidence.onset
    is_of_alert = triage.id == triage.incident_id or triage.earlier_cause is not None
    if not (at_fault and onset and is_of_alert) or triage.operation_id:
        return None
    key = fault_key(at_fault)

    def claim(transaction: Transaction) -> SharedAnalysis | None:
        index, first = transaction.get(IncidentIndex, key), latest_incident(transaction, key)
        # Whether two alerts on one service share is settled when they arrive.
        is_other = first and first.state == "open" and first.service != triage.service
        if index and first and is_other and abs(index.at - onset.timestamp()) < _ONE_FAULT:
            link = first.retriage.link if first.retriage else first.link
            return SharedAnalysis(incident_id=first.id, service=first.service, link=link)
        transaction.put(IncidentIndex(id=key, incident_id=triage.incident_id, at=onset.timestamp()), DAY)
        return None

    return ctx.store.transact(claim)


def past_incident(ctx: Context, triage: Triage) -> PastIncident | None:
    """The same service's latest incident with this cause, or else any service's."""
    if triage.shared:  # which is this same outage, and no precedent for it
        first = ctx.store.get(Triage, triage.shared.incident_id)
        return first.precedent if first else None
    for index_key in _index_keys(triage):
        earlier = latest_incident(ctx.store, index_key)
        if earlier and earlier.id != triage.incident_id:
            # The latest time may have passed by itself, where an earlier one was fixed.
            fixed = (
                earlier if earlier.fix or earlier.noted else latest_incident(ctx.store, f"fixed-{index_key}")
            )
            fix = fixed.fix if fixed else None
            return PastIncident(
                incident_id=earlier.id,
                service=earlier.cause_service or earlier.service,
                at=earlier.opened_at,
                link=earlier.link,
                fix=fix.text if fix else "",
                verified=bool(fix and fix.verified),
                note=fixed.note_on(triage.cause_pattern) if fixed else "",
            )
    return None


def remember_cause(ctx: Context, triage: Triage) -> None:
    if triage.incident_id is None or (cause := cause_of(triage)) is None:
        return

    where = "" if triage.suspect == triage.service else f" {triage.suspect}"
    entries = {"triage": f"The logs point to{where}: {cause}"}
    if triage.shared:
        entries["shared"] = f"It is the same fault as incident {triage.shared.incident_id}"

    def note(incident: Incident) -> None:
        incident.cause, incident.cause_service = cause, triage.evidence.cause_service
        for kind, text in entries.items():
            incident.note(TimelineEntry(id=f"{kind}-{triage.id}", at=triage.at, text=text))

    update_incident(ctx, triage.incident_id, note)
    for index_key in () if triage.shared else _index_keys(triage):
        ctx.store.put(IncidentIndex(id=index_key, incident_id=triage.incident_id), retention(ctx))


def remember_fix(ctx: Context, triage: Triage) -> None:
    for index_key in _index_keys(triage):
        ctx.store.put(IncidentIndex(id=f"fixed-{index_key}", incident_id=triage.incident_id), retention(ctx))


def cause_of(triage: Triage) -> str | None:
    if triage.recognised and (triage.is_explained or not triage.cause_pattern):
        return triage.recognised.title
    if metric := triage.evidence.leading_metric:
        return describe_change(metric)
    return one_line(triage.evidence.findings[0])[:_CAUSE_CHARS] if triage.cause_pattern else None


def _index_keys(triage: Triage) -> list[str]:
    pattern = triage.cause_pattern
    return [f"cause/{pattern}/{triage.suspect}", f"cause/{pattern}"] if pattern else []
