"""A real `ops` worker whose job is killed just before, and again just after, each new call of a step.

Run as `python -m tests.operations.doomed_worker FILE`. Each death is a line of FILE.
"""

import os
import signal
import sys
from pathlib import Path

from bot import worker
from bot.wiring import Wiring, preload
from infra.platforms.base import Done
from infra.settings.loader import load_settings


def die_once(*point):
    line, deaths = " ".join(point), Path(sys.argv[1])
    if line not in deaths.read_text().splitlines():
        with deaths.open("a") as file:
            print(line, file=file)
        os.kill(os.getpid(), signal.SIGKILL)


class CrashingPlatform:
    def __init__(self, platform):
        self._platform = platform

    def __getattr__(self, name):
        return getattr(self._platform, name)

    def advance(self, call):
        die_once(call.plan.verb, call.step, "before")
        outcome = self._platform.advance(call)
        die_once(call.plan.verb, call.step, "after")
        if isinstance(outcome, Done):
            die_once(call.plan.verb, call.step, "done")
        return outcome

    def endpoint(self, deployment):
        die_once("verifying")
        return self._platform.endpoint(deployment)


class CrashingWiring(Wiring):
    def platform(self, name):
        return CrashingPlatform(super().platform(name))


if __name__ == "__main__":
    worker.Wiring = CrashingWiring
    settings = load_settings()
    preload(settings)
    worker.run_worker(settings, "ops")
