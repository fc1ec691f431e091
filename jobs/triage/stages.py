"""What each stage of a triage does. `pipeline.py` has their order. Each is safe to repeat."""

import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

from agents.known_failures.matching import recognise, recognise_id, recognise_text
from agents.llm import diagnosis
from agents.sampling.collect import collect_evidence
from infra.core.errors import ModelError, ModelSlow
from infra.core.records import MINUTE
from infra.core.request import Place
from infra.core.times import format_duration
from infra.logsources.base import LogSource
from infra.store.base import Timer, Transaction
from jobs.deployments.failover import with_model
from jobs.deployments.inventory import all_deployments
from jobs.runtime.context import Context
from jobs.triage.changes import changes_before
from jobs.triage.fixes import action_menu, known_actions, plannable
from jobs.triage.history import past_incident, remember_cause
from jobs.triage.message import show_triage
from jobs.triage.record import NoDiagnosis, Triage, retention, set_topic, topic_of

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
    sources: Sequence[LogSource] = ()  # none if it has its evidence already
    grep: str = ""
    use_model: bool = True
    suspected: str | None = None  # the id of a known failure, seen in a server's state
    saved: Triage | None = None  # as this run last read or wrote it
    thread: Place | None = None  # once this run has shown it

    @classmethod
    def resume(cls, stored: Triage) -> Self:
        return cls(stored.model_copy(), saved=stored)


def read_logs(ctx: Context, run: TriageRun) -> None:
    triage = run.triage
    if run.sources:
        triage.evidence = collect_evidence(
            run.sources, window=triage.window, alert=triage.alert, grep=run.grep
        )
        triage.at = time.time()


def match_known_failure(ctx: Context, run: TriageRun) -> None:
    if run.saved:
        return
    triage = run.triage
    server = triage.service is not None and triage.service in all_deployments(ctx)
    matches = [
        recognise(triage.evidence, server=server),
        recognise_text(triage.alert, server=server) if triage.alert else None,
        recognise_id(run.suspected) if run.suspected else None,
    ]
    triage.recognised = min(filter(None, matches), key=lambda match: match.symptom, default=None)
    needs_no_model = triage.operation_id and triage.is_explained
    triage.diagnosing = run.use_model and bool(triage.evidence.findings) and not needs_no_model


def recall_past_incident(ctx: Context, run: TriageRun) -> None:
    if run.triage.service and not run.saved:
        run.triage.precedent = past_incident(ctx, run.triage)


def post(ctx: Context, run: TriageRun) -> None:
    """Saves only the fields that this run changed, since feedback and a repeated job write others."""
    changed = {
        name: value for name, value in run.triage if not run.saved or value != getattr(run.saved, name)
    }
    if run.thread and not changed:
        return

    def save(transaction: Transaction) -> None:
        stored = transaction.get(Triage, run.triage.id)
        if stored and stored.evidence.coverage.lines and not run.saved:
            raise AlreadyTriaged
        stored = (stored or run.triage).model_copy(update=changed)
        transaction.put(stored, retention(ctx))
        if stored.diagnosing:
            transaction.set_timer(Timer(DIAGNOSIS_OVERDUE, stored.id), stored.at + _DIAGNOSIS_DEADLINE)

    ctx.ui.store.transact(save)
    run.saved = run.triage.model_copy()
    run.thread = show_triage(ctx, run.triage.id) or run.triage.place
    if not run.triage.diagnosing and run.triage.evidence.findings:
        ctx.ui.store.clear_timer(Timer(DIAGNOSIS_OVERDUE, run.triage.id))


def link_thread(ctx: Context, run: TriageRun) -> None:
    """So that questions in the thread, its incident and later incidents all find this triage."""
    triage, thread = run.triage, run.thread or run.triage.place
    if triage.incident_id and not triage.operation_id:  # an alert led to it
        ctx.adapters.meter.evidence_shown(time.time() - ctx.request.at)
    # After a paste in an incident's thread, questions there are still about the incident.
    if triage.service or not ctx.ui.threads or not topic_of(ctx.ui.store, thread).incident_id:
        set_topic(ctx, thread, triage_id=triage.id, incident_id=triage.incident_id)
    remember_cause(ctx, triage)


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
