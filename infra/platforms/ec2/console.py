"""An instance's console output: all that there is to read of one that could not write to its log."""

import time

from infra.clouds.aws import aws_client, aws_errors
from infra.core.errors import GemmaError
from infra.core.redaction import redact
from infra.platforms.ec2.config import Ec2Deployment
from infra.platforms.ec2.defaults import call_ignoring
from infra.platforms.ec2.instances import Instance
from infra.platforms.ec2.names import log_group

REPORT_SECONDS = 5 * 60  # the boot script's first line comes within two minutes

_OUR_PREFIX = "gemma-sre boot: "
_LINES, _CHARS = 6, 700


def silence_of(deployment: Ec2Deployment, instance: Instance) -> str:
    """What its console says, if it has had the time to write to its log and has not. Never raises."""
    began = instance.since.timestamp() if instance.since else time.time()
    if instance.bills and time.time() < began + REPORT_SECONDS:
        return ""
    try:
        if _has_reported(deployment, began):
            return ""
    except GemmaError:
        return ""
    return f"{instance.id} has written nothing to its log. {_console(deployment, instance)}"


def _has_reported(deployment: Ec2Deployment, since: float) -> bool:
    with aws_errors("read the instance's log"):
        page = call_ignoring(
            "ResourceNotFound",
            aws_client("logs", deployment.region, read_seconds=5, attempts=1).filter_log_events,
            logGroupName=log_group(deployment.name),
            startTime=int(since * 1000),
            limit=1,
        )
    return bool(page.get("events") or page.get("nextToken"))


def _console(deployment: Ec2Deployment, instance: Instance) -> str:
    ec2 = aws_client("ec2", deployment.region, read_seconds=5, attempts=1)
    try:
        with aws_errors("read its console"):  # only a running instance has `Latest`
            reply = ec2.get_console_output(InstanceId=instance.id, Latest=instance.state == "running")
    except GemmaError as error:
        return error.cause
    lines = [line.strip() for line in reply.get("Output", "").splitlines() if line.strip()]
    ours = [line.partition(_OUR_PREFIX)[2] for line in lines if _OUR_PREFIX in line]
    told = redact(" | ".join((ours or lines)[-_LINES:]))[-_CHARS:]
    return f"Its console ends: {told}" if told else "Its console shows nothing yet."
