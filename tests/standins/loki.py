"""Loki's query API, after its HTTP reference and pkg/loghttp, with its default limits.

It knows the LogQL that the product sends: a selector, line filters, two parsers, and sums of counts.
"""

import json
import re
from collections import Counter, defaultdict
from itertools import islice

from infra.logsources.documents import flattened
from tests.standins.log_service import LogService, Rejected, Table
from tests.standins.wire import Reply

SECOND = 10**9
STRING = r'"(?:[^"\\]|\\["\\bfnrt]|\\u[0-9a-f]{4})*"|`[^`]*`'
MATCHER = re.compile(rf"\s*([A-Za-z_]\w*)\s*(=~|!~|!=|=)\s*({STRING})\s*([,}}])")
LINE_FILTER = re.compile(rf"\s*(\|=|!=|\|~|!~)\s*({STRING})")
COUNT = re.compile(r"sum\(count_over_time\((.*)\[(\d+)(ms|s)\]\)\)", re.DOTALL)
COUNT_BY = re.compile(
    r"sum by \(([A-Za-z_]\w*)\) \(count_over_time\((.*) \| json \| logfmt"
    r" \| drop __error__, __error_details__ \[(\d+)ms\]\)\)",
    re.DOTALL | re.ASCII,
)


class Loki(LogService):
    def __init__(self):
        super().__init__()
        self.max_entries = 5000  # max_entries_limit_per_query
        self.max_query_chars = 5120  # maxInputSize in Loki 2; it is 131,072 in Loki 3
        self.max_series = 500  # max_query_series
        self.max_query_hours = 721  # max_query_length
        self.max_reply_bytes = 100 << 20  # gRPC's, between the querier and the frontend
        self.multi_tenant = False  # auth_enabled
        self.authorization = None  # the header that a gateway in front of it demands
        self.warnings = []
        self.tenants = defaultdict(Table)

    def add(self, events, tenant="fake", **labels):
        """Each event is a time, a line and perhaps its structured metadata."""
        labels = labels or {"app": "checkout"}
        self.tenants[tenant].add(
            (round(at * 1e6) * 1000, line, labels, metadata[0] if metadata else {})
            for at, line, *metadata in events
        )

    def answer(self, call):
        if self.fault():
            status = {"denied": 403, "throttled": 429, "broken": 500}[self.fault()]
            return Reply("too many outstanding requests" if status == 429 else "", status)
        if self.authorization and call.headers["Authorization"] != self.authorization:
            return Reply("<html><title>401 Authorization Required</title></html>", 401)
        tenants = call.headers["X-Scope-OrgID"] if self.multi_tenant else "fake"
        if not tenants:
            return Reply("no org id\n", 401)
        endpoint = call.path.removeprefix("/loki/api/v1/")
        if endpoint not in ("query", "query_range", "series"):
            return Reply("404 page not found\n", 404)
        try:
            data = getattr(self, f"_{endpoint}")(self.tenants[tenants], call.query | call.form(), call)
        except Rejected as rejected:
            return Reply(rejected.message, rejected.code)
        body = json.dumps(
            {"status": "success", "data": data} | ({"warnings": self.warnings} if self.warnings else {})
        )
        if len(body) > self.max_reply_bytes:
            sizes = f"({len(body)} vs. {self.max_reply_bytes})"
            return Reply(
                f"rpc error: code = ResourceExhausted desc = trying to send message larger than max {sizes}",
                500,
            )
        return Reply(body, headers={"Content-Type": "application/json; charset=UTF-8"})

    def _series(self, table, form, _):
        selector = form.get("match[]") or form["match"]
        wanted, (start, end) = self._parse(selector, only_selector=True), self._bounds(form)
        rows = (table.rows[place] for place in table.between(start, end))
        return list({id(row[2]): row[2] for row in rows if wanted(row)}.values())

    def _query(self, table, form, _):
        if count := COUNT_BY.fullmatch(form["query"]):
            return {
                "resultType": "vector",
                "result": self._by(table, count, _time(form["time"])),
                "stats": {},
            }
        if not (count := COUNT.fullmatch(form["query"])):
            raise Rejected(400, "log queries are not supported as an instant query type")
        points = self._points(table, count, [_time(form["time"])])
        return {
            "resultType": "vector",
            "result": [{"metric": {}, "value": each} for each in points],
            "stats": {},
        }

    def _query_range(self, table, form, call):
        start, end = self._bounds(form)
        if count := COUNT.fullmatch(form["query"]):
            step = int(float(form["step"]) * SECOND)
            if (end - start) // step > 11_000:
                raise Rejected(400, "exceeded maximum resolution of 11,000 points per time series.")
            # The query frontend widens the range to multiples of the step.
            points = self._points(table, count, range(start - start % step, end + step, step))
            return {
                "resultType": "matrix",
                "result": [{"metric": {}, "values": points}] * bool(points),
                "stats": {},
            }
        wanted, limit = self._parse(form["query"]), int(form.get("limit", 100))
        if limit <= 0:
            raise Rejected(400, "limit must be a positive value")
        if limit > self.max_entries:
            detail = f"limit > max_entries_limit_per_query ({limit} > {self.max_entries})"
            raise Rejected(400, f"max entries limit per query exceeded, {detail}")
        places = table.between(start, end - 1, form.get("direction", "backward").lower() == "backward")
        rows = islice(filter(wanted, map(table.rows.__getitem__, places)), limit)
        return _streams(rows, "categorize-labels" in call.headers.get("X-Loki-Response-Encoding-Flags", ""))

    def _by(self, table, count, at):
        label, wanted = count[1], self._parse(count[2])
        rows = map(table.rows.__getitem__, table.between(at - int(count[3]) * 10**6 + 1, at))
        counts = Counter((parsed(row[1]) | row[3] | row[2]).get(label, "") for row in rows if wanted(row))
        if len(counts) > self.max_series:
            raise Rejected(400, f"maximum of series ({self.max_series}) reached for a single query")
        return [
            {"metric": {label: value} if value else {}, "value": [at // 10**6 / 1000, str(lines)]}
            for value, lines in counts.items()
        ]

    def _points(self, table, count, times):
        """A range holds its end and not its start. A step with no lines has no point."""
        wanted, span = self._parse(count[1]), int(count[2]) * (SECOND if count[3] == "s" else 10**6)
        counts = (
            (at, sum(wanted(table.rows[each]) for each in table.between(at - span + 1, at))) for at in times
        )
        return [[at // 10**6 / 1000, str(lines)] for at, lines in counts if lines]

    def _bounds(self, form):
        start, end = _time(form["start"]), _time(form["end"])
        if end < start:
            raise Rejected(400, "end timestamp must not be before or equal to start time")
        if (hours := (end - start) / SECOND / 3600) > self.max_query_hours:
            lengths = f"query length: {hours:.0f}h0m0s, limit: {self.max_query_hours}h"
            raise Rejected(400, f"the query time range exceeds the limit ({lengths})")
        return start, end

    def _parse(self, query, only_selector=False):
        if len(query.encode()) >= self.max_query_chars:
            raise Rejected(400, f"parse error : input size too long ({len(query)} > {self.max_query_chars})")
        query, place, matchers, filters = query.strip(), 1, [], []
        while query.startswith("{") and (matcher := MATCHER.match(query, place)):
            matchers.append((matcher[1], _test(matcher[2], matcher[3], whole=True)))
            place = matcher.end()
            if matcher[4] == "}":
                break
        else:
            raise Rejected(400, f"parse error at line 1, col {place + 1}: syntax error")
        while not only_selector and (stage := LINE_FILTER.match(query, place)):
            filters.append(_test(stage[1], stage[2], whole=False))
            place = stage.end()
        if place < len(query):
            raise Rejected(400, f"parse error at line 1, col {place + 1}: syntax error")
        if all(test("") for _, test in matchers):
            raise Rejected(400, "parse error : queries require at least one regexp or equality matcher")
        return lambda row: (
            all(test(row[2].get(name, "")) for name, test in matchers)
            and all(test(row[1]) for test in filters)
        )


def parsed(line):
    """The labels that `| json | logfmt` give."""
    try:
        pairs = flattened(json.loads(line)).items()
    except (ValueError, AttributeError):
        pairs = re.findall(r'(?<!\S)([^\s="]+)=("[^"]*"|[^\s="]*)', line)
    return {re.sub(r"\W", "_", name): str(value).strip('"') for name, value in pairs}


def _test(operator, written, whole):
    text, negated = written[1:-1] if written[0] == "`" else json.loads(written), operator[0] == "!"
    try:
        pattern = re.compile(text if "~" in operator else re.escape(text))
    except re.error as error:
        raise Rejected(400, f"parse error : error parsing regexp: {error}") from error
    find = pattern.fullmatch if whole else pattern.search
    return lambda value: bool(find(value)) != negated


def _time(text):
    return int(text) * (SECOND if len(text) <= 10 else 1)


def _streams(rows, categorized):
    """Unless asked to keep them apart, it mixes each line's metadata in with the labels."""
    streams = defaultdict(list)
    for at, line, labels, metadata in rows:
        extra = [{"structuredMetadata": metadata} if metadata else {}] if categorized else []
        streams[tuple(sorted((labels if categorized else labels | metadata).items()))].append(
            [str(at), line, *extra]
        )
    result = [{"stream": dict(labels), "values": streams[labels]} for labels in sorted(streams)]
    flags = {"encodingFlags": ["categorize-labels"]} if categorized else {}
    return {"resultType": "streams", **flags, "result": result, "stats": {}}
