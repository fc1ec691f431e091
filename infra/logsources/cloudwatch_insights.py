"""Logs Insights: counts from any group, and lines from the groups that FilterLogEvents refuses."""

import math
import re
import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, NamedTuple

from infra.core.errors import QueryRejected, SourceError, SourceUnreadable
from infra.logsources.base import QUOTABLE, Budget, LogEvent, LogPage, LogQuery, MatchCounts, Window
from infra.logsources.cloudwatch_api import LogGroup, searchable

SCAN_BYTES = 10e9  # for one reading of one group: five cents
ROWS = 10_000
QUERY_CHARS = 9_500  # of 10,000, before the sort and the limit
FIRST_POLL_SECONDS = 1.0

_MAX_POLL_SECONDS = 5.0
_BINS = {1: "1s", 5: "5s", 15: "15s", 60: "1m", 300: "5m", 1800: "30m", 10_800: "3h", 86_400: "24h"}
_MAX_BINS = 1000


class _QueryResults(NamedTuple):
    rows: list[dict[str, Any]]
    lines_scanned: int | None


class Insights:
    def __init__(self, group: LogGroup) -> None:
        self._group = group
        self._scanned = 0.0

    def count(self, window: Window, words: Sequence[str], size: float, budget: Budget) -> MatchCounts | None:
        if self._scanned + size > SCAN_BYTES or not all(map(QUOTABLE.fullmatch, words)):
            return None
        seconds = next((each for each in _BINS if each * _MAX_BINS >= window.end - window.start), max(_BINS))
        bins = f"bin({_BINS[seconds]})"
        text = f"filter {_like(words)} | stats count(*) as matches by {bins} | limit {2 * _MAX_BINS}"
        try:
            rows, lines = self._run(text, window, budget)
            matches = {_epoch_seconds(row[bins]): int(row["matches"]) for row in rows}
        except (SourceError, KeyError, ValueError):  # emulators answer any query with raw rows
            return None
        return MatchCounts(lines, seconds, matches)

    def fetch(self, query: LogQuery, budget: Budget) -> LogPage:
        """Insights has no paging, so the cursor is the time at which the next query begins."""
        start, end = query.window
        if query.cursor:
            start, end = (start, float(query.cursor)) if query.newest_first else (float(query.cursor), end)
        rows = self._run(_listing(query), Window(start, end), budget).rows
        try:
            served = [(_epoch_seconds(row["@timestamp"]), row) for row in rows]
        except (KeyError, ValueError) as error:
            raise SourceUnreadable(
                "Logs Insights gave rows with no time.", "Check AWS_ENDPOINT_URL."
            ) from error
        # A full page may end among lines of one time, so all of those are left to the next.
        cut = served[-1][0] if len(served) >= ROWS else None
        events = [
            LogEvent(at, row.get("@message", "").rstrip("\r\n"), row.get("@logStream", ""))
            for at, row in served
            if start <= at <= end and at != cut
        ]
        if cut is not None and (cut >= end if query.newest_first else cut <= start):
            raise SourceUnreadable(
                f"Logs Insights cannot page through more than {ROWS:,} lines in one second.",
                "Narrow the reading with --grep.",
            )
        return LogPage(events, None if cut is None else repr(cut))

    def _run(self, text: str, window: Window, budget: Budget) -> _QueryResults:
        self._check_scanned(0)
        budget.require(FIRST_POLL_SECONDS, requests=2)
        group = self._group
        which = {"logGroupIdentifiers": [group.arn]} if group.arn else {"logGroupName": group.name}
        times = {"startTime": math.floor(window.start), "endTime": math.ceil(window.end)}
        try:
            query_id = group.call("start_query", budget, queryString=text, limit=ROWS, **which, **times)[
                "queryId"
            ]
        except QueryRejected as error:
            if "creation time" in error.cause:  # the window ends before the group's oldest line
                return _QueryResults([], 0)
            raise
        try:
            reply = self._await(query_id, budget)
        except SourceError:
            with suppress(SourceError):  # it may have ended meanwhile
                group.call("stop_query", Budget(1, 5, budget), queryId=query_id)
            raise
        statistics, rows = reply.get("statistics", {}), reply.get("results", [])
        self._scanned += statistics.get("bytesScanned", 0)
        while token := reply.get("nextToken"):
            reply = group.call("get_query_results", budget, queryId=query_id, nextToken=token)
            rows += reply.get("results", [])
        fields = [{cell.get("field"): cell.get("value", "") for cell in row} for row in rows]
        return _QueryResults(fields, int(statistics.get("recordsScanned", 0)) or None)

    def _await(self, query_id: str, budget: Budget) -> dict[str, Any]:
        pause = FIRST_POLL_SECONDS
        while True:
            budget.require(pause)
            time.sleep(pause)
            reply = self._group.call("get_query_results", budget, queryId=query_id)
            status = reply.get("status")
            if status == "Complete":
                return reply
            if status not in ("Scheduled", "Running"):
                raise SourceUnreadable(
                    f"The Logs Insights query ended as {status}.", "Try a shorter --since."
                )
            self._check_scanned(reply.get("statistics", {}).get("bytesScanned", 0))
            pause = min(2 * pause, _MAX_POLL_SECONDS)

    def _check_scanned(self, running: float) -> None:
        if self._scanned + running > SCAN_BYTES:
            self._scanned += running
            raise SourceUnreadable(
                f"Logs Insights reached its cap of {SCAN_BYTES / 1e9:g} GB scanned.", "Try a shorter --since."
            )


def _listing(query: LogQuery) -> str:
    text = "fields @timestamp, @message, @logStream"
    if wanted := searchable(query.containing):
        text += f" | filter {_like([wanted])}"
    for phrase in filter(QUOTABLE.fullmatch, query.excluding):
        if len(longer := f'{text} | filter @message not like "{phrase}"') <= QUERY_CHARS:
            text = longer
    return f"{text} | sort @timestamp {'desc' if query.newest_first else 'asc'} | limit {ROWS}"


def _like(words: Sequence[str]) -> str:
    literals = (re.sub(r"[./]", r"\\\g<0>", searchable(word)) for word in words)
    return f"@message like /(?i){'|'.join(literals)}/"


def _epoch_seconds(value: str | int) -> float:
    """AWS writes `2026-12-01 13:47:06.123`, and emulators milliseconds."""
    if str(value).isdigit():
        return int(value) / 1000
    return round(datetime.fromisoformat(str(value)).replace(tzinfo=UTC).timestamp() * 1000) / 1000
