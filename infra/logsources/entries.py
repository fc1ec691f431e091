"""A Cloud Logging entry, as the REST API and `gcloud logging read` give it, as a LogEvent."""

import json
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from infra.logsources.base import LogEvent

_INSTANCE_LABELS = ("instanceId", "instance_id", "pod_name", "container_name")
_DOCKER_FIELDS = {"container", "instance"}  # which Docker's gcplogs driver puts around every line
_REQUEST_FIELDS = ("requestMethod", "requestUrl", "status", "latency")


def event_of(entry: Mapping[str, Any]) -> LogEvent:
    stamp = entry.get("timestamp") or entry.get("receiveTimestamp")
    labels = {**(entry.get("resource") or {}).get("labels", {}), **(entry.get("labels") or {})}
    stream = "/".join(str(labels[name]) for name in _INSTANCE_LABELS if name in labels)
    level = str(entry.get("severity") or "DEFAULT")
    return LogEvent(
        datetime.fromisoformat(stamp).timestamp() if stamp else None,
        _text(entry),
        stream,
        "" if level == "DEFAULT" else level,
    )


def _text(entry: Mapping[str, Any]) -> str:
    if "textPayload" in entry:
        return str(entry["textPayload"]).rstrip("\r\n")
    if payload := entry.get("jsonPayload") or entry.get("protoPayload"):
        if payload.keys() - _DOCKER_FIELDS == {"message"}:
            return str(payload["message"]).rstrip("\r\n")
        return json.dumps(payload, ensure_ascii=False, separators=(",", ":"))
    if request := entry.get("httpRequest"):
        return " ".join(str(request[name]) for name in _REQUEST_FIELDS if name in request)
    return ""
