"""The shell's way through an operation: ask the person, then drive it here, under the workers' leases."""

import time
from collections.abc import Callable
from contextlib import suppress

from infra.core.card import Card
from infra.core.errors import GemmaError
from jobs.deployments.state import load_state
from jobs.operations import decisions
from jobs.operations.cleanup import stop_what_it_started
from jobs.operations.driver import Driver
from jobs.operations.follow_up import conclude, start_cleanup
from jobs.operations.interrupts import deferred_interrupt
from jobs.operations.message import REFRESH_SECONDS, announce
from jobs.operations.record import Operation, load
from jobs.operations.transitions import LATE_SECONDS, next_heartbeat
from jobs.operations.views.operations import cancelling_card, left_running_card, operation_card
from jobs.runtime.command import IdArgs
from jobs.runtime.context import Context
from jobs.runtime.lease import Lease, LeaseLost

_POLL_SECONDS = 0.25
_LATE_SERVER_CHECKS = 15  # a second apart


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
        with deferred_interrupt() as pause:
            while (operation := progress.show(load(ctx.store, operation.id))).active:
                with suppress(LeaseLost):
                    _drive(ctx, operation, progress, pause)
                    continue
                pause(_POLL_SECONDS)
    except KeyboardInterrupt:
        _interrupt(ctx, load(ctx.store, operation.id))
        raise
    if operation.needs_stop:
        _clean_up(ctx, operation)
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


def _interrupt(ctx: Context, operation: Operation) -> None:
    """Ctrl-C must not leave a new GPU billing with nobody to watch it. A second one leaves at once."""
    is_new = load_state(ctx.store, operation.change.deployment).never_answered and operation.plan.serves
    if operation.active and is_new and not operation.canceller:
        ctx.ui.show(cancelling_card(operation), key="interrupted")
        ctx.ui.show(shell_card(run_in_foreground(ctx, decisions.cancel(ctx, operation.id))))
    else:
        ctx.ui.show(left_running_card(operation), key="interrupted")


def _clean_up(ctx: Context, operation: Operation) -> None:
    """With no `serve`, nobody else would stop what it started."""
    start_cleanup(ctx, operation.id)
    is_unseen = operation.state == "cancelled" and operation.found and operation.found.state == "absent"
    for _ in range(_LATE_SERVER_CHECKS if is_unseen and operation.step_seconds else 0):
        if load(ctx.store, operation.id).stopped_by:
            break
        time.sleep(1)
        with suppress(GemmaError):
            stop_what_it_started(ctx, operation)
    if stop_id := load(ctx.store, operation.id).stopped_by:
        ctx.ui.show(shell_card(run_in_foreground(ctx, load(ctx.store, stop_id))))


def _drive(ctx: Context, operation: Operation, progress: "_Progress", pause: Callable[[float], None]) -> None:
    with Lease(ctx.store, operation.id) as lease:
        driver = Driver(ctx, operation.id, lease)
        while (operation := driver.advance()).active:
            progress.show(operation)
            pause(0)
            while time.time() < operation.due and not operation.canceller:
                pause(_POLL_SECONDS)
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
