"""An SSM port forward to an instance, shared by every process on this machine.

Jobs are short-lived forks, so the tunnel belongs to a detached process (tunnel_supervisor.py). They meet in a
folder: `alive` is locked for as long as the supervisor lives, `port` is touched by each request, and `error`
says why the supervisor gave up.
"""

import fcntl
import os
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from infra.core.errors import ModelCold, ModelDown
from infra.model.base import Endpoint
from infra.platforms.ec2.names import NOT_CONNECTED, PLUGIN
from infra.platforms.network import free_port

OPEN_SECONDS = 30
INSTALL_PLUGIN = f"Install AWS's Session Manager plugin, {PLUGIN}"
_SUPERVISOR = f"{__package__}.tunnel_supervisor"
_PACKAGES = Path(__file__).parents[3]


class Tunnel:
    def __init__(self, home: Path, region: str, instance_id: str) -> None:
        self._region, self._name = region, instance_id
        self._folder = (home / "tunnels" / instance_id).absolute()

    def endpoint(self, headers: dict[str, str]) -> Endpoint:
        def keeping_it_open() -> dict[str, str]:
            self.keep_open()
            return headers.copy()

        return Endpoint(f"http://127.0.0.1:{self.open()}", keeping_it_open)

    def open(self) -> int:
        """The local port, once it listens."""
        if not shutil.which(PLUGIN):
            raise ModelDown(
                f"The tunnel to {self._name} needs {PLUGIN}, which is not on PATH.",
                f"{INSTALL_PLUGIN}, or set `tunnel = false` for a bot inside the VPC.",
            )
        port, deadline = self._ensure_supervisor(), time.monotonic() + OPEN_SECONDS
        while not _listens(port):
            with self._lock("opening", wait=True), self._lock("alive", wait=False) as unheld:
                if unheld is not None:
                    raise self._why_not()
            if time.monotonic() > deadline:
                raise ModelCold(f"The tunnel to {self._name} is still opening.", "Try again shortly.")
            time.sleep(0.05)
        return port

    def keep_open(self) -> None:
        with suppress(FileNotFoundError):
            os.utime(self._folder / "port")

    def close(self) -> None:
        """The supervisor notices within a second."""
        shutil.rmtree(self._folder, ignore_errors=True)

    def _ensure_supervisor(self) -> int:
        with self._lock("opening", wait=True), self._lock("alive", wait=False) as alive:
            if alive is not None:
                self._start_supervisor(alive)
            self.keep_open()
            return int((self._folder / "port").read_text())

    def _start_supervisor(self, alive: int) -> None:
        """It forks, so this returns at once; the child inherits the lock."""
        port = str(free_port())
        (self._folder / "error").unlink(missing_ok=True)
        (self._folder / "port").write_text(port)
        with suppress(subprocess.TimeoutExpired):  # the lock is then free, which `open` reports
            subprocess.run(
                [sys.executable, "-m", _SUPERVISOR, self._folder, port, str(alive), self._region, self._name],
                cwd=_PACKAGES,
                pass_fds=[alive],
                start_new_session=True,  # RQ kills a job's whole process group
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                timeout=OPEN_SECONDS,
                check=False,
            )

    @contextmanager
    def _lock(self, name: str, wait: bool) -> Iterator[int | None]:
        """The locked descriptor, or None if another process holds it."""
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with (self._folder / name).open("a") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            except BlockingIOError:
                yield None
            else:
                yield file.fileno()

    def _why_not(self) -> ModelCold | ModelDown:
        error = self._folder / "error"
        cause = error.read_text() if error.exists() else f"The tunnel to {self._name} closed."
        if cause == NOT_CONNECTED:
            return ModelCold(
                f"The SSM agent on {self._name} has not connected yet.",
                "If this lasts, check the instance's role and its route to the internet.",
            )
        return ModelDown(cause, "Check that it is up to date." if cause.startswith(PLUGIN) else "")


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        probe.settimeout(1)
        return probe.connect_ex(("127.0.0.1", port)) == 0
