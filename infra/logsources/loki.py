"""Grafana Loki, through its HTTP API: `loki:{app="checkout"}`."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple
from urllib.parse import urlencode

import httpx
import orjson

from infra.core.errors import QueryRejected, SourceDenied, SourceError, SourceMissing
from infra.http.client import HttpClient, ReplyTooLarge, one_line, split_login
from infra.logsources.base import (
    QUOTABLE,
    Budget,
    LogEvent,
    LogPage,
    LogQuery,
    LogRef,
    MatchCounts,
    SourceContext,
    ValueCounts,
    Window,
)
from infra.logsources.documents import FieldRole, event_of, use_of
from infra.logsources.log_server import PAGE_EVENTS, LogServer, bin_seconds, holding, not_set

QUERY_CHARS = 5000  # Loki 2 refuses 5,120
LOOK_BACK_DAYS = 7  # for any stream that matches, when the window has no lines

_URL_CHARS = 1500  # a longer query goes in a form, as proxies limit a URL
_FEWEST_EVENTS = 50
_LOWER_LIMIT = re.compile(r"max entries limit.*\(\d+ > (\d+)\)")
_SELECTOR = re.compile(r'\{(?:[^"`}]|"(?:[^"\\]|\\.)*"|`[^`]*`)+\}')
_FIXED_LABEL = re.compile(r'(\w+)\s*=\s*["`]')
# Of a stream's labels, those that can say who is affected. The rest only say where the log is.
_TELLING_LABEL = re.compile(
    r"(?:^|_)(?:region|zone|version|tenant|customer|status|status_code|method|route)$"
)
_NAMESPACED = re.compile(r"^(cloud|container|host|k8s|log|os|otel|process|scope|service|telemetry)_(?!time)")


class _Entry(NamedTuple):
    nanoseconds: int
    event: LogEvent


def open_log(ref: LogRef, context: SourceContext) -> "LokiLog":
    return LokiLog(ref, context)


class LokiLog:
    def __init__(self, ref: LogRef, context: SourceContext) -> None:
        self._ref, self._env = ref, context.env
        self._query = ref.target.strip()
        self._page_events = PAGE_EVENTS
        self._outside_line: set[str] = set()  # fields that are shown, yet that no line filter sees
        self._exists = False  # some stream matches the selector
        self._busy = False  # a window was more than a page, so the server must look for text

    @property
    def name(self) -> str:
        return str(self._ref)

    def fetch(self, query: LogQuery, budget: Budget) -> LogPage:
        with self._understood():
            page = self._find(query, budget) if query.containing else self._page(query, budget)
            if not (self._exists or page.partial):
                self._require_stream(query.window, budget)
            return page

    def count(self, window: Window, words: Sequence[str], size: float, budget: Budget) -> MatchCounts | None:
        """Loki may move a range query's steps to multiples of the step, so each edge is asked for apart."""
        lines, seconds = self._query + _with_any(words), bin_seconds(window)
        (start, end), step = _milliseconds(window), 1000 * seconds
        first, last = -(-start // step) * step, end // step * step
        with suppress(SourceError), self._understood():
            counts: dict[int, int] = {}  # by the millisecond at which each bin ends
            if first < last:
                times = {"start": (first + step) * 10**6, "end": last * 10**6, "step": seconds}
                counts = self._counts("query_range", lines, step, budget, **times)
            for since, until in [(start - 1, first), (last, end)] if first <= last else [(start - 1, end)]:
                if until > since:
                    edge = self._counts("query", lines, until - since, budget, time=until * 10**6)
                    counts[until] = sum(edge.values())
            bins = {float((at - 1) // step * seconds): count for at, count in counts.items() if count}
            return MatchCounts(None, seconds, bins)
        return None

    def count_by(self, window: Window, text: str, field: str, budget: Budget) -> ValueCounts | None:
        """A label, structured metadata, or a field of a JSON or logfmt line."""
        label, (start, end) = re.sub(r"^(?=\d)|\W", "_", field, flags=re.ASCII), _milliseconds(window)
        lines = f"{self._query}{_with_any([text])} | json | logfmt | drop __error__, __error_details__"
        query = f"sum by ({label}) (count_over_time({lines} [{end - start + 1}ms]))"
        with suppress(SourceError), self._understood():
            reply = self._call("query", budget, query=query, time=end * 10**6)
            series = [each for each in reply["data"]["result"] if label in each["metric"]]
            counts = {each["metric"][label]: int(float(each["value"][1])) for each in series}
            return ValueCounts(field, counts) if counts and not _warning(reply) else None
        return None

    def link(self, window: Window, containing: str = "") -> str | None:
        if not self._env.grafana_url:
            return None
        uid = self._env.grafana_loki_datasource
        query = {
            "refId": "A",
            "expr": self._query + (_with_any([containing]) if containing else ""),
            "datasource": {"type": "loki", **({"uid": uid} if uid else {})},
        }
        times = {"from": str(math.floor(window.start * 1000)), "to": str(math.ceil(window.end * 1000))}
        pane = {"queries": [query], "range": times, **({"datasource": uid} if uid else {})}
        view = urlencode({"schemaVersion": 1, "panes": orjson.dumps({"logs": pane})})
        return f"{split_login(self._env.grafana_url, 'GRAFANA_URL')[0]}/explore?{view}"

    @cached_property
    def _selector(self) -> str:
        if not (selector := _SELECTOR.match(self._query)):
            raise QueryRejected(
                f"{self.name} has no stream selector.", 'Write it like loki:{app="checkout"}.'
            )
        return selector[0]

    @cached_property
    def _fixed_labels(self) -> set[str]:
        return set(_FIXED_LABEL.findall(self._selector))

    @cached_property
    def _server(self) -> LogServer:
        env = self._env
        if not env.loki_addr:
            raise not_set("LOKI_ADDR", "http://loki.example.com:3100")
        if env.loki_username and env.loki_bearer_token:
            raise SourceDenied("LOKI_USERNAME and LOKI_BEARER_TOKEN are both set.", "Unset one of them.")
        headers = {"X-Loki-Response-Encoding-Flags": "categorize-labels"}  # metadata comes with each line
        if env.loki_org_id:
            headers["X-Scope-OrgID"] = env.loki_org_id
        if env.loki_bearer_token:
            headers["Authorization"] = f"Bearer {env.loki_bearer_token.get_secret_value()}"
        password = env.loki_password.get_secret_value() if env.loki_password else ""
        client = HttpClient(
            "Loki",
            env.loki_addr.get_secret_value(),
            url_variable="LOKI_ADDR",
            credentials="LOKI_ORG_ID, and LOKI_USERNAME and LOKI_PASSWORD or LOKI_BEARER_TOKEN",
            headers=headers,
            auth=httpx.BasicAuth(env.loki_username, password) if env.loki_username else None,
            ca_file=env.loki_ca_cert_path,
            ca_variable="LOKI_CA_CERT_PATH",
        )
        return LogServer(client, self._error_of)

    def _error_of(self, reply: httpx.Response) -> SourceError:
        error = self._server.client.error_of(reply)
        if "larger than max" in error.cause:  # gRPC's limit, between Loki's own parts
            return ReplyTooLarge(error.cause, "Try a shorter --since.")
        if "max entries limit" in error.cause or isinstance(error, QueryRejected):
            too_much = "limit" in error.cause
            return QueryRejected(
                error.cause, "Try a shorter --since." if too_much else "Check it with logcli."
            )
        return error

    @contextmanager
    def _understood(self) -> Iterator[None]:
        try:
            yield
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            raise self._server.client.not_understood() from error

    def _find(self, query: LogQuery, budget: Budget) -> LogPage:
        """A window that fits a page is searched here, with its metadata."""
        if not self._busy and not query.cursor:
            page = self._page(replace(query, limit=None), budget)
            if not page.cursor:
                return replace(page, events=holding(query.containing, page.events))
        page = self._page(query, budget, _with_any([query.containing[: QUERY_CHARS // 8]]))
        if self._outside_line:
            names = ", ".join(sorted(self._outside_line)[:3])
            note = f"Too busy to search labels and metadata ({names}), so only the lines were searched."
            page = replace(page, left_out=f"{page.left_out} {note} A shorter --since searches both.".lstrip())
        return page

    def _page(self, query: LogQuery, budget: Budget, line_filter: str = "") -> LogPage:
        """Loki has no cursor, so ours is the time at which to go on, and how many entries to ask for."""
        start, end = (round(max(0, at) * 1e6) * 1000 for at in query.window)
        limit = query.limit or self._page_events
        if query.cursor:
            at, limit = map(int, query.cursor.split())
            start, end = (start, at) if query.newest_first else (at, end)
        if start > end:
            return LogPage([], None)
        limit = min(limit, self._page_events)
        asked = {"start": start, "end": end + 1, "direction": "backward" if query.newest_first else "forward"}
        text = _without(self._query + line_filter, query.excluding)
        try:
            reply = self._call("query_range", budget, query=text, limit=limit, **asked)
        except (ReplyTooLarge, QueryRejected) as error:
            lower = _LOWER_LIMIT.search(error.cause)
            if not lower and (isinstance(error, QueryRejected) or limit <= _FEWEST_EVENTS):
                raise
            self._page_events = int(lower[1]) if lower else limit // 4
            return self._page(query, budget, line_filter)
        entries = sorted(self._entries(reply), key=lambda each: each.nanoseconds, reverse=query.newest_first)
        self._exists |= bool(entries)
        self._busy |= len(entries) >= self._page_events
        page = LogPage([entry.event for entry in entries], None, partial=_warning(reply))
        if len(entries) < limit:
            return page
        # A full page may end among entries of one time, so all of those are left to the next.
        cut = entries[-1].nanoseconds
        if (
            before := [entry.event for entry in entries if entry.nanoseconds != cut]
        ) or limit < self._page_events:
            return replace(page, events=before, cursor=f"{cut} {limit if before else self._page_events}")
        cursor = f"{cut + (-1 if query.newest_first else 1)} {limit}"
        return replace(
            page, cursor=cursor, partial=f"Loki sends only {limit:,} of the lines that share a time"
        )

    def _entries(self, reply: dict[str, Any]) -> Iterator[_Entry]:
        for stream in reply["data"]["result"]:
            labels = {
                name: value
                for name, value in stream["stream"].items()
                if use_of(name).role is FieldRole.INSTANCE
                or (_TELLING_LABEL.search(name) and name not in self._fixed_labels)
            }
            level = next(
                (value for name, value in stream["stream"].items() if use_of(name).name == "level"), ""
            )
            plain = self._event(0, "", labels)
            for at, line, *extra in stream["values"]:
                metadata = extra[0].get("structuredMetadata", {}) if extra else {}
                if plain.text or metadata.keys() - {"detected_level"}:
                    event = self._event(int(at) / 10**9, line, labels | metadata)
                else:
                    event = LogEvent(int(at) / 10**9, line.rstrip("\r\n"), plain.stream)
                yield _Entry(int(at), event._replace(level=event.level or level))

    def _event(self, at: float, line: str, labels: Mapping[str, str]) -> LogEvent:
        fields = {_NAMESPACED.sub(r"\1.", name): value for name, value in labels.items()}
        self._outside_line.update(
            name for name in fields if use_of(name).role not in (FieldRole.HIDDEN, FieldRole.INSTANCE)
        )
        return event_of(at, {**fields, "message": line})

    def _require_stream(self, window: Window, budget: Budget) -> None:
        """Nothing came. Raises SourceMissing if nothing has for days, which is not a quiet service."""
        times = {"start": max(0, int(window.start) - LOOK_BACK_DAYS * 86_400), "end": math.ceil(window.end)}
        with suppress(QueryRejected):  # it may allow no query so long
            if not self._call("series", budget, **{"match[]": self._selector}, **times).get("data"):
                raise SourceMissing(
                    f"No stream matches {self._selector}, then or in the {LOOK_BACK_DAYS} days before.",
                    "Check its labels with `logcli series`, and the tenant in LOKI_ORG_ID.",
                )
        self._exists = True

    def _counts(
        self, endpoint: str, lines: str, milliseconds: int, budget: Budget, **times: int
    ) -> dict[int, int]:
        reply = self._call(
            endpoint, budget, query=f"sum(count_over_time({lines} [{milliseconds}ms]))", **times
        )
        if _warning(reply):
            raise QueryRejected(_warning(reply))
        points = (
            each for series in reply["data"]["result"] for each in series.get("values") or [series["value"]]
        )
        counts = {round(float(at) * 1000): int(float(count)) for at, count in points}
        return {
            at: counts[at]
            for at in counts
            if times.get("start", 0) <= at * 10**6 <= times.get("end", math.inf)
        }

    def _call(self, endpoint: str, budget: Budget, **fields: str | int) -> dict[str, Any]:
        path = f"/loki/api/v1/{endpoint}"
        if len(str(fields.get("query", ""))) + len(self._selector) > _URL_CHARS:
            return self._server.ask("POST", path, budget, data=fields)
        return self._server.ask("GET", path, budget, params=fields)


def _milliseconds(window: Window) -> tuple[int, int]:
    return math.ceil(round(window.start * 1000, 3)), math.floor(round(window.end * 1000, 3))


def _warning(reply: dict[str, Any]) -> str:
    warnings = reply.get("warnings")
    return f"Loki warned: {one_line('; '.join(warnings))}" if warnings else ""


def _with_any(texts: Sequence[str]) -> str:
    """A line filter for plain texts in any case: escaped for RE2, and then as a string of Go."""
    literals = (re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", text) for text in texts)
    return f" |~ {orjson.dumps('(?i)' + '|'.join(literals)).decode()}"


def _without(query: str, phrases: Sequence[str]) -> str:
    for phrase in filter(QUOTABLE.fullmatch, phrases):
        if len(longer := f'{query} != "{phrase}"') <= QUERY_CHARS:
            query = longer
    return query
