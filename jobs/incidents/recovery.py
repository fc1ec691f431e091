"""Reads the logs again, after a fix or on a button, and says whether the trouble is over."""

import time
from collections.abc import Mapping

from agents.health.recovery import STILL_FAILING, Recheck, evidence_of_service, recheck, state_of
from infra.core.errors import GemmaError, UsageError
from infra.core.records import DAY, HOUR, MINUTE, Record
from infra.core.request import Place
from infra.core.times import iso_time
from infra.logsources.base import Window
from infra.model.base import Prompt
from infra.store.base import Timer, Transaction
from jobs.deployments.inventory import all_deployments
from jobs.incidents.message import show_incident
from jobs.incidents.metric_recovery import recheck_metrics
from jobs.incidents.views.recovery import recheck_card, recheck_summary
from jobs.operations.record import Operation
from jobs.runtime.command import Command, IdArgs, Result
from jobs.runtime.context import Context
from jobs.triage.incident import Incident, TimelineEntry, update_incident
from jobs.triage.pipeline import TRIAGE_TIMEOUT
from jobs.triage.record import Triage, load_triage
from jobs.triage.subjects import service_subject, subject_of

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
    outcomes = recheck_services(ctx, triage, pending.since, after_fix=True)
    pending.looks += 1
    too_little = any(each.verdict in ("silent", "too_soon") for each in outcomes.values())
    again = too_little and state_of(outcomes) != "failing" and pending.looks < _MAX_CHECKS
    ctx.ui.show(recheck_card(triage, outcomes, again=again), f"verify-{pending.id}", pending.place)
    if again:
        store.transact(lambda transaction: _schedule(ctx, transaction, pending))
    else:
        _record_outcome(ctx, triage, outcomes, f"verify-{pending.id}")
        store.clear_timer(timer)
    return Result()


def check_again(ctx: Context, args: IdArgs) -> Result:
    return check_triage(ctx, load_triage(ctx.store, args.id))


def check_triage(ctx: Context, triage: Triage, *, record: bool = True) -> Result:
    """With `record`, the outcome goes into the incident, and a recovery resolves it."""
    incident = ctx.store.get(Incident, triage.incident_id or "")
    fix = ctx.store.get(Operation, incident.fix.operation_id) if incident and incident.fix else None
    # What the triage itself saw failing is no news.
    seen = [triage.evidence.coverage.end, *(each.last_seen for each in triage.evidence.findings)]
    end = max(filter(None, seen), default=None) if triage.evidence.state == "failing" else None
    since = max(end.timestamp() + 0.001 if end else 0, (fix.ended_at or 0) if fix else 0)
    outcomes = recheck_services(ctx, triage, since, after_fix=fix is not None)
    if record:
        _record_outcome(ctx, triage, outcomes, ctx.request.id)
    return check_result(ctx, triage, outcomes)


def check_result(ctx: Context, triage: Triage, outcomes: Mapping[str, Recheck]) -> Result:
    last_error = max(filter(None, (each.last_error for each in outcomes.values())), default=None)
    services = [
        {
            "service": name,
            "verdict": each.verdict,
            "last_error": iso_time(each.last_error),
            "last_line": iso_time(each.last_line),
            **each.model_dump(include={"before", "after", "note"}),
            "metrics": [
                metric.change.model_dump(include={"name", "service", "before", "after"}) | {"now": metric.now}
                for metric in each.metrics
            ],
        }
        for name, each in outcomes.items()
    ]
    data = {"state": state_of(outcomes), "last_error": iso_time(last_error), "services": services}
    card = recheck_card(triage, outcomes, button=ctx.ui.buttons and bool(ctx.ui.store.get(Triage, triage.id)))
    return Result(card, data, ok=outcomes[triage.subject].verdict not in ("unreadable", "no_metric"))


def recheck_services(ctx: Context, triage: Triage, since: float, *, after_fix: bool) -> dict[str, Recheck]:
    """The alerted service, and then the one at fault if that is another."""
    at_fault = triage.evidence.cause_service or next((each.service for each in triage.evidence.chain), None)
    names = dict.fromkeys([triage.subject, at_fault or triage.subject])
    outcomes = {name: _recheck(ctx, triage, name, since, after_fix=after_fix) for name in names}
    recheck_metrics(ctx, triage, outcomes)
    return outcomes


def _schedule(ctx: Context, transaction: Transaction, pending: Verification) -> None:
    transaction.put(pending)
    wait = ctx.settings.incidents.verify_after * 2**pending.looks
    transaction.set_timer(Timer(VERIFY.name, pending.id), time.time() + wait)


def _recheck(ctx: Context, triage: Triage, name: str, since: float, *, after_fix: bool) -> Recheck:
    alerted, now = name == triage.subject, time.time()
    start = since or (triage.window.start if triage.window else now - HOUR)
    try:
        subject = subject_of(ctx, triage) if alerted else service_subject(ctx, name)
        evidence = evidence_of_service(triage.evidence, name, alerted=alerted)
        outcome = recheck(subject.sources, evidence, Window(min(start, now), now))
    except UsageError as error:  # it has no logs
        outcome = Recheck(verdict="unreadable", note=str(error))
    if (answers := None if alerted and triage.discovered else _probe_model(ctx, name)) is None:
        return outcome
    outcome.note = (
        f"{outcome.note} It {'answers' if answers else 'does not answer'} a real completion.".strip()
    )
    if outcome.verdict in STILL_FAILING:
        return outcome
    # An answer disproves a failed start. Other trouble may have let small requests through all along.
    confirmed = triage.operation_id or (after_fix and outcome.verdict != "unreadable")
    outcome.verdict = "silent" if not answers else "recovered" if confirmed else outcome.verdict
    return outcome


def _probe_model(ctx: Context, name: str) -> bool | None:
    """An idle model server logs nothing, so it is asked. None if it is no such server, or is asleep."""
    deployment = all_deployments(ctx).get(name)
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


def _record_outcome(ctx: Context, triage: Triage, outcomes: Mapping[str, Recheck], entry_id: str) -> None:
    def note(incident: Incident) -> None:
        now = time.time()
        incident.note(
            TimelineEntry(id=entry_id, at=now, text=f"Checked the logs: {recheck_summary(outcomes)}")
        )
        if state_of(outcomes) == "recovered":
            incident.resolved_at, incident.recovered_at = incident.resolved_at or now, now
            if incident.fix:
                incident.fix.verified = True
        elif state_of(outcomes) == "failing" and incident.fix and not incident.fix.verified:
            incident.fix = None  # it was no fix, and must not be recalled as one

    if incident := update_incident(ctx, triage.incident_id, note):
        show_incident(ctx, incident.id)


VERIFY = Command("verify", verify_fix, IdArgs, "triage", role="system", timeout=TRIAGE_TIMEOUT)
CHECK_AGAIN = Command("check-again", check_again, IdArgs, "triage", timeout=TRIAGE_TIMEOUT, on_button=True)
