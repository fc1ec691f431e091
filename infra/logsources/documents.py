"""A log document, as ECS, Fluent Bit, Logstash or OpenTelemetry shapes it, as a LogEvent.

The text is the message, then the program's own fields, then the stack trace on lines of its own:

    payment failed | level=error http.response.status_code=502 tenant=acme

What the shipper added is left out, but for the instance, which is the event's stream.
"""

import re
from collections.abc import Collection, Mapping
from enum import Enum, auto
from functools import lru_cache
from typing import Any, NamedTuple

import orjson

from infra.logsources.base import LogEvent
from infra.logsources.entries import FIELDS_MARK

TIME_FIELDS = ("@timestamp", "timestamp", "time", "Timestamp", "observedTimestamp", "observed_timestamp")


class FieldRole(Enum):
    MESSAGE = auto()
    LEVEL = auto()
    TRACE = auto()
    INSTANCE = auto()
    OWN = auto()  # any other that the program wrote
    HIDDEN = auto()


class FieldUse(NamedTuple):
    role: FieldRole
    name: str  # as it is shown
    rank: int = 0  # among those of its role; the lowest wins


# Each in lower case with underscores for dots, as Loki has them, and the best first.
_NAMES = {
    FieldRole.MESSAGE: "message log body body_text @message short_message textpayload msg event",
    FieldRole.LEVEL: "log_level level severity_text severitytext severity levelname loglevel",
    FieldRole.TRACE: """error_stack_trace exception_stacktrace stack_trace stacktrace error_stack err_stack
        stack exc_info traceback exception""",
    FieldRole.INSTANCE: """kubernetes_pod_name k8s_pod_name pod_name pod service_instance_id instance
        host_name host_hostname hostname kubernetes_container_name k8s_container_name container_name
        container""",
    FieldRole.OWN: """service_name service_version cloud_region cloud_availability_zone event_duration
        event_outcome event_action event_reason event_code log_logger""",
    FieldRole.HIDDEN: """@timestamp timestamp time observedtimestamp observed_timestamp @version tags stream
        _p logtag flags trace_flags traceflags severity_number severitynumber schemaurl
        droppedattributescount dropped_attributes_count detected_level level_value container_id""",
}
_KNOWN = {name: (role, rank) for role, names in _NAMES.items() for rank, name in enumerate(names.split())}
_FIRST_CONTAINER = _KNOWN["kubernetes_container_name"][1]
_WRAPPER = re.compile(
    r"(?i)^(?:(?:resource\.|log\.)?attributes|resource|log_processed|body(?:\.structured)?)\."
)
_SHIPPERS = re.compile(
    r"(?i)(?:agent|cloud|container|data_stream|docker|ecs|elastic_agent|event|fileset|host|input|k8s|kubernetes"
    r"|instrumentation_?scope|log|orchestrator|os|otel|process|scope|service|telemetry|@metadata)\."
)
# Where a traceback is logged a line to a document, fields after these would hide what they are.
_IN_TRACEBACK = re.compile(r"\s|$|.*Traceback \(most recent call last\):$|[^\s(]+\(.*\)$")
_BARE_VALUE = re.compile(r'[^\s"]+')


@lru_cache(maxsize=16_384)
def use_of(field: str) -> FieldUse:
    name = field if field.lower() == "body.text" else _WRAPPER.sub("", field)
    name = name[:1] + name[1:].replace("@", ".")  # Data Prepper's stand-in for a dot
    if known := _KNOWN.get(name.lower().replace(".", "_")):
        return FieldUse(known[0], "level" if known[0] is FieldRole.LEVEL else name, known[1])
    added = _SHIPPERS.match(name) or field.lower().startswith("resource.attributes.")
    return FieldUse(FieldRole.HIDDEN if added else FieldRole.OWN, name)


def flattened(document: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested names are joined with dots, as a search engine joins them."""
    fields: dict[str, Any] = {}
    for name, value in document.items():
        if isinstance(value, dict):
            fields |= flattened(value, f"{prefix}{name}.")
        elif value not in (None, "", []):
            fields[prefix + name] = value[0] if isinstance(value, list) and len(value) == 1 else value
    return fields


def event_of(at: float, fields: Mapping[str, Any], constant: Collection[str] = ()) -> LogEvent:
    """`constant` names the fields that the log's address fixes, which would say nothing."""
    by_role: dict[FieldRole, list[tuple[int, str, Any]]] = {role: [] for role in FieldRole}
    for field, value in fields.items():
        role, name, rank = use_of(field)
        if role is not FieldRole.OWN or field not in constant:
            by_role[role].append((0 if role is FieldRole.OWN else rank, name, value))
    messages, levels, traces, instances, own = (
        sorted(by_role[role], key=lambda each: each[:2])
        for role in (FieldRole.MESSAGE, FieldRole.LEVEL, FieldRole.TRACE, FieldRole.INSTANCE, FieldRole.OWN)
    )
    message = _lines(messages[0][2]) if messages else ""
    level = str(levels[0][2]) if levels else ""
    shown = {"level": level} if level and level.upper() not in message[:120] else {}
    shown |= {name: value for _, name, value in messages[1:] if str(value) not in message}
    shown |= {name: _with_unit(name, value) for _, name, value in own}
    text = _with_fields(message, {name: shown[name] for name in shown if not _states(message, name)})
    for _, name, value in traces:
        if (trace := _lines(value)) not in text and not _states(message, name):
            text += f"\n{trace}"
    return LogEvent(at, text, _stream(instances), level)


def _lines(value: Any) -> str:
    return ("\n".join(map(str, value)) if isinstance(value, list) else str(value)).rstrip("\r\n")


def _states(message: str, name: str) -> bool:
    """Whether the shipper got this field by parsing the message, and kept both."""
    last = name.rpartition(".")[2]
    return f'"{last}":' in message or f" {name}=" in message or f'"{name}":' in message


def _with_unit(name: str, value: Any) -> Any:
    in_nanoseconds = name == "event.duration" and isinstance(value, int | float)
    return f"{value / 1e6:.3f}".rstrip("0").rstrip(".") + "ms" if in_nanoseconds else value


def _with_fields(message: str, fields: Mapping[str, Any]) -> str:
    if not fields:
        return message
    if message.startswith('{"') and message.endswith("}"):
        return f"{message[:-1]},{_json(fields)[1:]}"
    pairs = " ".join(
        f"{name}={value if isinstance(value, str) and _BARE_VALUE.fullmatch(value) else _json(value)}"
        for name, value in fields.items()
    )
    if not message:
        return pairs
    lines = message.split("\n")
    if (
        place := next((i for i, line in enumerate(lines) if not _IN_TRACEBACK.match(line)), None)
    ) is not None:
        lines[place] = lines[place].rstrip("\r") + FIELDS_MARK + pairs
    return "\n".join(lines)


def _json(value: Any) -> str:
    return orjson.dumps(value).decode()


def _stream(instances: list[tuple[int, str, Any]]) -> str:
    """The pod or host, and the container in it."""
    hosts = [value for rank, _, value in instances if rank < _FIRST_CONTAINER]
    containers = [value for rank, _, value in instances if rank >= _FIRST_CONTAINER]
    return "/".join(map(str, hosts[:1] + containers[:1]))
