"""Errors and traffic for each value of a field, in the newest lines."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from agents.parsing.fields import fields_of
from agents.parsing.severity import reports_trouble
from agents.sampling.grep import field_named, masked_value
from agents.sampling.lookups import latest
from infra.core.redaction import redact
from infra.logsources.base import LogSource, Window

LINES_READ = 10_000
MOST_VALUES = 8

_NAMES = {  # under which programs log each
    "customer": ("customer", "tenant", "account", "org", "organization", "merchant", "user", "client"),
    "user": ("user", "username", "customer", "account", "client", "tenant"),
    "pod": ("pod", "container", "instance", "host", "hostname", "stream"),
    "host": ("host", "hostname", "node", "instance", "server", "pod", "stream"),
    "route": ("route", "endpoint", "path", "uri", "url"),
    "region": ("region", "zone", "az", "datacenter", "dc"),
    "version": ("version", "revision", "release", "build", "image"),
}
_ENDINGS = ("", "_name", "name", ".name", "_id", "id", ".id")


class ValueCount(NamedTuple):
    value: str  # masked
    errors: int
    lines: int


@dataclass
class Breakdown:
    name: str | None = None  # as the log has it; None if no error has such a field
    values: list[ValueCount] = field(default_factory=list)  # those with the most errors
    distinct: int = 0  # values that have errors
    errors: int = 0  # with or without the field
    errors_with_field: int = 0
    lines_with_field: int = 0
    other_fields: list[str] = field(default_factory=list)
    is_sample: bool = False
    failures: list[str] = field(default_factory=list)


def break_down(sources: Sequence[LogSource], window: Window, wanted: str) -> Breakdown:
    read = latest(sources, window, LINES_READ)
    lines = [
        (line.text, {"stream": line.stream} | fields_of(line.text), reports_trouble(line.text, line.level))
        for line in read.lines
    ]
    seen = {name: value for _, fields, failed in lines if failed for name, value in fields.items() if value}
    names = (
        field_named(name + ending, seen) for name in _NAMES.get(wanted, (wanted,)) for ending in _ENDINGS
    )
    found = Breakdown(next(filter(None, names), None), is_sample=read.more, failures=read.failures)
    found.errors = sum(failed for _, _, failed in lines)
    found.other_fields = [name for name in seen if redact(name) == name]
    if (name := found.name) is None:
        return found
    having = [(text, fields[name], failed) for text, fields, failed in lines if fields.get(name)]
    errors = Counter(value for _, value, failed in having if failed)
    traffic, example = Counter(value for _, value, _ in having), {value: text for text, value, _ in having}
    found.values = [
        ValueCount(
            redact(value) if name == "stream" else masked_value(example[value], name), n, traffic[value]
        )
        for value, n in errors.most_common(MOST_VALUES)
    ]
    found.distinct, found.errors_with_field, found.lines_with_field = len(errors), errors.total(), len(having)
    return found
