"""The process that holds one tunnel open: it restarts the cloud's program, and ends when nobody uses it."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import ClassVar

from infra.core.errors import GemmaError
from infra.core.redaction import redact

IDLE_SECONDS = 30 * 60
SHORT_SESSION_SECONDS = 10
MOST_SHORT_SESSIONS = 3


class TunnelSupervisor:
    program: ClassVar[str]

    def __init__(self, folder: Path, port: str, lock: int) -> None:
        self._folder, self.port, self._lock = folder, port, lock

    @classmethod
    def main(cls) -> None:
        """Giving up loses nothing: the next job that needs the tunnel starts a new supervisor."""
        folder, port, lock, *target = sys.argv[1:]
        if os.fork():
            return
        try:
            cls(Path(folder), port, int(lock))._supervise(target)
        except (GemmaError, OSError) as error:
            with suppress(OSError):
                Path(folder, "error").write_text(str(error))

    def hold_session(self, target: Sequence[str]) -> None:
        """Calls `run_program`, with whatever the cloud needs before and after."""
        raise NotImplementedError

    def run_program(self, arguments: Sequence[str], variables: Mapping[str, str]) -> None:
        """Until it exits, or the tunnel is no longer wanted."""
        with (self._folder / "output").open("wb") as output:
            process = subprocess.Popen(
                [self.program, *arguments],
                env={**os.environ, **variables},
                stdout=output,
                stderr=output,
                pass_fds=[
                    self._lock
                ],  # should the supervisor be killed, a working tunnel is not opened twice
                process_group=0,  # it may be a script with children
            )
        while process.poll() is None and self._wanted():
            time.sleep(0.25)
        if process.returncode is None:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    def _supervise(self, target: Sequence[str]) -> None:
        short_sessions = 0
        while self._wanted():
            began = time.monotonic()
            self.hold_session(target)
            short_sessions = short_sessions + 1 if time.monotonic() - began < SHORT_SESSION_SECONDS else 0
            if short_sessions == MOST_SHORT_SESSIONS:
                said = " ".join((self._folder / "output").read_text(errors="replace").split())[-300:]
                raise GemmaError(f"{self.program} keeps exiting: {redact(said)}")

    def _wanted(self) -> bool:
        port = self._folder / "port"
        try:
            return port.read_text() == self.port and time.time() - port.stat().st_mtime < IDLE_SECONDS
        except FileNotFoundError:
            return False
