"""A triage, from logs to a diagnosis. Slack, the shell and MCP all run this one list."""

from jobs.deployments.failover import MODEL_JOB_TIMEOUT
from jobs.runtime.command import Command, IdArgs, Result
from jobs.runtime.context import Context
from jobs.triage import stages
from jobs.triage.record import Triage, load_triage
from jobs.triage.stages import TriageRun

TRIAGE_TIMEOUT = 600

# Each stage with its queue. The model's has other workers, so no evidence waits for a diagnosis.
STAGES = (
    ("triage", stages.read_logs),
    ("triage", stages.match_known_failure),
    ("triage", stages.recall_past_incident),
    ("triage", stages.post),  # the evidence goes out before any other cloud API is asked
    ("triage", stages.link_thread),
    ("triage", stages.find_changes),  # before the diagnosis, so that the model sees them
    ("triage", stages.offer_fixes),
    ("triage", stages.post),
    ("model", stages.diagnose),
    ("model", stages.post),
)


def triage(ctx: Context, run: TriageRun) -> Result:
    if stored := ctx.ui.store.get(Triage, run.triage.id):  # this job ran before, and died
        run = TriageRun.resume(stored)
    _run_stages(ctx, run, "triage")
    if run.triage.diagnosing:
        ctx.start_job(DIAGNOSE.name, IdArgs(id=run.triage.id))
    outcome = load_triage(ctx.ui.store, run.triage.id)
    return Result(data=outcome.document(), ok=outcome.was_read)


def add_diagnosis(ctx: Context, args: IdArgs) -> Result:
    if stored := ctx.ui.store.get(Triage, args.id):
        _run_stages(ctx, TriageRun.resume(stored), "model")
    return Result()


def _run_stages(ctx: Context, run: TriageRun, queue: str) -> None:
    for stage_queue, stage in STAGES:
        if stage_queue == queue:
            stage(ctx, run)


DIAGNOSE = Command("diagnose", add_diagnosis, IdArgs, "model", role="system", timeout=MODEL_JOB_TIMEOUT)
