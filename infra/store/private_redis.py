"""The Redis that runs when REDIS_URL is not set: persistent, on a Unix socket, and only while in use.

Every process that uses it holds a shared lock on one file. The first starts the server, and whoever
leaves last shuts it down. The kernel drops the lock of a process that is killed.
"""

import fcntl
import hashlib
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from urllib.parse import quote

from redis import RedisError

from infra.core.errors import ConfigError, Unavailable
from infra.store.redis_store import connect

_PROGRAMS = ("redis-server", "valkey-server")
_MAX_SOCKET_PATH = 100
_START_SECONDS = 60


class PrivateRedis:
    def __init__(self, home: Path) -> None:
        self._folder = home / "redis"

    def __enter__(self) -> str:
        """Returns the server's URL."""
        try:
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._users = (self._folder / "users.lock").open("w")
        except OSError as error:
            raise ConfigError(
                f"The data folder {self._folder} cannot be written: {error.strerror}.",
                "Set GEMMA_SRE_HOME to a folder of yours, or set REDIS_URL.",
            ) from error
        fcntl.flock(self._users, fcntl.LOCK_SH)
        self.revive()
        return self._url

    def __exit__(self, *_: object) -> None:
        with self._users, self._control_lock(), suppress(BlockingIOError, RedisError):
            fcntl.flock(self._users, fcntl.LOCK_EX | fcntl.LOCK_NB)
            with connect(self._url, retry_seconds=0) as redis:
                redis.shutdown()

    @property
    def _url(self) -> str:
        return f"unix://{quote(str(self._socket))}"

    def running_url(self) -> str | None:
        """Starts nothing."""
        return self._url if self._folder.is_dir() and self._is_up(seconds=2) else None

    def revive(self) -> None:
        """Start the server, unless it is running."""
        with self._control_lock():
            if not self._is_up():
                self._start()

    @contextmanager
    def _control_lock(self) -> Iterator[None]:
        with (self._folder / "control.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    def _is_up(self, seconds: float = _START_SECONDS) -> bool:
        try:
            with connect(self._url, retry_seconds=0, timeout=seconds) as redis:
                return bool(redis.ping())
        except RedisError:
            return False

    def _start(self) -> None:
        log, program = self._folder / "server.log", self.program()
        (self._folder / "program").write_text(Path(program).name)
        options = ["--port", "0", "--unixsocket", str(self._socket), "--unixsocketperm", "700"]
        with log.open("w") as output:
            server = subprocess.Popen(
                [program, *options, "--appendonly", "yes", "--save", ""],
                cwd=self._folder,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                start_new_session=True,  # Ctrl-C must not take Redis from workers that are still draining
            )
        deadline = time.monotonic() + _START_SECONDS
        while not self._is_up():
            if server.poll() is not None or time.monotonic() > deadline:
                server.kill()
                raise Unavailable("The private Redis did not start.", f"See {log}, or set REDIS_URL.")
            time.sleep(0.01)

    def program(self) -> str:
        """Redis cannot read Valkey's files, so the one that made the data keeps it."""
        maker = self._folder / "program"
        names = (maker.read_text().strip(),) if maker.exists() else _PROGRAMS
        for name in names:
            if path := shutil.which(name):
                return path
        raise ConfigError(
            f"REDIS_URL is not set, and {' or '.join(names)} is not on PATH.",
            f"Install it (apt install {names[0]}, or brew install redis), or set REDIS_URL.",
        )

    @cached_property
    def _socket(self) -> Path:
        beside_data = self._folder / "redis.sock"
        if len(bytes(beside_data)) <= _MAX_SOCKET_PATH:
            return beside_data
        digest = hashlib.sha256(bytes(self._folder)).hexdigest()[:12]
        short = Path(tempfile.gettempdir(), f"gemma-sre-{digest}")
        short.mkdir(mode=0o700, exist_ok=True)
        if short.lstat().st_uid != os.getuid():
            raise ConfigError(f"{short} belongs to someone else.", "Set a shorter GEMMA_SRE_HOME.")
        return short / "redis.sock"
