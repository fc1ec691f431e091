"""Minds a run while its load is on: shows progress, and decides when the load must come off."""

import time
from contextlib import suppress

from agents.benchmarks.results import Run, RunState
from infra.core.errors import Refused, Unavailable
from infra.core.records import MINUTE
from jobs.benchmark.control import Cancellation, acquire
from jobs.benchmark.views.report import PAUSED, progress_card
from jobs.deployments.in_use import is_in_use
from jobs.runtime.context import Services

LONGEST_PAUSES = 30 * MINUTE  # in all
_POLL_SECONDS = 0.25
_CLAIM_EVERY = 3
_EDIT_EVERY = 3  # Slack allows about 50 edits a minute


class RunStopped(Exception):
    def __init__(self, state: RunState) -> None:
        self.state = state


class Preempted(Exception):
    """Someone needs the model for real."""


class RunMonitor:
    def __init__(self, services: Services, run: Run, max_seconds: float) -> None:
        self._services, self._run, self._max_seconds = services, run, max_seconds
        self._began = time.monotonic() - run.seconds  # a resumed run has only what is left of its time
        self._paused = 0.0
        self._doing, self._requests = "", 1
        self._claimed_at = self._shown_at = float("-inf")

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._began - self._paused

    def begin(self, doing: str, requests: int = 1) -> None:
        self._doing, self._requests = doing, requests
        if self._services.request.actor.via != "slack":
            self._show(0)

    def watch(self, ended: int) -> None:
        """Raises Halted or GiveWay."""
        self._check()
        if self.seconds > self._max_seconds:
            raise RunStopped("out_of_time")
        if is_in_use(self._services.store, self._run.deployment):
            raise Preempted
        in_slack = self._services.request.actor.via == "slack"
        if self._services.in_place or (in_slack and time.monotonic() > self._shown_at + _EDIT_EVERY):
            self._show(ended)

    def wait_for_turn(self) -> None:
        """Raises Halted."""
        self._run.pauses += 1
        self._doing = PAUSED
        self._show(0)
        while is_in_use(self._services.store, self._run.deployment):
            since = time.monotonic()
            self._check()
            if self._paused > LONGEST_PAUSES:
                raise RunStopped("out_of_time")
            time.sleep(_POLL_SECONDS)
            self._paused += time.monotonic() - since
        self._shown_at = float("-inf")

    def _check(self) -> None:
        if self._services.store.get(Cancellation, self._run.id):
            raise RunStopped("cancelled")
        if time.monotonic() > self._claimed_at + _CLAIM_EVERY:
            acquire(self._services.store, self._run)
            self._claimed_at = time.monotonic()

    def _show(self, ended: int) -> None:
        run = self._run
        share = (len(run.results) + ended / self._requests) / len(run.sweep.keys)
        if self._services.in_place:
            self._services.progress(share, self._doing)
            return
        with suppress(Unavailable, Refused):  # progress is not worth a run
            self._services.show(progress_card(run, share, self._doing))
        self._shown_at = time.monotonic()
