"""Keeps child processes running, and ends them all."""

import logging
import signal
import time
from collections.abc import Callable, Sequence
from multiprocessing.process import BaseProcess
from typing import Self

log = logging.getLogger(__name__)

_RESTART_PAUSE_SECONDS = 1


class StopSignal:
    """True once SIGTERM or Ctrl-C has come."""

    def __init__(self) -> None:
        self._received = False
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, self._receive)

    def __bool__(self) -> bool:
        return self._received

    def _receive(self, *_: object) -> None:
        self._received = True


class Supervisor:
    def __init__(
        self, factories: Sequence[Callable[[], BaseProcess]], drain_seconds: float, stop: StopSignal
    ) -> None:
        self._factories = factories
        self._stop = stop
        self._drain_seconds = drain_seconds
        self._children: list[BaseProcess] = []
        self._next_restart = 0.0

    def __enter__(self) -> Self:
        self._children = [_start(make()) for make in self._factories if not self._stop]
        return self

    def restart_dead(self) -> None:
        if time.monotonic() < self._next_restart:
            return
        for index, child in enumerate(self._children):
            if not child.is_alive():
                log.warning("%s ended with %s; starting it again", child.name, child.exitcode)
                child.close()
                self._children[index] = _start(self._factories[index]())
                self._next_restart = time.monotonic() + _RESTART_PAUSE_SECONDS

    def __exit__(self, *_: object) -> None:
        deadline = time.monotonic() + self._drain_seconds
        for child in self._children:
            child.terminate()
        for child in self._children:
            child.join(max(0, deadline - time.monotonic()))
            if child.is_alive():
                log.warning("%s did not end in time, and is killed; its job will run again", child.name)
                child.kill()
                child.join()


def reset_sigterm() -> None:
    """Every child calls this first. A SIGTERM that came while it was starting ends it here."""
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGTERM})


def _start(process: BaseProcess) -> BaseProcess:
    # Held back until `reset_sigterm`, or the handler that a fork inherits would swallow it.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
    try:
        process.start()
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    return process
