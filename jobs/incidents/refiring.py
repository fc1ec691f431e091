"""An alert that fires again may have another cause by now, so its logs are read again."""

import time

from infra.core.errors import GemmaError
from infra.core.evidence import Evidence
from infra.core.records import HOUR, MINUTE, short_id
from infra.logsources.base import Window
from jobs.incidents.message import show_incident
from jobs.incidents.views.incidents import same_cause_card
from jobs.runtime.command import Result
from jobs.runtime.context import Context
from jobs.triage.history import cause_of
from jobs.triage.incident import Incident, Retriage, update_incident
from jobs.triage.message import show_triage
from jobs.triage.metrics import fresh_evidence
from jobs.triage.pipeline import triage
from jobs.triage.record import Triage, set_topic
from jobs.triage.stages import TriageRun
from jobs.triage.subjects import subject_of

# A storm, or an alert that flaps, must not spend the log service's quota.
_REOPENINGS_A_MINUTE = 3
_REPEATS_EVERY = 5 * MINUTE


def triage_again(
    ctx: Context, incident: Incident, alert: str, suspected: str | None, *, reopened: bool
) -> Result | None:
    """Answers in the thread of this firing, where whoever was paged is looking. None if there is no news."""
    triage_id = short_id(ctx.request.id)
    resumed = incident.retriage if incident.triage_id == triage_id else None  # this job ran before, and died
    before = ctx.store.get(Triage, (resumed.replaces if resumed else incident.triage_id) or "")
    if before is None or before.service is None or before.is_reading:
        return None
    if not (resumed or ctx.request.attempt or _may_read(ctx, incident, reopened)):
        return None
    try:
        subject = subject_of(ctx, before)
    except GemmaError:
        return None  # it has left the configuration
    now = time.time()
    window = Window(now - HOUR, now)
    if not resumed:
        evidence = fresh_evidence(ctx, subject.new_triage(ctx.request, window, alert), subject)
        if reopened and _is_the_same(before.evidence, evidence):
            return Result(same_cause_card(incident, before))
        if not (reopened or _has_a_new_cause(before.evidence, evidence)):
            return None
        _replace(ctx, incident, before, triage_id)
    record = subject.new_triage(ctx.request, window, alert, incident.id)
    record.id, record.earlier_cause = triage_id, cause_of(before) or ""
    triage(ctx, TriageRun(record, subject, suspected=suspected))
    set_topic(ctx, incident.place, triage_id=triage_id, incident_id=incident.id)
    show_triage(ctx, before.id)
    show_incident(ctx, incident.id)
    return Result()


def _may_read(ctx: Context, incident: Incident, reopened: bool) -> bool:
    if reopened:
        return not ctx.store.rate_limit(f"reopened-{incident.id}", _REOPENINGS_A_MINUTE, MINUTE)
    return not ctx.store.rate_limit(f"repeated-{incident.id}", 1, _REPEATS_EVERY)


def _is_the_same(before: Evidence, now: Evidence) -> bool:
    def gist(evidence: Evidence) -> tuple[object, ...]:
        metric = evidence.leading_metric
        first = metric.name if metric else [each.pattern for each in evidence.findings[:1]]
        return evidence.state, evidence.cause_service, first

    return gist(before) == gist(now)


def _has_a_new_cause(before: Evidence, now: Evidence) -> bool:
    """Findings that only change places, or a cause that has left the window, are no news."""
    if now.state != "failing" or before.state != "failing":
        return now.state == "failing"
    known = {each.pattern for each in before.findings}
    read_until = before.coverage.end
    return any(
        first.pattern not in known and not (first.first_seen and read_until and first.first_seen < read_until)
        for first in now.findings[:1]
    )


def _replace(ctx: Context, incident: Incident, before: Triage, triage_id: str) -> None:
    link = ctx.ui.chat.permalink(ctx.request.place)

    def change(stored: Incident) -> None:
        stored.triage_id, stored.retriage = triage_id, Retriage(replaces=before.id, link=link)

    update_incident(ctx, incident.id, change)
