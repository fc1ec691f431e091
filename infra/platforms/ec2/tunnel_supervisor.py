"""The process that holds one tunnel open: it restarts AWS's plugin, and ends when nobody uses it."""

import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from botocore.exceptions import BotoCoreError, ClientError

from infra.clouds.aws import aws_client, aws_errors, error_code
from infra.core.errors import GemmaError
from infra.core.redaction import redact
from infra.platforms.ec2.names import NOT_CONNECTED, PLUGIN, PORT

IDLE_SECONDS = 30 * 60
SHORT_SESSION_SECONDS = 10
MOST_SHORT_SESSIONS = 3
RESPONSE_VARIABLE = "AWS_SSM_START_SESSION_RESPONSE"  # keeps the session's token off the command line


class TunnelSupervisor:
    def __init__(self, folder: Path, port: str, lock: int) -> None:
        self._folder, self._port, self._lock = folder, port, lock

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

    def _hold_session(self, target: Sequence[str]) -> None:
        region, instance_id = target
        ssm = aws_client("ssm", region)
        request = {
            "Target": instance_id,
            "DocumentName": "AWS-StartPortForwardingSession",
            "Parameters": {"portNumber": [str(PORT)], "localPortNumber": [self._port]},
        }
        session = _start_session(ssm, request)
        try:
            profile = os.environ.get("AWS_PROFILE", "")
            arguments = [region, "StartSession", profile, json.dumps(request), ssm.meta.endpoint_url]
            self._run_plugin([RESPONSE_VARIABLE, *arguments], {RESPONSE_VARIABLE: json.dumps(session)})
        finally:
            with suppress(BotoCoreError, ClientError):
                ssm.terminate_session(SessionId=session["SessionId"])

    def _run_plugin(self, arguments: Sequence[str], variables: Mapping[str, str]) -> None:
        """Until it exits, or the tunnel is no longer wanted."""
        with (self._folder / "output").open("wb") as output:
            process = subprocess.Popen(
                [PLUGIN, *arguments],
                env={**os.environ, **variables},
                stdout=output,
                stderr=output,
                pass_fds=[self._lock],  # so that a killed supervisor's tunnel is not opened twice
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
            self._hold_session(target)
            short_sessions = short_sessions + 1 if time.monotonic() - began < SHORT_SESSION_SECONDS else 0
            if short_sessions == MOST_SHORT_SESSIONS:
                said = " ".join((self._folder / "output").read_text(errors="replace").split())[-300:]
                raise GemmaError(f"{PLUGIN} keeps exiting: {redact(said)}")

    def _wanted(self) -> bool:
        port = self._folder / "port"
        try:
            return port.read_text() == self._port and time.time() - port.stat().st_mtime < IDLE_SECONDS
        except FileNotFoundError:
            return False


def _start_session(ssm: Any, request: dict[str, Any]) -> dict[str, str]:
    with aws_errors(f"open a tunnel to {request['Target']}"):
        try:
            session = ssm.start_session(**request)
        except ClientError as error:
            if error_code(error) == NOT_CONNECTED:
                raise GemmaError(NOT_CONNECTED) from error
            raise
    return {key: session[key] for key in ("SessionId", "TokenValue", "StreamUrl")}


if __name__ == "__main__":
    TunnelSupervisor.main()
