"""Small, read-only looks at the logs, for questions that the evidence does not answer."""

import itertools
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from agents.parsing.batch import Batch
from agents.parsing.reader import LogReader, events, time_at
from agents.sampling.pager import TICK, Pager, time_of
from infra.core.errors import OverBudget, SourceError, SourceUnreadable
from infra.core.evidence import Finding
from infra.core.redaction import MASK, SearchText, redact, unmasked_parts
from infra.logsources.base import Budget, LogEvent, LogSource, QueriedLog, StreamedLog, Window

REQUESTS = 12  # for one look-up
SECONDS = 25
LINE_CHARS = 500

_FEWEST_REQUESTS = 4  # for each source, however many there are
_PAGE_LINES = 200
_AROUND_SECONDS = 900
_TIME_ERROR = 2.5  # in a large file, a finding's time may be that of a line nearby


@dataclass
class SearchResult:
    """With no `lines` and no `failures`, there truly was nothing."""

    lines: list[LogEvent] = field(default_factory=list)  # oldest first
    more: bool = False  # other lines were left out
    failures: list[str] = field(default_factory=list)  # for each source not read to the end: why, and the fix


def search(sources: Sequence[LogSource], window: Window | None, text: str, limit: int) -> SearchResult:
    """The first `limit` lines that hold `text`, in any case, redacted."""
    lookup, wanted = SearchResult(), SearchText(text)
    found: list[LogEvent] = []
    for source in sources:
        lines = _containing(source, window, text, max(_FEWEST_REQUESTS, REQUESTS // len(sources)))
        matches = (_masked(line) for line in lines if wanted.is_in(line.text))
        try:
            for line in itertools.islice(matches, limit + 1):
                found.append(_shortened(line, line.text.casefold().find(text.casefold())))
        except SourceError as error:
            lookup.failures.append(redact(f"{source.name}: {error}"))
    lookup.lines, lookup.more = sorted(found, key=time_of)[:limit], len(found) > limit
    return lookup


def around(sources: Sequence[LogSource], finding: Finding, limit: int) -> SearchResult:
    """`limit` redacted lines, of every level, about where `finding` was first seen. Most come before it."""
    source = next((each for each in sources if redact(each.name) == finding.source), None)
    if source is None:
        return SearchResult(
            failures=[f"{finding.source or 'The log'} of {finding.id} can no longer be read."]
        )
    lookup = SearchResult()
    at = finding.first_seen.timestamp() if finding.first_seen else None
    lines = _near(source, at, limit, lookup.failures)
    chosen = _centred(lines, max(unmasked_parts(finding.headline), key=len).strip(" …")[:80], at, limit)
    # Redacted together, as a private key spans lines.
    together = redact("\n".join(line.text for line in chosen))
    for line in map(_masked, chosen):
        pieces = (piece if piece in together else MASK for piece in line.text.split("\n"))
        lookup.lines.append(_shortened(line._replace(text="\n".join(pieces))))
    return lookup


def latest(sources: Sequence[LogSource], window: Window, limit: int, containing: str = "") -> SearchResult:
    """The newest `limit` lines of every level, to be counted. They are not redacted."""
    lookup = SearchResult()
    found: list[LogEvent] = []
    for source in sources:
        newest: deque[LogEvent] = deque(maxlen=limit + 1)
        try:
            if isinstance(source, QueriedLog):
                lookup.more |= _read_newest(source, window, limit, containing, newest)
            else:
                _scan_newest(source, window, limit, containing, newest)
        except SourceError as error:
            lookup.failures.append(redact(f"{source.name}: {error}"))
        found += newest
    lookup.more |= len(found) > limit
    lookup.lines = sorted(found, key=time_of)[-limit:]
    return lookup


def _scan_newest(log: StreamedLog, window: Window, limit: int, text: str, newest: deque[LogEvent]) -> None:
    """Only the last batches are parsed."""
    reader, last = LogReader(log, window), deque[Batch]()
    try:
        for batch in reader:
            last.append(batch.containing(text) if text else batch)
            while sum(len(each.lines) for each in last) - len(last[0].lines) > limit:
                last.popleft()
    finally:
        places = [(batch, index) for batch in last for index in range(len(batch.lines))][-limit - 1 :]
        newest.extend(
            batch.event(index, time_at(batch, index) if reader.timed else None) for batch, index in places
        )


def _read_newest(log: QueriedLog, window: Window, limit: int, text: str, newest: deque[LogEvent]) -> bool:
    """Returns whether older lines were left."""
    pager = Pager(log, window, Budget(_FEWEST_REQUESTS, SECONDS), text, limit)
    try:
        for _ in pager.backwards(window):
            if len(_since_last_gap(pager)) >= limit:
                break
    except OverBudget:
        if not _since_last_gap(pager):
            raise
    finally:
        newest.extend(_since_last_gap(pager))
    return bool(pager.gaps())


def _since_last_gap(pager: Pager) -> list[LogEvent]:
    start = max((gap.end for gap in pager.gaps()), default=pager.window.start)
    return [line for line in pager.events() if time_of(line) >= start - 2 * TICK]


def _containing(source: LogSource, window: Window | None, text: str, requests: int) -> Iterator[LogEvent]:
    if not isinstance(source, QueriedLog):
        yield from events(source, window)
        return
    if window is None:
        raise ValueError("a queried log needs a window")
    pager, given = Pager(source, window, Budget(requests, SECONDS), text), 0
    try:
        for _ in pager.forwards(window):
            read = pager.events()
            yield from read[given:]
            given = len(read)
    except SourceError:
        yield from pager.events()[given:]
        raise
    if pager.left_out:
        raise SourceUnreadable(pager.left_out)


def _near(source: LogSource, at: float | None, limit: int, failures: list[str]) -> Iterator[LogEvent]:
    pager = None
    try:
        if not isinstance(source, QueriedLog):
            yield from events(source)
        elif at is not None:
            window = Window(at - _AROUND_SECONDS, at + _AROUND_SECONDS)
            pager = Pager(source, window, Budget(REQUESTS, SECONDS), limit=max(limit, _PAGE_LINES))
            _read_near(pager, at, limit)
    except SourceError as error:
        failures.append(redact(f"{source.name}: {error}"))
    if pager and at is not None:
        start, end = next((span for span in pager.spans if span.start <= at <= span.end), (at, at))
        yield from (line for line in pager.events() if start <= time_of(line) <= end)


def _read_near(pager: Pager, at: float, limit: int) -> None:
    pager.probe(at - 0.001)
    earlier = Window(pager.window.start, at)
    for _ in pager.backwards(earlier):
        unread = pager.gaps(earlier)
        start = unread[-1].end if unread else earlier.start
        if sum(start <= time_of(line) < at for line in pager.events()) >= limit:
            return


def _centred(lines: Iterable[LogEvent], words: str, at: float | None, limit: int) -> list[LogEvent]:
    """About the first line with `words` from `at` on; failing that, about `at` itself."""
    before: deque[LogEvent] = deque(maxlen=limit * 2 // 3)
    by_time: list[LogEvent] = []
    rest = iter(lines)
    for line in rest:
        late = line.at - at if at is not None and line.at is not None else None
        if words in line.text and (late is None or late >= -_TIME_ERROR):
            return [*before, line, *itertools.islice(rest, max(0, limit - len(before) - 1))]
        if late is not None and late >= 0:
            by_time = [*(by_time or before), line][:limit]
            if late > _TIME_ERROR and len(by_time) == limit:
                break
        before.append(line)
    return by_time


def _masked(line: LogEvent) -> LogEvent:
    return line._replace(text=redact(line.text))


def _shortened(line: LogEvent, keep: int = 0) -> LogEvent:
    """To LINE_CHARS, among which is the character at `keep`."""
    start = max(0, keep - LINE_CHARS // 2) if len(line.text) > LINE_CHARS else 0
    end = start + LINE_CHARS
    return line._replace(text="…" * bool(start) + line.text[start:end] + "…" * (end < len(line.text)))
