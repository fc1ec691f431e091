"""Reads the logs again, after a fix or on a button, and says whether the trouble is over."""

import time

from agents.health.recovery import Rate, Recheck, recheck
from infra.core.errors import GemmaError, UsageError
from infra.core.records import DAY, MINUTE, Record
from infra.core.request import Place
from infra.logsources.base import Window
from infra.model.base import Prompt
from infra.store.base import Timer, Transaction
from jobs.deployments.inventory import all_deployments
from jobs.incidents.message import show_incident
from jobs.incidents.views.recovery import recheck_card, recheck_summary
from jobs.operations.record import Operation
from jobs.runtime.command import Command, IdArgs, Result
from jobs.runtime.context import Context
from jobs.triage.incident import Incident, TimelineEntry, update_incident
from jobs.triage.pipeline import TRIAGE_TIMEOUT
from jobs.triage.record import Triage, load_triage
from jobs.triage.subjects import subject_of

_RECENT = 5 * MINUTE
_MAX_CHECKS = 4  # after a fix, while there is too little to judge by
_PROBE_SECONDS = 20


class Verification(Record):
    """`id` is the fix's operation."""

    KIND = "verification"
    KEEP_SECONDS = DAY

    triage_id: str
    place: Place
    since: float
    looks: int = 0


def verify_later(ctx: Context, operation: Operation, triage: Triage) -> None:
    place = operation.thread or operation.place if operation.in_chat else triage.place
    pending = Verification(id=operation.id, triage_id=triage.id, place=place, since=operation.ended_at or 0)
    ctx.store.transact(lambda transaction: _schedule(ctx, transaction, pending))


def verify_fix(ctx: Context, args: IdArgs) -> Result:
    store, timer = ctx.store, Timer(VERIFY.name, args.id)
    pending = store.get(Verification, args.id)
    if pending is None or (triage := store.get(Triage, pending.triage_id)) is None:
        store.clear_timer(timer)
        return Result()
    store.set_timer(timer, time.time() + MINUTE)  # in case this job dies
    outcome = _recheck(ctx, triage, Window(pending.since, time.time()), after_fix=True)
    pending.looks += 1
    again = outcome.verdict in ("silent", "too_soon") and pending.looks < _MAX_CHECKS
    ctx.ui.show(recheck_card(triage, outcome, again=again), f"verify-{pending.id}", pending.place)
    if again:
        store.transact(lambda transaction: _schedule(ctx, transaction, pending))
    else:
        _record_outcome(ctx, triage, outcome, f"verify-{pending.id}")
        store.clear_timer(timer)
    return Result()


def check_again(ctx: Context, args: IdArgs) -> Result:
    triage, now = load_triage(ctx.store, args.id), time.time()
    incident = ctx.store.get(Incident, triage.incident_id or "")
    fix = ctx.store.get(Operation, incident.fix.operation_id) if incident and incident.fix else None
    read_until = triage.evidence.coverage.end.timestamp() if triage.evidence.coverage.end else triage.at
    since = max(read_until + 0.001, now - _RECENT, (fix.ended_at or 0) if fix else 0)
    outcome = _recheck(ctx, triage, Window(min(since, now), now), after_fix=fix is not None)
    _record_outcome(ctx, triage, outcome, ctx.request.id)
    return Result(recheck_card(triage, outcome))


def _schedule(ctx: Context, transaction: Transaction, pending: Verification) -> None:
    transaction.put(pending)
    wait = ctx.settings.incidents.verify_after * 2**pending.looks
    transaction.set_timer(Timer(VERIFY.name, pending.id), time.time() + wait)


def _recheck(ctx: Context, triage: Triage, window: Window, *, after_fix: bool) -> Recheck:
    try:
        outcome = recheck(subject_of(ctx, triage).sources, triage.evidence, window)
    except UsageError as error:  # it has no logs
        outcome = Recheck(verdict="unreadable", before=Rate(), after=Rate(), note=str(error))
    if (answers := _probe_model(ctx, triage)) is None:
        return outcome
    outcome.note = (
        f"{outcome.note} It {'answers' if answers else 'does not answer'} a real completion.".strip()
    )
    if outcome.verdict in ("worse", "unchanged"):
        return outcome
    # An answer disproves a failed start. Other trouble may have let small requests through all along.
    confirmed = triage.operation_id or (after_fix and outcome.verdict != "unreadable")
    outcome.verdict = "silent" if not answers else "recovered" if confirmed else outcome.verdict
    return outcome


def _probe_model(ctx: Context, triage: Triage) -> bool | None:
    """An idle model server logs nothing, so it is asked. None if it is no such server, or is asleep."""
    deployment = None if triage.discovered else all_deployments(ctx).get(triage.service or "")
    if deployment is None:
        return None
    platform = ctx.adapters.platform(deployment.platform)
    try:
        if deployment.SCALES_TO_ZERO and platform.observe(deployment).state == "sleeping":
            return None
        ctx.adapters.model(platform.endpoint(deployment), _PROBE_SECONDS).complete(
            Prompt("Hello", max_tokens=1, raw=True)
        )
    except GemmaError:
        return False
    return True


def _record_outcome(ctx: Context, triage: Triage, outcome: Recheck, entry_id: str) -> None:
    def note(incident: Incident) -> None:
        now = time.time()
        incident.note(
            TimelineEntry(id=entry_id, at=now, text=f"Checked the logs: {recheck_summary(outcome)}")
        )
        if outcome.verdict == "recovered":
            incident.resolved_at = incident.resolved_at or now
            if incident.fix:
                incident.fix.verified = True
        elif outcome.verdict in ("unchanged", "worse") and incident.fix and not incident.fix.verified:
            incident.fix = None  # it was no fix, and must not be recalled as one

    if incident := update_incident(ctx, triage.incident_id, note):
        show_incident(ctx, incident.id)


VERIFY = Command("verify", verify_fix, IdArgs, "triage", role="system", timeout=TRIAGE_TIMEOUT)
CHECK_AGAIN = Command("check-again", check_again, IdArgs, "triage", timeout=TRIAGE_TIMEOUT, on_button=True)
