"""What an incident's record shows to be still undone, for its post-mortem."""

from collections.abc import Iterator

from infra.core.records import MINUTE
from infra.core.times import format_duration
from jobs.runtime.views.text import counted
from jobs.triage.incident import Incident
from jobs.triage.record import Triage

_LATE_ALERT = 10 * MINUTE


def follow_ups(incident: Incident, triage: Triage | None) -> Iterator[str]:
    if incident.resolved_at is None:
        yield "Resolve the incident."
    elif not incident.has_recovered:
        yield "Confirm that the service has recovered."
    if not incident.remedy:
        yield "Record what fixed it, for next time."
    if incident.reopenings:
        yield f"Find out why the alert came back {counted(incident.reopenings, 'time')} after resolving."
    if triage is None:
        yield "Map this alert to a service, so that its logs are read next time."
        return
    yield from _on_the_cause(triage)
    yield from _on_readiness(incident, triage)


def _on_the_cause(triage: Triage) -> Iterator[str]:
    if "wrong" in triage.opinions.values():
        yield "Correct the cause above: someone marked the triage wrong."
    elif not (triage.is_explained or any(each.role == "cause" for each in triage.evidence.findings)):
        yield "Find the cause, which the logs do not state."
    if triage.began_before_window:
        yield "Find out when it began, which was before the logs that were read."
    if past := triage.precedent:
        yield f"Prevent it: incident {past.incident_id} had the same cause."
    for change in [each for each in triage.changes if each.related][:3]:
        when = "was recorded just after it began" if triage.began_before(change) else "came shortly before"
        yield f"Review change {change.id}, which {when}: {change.what}."
    for step in triage.diagnosis.steps if triage.diagnosis else ():
        yield f"Consider what the model suggested: {step.text.replace('`', '')}"


def _on_readiness(incident: Incident, triage: Triage) -> Iterator[str]:
    evidence = triage.evidence
    if evidence.onset and (late := incident.opened_at - evidence.onset.timestamp()) > _LATE_ALERT:
        yield f"Alert sooner: the trouble had lasted {format_duration(late)}."
    unread = [each.service for each in evidence.dependencies if each.state == "unreadable"]
    if unread := unread + [triage.subject] * (not triage.has_lines):
        yield f"Make these logs readable: {', '.join(unread)}."
    if triage.suggestion:
        yield f"Add to gemma-sre.toml: {triage.suggestion}"
    if not (triage.runbook or triage.operation_id):
        yield f"Give {triage.subject} a runbook."
