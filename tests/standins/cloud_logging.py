"""Cloud Logging's `entries.list`, with its quota, paging and query language.

with CloudLogging() as cloud:
    cloud.add([(epoch_seconds, "a line"), ...], service="checkout")
    ...  # GEMMA_SRE_GCP_ENDPOINT=cloud.url, GOOGLE_CLOUD_PROJECT=cloud.project,
    ...  # and the source gcp:resource.labels.service_name="checkout"
"""

import operator
import re
from datetime import UTC, datetime, timedelta

from tests.standins.log_service import LogService, Rejected, Table
from tests.standins.wire import Reply

EPOCH = datetime.fromtimestamp(0, UTC)
SEVERITIES = ["DEFAULT", "DEBUG", "INFO", "NOTICE", "WARNING", "ERROR", "CRITICAL", "ALERT", "EMERGENCY"]
STATUSES = {
    400: "INVALID_ARGUMENT",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
    503: "UNAVAILABLE",
}
FAULTS = {
    "denied": (403, "Permission denied for all log views"),
    "throttled": (429, "Quota exceeded for quota metric 'Read requests' of service 'logging.googleapis.com'"),
    "broken": (503, "The service is currently unavailable."),
}
FIELDS = {"resource", "labels", "logName", "severity", "timestamp", "textPayload", "jsonPayload"}
FIELDS |= {"protoPayload", "httpRequest"}
# An absent field of LogEntry is compared as its default. An absent label or field of a payload never matches.
DEFAULTS = {"textPayload": "", "logName": "", "httpRequest.status": 0}
DEFAULTS |= {f"httpRequest.{name}": "" for name in ("requestMethod", "requestUrl", "userAgent", "remoteIp")}
COMPARISONS = {
    "=": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    ":": operator.contains,
}
TOKEN = re.compile(r'\s+|--[^\n]*|("(?:[^"\\\x00-\x1f]|\\["\\])*"|[()]|[<>!]=|[=<>:]|[\w./-]+)')


class CloudLogging(LogService):
    def __init__(self, project="my-project"):
        super().__init__()
        self.project = project
        self.table = Table()
        self.requests_a_minute = 60  # None for no quota

    def add(self, events, service="checkout", instance="00a1", **fields):
        """An event is (time, text), or (time, a dict of fields such as jsonPayload or httpRequest)."""
        common = {
            "logName": f"projects/{self.project}/logs/run.googleapis.com%2Fstdout",
            "resource": {"type": "cloud_run_revision", "labels": {"service_name": service}},
            "labels": {"instanceId": instance},
        } | fields
        shared = common, searchable(common)
        self.table.add((round(at * 1e6), payload, shared) for at, payload in events)

    def filters(self):
        return [call.json()["filter"] for call in self.calls]

    def answer(self, call):
        try:
            if (call.method, call.path) != ("POST", "/v2/entries:list"):
                raise Rejected(404, f"No method at {call.path}")
            if fault := self.fault():
                raise Rejected(*FAULTS[fault])
            if self.requests_a_minute and self.over_quota("read", self.requests_a_minute, 60):
                raise Rejected(*FAULTS["throttled"])
            return Reply(self._list(call.json()))
        except Rejected as error:
            body = {"code": error.code, "message": error.message, "status": STATUSES[error.code]}
            return Reply({"error": body}, error.code)

    def _list(self, asked):
        if asked.get("resourceNames") != [f"projects/{self.project}"]:
            raise Rejected(404, f"{asked.get('resourceNames')} does not exist")
        token, size = asked.pop("pageToken", None), asked.pop("pageSize", 50)
        order = asked.get("orderBy", "timestamp asc")
        if not 0 < size <= 1000 or order not in ("timestamp asc", "timestamp desc"):
            raise Rejected(400, "page_size must be between 0 and 1000, and order_by a direction of timestamp")
        query = Filter(asked.get("filter", ""), self.exclusions)
        places = self.table.between(query.start, query.end, order.endswith("desc"))
        if token and (places := self.rest_after(token, asked)) is None:
            raise Rejected(400, "page_token doesn't match arguments from the request")
        if self.page_is_empty(token):
            return {"nextPageToken": self.token_for(asked, places)}
        entries = []
        for done, place in enumerate(places):
            if query.matches(row := self.table.rows[place]):
                if len(entries) == size:
                    return {"entries": entries, "nextPageToken": self.token_for(asked, places[done:])}
                stamp = (EPOCH + timedelta(microseconds=row[0])).strftime("%Y-%m-%dT%H:%M:%S.%f123Z")
                entries.append(entry_of(row) | {"timestamp": stamp, "insertId": str(place)})
        return {"entries": entries} if entries else {}


def entry_of(row):
    _, payload, (common, _) = row
    return common | ({"textPayload": payload} if isinstance(payload, str) else payload)


def searchable(value):
    """A bare string in a filter is looked for in every value, in any case; never in a field's name."""
    return "\n".join(map(searchable, value.values())) if isinstance(value, dict) else str(value).lower()


class Filter:
    """NOT binds tightest, then OR, then AND, which may be left out."""

    def __init__(self, text, exclusions):
        if len(text) > 20_000 or TOKEN.sub("", text):
            raise Rejected(400, "Unparseable filter: too long, or an unrecognized token")
        self.start, self.end = 0, 1 << 62
        self._tokens = [token for token in TOKEN.findall(text) if token]
        self._exclusions = exclusions
        self._unwanted = []
        self._test = self._all(top=True)
        if self._tokens:
            raise Rejected(400, "Unparseable filter: syntax error at ')'")

    def matches(self, row):
        if self._unwanted and any(map((searchable(row[1]) + row[2][1]).__contains__, self._unwanted)):
            return False
        return self._test(row)

    def _peek(self, ahead=0):
        return self._tokens[ahead] if len(self._tokens) > ahead else None

    def _take(self, expected=None):
        if not self._tokens or (expected and self._tokens[0] != expected):
            raise Rejected(400, "Unparseable filter: syntax error at the end of input")
        return self._tokens.pop(0)

    def _all(self, top=False):
        tests = []
        while self._peek() not in (None, ")"):
            if not (top and (self._bounds_time() or self._excludes())):
                tests.append(self._any())
            if self._peek() == "AND" and self._peek(1) not in (None, ")"):
                self._take()
        return lambda row: all(test(row) for test in tests)

    def _bounds_time(self):
        """Outermost bounds and exclusions are applied apart from the rest, for speed."""
        if self._peek() != "timestamp" or self._peek(1) not in (">=", "<", "<="):
            return False
        _, sign, stamp = self._take(), self._take(), self._value()
        at = (datetime.fromisoformat(stamp) - EPOCH) // timedelta(microseconds=1)
        if sign == ">=":
            self.start = max(self.start, at)
        else:
            self.end = min(self.end, at - 1)  # every entry is some nanoseconds past its microsecond
        return True

    def _excludes(self):
        if self._peek() != "NOT" or not (self._peek(1) or "").startswith('"') or self._peek(2) == "OR":
            return False
        if self._exclusions == "rejected":
            raise Rejected(400, "Unparseable filter: NOT")
        _, phrase = self._take(), self._value().lower()
        self._unwanted += {"obeyed": [phrase], "ignored": [], "match nothing": [""]}[self._exclusions]
        return True

    def _any(self):
        tests = [self._term()]
        while self._peek() == "OR":
            self._take()
            tests.append(self._term())
        return tests[0] if len(tests) == 1 else lambda row: any(test(row) for test in tests)

    def _term(self):
        if self._peek() == "NOT":
            self._take()
            test = self._term()
            return lambda row: not test(row)
        if self._peek() == "(":
            _, test, _ = self._take(), self._all(), self._take(")")
            return test
        if self._peek() == "log_id":
            _, _, name, _ = self._take(), self._take("("), self._value(), self._take(")")
            return lambda row: entry_of(row)["logName"].endswith("/logs/" + name.replace("/", "%2F"))
        if self._peek(1) in COMPARISONS:
            return comparison(self._take().split("."), COMPARISONS[self._take()], self._value())
        text = self._value().lower()
        return lambda row: text in searchable(row[1]) or text in row[2][1]

    def _value(self):
        token = self._take()
        if token in ("(", ")", "AND", "OR", *COMPARISONS):
            raise Rejected(400, f"Unparseable filter: syntax error at '{token}'")
        return re.sub(r"\\(.)", r"\1", token[1:-1]) if token.startswith('"') else token


def comparison(path, compare, wanted):
    if path[0] not in FIELDS:
        raise Rejected(400, f"Field not found: '{path[0]}'")

    def test(row):
        value = entry_of(row)
        if path == ["severity"]:
            return compare(
                SEVERITIES.index(value.get("severity", "DEFAULT")), SEVERITIES.index(wanted.upper())
            )
        for name in path:
            value = value.get(name) if isinstance(value, dict) else None
        if value is None and (value := DEFAULTS.get(".".join(path))) is None:
            return False
        return (
            compare(value, int(wanted))
            if isinstance(value, int)
            else compare(searchable(value), wanted.lower())
        )

    return test
