"""The shell's way through an operation: ask the person, then drive it here, under the workers' leases."""

import time
from contextlib import suppress

from infra.core.card import Card
from jobs.operations import decisions
from jobs.operations.driver import Driver
from jobs.operations.follow_up import conclude
from jobs.operations.message import REFRESH_SECONDS, announce
from jobs.operations.record import Operation, load
from jobs.operations.transitions import LATE_SECONDS, next_heartbeat
from jobs.operations.views.operations import left_running_card, operation_card
from jobs.runtime.command import IdArgs
from jobs.runtime.context import Context
from jobs.runtime.lease import Lease, LeaseLost

_POLL_SECONDS = 0.25


def confirm_and_run(ctx: Context, operation: Operation) -> Operation:
    """Returns it still proposed if there was no answer, or if this person cannot give one."""
    while operation.state == "proposed":
        ctx.ui.show(shell_card(operation))
        if operation.policy.second_approver:
            break
        if (answer := ctx.ui.confirm("Approve?")) is None:
            break
        if not answer:
            return run_in_foreground(ctx, decisions.reject(ctx, operation.id))
        operation = run_in_foreground(ctx, decisions.approve(ctx, operation.id))
        if operation.successor:
            ctx.ui.show(shell_card(operation))
            operation = load(ctx.store, operation.successor)
    return operation


def run_in_foreground(ctx: Context, operation: Operation) -> Operation:
    """Drive it to its end, or watch whoever is driving it."""
    progress = _Progress(ctx)
    try:
        while (operation := progress.show(load(ctx.store, operation.id))).active:
            with suppress(LeaseLost):
                _drive(ctx, operation, progress)
                continue
            time.sleep(_POLL_SECONDS)
    except KeyboardInterrupt:
        ctx.ui.show(left_running_card(operation), key="interrupted")
        raise
    while not operation.concluded:
        conclude(ctx, IdArgs(id=operation.id))
        if not (operation := load(ctx.store, operation.id)).concluded:
            time.sleep(_POLL_SECONDS)
    for operation_id in filter(None, (operation.id, operation.successor)):
        announce(ctx, operation_id)
    return operation


def is_abandoned(ctx: Context, operation: Operation) -> bool:
    """Waits until whoever drives it gives a sign of life, or is overdue."""

    def next_sign() -> float:
        latest = load(ctx.store, operation.id)
        return next_heartbeat(ctx.store, latest) if latest.active else 0

    expected = next_sign()
    while next_sign() == expected:
        if time.time() > expected + LATE_SECONDS:
            return True
        time.sleep(_POLL_SECONDS)
    return False


def shell_card(operation: Operation) -> Card:
    return operation_card(operation, time.time(), buttons=False)


def _drive(ctx: Context, operation: Operation, progress: "_Progress") -> None:
    with Lease(ctx.store, operation.id) as lease:
        driver = Driver(ctx, operation.id, lease)
        while (operation := driver.turn()).active:
            progress.show(operation)
            while time.time() < operation.due and not operation.canceller:
                time.sleep(_POLL_SECONDS)
                operation = load(ctx.store, operation.id)


class _Progress:
    """Prints when something has happened, and now and then when nothing has."""

    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self._version, self._at = -1, 0.0
        self._chat_works = True  # once it has failed, the steps do not wait for it again

    def show(self, operation: Operation) -> Operation:
        is_news = operation.version != self._version or time.time() > self._at + REFRESH_SECONDS
        if is_news and (operation.active or operation.has_logs_to_read):
            self._version, self._at = operation.version, time.time()
            self._ctx.ui.show(shell_card(operation))
            self._chat_works = self._chat_works and announce(self._ctx, operation.id)
        return operation
