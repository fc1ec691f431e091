"""A Cloud Logging entry, as the REST API and `gcloud logging read` give it, as a LogEvent."""

import json
import re
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from infra.logsources.base import LogEvent

FIELDS_MARK = " | "  # between a document's message and the fields that documents.py writes after it

_ADDED_FIELDS = re.compile(rf"{re.escape(FIELDS_MARK)}(?=[\w.@-]+=)(.*)")
_INSTANCE_LABELS = ("instanceId", "instance_id", "pod_name", "container_name")
_DOCKER_FIELDS = {"container", "instance"}  # which Docker's gcplogs driver puts around every line
_REQUEST_FIELDS = ("requestMethod", "requestUrl", "status", "latency")
_LEADING_KEYS = ("level", "severity", "message", "msg")
_ENCODER = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), sort_keys=True)


def event_of(entry: Mapping[str, Any]) -> LogEvent:
    stamp = entry.get("timestamp") or entry.get("receiveTimestamp")
    labels = {**(entry.get("resource") or {}).get("labels", {}), **(entry.get("labels") or {})}
    stream = "/".join(str(labels[name]) for name in _INSTANCE_LABELS if name in labels)
    level = str(entry.get("severity") or "DEFAULT")
    return LogEvent(
        datetime.fromisoformat(stamp).timestamp() if stamp else None,
        with_request(entry, _payload(entry)),
        stream,
        "" if level == "DEFAULT" else level,
    )


def with_request(entry: Mapping[str, Any], text: str) -> str:
    """A load balancer's entry has a payload too, which says nothing of the URL or the status."""
    request = entry.get("httpRequest")
    if not isinstance(request, dict):
        return text
    return " ".join([*(str(request[name]) for name in _REQUEST_FIELDS if name in request), text]).rstrip()


def json_line(fields: Mapping[str, Any]) -> str:
    """The same text whatever the order of the keys, with the level and the message first."""
    leading = {key: fields[key] for key in _LEADING_KEYS if key in fields}
    rest = {key: value for key, value in fields.items() if key not in leading}
    return "{" + ",".join(_ENCODER.encode(part)[1:-1] for part in (leading, rest) if part) + "}"


def split_fields(text: str) -> tuple[str, str]:
    """An event's text without the fields written after its message, and those fields."""
    found = _ADDED_FIELDS.search(text) if FIELDS_MARK in text else None
    return (text[: found.start()] + text[found.end() :], found[1]) if found else (text, "")


def _payload(entry: Mapping[str, Any]) -> str:
    if "textPayload" in entry:
        return str(entry["textPayload"]).rstrip("\r\n")
    if payload := entry.get("jsonPayload") or entry.get("protoPayload"):
        if payload.keys() - _DOCKER_FIELDS == {"message"}:
            return str(payload["message"]).rstrip("\r\n")
        return json_line(payload)
    return ""
