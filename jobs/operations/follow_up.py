"""What follows an operation's end: a failure's start-up logs are read, and other commands are told."""

import logging
import time
from contextlib import suppress

from agents.sampling.collect import collect_evidence
from infra.core.evidence import Evidence
from infra.core.records import MINUTE
from infra.logsources.base import Window
from infra.store.base import Timer, Transaction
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
            if operation.has_logs_to_read and not operation.evidence:
                evidence = _start_up_evidence(ctx, operation)
                lease.transact(lambda transaction: _keep(transaction, args.id, evidence))
            for name in FOLLOW_UPS:
                # The key starts with the channel, since a terminal chat waits for its own jobs.
                place, key = operation.thread or operation.place, f"{operation.place.channel}-{operation.id}"
                ctx.start_job(name, args, place, key)
            lease.transact(lambda transaction: _mark_concluded(transaction, args.id))
            ctx.adapters.meter.operation_ended(operation.change.verb, operation.state)
        ctx.store.clear_timer(timer)
    return Result()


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
