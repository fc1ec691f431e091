"""Shows a run's progress, and decides when it must pause or stop."""

import time

from agents.benchmarks.results import Run, RunState
from infra.core.records import MINUTE
from jobs.benchmark.control import Cancellation, acquire
from jobs.benchmark.views.report import PAUSED, progress_card
from jobs.deployments.in_use import is_in_use
from jobs.runtime.context import Context

MAX_PAUSED_SECONDS = 30 * MINUTE  # in all
_POLL_SECONDS = 0.25
_RENEW_LOCK_EVERY = 3


class RunStopped(Exception):
    def __init__(self, state: RunState) -> None:
        self.state = state


class Preempted(Exception):
    """Someone needs the model for real."""


class RunMonitor:
    def __init__(self, ctx: Context, run: Run, max_seconds: float) -> None:
        self._ctx, self._run, self._max_seconds = ctx, run, max_seconds
        self._began = time.monotonic() - run.seconds  # a resumed run has only what is left of its time
        self._paused = 0.0
        self._doing, self._requests = "", 1
        self._locked_at = float("-inf")

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._began - self._paused

    def begin(self, doing: str, requests: int = 1) -> None:
        was_paused = self._doing == PAUSED
        self._doing, self._requests = doing, requests
        self._show(0, urgent=was_paused)

    def watch(self, ended: int) -> None:
        """Raises RunStopped or Preempted."""
        self._check()
        if self.seconds > self._max_seconds:
            raise RunStopped("out_of_time")
        if is_in_use(self._ctx.store, self._run.deployment):
            raise Preempted
        self._show(ended)

    def pause(self) -> None:
        """Raises RunStopped."""
        self._run.pauses += 1
        self._doing = PAUSED
        self._show(0, urgent=True)
        while is_in_use(self._ctx.store, self._run.deployment):
            since = time.monotonic()
            self._check()
            if self._paused > MAX_PAUSED_SECONDS:
                raise RunStopped("out_of_time")
            time.sleep(_POLL_SECONDS)
            self._paused += time.monotonic() - since

    def _check(self) -> None:
        if self._ctx.store.get(Cancellation, self._run.id):
            raise RunStopped("cancelled")
        if time.monotonic() > self._locked_at + _RENEW_LOCK_EVERY:
            acquire(self._ctx.store, self._run)
            self._locked_at = time.monotonic()

    def _show(self, ended: int, *, urgent: bool = False) -> None:
        run = self._run
        share = (len(run.results) + ended / self._requests) / len(run.sweep.keys)
        self._ctx.ui.progress(share, self._doing, progress_card(run, share, self._doing), urgent=urgent)
