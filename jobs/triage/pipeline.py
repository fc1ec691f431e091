"""A triage, from logs to a diagnosis. Slack, the shell and MCP all run this one list."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

from infra.store.base import Timer
from jobs.deployments.failover import MODEL_JOB_TIMEOUT
from jobs.runtime.command import Command, IdArgs, Result
from jobs.runtime.context import Context
from jobs.triage import stages
from jobs.triage.record import NoDiagnosis, Triage, load_triage
from jobs.triage.stages import AlreadyTriaged, TriageRun

TRIAGE_TIMEOUT = 600

# Each stage with its queue. The model's has other workers, so no evidence waits for a diagnosis.
STAGES = (
    ("triage", stages.read_logs),
    ("triage", stages.post),  # the alerted service's evidence goes out before anything else is asked
    ("triage", stages.link_thread),
    ("triage", stages.read_dependencies),
    ("triage", stages.post),
    ("triage", stages.read_metrics),
    ("triage", stages.post),
    ("triage", stages.remember),
    ("triage", stages.find_changes),  # before the diagnosis, so that the model sees them
    ("triage", stages.offer_fixes),
    ("triage", stages.post),
    ("model", stages.diagnose),
    ("model", stages.post),
)


def triage(ctx: Context, run: TriageRun) -> Result:
    stored = ctx.ui.store.get(Triage, run.triage.id)
    if stored and (stored.needs_no_reading or not run.subject):  # this job ran before, and died
        run = replace(run, triage=stored.model_copy(), saved=stored)
    with suppress(AlreadyTriaged):
        _run_stages(ctx, run, "triage")
        if run.triage.diagnosing:
            ctx.start_job(DIAGNOSE.name, IdArgs(id=run.triage.id))
    outcome = load_triage(ctx.ui.store, run.triage.id)
    return Result(data=outcome.document(), ok=outcome.was_read)


def add_diagnosis(ctx: Context, args: IdArgs) -> Result:
    if stored := ctx.ui.store.get(Triage, args.id):
        _run_stages(ctx, TriageRun.resume(stored), "model")
    return Result()


def abandon_diagnosis(cause: str, ctx: Context, args: IdArgs) -> Result:
    ctx.store.clear_timer(Timer(stages.DIAGNOSIS_OVERDUE, args.id))  # if Slack fails, the job is retried
    if stored := ctx.store.get(Triage, args.id):
        run = TriageRun.resume(stored)
        run.triage.awaits_logs = False
        if stored.following:
            stages.stop_following(run.triage, "No worker finished reading its logs.")
        if stored.awaits_metrics:
            run.triage.awaits_metrics = False
            run.triage.metrics_missed = ["No worker finished reading the metrics."]
        if stored.diagnosing:
            run.triage.diagnosing = False
            run.triage.no_diagnosis = NoDiagnosis(cause=cause, fix=stages.ASK_INSTEAD)
        stages.post(ctx, run)
    return Result()


def _run_stages(ctx: Context, run: TriageRun, queue: str) -> None:
    for stage_queue, stage in STAGES:
        if stage_queue == queue:
            stage(ctx, run)


DIAGNOSE = Command(
    "diagnose",
    add_diagnosis,
    IdArgs,
    "model",
    role="system",
    timeout=MODEL_JOB_TIMEOUT,
    give_up=partial(abandon_diagnosis, "Each worker that asked the model died."),
)
OVERDUE = Command(
    stages.DIAGNOSIS_OVERDUE,
    partial(abandon_diagnosis, "No worker got an answer from the model in time."),
    IdArgs,
    "triage",
    role="system",
)
