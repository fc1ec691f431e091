"""Amazon CloudWatch Logs, through FilterLogEvents and, where that is refused, Logs Insights."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any
from urllib.parse import quote

from infra.core.errors import QueryRejected
from infra.logsources.base import (
    QUOTABLE,
    Budget,
    LogEvent,
    LogPage,
    LogQuery,
    LogRef,
    MatchCounts,
    SharedRateLimit,
    SourceContext,
    Window,
)
from infra.logsources.cloudwatch_api import LogGroup, searchable
from infra.logsources.cloudwatch_insights import Insights

PAGE_EVENTS = 10_000
PATTERN_CHARS = 1024

_CONSOLES = {"cn-": "console.amazonaws.cn", "us-gov-": "console.amazonaws-us-gov.com"}


def open_log(ref: LogRef, context: SourceContext) -> "CloudWatchLog":
    return CloudWatchLog(ref, context.shared_limit)


class CloudWatchLog:
    def __init__(self, ref: LogRef, shared_limit: SharedRateLimit | None) -> None:
        self._ref = ref
        self._group = LogGroup(ref, shared_limit)
        self._insights = Insights(self._group)
        self._can_filter: bool | None = None  # not known until the first answer

    @property
    def name(self) -> str:
        return str(self._ref)

    def fetch(self, query: LogQuery, budget: Budget) -> LogPage:
        if self._can_filter is False:
            return self._insights.fetch(query, budget)
        try:
            page = self._filter(query, budget)
        except QueryRejected:
            if self._can_filter:
                raise
            # This is how an Infrequent Access group answers; asking for its class would cost every triage
            # a request and a permission.
            page = self._insights.fetch(replace(query, cursor=None), budget)
            self._can_filter = False
        else:
            self._can_filter = True
        return page

    def count(self, window: Window, words: Sequence[str], size: float, budget: Budget) -> MatchCounts | None:
        return self._insights.count(window, words, size, budget)

    def link(self, window: Window, containing: str = "") -> str | None:
        region = self._group.region
        if not region:
            return None
        hosts = (host for prefix, host in _CONSOLES.items() if region.startswith(prefix))
        host = next(hosts, f"{region}.console.aws.amazon.com")
        view = (
            f"log-events$3Fstart$3D{math.floor(window.start * 1000)}$26end$3D{math.ceil(window.end * 1000)}"
        )
        if text := searchable(containing):
            view += "$26filterPattern$3D" + _console_quoted(f'"{text}"')
        group = _console_quoted(self._group.name)
        return f"https://{host}/cloudwatch/home?region={region}#logsV2:log-groups/log-group/{group}/{view}"

    def _filter(self, query: LogQuery, budget: Budget) -> LogPage:
        group = self._group
        arguments: dict[str, Any] = {
            "logGroupIdentifier" if group.arn else "logGroupName": group.arn or group.name,
            "startTime": max(0, round(query.window.start * 1000)),
            "endTime": max(0, round(query.window.end * 1000)),
            "limit": min(query.limit or PAGE_EVENTS, PAGE_EVENTS),
            "interleaved": True,  # AWS always does; emulators order by stream without it
        }
        if pattern := _any_case(query.containing) or _without(query.excluding):
            arguments["filterPattern"] = pattern
        if query.newest_first:
            arguments["startFromHead"] = False
        if query.cursor:
            arguments["nextToken"] = query.cursor
        reply = group.call("filter_log_events", budget, **arguments)
        events = [
            LogEvent(
                each["timestamp"] / 1000,
                each.get("message", "").rstrip("\r\n"),
                each.get("logStreamName", ""),
            )
            for each in reply.get("events", [])
        ]
        return LogPage(events, reply.get("nextToken") or None)


def _any_case(text: str) -> str:
    """Terms and phrases are case-sensitive, and a pattern's regular expression has no flags."""
    special = {" ": r"\s", ".": r"\."}
    body = "".join(
        f"[{each.upper()}{each.lower()}]" if each.isalpha() else special.get(each, each)
        for each in searchable(text)
    )
    return f"%{body}%" if body else ""


def _without(phrases: Sequence[str]) -> str:
    pattern = ""
    for phrase in filter(QUOTABLE.fullmatch, phrases):
        if len(longer := f'{pattern} -"{phrase}"'.lstrip()) <= PATTERN_CHARS:
            pattern = longer
    return pattern


def _console_quoted(text: str) -> str:
    return quote(quote(text, safe=""), safe="").replace("%", "$")
