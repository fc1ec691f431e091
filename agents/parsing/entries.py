"""One entry of an export, by the field names of CloudWatch, Cloud Logging, Docker and journald."""

import json
from typing import Any

from infra.logsources.entries import event_of

Entry = dict[str, Any]

TEXT_FIELDS = ("message", "textPayload", "log", "@message", "MESSAGE")
TIME_FIELDS = ("timestamp", "time", "@timestamp", "__REALTIME_TIMESTAMP", "receiveTimestamp")
_STREAM_FIELDS = ("logStreamName", "logStream", "@logStream", "_SYSTEMD_UNIT")
PAYLOAD_FIELDS = ("jsonPayload", "protoPayload", "httpRequest")
_PLATFORM_FIELDS = {*_STREAM_FIELDS, *PAYLOAD_FIELDS, "textPayload", "@message", "MESSAGE", "ingestionTime"}


def is_envelope(value: object) -> bool:
    """True for a platform's wrapping of a line; false for JSON that the program wrote itself."""
    if not isinstance(value, dict):
        return False
    if "log" in value:
        return isinstance(value["log"], str) and ("stream" in value or "time" in value)
    return not _PLATFORM_FIELDS.isdisjoint(value) or value.keys() == {"timestamp", "message"}


def text_of(entry: Entry) -> str:
    for field in TEXT_FIELDS:
        if (text := entry.get(field)) and isinstance(text, str):
            return text
        if text and isinstance(text, dict):  # Logs Insights exports a line of JSON already parsed
            return json.dumps(text, ensure_ascii=False, separators=(",", ":"))
    return event_of({field: _inner(entry, field) for field in PAYLOAD_FIELDS}).text


def stamp_of(entry: Entry) -> object:
    for field in TIME_FIELDS:
        if field in entry:
            return entry[field]
    return None


def stream_of(entry: Entry) -> str:
    for field in _STREAM_FIELDS:
        if field in entry:
            return str(entry[field])
    labels = _inner(_inner(entry, "resource"), "labels") | _inner(entry, "labels")
    return event_of({"labels": labels}).stream if labels else ""


def level_of(entry: Entry) -> str:
    return str(entry.get("severity") or "")


def _inner(entry: Entry, field: str) -> Entry:
    value = entry.get(field)
    return value if isinstance(value, dict) else {}
