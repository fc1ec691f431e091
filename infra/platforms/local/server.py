"""One detached server process, and the folder that remembers it."""

import fcntl
import json
import os
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from pydantic import BaseModel, ValidationError

from infra.core.errors import GemmaError, Unavailable
from infra.platforms.annotations import Annotations
from infra.platforms.network import free_port

HOST = "127.0.0.1"
LAUNCHER = Path(__file__).with_name("launcher.py")
LAUNCH_SECONDS = 30
CLOCK_TICK = 0.02  # start times are kept in hundredths of a second
TAIL_BYTES = 16_384


class ProcessInfo(BaseModel):
    operation_id: str
    model: str
    arguments: tuple[str, ...]
    port: int
    pid: int
    started: float
    uptime: float  # the start time since boot, which on Linux holds still when the clock is set
    stopped: bool = False

    @property
    def url(self) -> str:
        return f"http://{HOST}:{self.port}"

    def process(self) -> psutil.Process | None:
        """Pids are reused, so a process is ours only if it also started when ours did."""
        try:
            process = psutil.Process(self.pid)
            started = process.create_time()
            drift = min(abs(started - self.started), abs(started - psutil.boot_time() - self.uptime))
            return process if drift < CLOCK_TICK and process.status() != psutil.STATUS_ZOMBIE else None
        except psutil.Error:
            return None


class ServerProcess:
    def __init__(self, folder: Path) -> None:
        self.log = folder / "server.log"
        self._earlier_log = folder / "server.log.1"
        self._record = folder / "server.json"
        self._annotations = folder / "annotations.json"
        self._folder = folder

    def record(self) -> ProcessInfo | None:
        try:
            return ProcessInfo.model_validate_json(self._record.read_bytes())
        except FileNotFoundError:
            return None
        except (OSError, ValidationError) as error:
            raise GemmaError(
                f"{self._record} cannot be read.", "End any llama-server that it describes, and delete it."
            ) from error

    def launch(self, operation_id: str, model: str, command: Sequence[str], env: Mapping[str, str]) -> None:
        """At most once for an operation, and never beside a server that still runs."""
        with self._locked() as lock:
            record = self.record()
            if record and (record.operation_id == operation_id or record.process()):
                return
            port = free_port()
            known = {"operation_id": operation_id, "model": model, "arguments": command[1:], "port": port}
            launcher = [sys.executable, "-P", str(LAUNCHER), str(lock), str(self._record), json.dumps(known)]
            with suppress(FileNotFoundError):
                self.log.replace(self._earlier_log)
            with self.log.open("ab") as log:
                subprocess.run(
                    [*launcher, *command, "--host", HOST, "--port", str(port)],
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    cwd=self._folder,
                    env=env,
                    pass_fds=[lock],
                    start_new_session=True,
                    timeout=LAUNCH_SECONDS,
                    check=False,  # the record tells whether it worked
                )

    def settled_record(self) -> ProcessInfo | None:
        """The record, once any launch in progress has written it."""
        with self._locked():
            return self.record()

    def stop(self, *, force: bool) -> bool:
        """Signal the server, and say whether it was already gone."""
        with self._locked():
            record = self.record()
            if record is None:
                return True
            if not record.stopped:
                draft = self._record.with_suffix(".new")
                draft.write_text(record.model_copy(update={"stopped": True}).model_dump_json())
                draft.replace(self._record)
            if (process := record.process()) is None:
                return True
            with suppress(psutil.NoSuchProcess):
                process.kill() if force else process.terminate()
            return False

    def annotations(self) -> Annotations | None:
        with suppress(OSError, ValueError, TypeError):
            return Annotations.from_pairs(json.loads(self._annotations.read_bytes()), "")
        return None

    def annotate(self, annotations: Annotations) -> None:
        with self._locked():
            draft = self._annotations.with_suffix(".new")
            draft.write_text(json.dumps(annotations.pairs("")))
            draft.replace(self._annotations)

    def forget(self) -> None:
        with self._locked():
            for path in (self.log, self._earlier_log, self._annotations, self._record):
                path.unlink(missing_ok=True)

    def last_lines(self) -> list[str]:
        try:
            with self.log.open("rb") as log:
                log.seek(max(0, log.seek(0, os.SEEK_END) - TAIL_BYTES))
                return [line for line in log.read().decode(errors="replace").splitlines() if line.strip()]
        except OSError:
            return []

    @contextmanager
    def _locked(self) -> Iterator[int]:
        try:
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with (self._folder / "lock").open("w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                yield lock.fileno()
        except subprocess.TimeoutExpired as error:
            raise Unavailable("This machine is too busy to start a process.") from error
        except OSError as error:
            raise GemmaError(
                f"{self._folder} cannot be written: {error.strerror}.",
                "Make it writable, or set GEMMA_SRE_HOME to another folder.",
            ) from error
