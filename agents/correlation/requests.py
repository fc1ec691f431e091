"""Trace and request ids, in the lines that were kept: the last of each log, and those around its trouble."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from agents.ranking.engine import ServiceAnalysis
from agents.ranking.group import LogLine
from agents.ranking.summary import LogSummary
from agents.ranking.weights import Threshold

_Q = r"\\?[\"']?"  # a quote, which JSON may have escaped
_SPAN = r"(?:-\w{16}-\d\d)?"  # the rest of a W3C traceparent
# The first form that a line has is taken, since a line may also hold the ids of a user or an order.
_FORMS = [
    re.compile(rf"(?i)trace(?:[-_. ]?id|parent)?{_Q}[:= ] ?{_Q}(?:00-)?(\w[\w-]{{7,63}}?){_SPAN}(?![\w-])"),
    re.compile(
        rf"(?i)(?:\brid|(?:req(?:uest)?|correlation|corr)[-_. ]?id|\breq){_Q}[:=] ?{_Q}(\w[\w-]{{5,63}})"
    ),
    re.compile(r"\b(req-[\w-]{8,60})"),
    re.compile(r"\b(?!\d+(?![\w-]))([0-9a-f]{8}(?:-[0-9a-f]{4,12}){1,4}|[0-9a-f]{12,32})\b"),
]
_HINTS = (("trace",), ("req", "rid", "corr"), ("req-",), ("",))  # which spare most lines the search
_SEARCHED_CHARS = 2000


class RequestLine(NamedTuple):
    service: str
    log: LogSummary
    line: LogLine


def ids_in(text: str) -> list[str]:
    text = text[:_SEARCHED_CHARS]
    lower = text.lower()
    for form, hints in zip(_FORMS, _HINTS, strict=True):
        if any(map(lower.__contains__, hints)) and (
            found := [each for each in form.findall(text) if not each.isalpha() and each.strip("0-")]
        ):
            return found
    return []


class Requests:
    """Each request's lines in every service, oldest first. An id that lives long is no request's."""

    def __init__(self, services: Sequence[ServiceAnalysis]) -> None:
        found: dict[str, list[RequestLine]] = defaultdict(list)
        self._ids: dict[LogLine, list[str]] = {}
        for service in services:
            for log in filter(lambda log: log.timed, service.summaries):
                for line in log.lines:
                    for request in self._ids.setdefault(line, ids_in(line.text))[:1]:
                        found[request].append(RequestLine(service.name, log, line))
        for lines in found.values():
            lines.sort(key=lambda each: each.line.at)
        self.lines = {
            request: lines
            for request, lines in found.items()
            if lines[-1].line.at - lines[0].line.at <= Threshold.LONGEST_REQUEST
        }

    def of(self, lines: Iterable[LogLine]) -> list[str]:
        """Those that the lines belong to, or quote."""
        quoted = (each for line in lines for each in self._ids.get(line, ()))
        return list(dict.fromkeys(filter(self.lines.__contains__, quoted)))

    def within(self, request: str, service: str) -> list[RequestLine]:
        return [each for each in self.lines[request] if each.service == service]
