"""The model's stage of a triage. It runs on the `model` queue, so that no evidence waits for it."""

import logging
import time

from agents.llm.diagnosis import diagnose
from infra.core.errors import ModelError, ModelSlow
from infra.core.records import MINUTE
from infra.core.times import format_duration
from jobs.deployments.failover import MODEL_JOB_TIMEOUT, with_model
from jobs.runtime.command import Command, IdArgs, Result
from jobs.runtime.context import Services
from jobs.triage.fixes import action_menu, plannable
from jobs.triage.message import show_latest
from jobs.triage.record import NoDiagnosis, Triage, update_triage

log = logging.getLogger(__name__)

_LONGEST_WAIT = 10 * MINUTE  # after a storm, the newest incident must not queue behind stale ones


def add_diagnosis(services: Services, args: IdArgs) -> Result:
    record = services.store.get(Triage, args.id)
    if record and record.diagnosing:
        outcome = diagnosed(services, record)

        def keep(stored: Triage) -> None:
            stored.diagnosing, stored.actions = False, stored.actions or outcome.actions
            stored.diagnosis, stored.no_diagnosis = outcome.diagnosis, outcome.no_diagnosis

        update_triage(services, record.id, keep)
    show_latest(services, args.id)
    return Result()


def diagnosed(services: Services, record: Triage) -> Triage:
    """Never raises: the evidence must not be left saying that a diagnosis is on its way."""
    outcome = record.model_copy(update={"diagnosing": False})
    try:
        if (waited := time.time() - record.at) > _LONGEST_WAIT:
            raise ModelSlow(
                f"The model was busy with others for {format_duration(waited)}.", "Ask me here instead."
            )
        menu = action_menu(services, record)
        offered = {key: action.label for key, action in menu.items()}
        outcome.diagnosis = with_model(
            services,
            lambda model: diagnose(
                model, record.evidence, alert=record.alert, service=record.subject, actions=offered
            ),
        )
        if chosen := menu.get(outcome.diagnosis.action or ""):
            outcome.actions = plannable(services, record, [chosen])
    except ModelError as error:
        outcome.no_diagnosis = NoDiagnosis(cause=error.cause, fix=error.fix)
    except Exception:
        log.exception("diagnosis crashed; reference %s", record.id)
        outcome.no_diagnosis = NoDiagnosis(cause=f"I hit a bug; my log has it under {record.id}.")
    return outcome


DIAGNOSE = Command("diagnose", add_diagnosis, IdArgs, "model", role="system", timeout=MODEL_JOB_TIMEOUT)
