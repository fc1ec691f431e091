"""What each stage of a triage does. `pipeline.py` has their order. Each is safe to repeat."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Self

from agents.known_failures.matching import recognise, recognise_id, recognise_text
from agents.llm import diagnosis
from agents.ranking.engine import ServiceAnalysis
from agents.sampling.collect import Meanwhile
from infra.core.errors import ModelError, ModelSlow
from infra.core.evidence import Dependency
from infra.core.records import MINUTE
from infra.core.request import Place
from infra.core.times import format_duration
from infra.store.base import Timer, Transaction
from jobs.deployments.failover import with_model
from jobs.deployments.inventory import all_deployments
from jobs.runtime.context import Context
from jobs.triage.changes import changes_before
from jobs.triage.dependencies import SystemReading, follow, other_services, read_alerted
from jobs.triage.fixes import action_menu, known_actions, plannable
from jobs.triage.history import claim_fault, past_incident, remember_cause
from jobs.triage.message import show_triage
from jobs.triage.metrics import add_metrics, has_metrics
from jobs.triage.record import NoDiagnosis, Triage, is_an_aside, retention, set_topic
from jobs.triage.subjects import Subject

log = logging.getLogger(__name__)

DIAGNOSIS_OVERDUE = "diagnosis-overdue"  # the command that ends the wait, if no worker does
ASK_INSTEAD = "Ask me here instead."

_DIAGNOSIS_DEADLINE = 10 * MINUTE  # after a storm, the newest incident must not queue behind stale ones


class AlreadyTriaged(Exception):
    """Another job has read the logs for this triage meanwhile, and its evidence stands."""


@dataclass
class TriageRun:
    """The record that the stages fill in, and the inputs that are not stored with it."""

    triage: Triage
    subject: Subject | None = None  # none if it has its evidence already
    grep: str = ""
    use_model: bool = True
    suspected: str | None = None  # the id of a known failure, seen in a server's state
    saved: Triage | None = None  # as this run last read or wrote it
    reading: SystemReading | None = None  # once this run has read the alerted service
    thread: Place | None = None  # once this run has shown it

    @classmethod
    def resume(cls, stored: Triage) -> Self:
        return cls(stored.model_copy(), saved=stored)


def read_logs(ctx: Context, run: TriageRun) -> None:
    if run.saved:
        return
    triage = run.triage
    if run.subject:
        meanwhile = _posting_early(ctx, run)
        run.reading = read_alerted(ctx, run.subject, triage.window, triage.alert, run.grep, meanwhile)
        triage.evidence, triage.at = run.reading.alerted.evidence, time.time()
        triage.awaits_logs, triage.following = False, other_services(ctx.settings, run.reading)
        triage.awaits_metrics = has_metrics(ctx, triage, triage.following)
        triage.subject = run.subject.title or run.reading.alerted.name
    _interpret(ctx, run)


def _posting_early(ctx: Context, run: TriageRun) -> Meanwhile | None:
    """While a slow source is awaited. Only trouble is shown, since any other verdict needs them all."""

    def show(so_far: Callable[[], list[ServiceAnalysis]]) -> None:
        evidence = run.triage.evidence if run.reading else so_far()[0].evidence
        if evidence.state == "failing":
            run.triage.evidence, run.triage.awaits_logs = evidence, True
            post(ctx, run)

    after = ctx.settings.env.gemma_sre_progress_after
    return Meanwhile(after, show) if after else None


def read_dependencies(ctx: Context, run: TriageRun) -> None:
    """A bug here costs the dependencies, and never the evidence that has been posted."""
    triage = run.triage
    if not (triage.following and run.subject):
        return
    try:
        reading = run.reading or read_alerted(ctx, run.subject, triage.window, triage.alert, run.grep)
        run.reading = reading
        meanwhile = None if triage.place.can_edit else _posting_early(ctx, run)  # a terminal has none yet
        triage.evidence, triage.following = follow(ctx, reading, meanwhile), []
        triage.awaits_metrics = has_metrics(ctx, triage, other_services(ctx.settings, reading))
        triage.only_dependencies = not reading.alerted.evidence.coverage.lines
        triage.suggestion, triage.notes = reading.suggestion, [*triage.notes, *reading.notes]
    except Exception:
        log.exception("reading dependencies crashed; reference %s", triage.id)
        stop_following(triage, f"I hit a bug; my log has it under {triage.id}.")
    triage.awaits_logs = False
    _name_owner(ctx, triage)
    _interpret(ctx, run)


def read_metrics(ctx: Context, run: TriageRun) -> None:
    """A bug here costs the metrics, and never the evidence that has been posted."""
    triage = run.triage
    if not (triage.awaits_metrics and run.subject):
        return
    triage.awaits_metrics = False
    try:
        if run.reading is None:  # the job that read the logs died
            run.reading = read_alerted(ctx, run.subject, triage.window, triage.alert, run.grep)
            follow(ctx, run.reading)
        add_metrics(ctx, triage, run.reading)
    except Exception:
        log.exception("judging metrics crashed; reference %s", triage.id)
        triage.metrics_missed = [f"Metrics were not read: I hit a bug; my log has it under {triage.id}."]
    _name_owner(ctx, triage)
    _interpret(ctx, run)


def _name_owner(ctx: Context, triage: Triage) -> None:
    at_fault = ctx.settings.services.get(triage.suspect or "")
    triage.owner = at_fault.owner if at_fault else None


def stop_following(triage: Triage, why: str) -> None:
    unread = [Dependency(service=name, state="unreadable", note=why) for name in triage.following]
    triage.evidence, triage.following = triage.evidence.model_copy(update={"dependencies": unread}), []


def _interpret(ctx: Context, run: TriageRun) -> None:
    """What follows from new evidence: a known failure, an earlier incident, and whether to ask the model."""
    triage = run.triage
    deployments = all_deployments(ctx) if triage.service else {}
    matches = [
        recognise(triage.evidence, server=triage.suspect in deployments),
        recognise_text(triage.alert, server=triage.service in deployments) if triage.alert else None,
        recognise_id(run.suspected) if run.suspected else None,
    ]
    triage.recognised = min(filter(None, matches), key=lambda match: match.symptom, default=None)
    if triage.service:
        triage.shared = None if triage.is_reading else claim_fault(ctx, triage)
        triage.precedent = past_incident(ctx, triage)
    needs_no_model = triage.shared or (triage.operation_id and triage.is_explained)
    triage.diagnosing = run.use_model and triage.evidence.has_something_to_explain and not needs_no_model


def post(ctx: Context, run: TriageRun) -> None:
    """Saves only the fields that this run changed, since feedback and a repeated job write others."""
    changed = {
        name: value for name, value in run.triage if not run.saved or value != getattr(run.saved, name)
    }
    if run.thread and not changed:
        return

    def save(transaction: Transaction) -> None:
        stored = transaction.get(Triage, run.triage.id)
        if stored and stored.needs_no_reading and not run.saved:
            raise AlreadyTriaged
        stored = (stored or run.triage).model_copy(update=changed)
        transaction.put(stored, retention(ctx))
        if stored.diagnosing or stored.is_reading:
            transaction.set_timer(Timer(DIAGNOSIS_OVERDUE, stored.id), stored.at + _DIAGNOSIS_DEADLINE)

    ctx.ui.store.transact(save)
    run.saved = run.triage.model_copy()
    run.thread = show_triage(ctx, run.triage.id) or run.triage.place
    if not (run.triage.diagnosing or run.triage.is_reading):
        ctx.ui.store.clear_timer(Timer(DIAGNOSIS_OVERDUE, run.triage.id))


def link_thread(ctx: Context, run: TriageRun) -> None:
    """So that questions in the thread, and its incident, find this triage."""
    triage, thread = run.triage, run.thread or run.triage.place
    if triage.incident_id and not triage.operation_id:  # an alert led to it
        ctx.adapters.meter.evidence_shown(time.time() - ctx.request.at)
    if triage.incident_id or not ctx.ui.threads or not is_an_aside(ctx.ui.store, thread, triage):
        set_topic(ctx, thread, triage_id=triage.id, incident_id=triage.incident_id)


def remember(ctx: Context, run: TriageRun) -> None:
    remember_cause(ctx, run.triage)


def find_changes(ctx: Context, run: TriageRun) -> None:
    if run.triage.diagnosis is None:  # or else it may cite them
        run.triage.changes, run.triage.changes_missed = changes_before(ctx, run.triage)


def offer_fixes(ctx: Context, run: TriageRun) -> None:
    run.triage.actions = known_actions(ctx, run.triage) or run.triage.actions


def diagnose(ctx: Context, run: TriageRun) -> None:
    """Never raises: the evidence must not be left saying that a diagnosis is on its way."""
    triage = run.triage
    if not triage.diagnosing:
        return
    triage.diagnosing = False
    try:
        _ask_model(ctx, triage)
    except ModelError as error:
        triage.no_diagnosis = NoDiagnosis(cause=error.cause, fix=error.fix)
    except Exception:
        log.exception("diagnosis crashed; reference %s", triage.id)
        triage.no_diagnosis = NoDiagnosis(cause=f"I hit a bug; my log has it under {triage.id}.")


def _ask_model(ctx: Context, triage: Triage) -> None:
    if (waited := time.time() - triage.at) > _DIAGNOSIS_DEADLINE:
        raise ModelSlow(f"The model was busy with others for {format_duration(waited)}.", ASK_INSTEAD)
    menu = action_menu(ctx, triage)
    ask = partial(
        diagnosis.diagnose,
        evidence=triage.evidence,
        changes=triage.changes,
        alert=triage.alert,
        service=triage.subject,
        actions={key: action.label for key, action in menu.items()},
    )
    triage.diagnosis = with_model(ctx, ask)
    if chosen := menu.get(triage.diagnosis.action or ""):
        triage.actions = triage.actions or plannable(ctx, triage, [chosen])
