"""Runs checks side by side, and stops waiting for them at a deadline."""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from infra.core.errors import GemmaError

log = logging.getLogger(__name__)

ProbeStatus = Literal["ok", "skipped", "warning", "failed"]
_AT_ONCE = 24


@dataclass(frozen=True)
class ProbeResult:
    status: ProbeStatus
    detail: str
    fix: str = ""
    then: Sequence["Probe"] = ()  # checks that make sense only after this one


class Probe(NamedTuple):
    """`look` may raise a GemmaError, which is a failure."""

    name: str
    look: Callable[[], ProbeResult]


class Check(NamedTuple):
    name: str
    verdict: ProbeResult


def run_all(probes: Sequence[Probe], seconds: float) -> list[Check]:
    """In the order given, each followed by those that it led to."""
    slots, deadline = threading.Semaphore(_AT_ONCE), time.monotonic() + seconds
    late = ProbeResult(
        "failed",
        f"There was no answer within {seconds:.0f} s.",
        "Check the network, and any firewall or proxy.",
    )

    def collect(runs: list[_Run]) -> Iterator[Check]:
        for run in runs:
            run.join(max(0, deadline - time.monotonic()))
            yield Check(run.name, run.verdict or late)
            yield from collect(run.followers)

    return list(collect([_Run(probe, slots) for probe in probes]))


class _Run(threading.Thread):
    """A daemon, unlike an executor's threads, so that one that hangs cannot keep the process alive."""

    def __init__(self, probe: Probe, slots: threading.Semaphore) -> None:
        super().__init__(name=probe.name, daemon=True)
        self._look, self._turns = probe.look, slots
        self.verdict: ProbeResult | None = None
        self.followers: list[_Run] = []
        self.start()

    def run(self) -> None:
        try:
            with self._turns:
                self.verdict = self._look()
        except GemmaError as error:
            self.verdict = failure(error)
        except Exception:
            log.exception("the check of %s crashed", self.name)
            self.verdict = ProbeResult(
                "failed", "The check hit a bug.", "Report it, with the traceback above."
            )
        self.followers = [_Run(probe, self._turns) for probe in self.verdict.then]


def failure(error: GemmaError) -> ProbeResult:
    return ProbeResult("failed", error.cause, error.fix or "Correct that, and run `gemma-sre doctor` again.")
