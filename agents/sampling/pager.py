"""Reads segments of one queried log, and remembers which of its time has been read in full."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from statistics import median_low
from typing import NamedTuple

from infra.core.errors import QueryRejected, SourceUnreadable
from infra.core.redaction import SearchText
from infra.logsources.base import Budget, LogEvent, LogPage, LogQuery, QueriedLog, Window

TICK = 1e-6  # the finest time that a service can be asked for

_MIN_SEGMENT_LINES = 100  # a shorter page says too little about its moment, so the next is read with it


class PartialPage(SourceUnreadable):
    def __init__(self, reason: str) -> None:
        super().__init__(
            f"{reason}, so some lines are missing.", "Check the server, or try a shorter --since."
        )


class Segment(NamedTuple):
    """All that a query matches within `window`."""

    window: Window
    events: list[LogEvent]

    @property
    def rate(self) -> float:
        return len(self.events) / max(length(self.window), 0.001)


def length(window: Window) -> float:
    return window.end - window.start


def time_of(event: LogEvent) -> float:
    return event.at or 0.0


class Pager:
    """Whatever a request brings is kept at once, so a failure loses nothing."""

    def __init__(
        self,
        log: QueriedLog,
        window: Window,
        budget: Budget,
        containing: str = "",
        limit: int | None = None,
        *,
        tolerant: bool = False,  # reads on after a partial page, for a caller that then looks at `partial`
    ) -> None:
        self.log = log
        self.window = window
        self.budget = budget
        self.containing = containing
        self.spans: list[Window] = []
        self.segments: list[Segment] = []  # those read with nothing excluded
        self.left_out = ""
        self.whole = window  # as far as the source says
        self.partial: PartialPage | None = None
        self._tolerant = tolerant
        self._limit = limit
        self._by_time: dict[float, list[LogEvent]] = {}
        self._reverses: bool | None = None  # whether the service can read backwards, once known
        self._costs: list[tuple[int, float]] = []  # the requests and seconds that each segment took

    def events(self) -> list[LogEvent]:
        return [event for at in sorted(self._by_time) for event in self._by_time[at]]

    def whole_spans(self) -> list[Window]:
        start, end = self.whole
        spans = (Window(max(span.start, start), min(span.end, end)) for span in self.spans)
        return [span for span in spans if span.start <= span.end]

    def gaps(self, within: Window | None = None) -> list[Window]:
        start, end = within or self.window
        start, end = max(start, self.window.start), min(end, self.window.end)
        gaps = []
        for span in self.spans:
            if span.end >= start and span.start <= end:
                if span.start > start:
                    gaps.append(Window(start, span.start))
                if span.end >= end:
                    return gaps
                start = span.end
        return [*gaps, Window(start, end)] if start <= end else gaps

    @property
    def page_lines(self) -> int:
        return max((len(segment.events) for segment in self.segments), default=0) or 1

    @property
    def pages_left(self) -> float:
        """Judged by what pages have cost so far: empty ones, polls and slow answers included."""
        if not self._costs:
            return self.budget.left
        requests, seconds = zip(*self._costs, strict=True)
        by_requests = self.budget.left * len(requests) / sum(requests)
        return float(min(by_requests, self.budget.seconds_left / max(median_low(seconds), TICK)))

    def nearest(self, at: float) -> Segment:
        return min(
            reversed(self.segments), key=lambda each: max(each.window.start - at, at - each.window.end)
        )

    def page_seconds(self, at: float) -> float:
        """About how much time one page covers near `at`. Silence is crossed in growing strides."""
        near = self.nearest(at)
        return self.page_lines / near.rate if near.events else 4 * max(length(near.window), 1)

    def probe(self, start: float) -> None:
        """One page of what is unread from `start` on."""
        next(self.forwards(Window(start, self.window.end)), None)

    def forwards(self, window: Window) -> Iterator[Segment]:
        """What is unread in `window`, a page at each step."""
        while gaps := self.gaps(window):
            yield from self._pages(LogQuery(gaps[0]), self.budget)

    def backwards(self, window: Window) -> Iterator[Segment]:
        while gaps := self.gaps(window):
            start, end = gaps[-1]
            if self._reverses is not False:
                yield from self._reversed(gaps[-1])
                continue
            if self.segments:
                start = max(start, end - max(0.9 * self.page_seconds(end), 0.001))
            yield from self._pages(LogQuery(Window(start, end)), self.budget)

    def without(self, phrases: tuple[str, ...], start: float, budget: Budget) -> Segment:
        """One page of the lines that have none of `phrases`. Its time does not count as read."""
        return next(self._pages(LogQuery(Window(start, self.window.end), excluding=phrases), budget))

    def _reversed(self, window: Window) -> Iterator[Segment]:
        try:
            for segment in self._pages(LogQuery(window, newest_first=True), self.budget):
                if self._reverses is False:
                    return
                yield segment
        except QueryRejected:
            self._reverses = False

    def _pages(self, query: LogQuery, budget: Budget) -> Iterator[Segment]:
        query = replace(query, containing=SearchText(self.containing).literal, limit=self._limit)
        served: dict[float, list[LogEvent]] = defaultdict(list)
        fresh: list[LogEvent] = []
        left = query.window
        spent, began = budget.spent, time.monotonic()
        while True:
            page = self.log.fetch(query, budget)
            self.left_out, self.whole = page.left_out, page.whole or self.window
            fresh += page.events
            if query.newest_first and self._reverses is None and len(fresh) > 1:
                # Emulators ignore the order, and lines of a single moment do not show which it is.
                self._reverses = time_of(fresh[0]) > time_of(fresh[-1])
                if fresh[0].at == fresh[-1].at:
                    return
            newest_first = query.newest_first and self._reverses is not False
            self._keep(page.events, served, newest_first)
            self._check_whole(page, query)
            done = left if page.cursor is None else _covered(left, fresh, newest_first)
            if done and not query.excluding:
                self._mark(done)
            if done and (
                page.cursor is None
                or len(fresh) >= min(_MIN_SEGMENT_LINES, self._limit or _MIN_SEGMENT_LINES)
            ):
                segment = Segment(done, sorted(fresh, key=time_of))
                if not query.excluding:
                    self.segments.append(segment)
                    self._costs.append((max(1, budget.spent - spent), time.monotonic() - began))
                yield segment
                left = Window(left.start, done.start) if newest_first else Window(done.end, left.end)
                fresh, spent, began = [], budget.spent, time.monotonic()
            if page.cursor is None:
                return
            query = replace(query, cursor=page.cursor)

    def _check_whole(self, page: LogPage, query: LogQuery) -> None:
        if page.partial:
            if query.excluding or not self._tolerant:
                raise PartialPage(page.partial)
            self.partial = PartialPage(page.partial)

    def _keep(self, events: list[LogEvent], served: dict[float, list[LogEvent]], newest_first: bool) -> None:
        """Queries overlap, and equal lines may share a time: keep as many as any one query gave."""
        for event in events:
            served[time_of(event)].append(event)
        for at in {time_of(event) for event in events}:
            if self.window.start <= at <= self.window.end:
                new = served[at][::-1] if newest_first else served[at][:]
                old = self._by_time.get(at)
                self._by_time[at] = _union(old, new) if old else new

    def _mark(self, done: Window) -> None:
        apart = [span for span in self.spans if span.end < done.start or span.start > done.end]
        joined = [done, *(span for span in self.spans if span not in apart)]
        whole = Window(min(span.start for span in joined), max(span.end for span in joined))
        self.spans = sorted([*apart, whole])


def _covered(window: Window, events: list[LogEvent], newest_first: bool) -> Window | None:
    """The part of `window` that an unfinished query has covered. More lines may share its last time."""
    if not events or events[0].at == events[-1].at:
        return None
    last = time_of(events[-1])
    if newest_first:
        return Window(max(last + TICK, window.start), window.end) if last + TICK < window.end else None
    return Window(window.start, min(last - TICK, window.end)) if last - TICK > window.start else None


def _union(one: list[LogEvent], other: list[LogEvent]) -> list[LogEvent]:
    longer, shorter = (one, other) if len(one) >= len(other) else (other, one)
    return [*longer, *(Counter(shorter) - Counter(longer)).elements()]
