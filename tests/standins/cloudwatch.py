"""CloudWatch Logs: FilterLogEvents and Logs Insights, with their limits.

with CloudWatch() as cloud:
    cloud.add("/ecs/checkout", [(epoch_seconds, "a line"), ...])
    ...  # point AWS_ENDPOINT_URL, or AWS_ENDPOINT_URL_CLOUDWATCH_LOGS, at cloud.url
"""

import re
from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import islice

from tests.standins.log_service import LogService, Rejected, Table
from tests.standins.wire import Reply

PAGE_BYTES = 1 << 20
EVENT_OVERHEAD = 26
MOST_EVENTS = 10_000
FAULTS = {
    "denied": ("AccessDeniedException", "User is not authorized to perform this operation"),
    "throttled": ("ThrottlingException", "Rate exceeded"),
    "broken": ("ServiceUnavailableException", "The service cannot complete the request."),
}
TERM = re.compile(r' *([-?]?)(?:"([^"\\]+)"|(\w+))(?= |$)')
PATTERN_REGEX = re.compile(r"[A-Za-z0-9:_#=@/;,^$?\[\]{}|\\*+.-]+")
COMMAND = re.compile(
    r" *(?:fields (?P<fields>@\w+(?:, @\w+)*)"
    r'|filter @message (?P<negated>not )?like (?:"(?P<phrase>[^"\\]*)"|/(?P<regex>(?:[^/\\]|\\.)+)/)'
    r"|sort @timestamp (?P<order>asc|desc)|limit (?P<limit>\d+)"
    r"|stats count\(\*\) as (?P<count>\w+) by (?P<bin>bin\((?P<size>\d+)(?P<unit>[smh])\))) *(?:\||$)"
)


@dataclass
class Group:
    infrequent_access: bool = False
    created: float = 0
    table: Table = field(default_factory=Table)


@dataclass
class Query:
    text: str
    rows: list
    statistics: dict
    polls_left: int
    status: str = "Running"


class CloudWatch(LogService):
    def __init__(self):
        super().__init__()
        self.groups = {}
        self.queries = []
        self.requests_a_second = 5  # as in the smallest regions; None for no quota
        self.page_bytes = PAGE_BYTES
        self.reverses = True  # emulators ignore startFromHead
        self.running_polls = 1  # answers of "Running", with partial rows, before "Complete"
        self.bytes_a_line = None  # to make a scan seem larger than it is

    def add(self, group, events=(), stream="app/1", **settings):
        """`settings` are those of Group, for a group that is new."""
        table = self.groups.setdefault(group, Group(**settings)).table
        table.add((int(at * 1000), text, stream) for at, text in events)

    def asked(self, operation):
        return [call.json() for call in self.calls if call.headers["X-Amz-Target"].endswith(f".{operation}")]

    def answer(self, call):
        operation = call.headers.get("X-Amz-Target", "").partition(".")[2]
        operations = {
            "DescribeLogGroups": self._describe,
            "FilterLogEvents": self._filter,
            "StartQuery": self._start,
            "GetQueryResults": self._results,
            "StopQuery": self._stop,
        }
        try:
            if (
                "/logs/aws4_request" not in call.headers.get("Authorization", "")
                or operation not in operations
            ):
                raise Rejected("UnknownOperationException", f"{operation} is unsigned or unknown")
            if fault := self.fault():
                raise Rejected(*FAULTS[fault])
            if self.requests_a_second and self.over_quota(operation, self.requests_a_second, 1):
                raise Rejected(*FAULTS["throttled"])
            return Reply(operations[operation](call.json()))
        except Rejected as error:
            status = 503 if error.code == "ServiceUnavailableException" else 400
            return Reply({"__type": error.code, "message": error.message}, status)

    def _group(self, name, identifier):
        if bool(name) == bool(identifier) or not re.fullmatch(r"[\w./#-]{1,512}|", name or ""):
            raise Rejected("InvalidParameterException", "Give one valid logGroupName or logGroupIdentifier.")
        if group := self.groups.get(name or identifier.rpartition(":log-group:")[2]):
            return group
        raise Rejected("ResourceNotFoundException", "The specified log group does not exist.")

    def _describe(self, asked):
        start, names = int(asked.get("nextToken", 0)), sorted(self.groups)
        page = {"logGroups": [{"logGroupName": name} for name in names[start : start + 50]]}
        return page | ({"nextToken": str(start + 50)} if names[start + 50 :] else {})

    def _filter(self, asked):
        group = self._group(asked.get("logGroupName"), asked.get("logGroupIdentifier"))
        if group.infrequent_access:
            raise Rejected(
                "ValidationException", "This operation is only supported on the Standard log class."
            )
        token, limit = asked.pop("nextToken", None), asked.get("limit", MOST_EVENTS)
        start, end = asked.get("startTime", 0), asked.get("endTime", 1 << 62)
        newest_first = self.reverses and asked.get("startFromHead") is False
        if limit > MOST_EVENTS or end < start or (newest_first and start < 1_704_067_200_000):
            raise Rejected("InvalidParameterException", "The limit or the times are out of range.")
        matches = self._matcher(asked.get("filterPattern", ""))
        places = self.rest_after(token, asked) if token else group.table.between(start, end, newest_first)
        if places is None:
            raise Rejected("InvalidParameterException", "The specified nextToken is invalid.")
        if self.page_is_empty(token):
            return {"events": [], "nextToken": self.token_for(asked, places)}
        events, room = [], self.page_bytes
        for done, place in enumerate(places):
            at, text, stream = group.table.rows[place]
            if matches(text):
                room -= len(text.encode()) + EVENT_OVERHEAD
                if len(events) == limit or (events and room < 0):
                    return {"events": events, "nextToken": self.token_for(asked, places[done:])}
                events.append(
                    {"timestamp": at, "message": text, "logStreamName": stream, "eventId": str(place)}
                )
        return {"events": events}

    def _matcher(self, pattern):
        invalid = Rejected("InvalidParameterException", "Invalid filter pattern")
        if len(pattern) > 1024:
            raise invalid
        if pattern.startswith("%"):
            if not (pattern.endswith("%") and PATTERN_REGEX.fullmatch(pattern[1:-1])):
                raise invalid
            return re.compile(pattern[1:-1]).search
        if TERM.sub("", pattern).strip():
            raise invalid
        terms = [(sign, phrase or word) for sign, phrase, word in TERM.findall(pattern)]
        wanted, unwanted, any_of = ([text for sign, text in terms if sign == each] for each in ("", "-", "?"))
        if unwanted and self.exclusions == "rejected":
            raise invalid
        if unwanted and self.exclusions != "obeyed":
            return lambda _: self.exclusions == "ignored"
        if any_of and not wanted and not unwanted:
            return lambda text: any(map(text.__contains__, any_of))
        return lambda text: not any(map(text.__contains__, unwanted)) and all(map(text.__contains__, wanted))

    def _start(self, asked):
        group = self._group(asked.get("logGroupName"), next(iter(asked.get("logGroupIdentifiers", [])), None))
        start, end, text = asked["startTime"], asked["endTime"], asked["queryString"]
        if len(text) > 10_000 or not start <= end < 1e11:
            raise Rejected(
                "InvalidParameterException", "The query is too long, or its times are not seconds."
            )
        if end < group.created:
            raise Rejected(
                "MalformedQueryException",
                "Query's end date and time is either before the log groups creation time or exceeds the log "
                "groups log retention settings",
            )
        if COMMAND.sub("", text):
            raise Rejected("MalformedQueryException", f"unexpected symbol found {COMMAND.sub('', text)}")
        places = group.table.between(start * 1000, end * 1000 + 999)
        scanned = group.table.rows[places.start : places.stop]
        size = len(scanned) * self.bytes_a_line if self.bytes_a_line else sum(len(row[1]) for row in scanned)
        statistics = {"recordsScanned": float(len(scanned)), "bytesScanned": float(size)}
        rows = run_insights(list(COMMAND.finditer(text)), scanned, asked.get("limit", MOST_EVENTS))
        self.queries.append(Query(text, rows, statistics, self.running_polls))
        return {"queryId": str(len(self.queries) - 1)}

    def _results(self, asked):
        query = self.queries[int(asked["queryId"])]
        if query.status == "Running" and not query.polls_left:
            query.status = "Complete"
        query.polls_left -= 1
        rows = query.rows if query.status == "Complete" else query.rows[: len(query.rows) // 2]
        results = [[{"field": name, "value": value} for name, value in row.items()] for row in rows]
        return {"status": query.status, "results": results, "statistics": query.statistics}

    def _stop(self, asked):
        query = self.queries[int(asked["queryId"])]
        if query.status != "Running":
            raise Rejected("InvalidParameterException", "Query is already ended.")
        query.status = "Cancelled"
        return {"success": True}


def run_insights(commands, rows, limit):
    def option(name):
        return next((command for command in commands if command[name]), None)

    if not option("order") or option("order")["order"] == "desc":
        rows = rows[::-1]
    unwanted = [command["phrase"] for command in commands if command["negated"] and command["phrase"]]
    rows = (row for row in rows if not any(map(row[1].__contains__, unwanted))) if unwanted else rows
    for command in commands:
        if command["regex"] or (command["phrase"] and not command["negated"]):
            rows = _liked(rows, command["regex"] or re.escape(command["phrase"]), not command["negated"])
    limit = min(limit, MOST_EVENTS, int(option("limit")["limit"]) if option("limit") else limit)
    if stats := option("count"):
        size = int(stats["size"])
        step = (
            min(size, 24 if stats["unit"] == "h" else 60) * {"s": 1, "m": 60, "h": 3600}[stats["unit"]] * 1000
        )
        counts = Counter(row[0] // step * step for row in rows)
        return [{stats["bin"]: _stamp(at), stats["count"]: str(count)} for at, count in counts.items()][
            :limit
        ]
    names = option("fields")["fields"].split(", ") if option("fields") else ["@timestamp", "@message"]
    whole = ({"@timestamp": _stamp(at), "@message": text, "@logStream": stream} for at, text, stream in rows)
    return [{name: row[name] for name in names} | {"@ptr": "x"} for row in islice(whole, limit)]


def _liked(rows, regex, wanted):
    if regex.startswith("(?i)") and regex == regex.lower():  # the same, several times as fast
        search = re.compile(regex[4:]).search
        return (row for row in rows if bool(search(row[1].lower())) == wanted)
    search = re.compile(regex).search
    return (row for row in rows if bool(search(row[1])) == wanted)


def _stamp(milliseconds):
    moment = datetime.fromtimestamp(milliseconds // 1000, UTC)
    return f"{moment:%Y-%m-%d %H:%M:%S}.{milliseconds % 1000:03d}"
