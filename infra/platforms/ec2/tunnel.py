"""An SSM port forward to an instance. Run as a module, this is its supervisor."""

import json
import os
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from botocore.exceptions import BotoCoreError, ClientError

from infra.clouds.aws import aws_client, aws_errors, error_code
from infra.core.errors import GemmaError, ModelCold, ModelDown
from infra.platforms.ec2.names import PORT
from infra.platforms.tunnel import TunnelBase
from infra.platforms.tunnel_supervisor import TunnelSupervisor

PLUGIN = "session-manager-plugin"
INSTALL_PLUGIN = f"Install AWS's Session Manager plugin, {PLUGIN}"
NOT_CONNECTED = "TargetNotConnected"
RESPONSE_VARIABLE = "AWS_SSM_START_SESSION_RESPONSE"  # keeps the session's token off the command line


class Tunnel(TunnelBase):
    supervisor = __name__

    def __init__(self, home: Path, region: str, instance_id: str) -> None:
        super().__init__(home, instance_id, region, instance_id)

    def check_program(self) -> None:
        if not shutil.which(PLUGIN):
            raise ModelDown(
                f"The tunnel to {self._name} needs {PLUGIN}, which is not on PATH.",
                f"{INSTALL_PLUGIN}, or set `tunnel = false` for a bot inside the VPC.",
            )

    def explain(self, cause: str) -> ModelCold | ModelDown:
        if cause == NOT_CONNECTED:
            return ModelCold(
                f"The SSM agent on {self._name} has not connected yet.",
                "If this lasts, check the instance's role and its route to the internet.",
            )
        return ModelDown(cause, "Check that it is up to date." if cause.startswith(PLUGIN) else "")


class SsmSupervisor(TunnelSupervisor):
    program = PLUGIN

    def hold_session(self, target: Sequence[str]) -> None:
        region, instance_id = target
        ssm = aws_client("ssm", region)
        request = {
            "Target": instance_id,
            "DocumentName": "AWS-StartPortForwardingSession",
            "Parameters": {"portNumber": [str(PORT)], "localPortNumber": [self.port]},
        }
        session = _start_session(ssm, request)
        try:
            profile = os.environ.get("AWS_PROFILE", "")
            arguments = [region, "StartSession", profile, json.dumps(request), ssm.meta.endpoint_url]
            self.run_program([RESPONSE_VARIABLE, *arguments], {RESPONSE_VARIABLE: json.dumps(session)})
        finally:
            with suppress(BotoCoreError, ClientError):
                ssm.terminate_session(SessionId=session["SessionId"])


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
    SsmSupervisor.main()
