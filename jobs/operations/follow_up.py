"""After an operation: its logs are saved, what it left is stopped, and other commands are told."""

import logging
import time
from contextlib import suppress

from agents.sampling.collect import collect_evidence
from infra.core.errors import GemmaError
from infra.core.evidence import Evidence
from infra.core.records import MINUTE
from infra.core.redaction import redact
from infra.logsources.base import Window
from infra.store.base import Timer, Transaction
from jobs.deployments.annotations import sync_annotations
from jobs.deployments.inventory import find_deployment
from jobs.deployments.state import load_state
from jobs.operations.cleanup import stop_what_it_started
from jobs.operations.record import CONCLUDE, Operation, load, publish
from jobs.runtime.command import Command, IdArgs, Result
from jobs.runtime.context import Context
from jobs.runtime.lease import Lease, LeaseLost

log = logging.getLogger(__name__)

# Commands to run with the id of every operation that ends, however it ends, once its evidence is stored.
FOLLOW_UPS = ("after-operation",)

_CLOCK_SKEW_SECONDS = 5


def conclude(ctx: Context, args: IdArgs) -> Result:
    timer = Timer(CONCLUDE, args.id)
    with suppress(LeaseLost), Lease(ctx.store, f"{CONCLUDE}-{args.id}") as lease:
        operation = ctx.store.get(Operation, args.id)
        if operation and not operation.concluded:
            _save_logs_and_stop(ctx, lease, operation)
            if problem := _annotate(ctx, operation):
                lease.transact(lambda transaction: _note_not_annotated(transaction, args.id, problem))
            for name in FOLLOW_UPS:
                # The key starts with the channel, since a terminal chat waits for its own jobs.
                place, key = operation.thread or operation.place, f"{operation.place.channel}-{operation.id}"
                ctx.start_job(name, args, place, key)
            lease.transact(lambda transaction: _mark_concluded(transaction, args.id))
            ctx.adapters.meter.operation_ended(operation.change.verb, operation.state)
        ctx.store.clear_timer(timer)
    return Result()


def start_cleanup(ctx: Context, operation_id: str) -> None:
    """The first part of `conclude`, for a shell, which stops the bill before it waits for a diagnosis."""
    with suppress(LeaseLost), Lease(ctx.store, f"{CONCLUDE}-{operation_id}") as lease:
        _save_logs_and_stop(ctx, lease, load(ctx.store, operation_id))


def _save_logs_and_stop(ctx: Context, lease: Lease, operation: Operation) -> None:
    """In this order, because a pod's log ends with the pod."""
    if operation.has_logs_to_read and not (operation.evidence or operation.stopped_by):
        evidence = _start_up_evidence(ctx, operation)
        lease.transact(lambda transaction: _keep(transaction, operation.id, evidence))
    try:
        stop_what_it_started(ctx, operation)
    except GemmaError as error:  # the deployment's timer tries again
        log.warning("what %s started was not stopped: %s", operation.id, error)


def _annotate(ctx: Context, operation: Operation) -> str:
    """Brings the resource's deadline and overrides up to date. Returns why not, if that matters."""
    target, state = operation.plan.target, load_state(ctx.store, operation.change.deployment)
    if not (operation.began_at and state.applied) or state.owner:
        return ""
    try:
        target = find_deployment(ctx, target.name)
        sync_annotations(ctx, target, ctx.adapters.platform(target.platform).observe(target))
    except GemmaError as error:
        log.warning("the deadline and overrides of %s were not written: %s", target.name, error)
        return redact(str(error)) if target.ttl or state.overrides else ""
    return ""


def _note_not_annotated(transaction: Transaction, operation_id: str, problem: str) -> None:
    publish(transaction, load(transaction, operation_id).model_copy(update={"not_annotated": problem}))


def _start_up_evidence(ctx: Context, operation: Operation) -> Evidence | None:
    target = operation.plan.target
    window = Window((operation.began_at or 0) - _CLOCK_SKEW_SECONDS, time.time() + _CLOCK_SKEW_SECONDS)
    try:
        ref = ctx.adapters.platform(target.platform).log_source(target)
        return collect_evidence([ctx.adapters.log(ref)], window=window) if ref else None
    except Exception:  # the failure itself must still be reported
        log.exception("the start-up logs were not read; reference %s", operation.id)
        return None


def _keep(transaction: Transaction, operation_id: str, evidence: Evidence | None) -> None:
    operation = load(transaction, operation_id)
    operation.evidence = evidence
    transaction.put(operation)


def _mark_concluded(transaction: Transaction, operation_id: str) -> None:
    operation = load(transaction, operation_id)
    is_news, operation.concluded = operation.has_logs_to_read, True
    if is_news:
        publish(transaction, operation)
    else:
        transaction.put(operation)


CONCLUDE_WHEN_DUE = Command(CONCLUDE, conclude, IdArgs, "triage", role="system", timeout=10 * MINUTE)
