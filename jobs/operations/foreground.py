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
from jobs.runtime.context import Services
from jobs.runtime.lease import Lease, LeaseLost

_POLL_SECONDS = 0.25


def confirm_and_run(services: Services, operation: Operation) -> Operation:
    """Returns it still proposed if there was no answer, or if this person cannot give one."""
    while operation.state == "proposed":
        services.show(shell_card(operation))
        if operation.policy.second_approver:
            break
        if (answer := services.confirm("Approve?")) is None:
            break
        if not answer:
            return run_in_foreground(services, decisions.reject(services, operation.id))
        operation = run_in_foreground(services, decisions.approve(services, operation.id))
        if operation.successor:
            services.show(shell_card(operation))
            operation = load(services.store, operation.successor)
    return operation


def run_in_foreground(services: Services, operation: Operation) -> Operation:
    """Drive it to its end, or watch whoever is driving it."""
    progress = _Progress(services)
    try:
        while (operation := progress.show(load(services.store, operation.id))).active:
            with suppress(LeaseLost):
                _drive(services, operation, progress)
                continue
            time.sleep(_POLL_SECONDS)
    except KeyboardInterrupt:
        services.show(left_running_card(operation), key="interrupted")
        raise
    while not operation.concluded:
        conclude(services, IdArgs(id=operation.id))
        if not (operation := load(services.store, operation.id)).concluded:
            time.sleep(_POLL_SECONDS)
    for operation_id in filter(None, (operation.id, operation.successor)):
        announce(services, operation_id)
    return operation


def is_abandoned(services: Services, operation: Operation) -> bool:
    """Waits until whoever drives it gives a sign of life, or is overdue."""

    def next_sign() -> float:
        latest = load(services.store, operation.id)
        return next_heartbeat(services.store, latest) if latest.active else 0

    expected = next_sign()
    while next_sign() == expected:
        if time.time() > expected + LATE_SECONDS:
            return True
        time.sleep(_POLL_SECONDS)
    return False


def shell_card(operation: Operation) -> Card:
    return operation_card(operation, time.time(), buttons=False)


def _drive(services: Services, operation: Operation, progress: "_Progress") -> None:
    with Lease(services.store, operation.id) as lease:
        driver = Driver(services, operation.id, lease)
        while (operation := driver.turn()).active:
            progress.show(operation)
            while time.time() < operation.due and not operation.canceller:
                time.sleep(_POLL_SECONDS)
                operation = load(services.store, operation.id)


class _Progress:
    """Prints when something has happened, and now and then when nothing has."""

    def __init__(self, services: Services) -> None:
        self._services = services
        self._version, self._at = -1, 0.0
        self._chat_works = True  # once it has failed, the steps do not wait for it again

    def show(self, operation: Operation) -> Operation:
        is_news = operation.version != self._version or time.time() > self._at + REFRESH_SECONDS
        if is_news and (operation.active or operation.has_logs_to_read):
            self._version, self._at = operation.version, time.time()
            self._services.show(shell_card(operation))
            self._chat_works = self._chat_works and announce(self._services, operation.id)
        return operation
