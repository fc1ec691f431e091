"""A request that Slack or Redis interrupted is put aside, and queued again after a growing pause."""

import logging
import time

from infra.core.errors import GemmaError
from infra.core.records import DAY, MINUTE, Record
from infra.core.request import Request
from infra.store.base import Timer, Transaction
from jobs.runtime.command import Command, IdArgs, Result
from jobs.runtime.context import Context

log = logging.getLogger(__name__)

_MAX_BACKOFF = 2 * MINUTE
_GIVE_UP_AFTER = DAY


class PendingRetry(Record):
    """`id` is the request's."""

    KIND = "parked"
    KEEP_SECONDS = 2 * DAY

    payload: str  # the request, with its own format version


def retry_later(ctx: Context, error: GemmaError) -> None:
    request = ctx.request
    if time.time() > request.at + _GIVE_UP_AFTER:
        log.error("%s was given up after %d tries: %s", request.command, request.attempt + 1, error)
        return
    pause = min(2 ** (request.attempt + 1), _MAX_BACKOFF)
    log.warning("%s will be tried again in %d s: %s", request.command, pause, error)
    again = request.model_copy(update={"attempt": request.attempt + 1})

    def save(transaction: Transaction) -> None:
        transaction.put(PendingRetry(id=request.id, payload=again.dumps()))
        transaction.set_timer(Timer(RETRY.name, request.id), time.time() + pause)

    ctx.store.transact(save)


def queue_again(ctx: Context, args: IdArgs) -> Result:
    pending = ctx.store.get(PendingRetry, args.id)
    if pending:
        request = Request.loads(pending.payload)
        command = ctx.jobs.commands.get(request.command, RETRY)  # an upgraded worker may know it
        ctx.adapters.queue.put(request, command.queue, command.timeout, at_front=command.urgent)

    def clear(transaction: Transaction) -> None:
        if transaction.get(PendingRetry, args.id) == pending:  # or else it has run, and been put off again
            transaction.delete(PendingRetry, args.id)
            transaction.clear_timer(Timer(RETRY.name, args.id))

    ctx.store.transact(clear)
    return Result()


RETRY = Command("retry", queue_again, IdArgs, "ops", role="system")
