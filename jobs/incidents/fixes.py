"""A fix button opens the usual plan. When any operation ends, its incident hears of it."""

import time

from infra.core.errors import Refused
from infra.core.records import DAY, short_id
from infra.logsources.base import Window
from infra.store.base import Transaction
from jobs.deployments.views.settings import command_text
from jobs.incidents.recovery import verify_later
from jobs.operations.proposals import propose
from jobs.operations.record import STOP_VERBS, Operation, load
from jobs.runtime.command import Command, IdArgs, Result
from jobs.runtime.context import Context
from jobs.triage import pipeline
from jobs.triage.fixes import change_for
from jobs.triage.history import remember_fix
from jobs.triage.incident import (
    Fix,
    Incident,
    IncidentIndex,
    TimelineEntry,
    fault_key,
    latest_incident,
    service_key,
    update_incident,
)
from jobs.triage.pipeline import TRIAGE_TIMEOUT
from jobs.triage.record import Triage, load_triage, retention
from jobs.triage.stages import TriageRun


def propose_fix(ctx: Context, args: IdArgs) -> Result:
    triage_id, _, number = args.id.rpartition(":")
    triage = load_triage(ctx.store, triage_id)
    action = {str(index): each for index, each in enumerate(triage.actions)}.get(number)
    if action is None:
        raise Refused("That fix is no longer offered.", "Run `logs` for a new triage.")
    propose(ctx, change_for(triage, action), origin=triage.id)
    return Result()


def after_operation(ctx: Context, args: IdArgs) -> Result:
    operation = load(ctx.store, args.id)
    triage = _related_triage(ctx, operation)
    if triage and triage.incident_id:
        update_incident(ctx, triage.incident_id, lambda incident: _add_to_timeline(incident, operation))
    if operation.state == "succeeded" and operation.change.verb not in STOP_VERBS and triage:
        remember_fix(ctx, triage)
        verify_later(ctx, operation, triage)
    elif operation.state == "failed" and operation.began_at and operation.plan.serves:
        _triage_failure(ctx, operation)
    return Result()


def _related_triage(ctx: Context, operation: Operation) -> Triage | None:
    """The one whose button proposed it, or else that of an open incident of or from the deployment."""
    if operation.origin:
        return ctx.store.get(Triage, operation.origin)
    for index_key in (service_key(operation.change.deployment), fault_key(operation.change.deployment)):
        incident = latest_incident(ctx.store, index_key)
        if (
            incident
            and incident.triage_id
            and incident.state == "open"
            and incident.opened_at < operation.proposed_at
        ):
            return ctx.store.get(Triage, incident.triage_id)
    return None


def _add_to_timeline(incident: Incident, operation: Operation) -> None:
    change = operation.change
    text = command_text(change.verb, change.deployment, change.overrides)
    events = [("proposed", operation.proposed_at, operation.proposer)]
    if operation.began_at and operation.decided_at and operation.decider:
        events.append(("approved", operation.decided_at, operation.decider))
    for word, at, actor in events:
        incident.note(TimelineEntry(id=f"{operation.id}-{word}", at=at, text=f"{word} `{text}`", actor=actor))
    outcome = f"`{text}`: {operation.state}. {operation.cause}".strip()
    incident.note(TimelineEntry(id=operation.id, at=operation.ended_at or time.time(), text=outcome))
    if operation.state == "succeeded" and change.verb not in STOP_VERBS:
        incident.fix = Fix(operation_id=operation.id, text=text)


def _triage_failure(ctx: Context, operation: Operation) -> None:
    """The operation's own message shows the findings. This one adds what they mean, and what to do."""
    triage_id, name = short_id("failed", operation.id), operation.change.deployment
    record = ctx.store.get(Triage, triage_id) or Triage(
        id=triage_id,
        subject=name,
        service=name,
        alert=operation.cause,
        place=ctx.request.place,
        at=time.time(),
        window=Window(operation.began_at or 0, operation.ended_at or time.time()),
        incident_id=_incident_for(ctx, operation, triage_id).id,
        operation_id=operation.id,
    )
    record.evidence = operation.evidence or record.evidence
    pipeline.triage(ctx, TriageRun(record))
    if ctx.store.get(Triage, triage_id) is None:  # a shell keeps none, but a later fix is checked against it
        ctx.store.put(load_triage(ctx.ui.store, triage_id), retention(ctx))


def _incident_for(ctx: Context, operation: Operation, triage_id: str) -> Incident:
    """A failed attempt at a fix belongs to the incident that it was meant to end."""
    name, at, place = operation.change.deployment, operation.ended_at or time.time(), ctx.request.place
    link = ctx.ui.chat.permalink(place)

    def find_or_open(transaction: Transaction) -> Incident:
        incident = latest_incident(transaction, service_key(name))
        if incident is None or incident.state != "open":
            incident = Incident(
                id=triage_id,
                name=f"{operation.change} failed",
                alert=operation.cause,
                service=name,
                place=place,
                link=link,
                opened_at=at,
                fired_at=at,
            )
            _add_to_timeline(incident, operation)
            transaction.put(IncidentIndex(id=service_key(name), incident_id=incident.id), DAY)
        incident.triage_id, incident.fired_at = triage_id, at
        transaction.put(incident, retention(ctx))
        return incident

    return ctx.store.transact(find_or_open)


FIX = Command("fix", propose_fix, IdArgs, "ops", on_button=True)
AFTER_OPERATION = Command(
    "after-operation", after_operation, IdArgs, "triage", role="system", timeout=TRIAGE_TIMEOUT
)
