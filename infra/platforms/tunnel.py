"""A port forward to a virtual machine, shared by every process on this machine.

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
from typing import ClassVar

from infra.core.errors import ModelCold, ModelDown
from infra.model.base import Endpoint

OPEN_SECONDS = 30
CONNECT_SECONDS = 3
_PACKAGES = Path(__file__).parents[2]


class TunnelBase:
    """`supervisor` is a module that calls `TunnelSupervisor.main`, and `target` tells it which machine."""

    supervisor: ClassVar[str]

    def __init__(self, home: Path, name: str, *target: str) -> None:
        self._name, self._target = name, target
        self._folder = (home / "tunnels" / name).absolute()

    def check_program(self) -> None:
        """Raises ModelDown if the cloud's own program is not installed."""
        raise NotImplementedError

    def explain(self, cause: str) -> ModelCold | ModelDown:
        """What the supervisor's error means."""
        raise NotImplementedError

    def endpoint(self, headers: dict[str, str]) -> Endpoint:
        def keeping_it_open() -> dict[str, str]:
            self.keep_open()
            return headers.copy()

        return Endpoint(f"http://127.0.0.1:{self.open()}", keeping_it_open)

    def open(self) -> int:
        """The local port, once it listens."""
        self.check_program()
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
                [sys.executable, "-m", self.supervisor, self._folder, port, str(alive), *self._target],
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
        return self.explain(error.read_text() if error.exists() else f"The tunnel to {self._name} closed.")


def direct_endpoint(address: str, port: int, headers: dict[str, str], no_route_fix: str) -> Endpoint:
    """With no tunnel. Tells a server that is still loading from one that this machine will never reach."""
    try:
        socket.create_connection((address, port), CONNECT_SECONDS).close()
    except ConnectionRefusedError as error:
        raise ModelCold(f"vLLM on {address} is not listening yet.", "It takes minutes to load.") from error
    except OSError as error:
        raise ModelDown(f"This machine cannot reach {address}:{port}.", no_route_fix) from error
    return Endpoint(f"http://{address}:{port}", headers.copy)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        probe.settimeout(1)
        return probe.connect_ex(("127.0.0.1", port)) == 0
