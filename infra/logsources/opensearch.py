"""OpenSearch and Elasticsearch, through the API that they share: `opensearch:logs-*?service:checkout`."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import cached_property
from typing import Any
from urllib.parse import quote

import orjson

from infra.core.errors import QueryRejected, SourceError, SourceMissing
from infra.core.suggest import suggest
from infra.http.client import ReplyTooLarge, one_line, split_login
from infra.logsources.base import (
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
from infra.logsources.documents import event_of, flattened
from infra.logsources.log_server import PAGE_EVENTS, LogServer, bin_seconds, holding, request_seconds
from infra.logsources.opensearch_queries import Clause, IndexFields, exact_terms
from infra.logsources.opensearch_server import connect, no_index, reason_of

# Often most of a document, and never shown.
_UNREAD = ["agent.*", "host.ip", "host.mac", "host.os.*", "kubernetes.*labels", "kubernetes.annotations"]
_LOWER_LIMIT = re.compile(r"Result window is too large.*?\[(\d+)\]")
_FEWEST_EVENTS = 50
_MOST_VALUES = 5000


def open_log(ref: LogRef, context: SourceContext) -> "IndexLog":
    return IndexLog(ref, context)


class IndexLog:
    def __init__(self, ref: LogRef, context: SourceContext) -> None:
        self._ref, self._env = ref, context.env
        self._pattern, _, self._filter = (part.strip() for part in ref.target.partition("?"))
        self._page_events = PAGE_EVENTS
        self._fields: IndexFields | None = None
        self._constant: set[str] = set()  # fields that the filter fixes
        self._seen: set[str] = set()  # fields of the documents read so far
        self._exists = False  # some document matches the address
        self._busy = False  # a window was more than a page, so the server must look for text
        self._searches_text = True  # unless the server refuses wildcards
        self._by_phrase = False  # the last text could be counted only by its words

    @property
    def name(self) -> str:
        return str(self._ref)

    def fetch(self, query: LogQuery, budget: Budget) -> LogPage:
        with self._understood():
            fields = self._learn_fields(budget)
            page = (
                self._find(fields, query, budget) if query.containing else self._page(fields, query, budget)
            )
            if not (self._exists or page.partial) and self._has_another_time(fields, budget):
                return self.fetch(query, budget)
            return page

    def count(self, window: Window, words: Sequence[str], size: float, budget: Budget) -> MatchCounts | None:
        with suppress(SourceError), self._understood():
            fields = self._learn_fields(budget)
            if len(words) == 1:
                return self._count_text(fields, window, words[0], budget)
            counted, bins = fields.with_any_word(words), _over_time(fields, window)
            reply = self._aggregate(fields, window, counted, bins, budget, size=0)
            lines = None if _shortfall(reply) else reply["hits"]["total"]["value"]
            return MatchCounts(lines, bin_seconds(window), dict(_bins(reply)))
        return None

    def count_by(self, window: Window, text: str, field: str, budget: Budget) -> ValueCounts | None:
        with suppress(SourceError), self._understood():
            fields = self._learn_fields(budget)
            if not (name := fields.grouping(field, self._seen)):
                return None
            terms = {"terms": {"field": name, "size": _MOST_VALUES}}
            if counted := self._matches(fields, window, text, terms, budget, docvalue_fields=[name]):
                return _values(name, *counted)
        return None

    def link(self, window: Window, containing: str = "") -> str | None:
        url = (
            self._env.opensearch_dashboards_url if self._ref.scheme == "opensearch" else self._env.kibana_url
        )
        if not url:
            return None
        terms = exact_terms(self._filter)
        parts = [f"({self._filter})"] if terms is None else [self._in_lucene(*term) for term in terms]
        parts += [orjson.dumps(containing).decode()] if containing else []
        start, end = (f"{datetime.fromtimestamp(at, UTC):%FT%TZ}" for at in (window.start, window.end + 1))
        lucene = quote(re.sub(r"[!']", r"!\g<0>", " AND ".join(parts)), safe="")  # as a string of Rison
        view = f"_g=(time:(from:'{start}',to:'{end}'))&_a=(query:(language:lucene,query:'{lucene}'))"
        return f"{split_login(url, 'The address of the dashboards')[0]}/app/discover#/?{view}"

    def _in_lucene(self, name: str, value: str) -> str:
        each = [f'{field}:"{value}"' for field in (self._fields.meant_by(name) if self._fields else [name])]
        return each[0] if len(each) == 1 else f"({' OR '.join(each)})"

    @cached_property
    def _server(self) -> LogServer:
        return connect(self._ref, self._env)

    @contextmanager
    def _understood(self) -> Iterator[None]:
        try:
            yield
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            raise self._server.client.not_understood() from error

    def _learn_fields(self, budget: Budget) -> IndexFields:
        if self._fields is None:
            reply = self._server.ask("GET", self._path("_field_caps"), budget, params={"fields": "*"})
            if not reply["fields"]:
                raise no_index(self._server.client.name, self._pattern)
            fields = IndexFields(reply["fields"])
            fields.choose_time()
            self._constant = {
                each for name, _ in exact_terms(self._filter) or () for each in fields.meant_by(name)
            }
            self._fields = fields
        return self._fields

    def _find(self, fields: IndexFields, query: LogQuery, budget: Budget) -> LogPage:
        """A window that fits a page is searched here, where no mapping can hide a match."""
        text, left_out = query.containing, ""
        if not self._busy and not query.cursor:
            page = self._page(fields, replace(query, limit=None), budget)
            if not page.cursor:
                return replace(page, events=holding(text, page.events))
        names, caveat = self._searched(fields, text)
        clause = fields.may_hold(text, names) if self._searches_text else None
        try:
            page = self._page(fields, query if clause else replace(query, limit=None), budget, clause)
        except QueryRejected:
            if not clause:
                raise
            self._searches_text = False
            return self._find(fields, query, budget)
        if clause and caveat:
            left_out = f"Too busy to search line by line. {caveat} A shorter --since searches everything."
        return replace(page, events=holding(text, page.events), left_out=left_out)

    def _searched(self, fields: IndexFields, text: str) -> tuple[list[str], str]:
        names, caveat = fields.searched(self._seen, self._constant)
        if not caveat and fields.misses_numbers(text, names):
            caveat = "Fields that hold a number were searched for the whole number only."
        return names, caveat

    def _page(
        self, fields: IndexFields, query: LogQuery, budget: Budget, only: Clause | None = None
    ) -> LogPage:
        """The cursor is the last hit's sort values, and the documents already served that have the same."""
        after, served = orjson.loads(query.cursor) if query.cursor else (None, [])
        size = min((query.limit or self._page_events) + len(served), self._page_events)
        body = {
            "query": self._query(fields, query.window, only, fields.excluding(query.excluding)),
            "sort": _order(fields, "desc" if query.newest_first else "asc"),
            "size": size,
            "track_total_hits": False,
        }
        if after:  # _doc is unique only within a shard, so step back to those that tie with the last
            body["search_after"] = [*after[:-1], after[-1] + (1 if query.newest_first else -1)]
        try:
            reply = self._search(body, budget)
        except (ReplyTooLarge, QueryRejected) as error:
            lower = _LOWER_LIMIT.search(error.cause)
            if not lower and (isinstance(error, QueryRejected) or size <= _FEWEST_EVENTS):
                raise
            self._page_events = int(lower[1]) if lower else size // 4
            return self._page(fields, query, budget, only)
        hits, cursor = reply["hits"]["hits"], None
        if len(hits) == size:
            last = hits[-1]["sort"]
            cursor = orjson.dumps([last, [_key(hit) for hit in hits if hit["sort"] == last]]).decode()
            self._busy |= size == self._page_events
        self._exists |= bool(hits)
        events = [self._event(fields, hit) for hit in hits if _key(hit) not in served]
        return LogPage(events, cursor, partial=_shortfall(reply))

    def _has_another_time(self, fields: IndexFields, budget: Budget) -> bool:
        """Nothing came. Raises SourceMissing if nothing ever could, which is not a quiet service."""
        body = {
            "query": {"bool": {"filter": fields.filtering(self._filter)}},
            "size": 1,
            "terminate_after": 1,
        }
        reply = self._search(body, budget)
        if not (hits := reply["hits"]["hits"]) and not _shortfall(reply):
            raise self._nothing_matches(fields)
        self._exists, before = True, fields.time
        if hits and before not in (present := flattened(hits[0].get("_source", {}))):
            fields.choose_time(present)  # the pattern spans indices of several shapes
        return fields.time != before

    def _nothing_matches(self, fields: IndexFields) -> SourceMissing:
        if not self._filter:
            return SourceMissing(
                f"{self._pattern} holds no documents.", "Check that the logs are sent there."
            )
        cause = f"No document in {self._pattern} matches {self._filter}, at any time."
        for name, _ in exact_terms(self._filter) or ():
            if not any(each in fields for each in fields.meant_by(name)):
                return SourceMissing(f"{cause} It has no field {name}.", suggest(name, fields.names))
        return SourceMissing(cause, "Check the filter after the ? in its address.")

    def _count_text(
        self, fields: IndexFields, window: Window, text: str, budget: Budget
    ) -> MatchCounts | None:
        for by_phrase in (False, True):
            self._by_phrase = by_phrase
            if counted := self._matches(fields, window, text, _over_time(fields, window), budget):
                (reply, hits), seconds = counted, bin_seconds(window)
                sent = Counter((self._event(fields, hit).at or 0) // seconds * seconds for hit in hits)
                return MatchCounts(None, seconds, dict(_bins(reply) + sent), loose=by_phrase)
        return None

    def _matches(
        self, fields: IndexFields, window: Window, text: str, bins: Clause, budget: Budget, **body: Any
    ) -> tuple[dict[str, Any], list[dict[str, Any]]] | None:
        """The server counts the documents that surely hold the text, and sends those that only may.

        Gives its reply, and those of the documents sent that do hold it.
        """
        names, _ = self._searched(fields, text)
        if not (possible := fields.may_hold(text, names, closely=True)):
            return None
        sure = (fields.holds_phrase if self._by_phrase else fields.surely_holds)(text, names)
        body |= {"post_filter": {"bool": {"must_not": sure}}, "sort": _order(fields, "asc")}
        reply = self._aggregate(fields, window, sure, bins, budget, possible, size=self._page_events, **body)
        hits = reply["hits"]["hits"]
        if _shortfall(reply) or reply["hits"]["total"]["value"] > len(hits):
            return None
        return reply, [hit for hit in hits if holding(text, [self._event(fields, hit)])]

    def _aggregate(
        self,
        fields: IndexFields,
        window: Window,
        counted: Clause,
        bins: Clause,
        budget: Budget,
        only: Clause | None = None,
        **body: Any,
    ) -> dict[str, Any]:
        body["aggs"] = {"matches": {"filter": counted, "aggs": {"bins": bins}}}
        return self._search(
            {"query": self._query(fields, window, only), "track_total_hits": True, **body}, budget
        )

    def _query(
        self, fields: IndexFields, window: Window, only: Clause | None, without: Sequence[Clause] = ()
    ) -> Clause:
        start, end = (round(max(0, at) * 1000, 3) for at in window)
        times: dict[str, Any] = {"gte": math.ceil(start), "lte": math.floor(end)}
        if fields.has_nanoseconds:
            times = {"gte": f"{start:.6f}", "lte": f"{end:.6f}"}
        within = {"range": {fields.time: {**times, "format": "epoch_millis"}}}
        required = [within, *fields.filtering(self._filter), *filter(None, [only])]
        return {"bool": {"filter": required, "must_not": list(without)}}

    def _search(self, body: dict[str, Any], budget: Budget) -> dict[str, Any]:
        # The server gives up before we do, and so can send what it has.
        limits = {"timeout": f"{int(800 * request_seconds(budget))}ms", "_source": {"excludes": _UNREAD}}
        # One copy of each shard serves every page: _doc differs between copies.
        params = {"preference": "gemma-sre"}
        return self._server.ask("POST", self._path("_search"), budget, params=params, json=body | limits)

    def _path(self, endpoint: str) -> str:
        if not self._pattern.strip("."):
            raise SourceMissing(f"{self.name} names no index.", f"Write it like {self._ref.scheme}:logs-*.")
        return f"/{quote(self._pattern.replace(' ', ''), safe='*,:')}/{endpoint}"

    def _event(self, fields: IndexFields, hit: dict[str, Any]) -> LogEvent:
        document = flattened(hit.get("_source", {}))
        document.pop(fields.time, None)
        self._seen.update(document)
        return event_of(
            hit["sort"][0] / (10**9 if fields.has_nanoseconds else 1000), document, self._constant
        )


def _order(fields: IndexFields, order: str) -> list[Clause]:
    """Lines of one moment, as a traceback's are, keep the order of their file if the shipper recorded it."""
    unit = {"numeric_type": "date_nanos"} if fields.has_nanoseconds else {}
    sort: list[Clause] = [{fields.time: {"order": order, "unmapped_type": "date", **unit}}]
    if fields.is_whole_number("log.offset"):
        sort.append({"log.offset": {"order": order, "unmapped_type": "long", "missing": 0}})
    return [*sort, {"_doc": order}]


def _key(hit: dict[str, Any]) -> str:
    return f"{hit['_index']}/{hit['_id']}"


def _over_time(fields: IndexFields, window: Window) -> Clause:
    interval = f"{bin_seconds(window)}s"
    return {"date_histogram": {"field": fields.time, "fixed_interval": interval, "min_doc_count": 1}}


def _values(field: str, reply: dict[str, Any], hits: list[dict[str, Any]]) -> ValueCounts | None:
    """None if there are more than the server was asked for."""
    terms = reply["aggregations"]["matches"]["bins"]
    counts = Counter(_as_text(value) for hit in hits for value in hit.get("fields", {}).get(field, ()))
    for bucket in terms["buckets"]:
        counts[_as_text(bucket.get("key_as_string", bucket["key"]))] += bucket["doc_count"]
    name = field.removesuffix(".keyword").removesuffix(".raw")
    return ValueCounts(name, counts) if counts and not terms["sum_other_doc_count"] else None


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else orjson.dumps(value).decode()


def _bins(reply: dict[str, Any]) -> Counter[float]:
    buckets = reply["aggregations"]["matches"]["bins"]["buckets"]
    return Counter({bucket["key"] / 1000: bucket["doc_count"] for bucket in buckets})


def _shortfall(reply: dict[str, Any]) -> str:
    """Why a reply with the status 200 may still lack documents."""
    shards, clusters = reply.get("_shards", {}), reply.get("_clusters", {})
    if lost := max(shards.get("failed", 0), shards.get("total", 0) - shards.get("successful", 0)):
        reason = one_line(reason_of(next(iter(shards.get("failures", ())), None)))
        return f"{lost} of {shards['total']} shards failed" + (f" ({reason})" if reason else "")
    if reply.get("timed_out"):
        return "The search timed out"
    if lost := sum(clusters.get(state, 0) for state in ("skipped", "partial", "failed")):
        return f"{lost} of {clusters['total']} clusters did not answer in full"
    return ""
