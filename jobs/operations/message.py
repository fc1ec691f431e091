"""Keeps an operation's message up to date. It has its own timer, so that Slack cannot hold up a step."""

import logging
import time

from infra.core.errors import Refused, Unavailable
from infra.core.records import DAY, MINUTE
from infra.core.request import Place
from infra.store.base import Timer, Transaction
from jobs.operations.record import ANNOUNCE, Operation, load
from jobs.operations.views.operations import operation_card
from jobs.runtime.command import Command, IdArgs, Result
from jobs.runtime.context import Context
from jobs.runtime.lease import Lease, LeaseLost

log = logging.getLogger(__name__)

REFRESH_SECONDS = 15  # for the elapsed time alone
_LEAST_GAP_SECONDS = 2
_PROGRESS_EDITS_A_MINUTE = 30  # for all operations together; Slack allows an app about 50
_RETRY_SECONDS, _LONGEST_RETRY_SECONDS = 5, 5 * MINUTE
_GIVE_UP_SECONDS = 7 * DAY


def announce(ctx: Context, operation_id: str) -> bool:
    """False if the chat failed. The timer then remains, for another try."""
    try:
        with Lease(ctx.store, f"{ANNOUNCE}-{operation_id}") as lease:
            _show(ctx, lease, load(ctx.store, operation_id))
    except LeaseLost:
        pass
    except (Unavailable, Refused) as error:
        log.info("operation %s was not shown: %s", operation_id, error)
        return False
    return True


def _show(ctx: Context, lease: Lease, operation: Operation) -> None:
    timer, thread = Timer(ANNOUNCE, operation.id), None
    if operation.in_chat:
        chat = ctx.ui.chat_at(operation.place)
        if operation.active and (wait := _wait_to_edit(ctx, operation)):
            ctx.store.set_timer(timer, time.time() + min(wait, _LEAST_GAP_SECONDS))
            return
        thread = chat.show(operation.place, operation.id, operation_card(operation, time.time()))
    lease.transact(lambda transaction: _mark_shown(transaction, operation, thread))


def _wait_to_edit(ctx: Context, operation: Operation) -> float:
    rate_limit = ctx.store.rate_limit
    own = rate_limit(f"progress-{operation.id}", 1, _LEAST_GAP_SECONDS)
    return own or rate_limit("progress", _PROGRESS_EDITS_A_MINUTE, MINUTE)


def _mark_shown(transaction: Transaction, shown: Operation, thread: Place | None) -> None:
    operation, timer = load(transaction, shown.id), Timer(ANNOUNCE, shown.id)
    operation.shown_version, operation.thread = shown.version, thread
    transaction.put(operation)
    if operation.version != shown.version:
        transaction.set_timer(timer, time.time())
    elif operation.active and operation.in_chat:
        transaction.set_timer(timer, time.time() + REFRESH_SECONDS)
    else:
        transaction.clear_timer(timer)


def announce_when_due(ctx: Context, args: IdArgs) -> Result:
    timer, operation = Timer(ANNOUNCE, args.id), ctx.store.get(Operation, args.id)
    overdue = time.time() - operation.ended_at if operation and operation.ended_at else 0
    if operation is None or overdue > _GIVE_UP_SECONDS:
        ctx.store.clear_timer(timer)
    elif not announce(ctx, args.id):
        log.warning("the message of operation %s is out of date, and will be tried again", args.id)
        pause = min(max(overdue / 4, _RETRY_SECONDS), _LONGEST_RETRY_SECONDS)
        ctx.store.set_timer(timer, time.time() + pause)
    return Result()


ANNOUNCE_WHEN_DUE = Command(ANNOUNCE, announce_when_due, IdArgs, "ops", role="system")
