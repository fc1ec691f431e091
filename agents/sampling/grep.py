"""Find and count the events that hold some text. A count is exact, or says what it left out."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import orjson

from agents.parsing.batch import Batch
from agents.parsing.fields import fields_of
from agents.parsing.reader import LogReader, time_at
from agents.parsing.severity import severity_of
from agents.parsing.tracebacks import CONTEXT_LINES, Part, opens_traceback, part_of
from agents.sampling.pager import Pager
from infra.core.errors import OverBudget, SourceError
from infra.core.redaction import MASK, SearchText, redact, redact_secrets
from infra.logsources.base import (
    Budget,
    CountedLog,
    IndexedLog,
    LogEvent,
    LogSource,
    MatchCounts,
    QueriedLog,
    StreamedLog,
    ValueCounts,
    Window,
)

REQUESTS = 12  # for each source, and a count may take five more
SECONDS = 60  # for all of them
MOST_VALUES = 5000  # of a field; each is masked, which is slow
OTHER_VALUES = "(other values)"

_COUNT_REQUESTS = 5
_VALUE_CHARS = 200
_THREADS = 8
_NAMING_EVENTS = 200  # looked at to learn a field's whole name
_NARROWER = "Try a shorter --since, or more text."
_LOOSE = "counted these words in a row, whatever is between them. A shorter --since is exact."


class Match(NamedTuple):
    service: str
    at: float | None
    text: str  # masked; a traceback is one event


@dataclass
class Matches:
    total: int = 0
    events: list[Match] = field(default_factory=list)  # the first ones, oldest first
    by_time: Counter[int] = field(default_factory=Counter)  # by the second, or by a service's own bins
    by_service: Counter[str] = field(default_factory=Counter)
    by_value: Counter[str] = field(default_factory=Counter)
    fields: set[str] = field(default_factory=set)  # seen in events that lack the one asked for
    read: int = 0  # of `total`, those that `by_value` covers
    bin_seconds: int = 1  # the coarsest in `by_time`
    counted_until: float = math.inf  # later matches may be missing from `by_time`
    left_out: list[str] = field(default_factory=list)  # why `total` may be too low
    loose: bool = False  # `total` may be too high
    notes: list[str] = field(default_factory=list)
    searched: bool = False  # at least one source answered

    @property
    def is_exact(self) -> bool:
        return not (self.left_out or self.loose)


def grep(
    services: Mapping[str, Sequence[LogSource]], window: Window | None, text: str, *, limit: int, by: str = ""
) -> Matches:
    """`text` is plain, in any case. A source that fails is reported in `left_out`."""
    deadline = Budget(REQUESTS + _COUNT_REQUESTS, SECONDS)

    def search(pair: tuple[str, LogSource]) -> Matches:
        budget = Budget(deadline.requests, deadline.seconds_left)
        return _Search(pair[0], text, limit, by).run(pair[1], window, budget)

    pairs = [(service, source) for service, sources in services.items() for source in sources]
    if len(pairs) == 1:  # in this thread, where Ctrl-C and a job's timeout reach it
        return _merged([search(pairs[0])], limit)
    with ThreadPoolExecutor(_THREADS) as pool:
        return _merged(list(pool.map(search, pairs)), limit)


def field_named(name: str, fields: Mapping[str, str]) -> str | None:
    """As written; or else in any case, or by the last part of a nested name."""
    if name in fields:
        return name
    name = name.lower()
    return next((each for each in fields if f".{each.lower()}".endswith(f".{name}")), None)


def masked_value(line: str, name: str) -> str:
    """Masked in its line, since only the field's name may show that it is a secret."""
    return redact(fields_of(redact(line)).get(name, MASK))[:_VALUE_CHARS]


class _Search:
    """Of one source."""

    def __init__(self, service: str, text: str, limit: int, by: str) -> None:
        self._service, self._text, self._limit, self._by = service, text, limit, by
        self._wanted = SearchText(text)
        self._masked_values: dict[str, str] = {}
        self._found = Matches()
        self._counts: MatchCounts | None = None
        self._values: ValueCounts | None = None

    def run(self, source: LogSource, window: Window | None, budget: Budget) -> Matches:
        found = self._found
        try:
            if not isinstance(source, QueriedLog):
                self._scan(source, window)
            elif window is None:
                raise ValueError("a queried log needs a window")
            else:
                self._query(source, window, budget)
            found.searched = True
        except SourceError as error:
            found.left_out.append(redact(f"{source.name}: {error}"))
        found.searched |= found.total > 0
        found.by_service[self._service] = found.total
        return found

    def _scan(self, log: StreamedLog, window: Window | None) -> None:
        reader, lines, unfinished = LogReader(log, window), 0, False
        for batch in reader:
            lines += len(batch.lines)
            end = 0
            for start, end in _matching_events(batch, self._wanted):
                event = batch.event(start, time_at(batch, start) if reader.timed else None)
                if start == 0 and unfinished and part_of(event.text) is not Part.MESSAGE:
                    continue  # the rest of the last batch's traceback
                rest = (batch.event(index, None).text for index in range(start + 1, end))
                self._add(event._replace(text="\n".join([event.text, *rest])))
            unfinished = end == len(batch.lines)
        if not lines:
            when = " in that time" if reader.lines_outside_window else ""
            self._found.notes.append(redact(f"{log.name} has no lines{when}."))
        elif window and not reader.timed:
            self._found.notes.append(redact(f"{log.name} has no times, so I searched all of it."))

    def _query(self, log: QueriedLog, window: Window, budget: Budget) -> None:
        found, pager = self._found, Pager(log, window, budget.part(REQUESTS, 2 / 3), self._text)
        try:
            self._page_or_count(pager, budget)
        finally:
            for event in pager.events():
                if self._wanted.is_in(event.text):
                    self._add(event)
            if counted_until := next((gap.start for gap in pager.gaps()), None):
                found.counted_until = counted_until
        if (counts := self._counts) and sum(counts.matches.values()) >= found.total:
            found.by_time = Counter({int(at): count for at, count in counts.matches.items()})
            found.total, found.bin_seconds = found.by_time.total(), counts.bin_seconds
            found.counted_until, found.loose = math.inf, counts.loose
            found.notes += [redact(f"{log.name} {_LOOSE}")] * counts.loose
        elif pager.gaps():
            found.left_out.append(redact(f"{log.name} was too large to search to the end. {_NARROWER}"))
            return
        if pager.left_out:
            found.left_out.append(redact(f"{log.name}: {pager.left_out}"))
        if self._by and not (found.by_value or self._counts):  # a shipper's fields are not in the text
            self._values = self._count_by(pager, budget)
        self._take_values()

    def _page_or_count(self, pager: Pager, budget: Budget) -> None:
        """Fetch the matches, unless they are too many and the service can count them instead."""
        has_asked = False
        try:
            for _ in pager.forwards(pager.window):
                if not has_asked and _is_too_many(pager, self._limit):
                    has_asked, self._counts = True, self._count(pager, budget)
                    self._values = self._count_by(pager, budget) if self._by and self._counts else None
                    if self._counts and (self._values or not self._by):
                        return
        except OverBudget:
            if not has_asked and (counts := self._count(pager, budget)):
                self._counts, self._values = counts, self._count_by(pager, budget) if self._by else None

    def _agrees(self, pager: Pager) -> bool:
        """Whether the service matches as we do. It also sees secrets, which a count would give away."""
        served = pager.events()
        return bool(served) and all(self._wanted.is_in(event.text) for event in served)

    def _count(self, pager: Pager, budget: Budget) -> MatchCounts | None:
        if not (isinstance(pager.log, CountedLog) and self._agrees(pager)):
            return None
        return pager.log.count(pager.window, [self._text], 0, budget.part(_COUNT_REQUESTS))

    def _count_by(self, pager: Pager, budget: Budget) -> ValueCounts | None:
        if not (isinstance(pager.log, IndexedLog) and self._agrees(pager)):
            return None
        names = (field_named(self._by, fields_of(_head(each))) for each in pager.events()[:_NAMING_EVENTS])
        return pager.log.count_by(pager.window, self._text, next(filter(None, names), self._by), budget)

    def _take_values(self) -> None:
        """The service's counts by value, if they bear out those of the events that were read."""
        found, values = self._found, Counter[str]()
        if self._values:
            name = self._values.field
            for value, count in self._values.matches.items():
                values[masked_value(orjson.dumps({name: value}).decode(), name)] += count
        elif self._by.lower() == "service" and found.by_value == {self._service: found.read}:
            values[self._service] = found.total
        if values and found.by_value <= values and values.total() <= found.total:
            found.by_value, found.read = values, found.total

    def _add(self, event: LogEvent) -> None:
        found = self._found
        found.total += 1
        found.read += 1
        if event.at is not None:
            found.by_time[int(event.at)] += 1
        if self._by and (value := self._value(event)) is not None:
            found.by_value[value] += 1
        found.events.append(Match(self._service, event.at, event.text))
        if len(found.events) > 4 * self._limit:
            found.events = _first(found.events, self._limit)

    def _value(self, event: LogEvent) -> str | None:
        fields = fields_of(head := _head(event))
        if (name := field_named(self._by, fields)) is None:
            if len(self._found.fields) < 100:
                self._found.fields.update(fields)
            known = {"service": self._service, "stream": event.stream, "level": event.level}
            return known.get(self._by.lower()) or None
        if (value := fields[name]) not in self._masked_values:
            if len(self._masked_values) >= MOST_VALUES:
                return OTHER_VALUES
            self._masked_values[value] = masked_value(head, name)
        return self._masked_values[value]


def _head(event: LogEvent) -> str:
    return event.text if event.text.startswith("{") else event.text.partition("\n")[0]


def _is_too_many(pager: Pager, limit: int) -> bool:
    unread = sum(gap.end - gap.start for gap in pager.gaps())
    return len(pager.events()) >= limit and unread / pager.page_seconds(pager.window.end) > pager.pages_left


def _matching_events(batch: Batch, wanted: SearchText) -> Iterator[tuple[int, int]]:
    """Where each starts and ends. Only the lines near a match are parsed."""
    whole = batch.joined().decode(errors="replace")
    if not wanted.may_be_in(whole):
        return
    if "PRIVATE KEY" in whole:  # its lines are masked only when they are seen together
        batch.lines = redact_secrets(whole).encode().split(b"\n")[: len(batch.lines)]
    lines = [line.decode(errors="replace") for line in batch.lines]
    continues, end = _continuation_test(batch), 0
    for index, (above, line) in enumerate(pairwise(["", *lines])):
        if index >= end and wanted.is_in(line, above):
            start, floor, end = index, end, index + 1
            while start > floor and continues(start):
                start -= 1
            while end < len(lines) and continues(end):
                end += 1
            yield start, end


def _continuation_test(batch: Batch) -> Callable[[int], bool]:
    """Whether the line at an index belongs to the event above it."""

    @cache
    def line(index: int) -> LogEvent:
        return batch.event(index, None)

    @cache
    def part(index: int) -> Part:
        above = [line(each).text for each in range(max(index - CONTEXT_LINES, 0), index)]
        return part_of(line(index).text, above)

    def continues(index: int) -> bool:
        this, above = line(index), line(index - 1)
        if batch.records and batch.records[index] is batch.records[index - 1]:
            return True
        if this.stream != above.stream or part(index) is Part.MESSAGE:
            return False
        if part(index) is not Part.RAISED and not opens_traceback(this.text):
            return True
        if part(index - 1) in (Part.FRAME, Part.DETAIL):
            starts_anew = part(index - 1) is Part.FRAME and above.text.lstrip().startswith("at ")
            return not starts_anew or "cause" in this.text[:40].lower()
        # An error heads the traceback under it. A routine line only happened to come before it.
        has_frames = opens_traceback(this.text) or (
            index + 1 < len(batch.lines) and part(index + 1) is Part.FRAME
        )
        return has_frames and part(index - 1) is Part.MESSAGE and bool(severity_of(above.text, above.level))

    return continues


def _first(events: list[Match], limit: int) -> list[Match]:
    return sorted(events, key=lambda each: math.inf if each.at is None else each.at)[:limit]


def _merged(parts: list[Matches], limit: int) -> Matches:
    whole = Matches()
    for part in parts:
        whole.total += part.total
        whole.read += part.read
        whole.events += part.events
        whole.by_time.update(part.by_time)
        whole.by_service.update(part.by_service)
        whole.by_value.update(part.by_value)
        whole.fields |= part.fields
        whole.bin_seconds = max(whole.bin_seconds, part.bin_seconds)
        whole.counted_until = min(whole.counted_until, part.counted_until)
        whole.left_out += part.left_out
        whole.notes += part.notes
        whole.loose |= part.loose
        whole.searched |= part.searched
    whole.events = [each._replace(text=redact(each.text)) for each in _first(whole.events, limit)]
    whole.fields = {name for name in whole.fields if redact(name) == name}
    return whole
