"""Remembers each incident by its cause, and recalls it when that cause comes again."""

from jobs.runtime.context import Context
from jobs.triage.incident import Fix, Incident, IncidentIndex, TimelineEntry, latest_incident, update_incident
from jobs.triage.record import PastIncident, Triage, retention

_CAUSE_CHARS = 300


def past_incident(ctx: Context, triage: Triage) -> PastIncident | None:
    """The same service's latest incident with this cause, or else any service's."""
    for index_key in _index_keys(triage):
        earlier = latest_incident(ctx.store, index_key)
        if earlier and earlier.id != triage.incident_id:
            fix = earlier.fix or _fix_before(ctx, index_key)
            return PastIncident(
                incident_id=earlier.id,
                service=earlier.service,
                at=earlier.opened_at,
                link=earlier.link,
                fix=fix.text if fix else "",
                verified=bool(fix and fix.verified),
            )
    return None


def remember_cause(ctx: Context, triage: Triage) -> None:
    if triage.incident_id is None or (cause := cause_of(triage)) is None:
        return

    def note(incident: Incident) -> None:
        incident.cause = cause
        incident.note(
            TimelineEntry(id=f"triage-{triage.id}", at=triage.at, text=f"The logs point to: {cause}")
        )

    update_incident(ctx, triage.incident_id, note)
    for index_key in _index_keys(triage):
        ctx.store.put(IncidentIndex(id=index_key, incident_id=triage.incident_id), retention(ctx))


def remember_fix(ctx: Context, triage: Triage) -> None:
    for index_key in _index_keys(triage):
        ctx.store.put(IncidentIndex(id=f"fixed-{index_key}", incident_id=triage.incident_id), retention(ctx))


def cause_of(triage: Triage) -> str | None:
    if triage.recognised and (triage.is_explained or not triage.cause_pattern):
        return triage.recognised.title
    return triage.evidence.findings[0].headline[:_CAUSE_CHARS] if triage.cause_pattern else None


def _fix_before(ctx: Context, index_key: str) -> Fix | None:
    """The latest time may have passed by itself, where an earlier one was fixed."""
    fixed = latest_incident(ctx.store, f"fixed-{index_key}")
    return fixed.fix if fixed else None


def _index_keys(triage: Triage) -> list[str]:
    pattern = triage.cause_pattern
    return [f"cause/{pattern}/{triage.service}", f"cause/{pattern}"] if pattern else []
