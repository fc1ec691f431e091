"""A JSON or logfmt event as a person would read it: its message, its exception and the fields that matter."""

import re

from agents.parsing.fields import fields_of
from agents.parsing.tracebacks import body, parts_of, root_exception

_STRUCTURED = re.compile(r'\s*(?:\{\s*"|[\w.@-]{1,40}=(?:"(?:[^"\\]|\\.)*+"|\S*) [\w.@-]{1,40}=)')
_MESSAGES = ("message", "msg", "@m", "@message", "event", "body", "log", "text", "short_message", "@mt")
_EXCEPTION = re.compile(
    r"(?i)(?:^|\.)(?:err|error|exc|exception|thrown|throwable|panic|cause|@x|stack|traceback)"
    r"(?:[._]?(?:info|text|trace|message|msg|stack|stack_?trace|type|kind|class|name|verbose))?$"
)
_KIND = re.compile(r"(?i)(?:type|kind|class|name)$")
# What the card says in other ways, or what is the same on every line.
_PLUMBING = re.compile(
    r"(?i)(?:^|[._@-])(?:t|ts|time|timestamp|asctime|date|l|lvl|level|levelname|levelno|level_value|severity"
    r"|logger|logger_?name|pid|tid|thread|thread_?name|span_?id|trace_?flags|lineno|line|v|stream)$"
    r"|^(?:name|@version|ecs\.version)$|headers\."
)
# The most useful first. Other short values follow, in the event's own order.
_MATTERING = tuple(
    re.compile(f"(?i)(?:{names})$")
    for names in (
        "status|code",
        "method",
        "route|path|url|uri|endpoint",
        "customer|tenant|account|org|customer_?id|tenant_?id",
        "duration|latency|elapsed|took|response_?time|_ms",
        "request_?id|req_?id|trace[._]?id|correlation_?id",
        "upstream|host|hostname|pod|region|version",
    )
)
_MOST_FIELDS = 6
_LONGEST_VALUE = 80
_LONGEST_LINE = 500


def readable(text: str) -> list[str]:
    """Up to three lines; none if the event is plain text. Values are as written, so mask the text first."""
    if not _STRUCTURED.match(body(text)):
        return []
    fields = {name: value for name, value in fields_of(text).items() if value.strip()}
    by_name = {name.lower().removeprefix("fields."): name for name in fields}
    message = next((fields.pop(by_name[name]) for name in _MESSAGES if name in by_name), "").strip()
    thrown = {name: fields.pop(name) for name in list(fields) if _EXCEPTION.search(name)}
    first, _, traceback = message.partition("\n")
    exception = _exception(thrown) or _root(traceback)
    said = [exception] if first in exception else [first] if exception in first else [first, exception]
    lines = [*said, _that_matter(fields)]
    return [" ".join(line.split())[:_LONGEST_LINE] for line in lines if line]


def _exception(thrown: dict[str, str]) -> str:
    """The root of its traceback, or else its type and its message."""
    if root := next(filter(None, (_root(value) for value in thrown.values() if "\n" in value)), ""):
        return root
    values = {name: value.strip().partition("\n")[0] for name, value in thrown.items()}
    kind = next((value for name, value in values.items() if _KIND.search(name)), "")
    said = next((value for value in values.values() if value not in (kind, "true", "false")), "")
    return said if kind in said else f"{kind}: {said}".removesuffix(": ")


def _root(traceback: str) -> str:
    rows = traceback.splitlines()
    root = root_exception(rows, parts_of(rows))
    return "" if root is None else rows[root].strip()


def _that_matter(fields: dict[str, str]) -> str:
    def rank(name: str) -> int:
        return next((rank for rank, names in enumerate(_MATTERING) if names.search(name)), len(_MATTERING))

    names = [
        name for name, value in fields.items() if len(value) <= _LONGEST_VALUE and not _PLUMBING.search(name)
    ]
    chosen = ((name, fields[name]) for name in sorted(names, key=rank)[:_MOST_FIELDS])
    return " ".join(f'{name}="{value}"' if " " in value else f"{name}={value}" for name, value in chosen)
