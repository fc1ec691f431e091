"""Whether a container dies as it starts. SageMaker says so only when its own time limit has passed."""

import re
import time
from collections import defaultdict
from datetime import datetime
from itertools import pairwise

from infra.clouds.aws import aws_client, aws_errors
from infra.core.errors import GemmaError
from infra.core.redaction import redact
from infra.platforms.sagemaker.config import SagemakerDeployment
from infra.platforms.sagemaker.spec import log_group

SILENT_SECONDS = 120  # after which it is not going to be restarted

# An uncaught exception, or a bad flag. What vLLM catches and logs has a level and a time in front.
_FATAL = re.compile(r"(?m)^(?:\(APIServer pid=\d+\) )?Traceback \(most recent|^[\w.]+(?: serve)?: error: ")
_ERROR = re.compile(r"\b[\w.]*(?:Error|Exception): .*|Value error, .*|\S+: error: .*")
_VAGUE = re.compile(r"Engine core initialization failed|validation errors? for")
_READY = "Application startup complete"
_SAME_CRASH_SECONDS = 2  # chained exceptions print several tracebacks
_PAGES, _CHARS = 5, 300

_Stream = list[tuple[float, str]]  # each event's time and text


def crash_since(deployment: SagemakerDeployment, began: datetime | None) -> str:
    """The error, or nothing if there is none or the log cannot be read."""
    try:
        streams = _streams(deployment, began) if began else []
    except GemmaError:  # there is no log group until a container has run
        return ""
    return next(filter(None, map(_crash_in, streams)), "")


def _streams(deployment: SagemakerDeployment, began: datetime) -> list[_Stream]:
    logs, streams = aws_client("logs", deployment.region, read_seconds=5, attempts=1), defaultdict(list)
    request = {"logGroupName": log_group(deployment), "startTime": int(began.timestamp() * 1000)}
    for _ in range(_PAGES):
        with aws_errors("read the endpoint's log"):
            page = logs.filter_log_events(**request)
        for event in page.get("events", ()):
            streams[event.get("logStreamName")].append((event["timestamp"] / 1000, event["message"]))
        if not (token := page.get("nextToken")):
            return list(streams.values())
        request["nextToken"] = token
    return []  # its end, which was not read, may be a recovery


def _crash_in(lines: _Stream) -> str:
    """One crash may be a passing fault, such as the hub's, so it counts once nothing follows it."""
    crashes = [at for at, text in lines if _FATAL.search(text)]
    if not crashes or any(_READY in text for _, text in lines):
        return ""
    repeats = any(later - earlier > _SAME_CRASH_SECONDS for earlier, later in pairwise(crashes))
    ended = lines[-1][0]
    if not (repeats or (ended - crashes[-1] < 30 and time.time() - ended > SILENT_SECONDS)):
        return ""
    errors = [each for _, text in lines for each in _ERROR.findall(text)]
    told = [each for each in errors if not _VAGUE.search(each)] or errors or [lines[-1][1]]
    return f"The container crashes as it starts: {redact(told[-1])[:_CHARS].strip().rstrip('.')}."
