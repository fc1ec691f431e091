"""One entry of an export, by the field names of CloudWatch, Cloud Logging, Docker and journald."""

from itertools import repeat
from operator import contains, itemgetter
from typing import Any

from infra.logsources.entries import event_of, json_line, with_request

Entry = dict[str, Any]

TEXT_FIELDS = ("message", "textPayload", "log", "@message", "MESSAGE")
TIME_FIELDS = ("@timestamp", "timestamp", "time", "__REALTIME_TIMESTAMP", "receiveTimestamp")
_STREAM_FIELDS = ("logStreamName", "logStream", "@logStream", "_SYSTEMD_UNIT")
PAYLOAD_FIELDS = ("jsonPayload", "protoPayload", "httpRequest")
_PLATFORM_FIELDS = {*_STREAM_FIELDS, *PAYLOAD_FIELDS, "textPayload", "@message", "MESSAGE", "ingestionTime"}
# Only the grave ones: journald gives priority 6 to all that a program prints.
_PRIORITIES = {"0": "EMERGENCY", "1": "ALERT", "2": "CRITICAL", "3": "ERROR", "4": "WARNING"}


def is_envelope(value: object) -> bool:
    """True for a platform's wrapping of a line; false for JSON that the program wrote itself."""
    if not isinstance(value, dict):
        return False
    if "log" in value:
        return isinstance(value["log"], str) and ("stream" in value or "time" in value)
    return not _PLATFORM_FIELDS.isdisjoint(value) or value.keys() == {"timestamp", "message"}


def texts_of(entries: list[Entry]) -> list[str]:
    """Most exports have the text in the same field of every entry, which one pass of C can fetch."""
    field = next((field for field in TEXT_FIELDS if field in entries[0]), "")
    if all(map(contains, entries, repeat(field))) and not any(map(contains, entries, repeat("httpRequest"))):
        texts = list(map(itemgetter(field), entries))
        if set(map(type, texts)) == {str}:
            return texts
    return list(map(text_of, entries))


def text_of(entry: Entry) -> str:
    for field in TEXT_FIELDS:
        match entry.get(field):
            case str(text) if text:
                return with_request(entry, text)
            case dict(fields) if fields:  # Logs Insights exports a line of JSON already parsed
                return json_line(fields)
            case None if field == "MESSAGE" and field in entry:
                return "(a long message, which journalctl leaves out unless given --all)"
            case [int(), *_] as codes:  # journald gives a message with colours in it as bytes
                return bytes(code % 256 for code in codes if isinstance(code, int)).decode(errors="replace")
    return event_of({field: _inner(entry, field) for field in PAYLOAD_FIELDS}).text


def stamp_of(entry: Entry) -> object:
    for field in TIME_FIELDS:
        if field in entry:
            stamp = entry[field]
            # Logs Insights writes UTC and does not say so.
            return f"{stamp} UTC" if "@message" in entry and ":" in str(stamp) else stamp
    return None


def stream_of(entry: Entry) -> str:
    for field in _STREAM_FIELDS:
        if field in entry:
            return str(entry[field])
    labels = _inner(_inner(entry, "resource"), "labels") | _inner(entry, "labels")
    return event_of({"labels": labels}).stream if labels else ""


def level_of(entry: Entry) -> str:
    return str(entry.get("severity") or _PRIORITIES.get(str(entry.get("PRIORITY")), "")).strip()


def _inner(entry: Entry, field: str) -> Entry:
    value = entry.get(field)
    return value if isinstance(value, dict) else {}
