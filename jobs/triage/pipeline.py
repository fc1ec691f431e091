"""The course of a triage: post the evidence, which needs no model, then edit in whatever else is learned."""

import time
from dataclasses import dataclass
from typing import Any

from agents.known_failures.matching import recognise, recognise_id, recognise_text
from agents.known_failures.results import FailureMatch
from agents.sampling.gather import gather
from infra.core.evidence import Evidence
from infra.logsources.base import Window
from jobs.deployments.inventory import all_deployments
from jobs.runtime.command import IdArgs, Result
from jobs.runtime.context import Services
from jobs.triage.changes import changes_before
from jobs.triage.diagnosis import DIAGNOSE, diagnosed
from jobs.triage.fixes import known_actions
from jobs.triage.history import precedent_for, remember
from jobs.triage.message import show_latest
from jobs.triage.record import Triage, retention, set_topic, topic_of, update_triage
from jobs.triage.subjects import Subject
from jobs.triage.views import triage_card

TRIAGE_TIMEOUT = 600
_READ_NOTHING = ("missing", "denied", "throttled", "failed")


@dataclass(frozen=True)
class Brief:
    """What to read, and why."""

    window: Window | None
    alert: str = ""
    grep: str = ""
    use_model: bool = True
    incident_id: str | None = None
    suspected: str | None = None  # the id of a known failure, seen in a server's state


def triage(services: Services, subject: Subject, brief: Brief) -> Result:
    triage_id = brief.incident_id or services.request.id
    record = None if services.in_place else services.store.get(Triage, triage_id)  # if this job ran before
    if record is None:
        evidence = gather(subject.sources, window=brief.window, alert=brief.alert, grep=brief.grep)
        record = new_triage(services, triage_id, subject, brief, evidence)
    return carry_through(services, record)


def new_triage(
    services: Services, triage_id: str, subject: Subject, brief: Brief, evidence: Evidence
) -> Triage:
    record = Triage(
        id=triage_id,
        subject=subject.name,
        service=subject.name if subject.is_service else None,
        discovered=subject.discovered,
        alert=brief.alert,
        runbook=subject.runbook,
        place=services.request.place,
        at=time.time(),
        window=brief.window,
        evidence=evidence,
        incident_id=brief.incident_id,
        recognised=_known_failure(services, subject, brief, evidence),
        diagnosing=brief.use_model and bool(evidence.findings),
    )
    if record.service:
        record.precedent = precedent_for(services, record)
    return record


def _known_failure(
    services: Services, subject: Subject, brief: Brief, evidence: Evidence
) -> FailureMatch | None:
    server = subject.is_service and subject.name in all_deployments(services)
    sightings = [
        recognise(evidence, server=server),
        recognise_text(brief.alert, server=server) if brief.alert else None,
    ]
    sightings += [recognise_id(brief.suspected)] if brief.suspected else []
    return min(filter(None, sightings), key=lambda known: known.symptom, default=None)


def carry_through(services: Services, record: Triage) -> Result:
    if services.in_place:
        return _finish_in_place(services, record)
    if services.store.get(Triage, record.id) is None:
        services.store.put(record, retention(services))
    remember(services, record)
    thread = show_latest(services, record.id) or record.place
    if record.incident_id and not record.operation_id:  # an alert led to it
        services.meter.evidence_shown(time.time() - services.request.at)
    # A paste in an incident's thread is an aside: questions there are still about the incident.
    if (
        record.service
        or services.request.actor.via == "terminal"
        or not topic_of(services.store, thread).incident_id
    ):
        set_topic(services, thread, triage_id=record.id, incident_id=record.incident_id)
    if record.diagnosing:
        services.hand_on(DIAGNOSE.name, IdArgs(id=record.id))
    if record.service:
        learned = _with_context(services, record)

        def add_context(stored: Triage) -> None:
            stored.changes, stored.changes_missed = learned.changes, learned.changes_missed
            stored.actions = learned.actions or stored.actions

        update_triage(services, record.id, add_context)
        show_latest(services, record.id)
    return Result()


def _finish_in_place(services: Services, record: Triage) -> Result:
    if record.service:
        record = _with_context(services, record)
    if record.diagnosing:
        services.show(triage_card(record, at_shell=True), record.id)
        record = diagnosed(services, record)
    return Result(triage_card(record, at_shell=True), _document(record), ok=_was_read(record.evidence))


def _with_context(services: Services, record: Triage) -> Triage:
    """These ask the clouds, so the evidence does not wait for them."""
    changes, missed = changes_before(services, record)
    learned = {"changes": changes, "changes_missed": missed, "actions": known_actions(services, record)}
    return record.model_copy(update=learned)


def _was_read(evidence: Evidence) -> bool:
    coverage = evidence.coverage
    return coverage.lines > 0 or any(source.status not in _READ_NOTHING for source in coverage.sources)


def _document(record: Triage) -> dict[str, Any]:
    besides = {"diagnosis", "no_diagnosis", "recognised", "precedent", "changes", "changes_missed", "actions"}
    return record.evidence.model_dump(mode="json") | record.model_dump(mode="json", include=besides)
