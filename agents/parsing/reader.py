"""From a log in any form to batches of lines, oldest first, each line with a time."""

import itertools
import marshal
import math
import statistics
import tempfile
from collections.abc import Iterable, Iterator, Sized
from datetime import UTC

from agents.parsing.batch import Batch, whole_entries
from agents.parsing.dates import DAY
from agents.parsing.entries import stamp_of
from agents.parsing.exports import unwrapped
from agents.parsing.sample import LogSample
from agents.parsing.timestamps import TimestampParser
from infra.core.errors import SourceError
from infra.logsources.base import LogEvent, StreamedLog, Window

_STRIDE = 128  # lines between two stamps that are parsed
_TOLERANCE = 1.0  # seconds by which the lines between them may be off
_LOOK_BACK = 8  # lines searched for a stamp, from a line that has none
_JITTER = 60.0  # seconds by which the lines of one log may be out of order


def events(log: StreamedLog, window: Window | None = None) -> Iterator[LogEvent]:
    """Each line, not redacted. A log with no timestamps is given whole. Raises SourceError."""
    reader = LogReader(log, window)
    for batch in reader:
        at = batch.times[0]
        for index in range(len(batch.lines)):
            at = _own_stamp(batch, index, at, at) or at
            yield batch.event(index, at if reader.timed else None)


class LogReader:
    """If the log is not `timed`, its line numbers stand in for times, and no window applies."""

    def __init__(self, log: StreamedLog | LogSample, window: Window | None) -> None:
        self.timestamps = TimestampParser(UTC if isinstance(log, LogSample) else log.zone, window)
        self.timed = False
        self.lines_outside_window = 0
        self._log = log
        self._window = window

    def __iter__(self) -> Iterator[Batch]:
        batches = self._batches()
        opening = []
        probed: list[float | None] = []
        for batch in itertools.islice(batches, 4):
            opening.append(batch)
            if not batch.records:
                self.timestamps.prime(batch.lines[:2000])
            probed += map(batch.stamp, _probes(batch, 200))
            if _has_clock(probed):
                self.timed = True
                break
        batches = itertools.chain(opening, batches)
        if not self.timed:
            return _numbered(batches)
        backwards = _is_newest_first(opening[-1])
        if backwards or self.timestamps.guessed_day_order:  # which a date further on may settle
            batches = _spooled(batches, self.timestamps, backwards)
        return self._within_window(_timed(batches, self._window))

    def _batches(self) -> Iterator[Batch]:
        if isinstance(self._log, LogSample):
            for start in range(0, len(self._log.events), 4096):
                records = [
                    {"message": text, "timestamp": at, "logStreamName": stream, "severity": level}
                    for at, text, stream, level in self._log.events[start : start + 4096]
                ]
                yield Batch.of_records(records, self.timestamps).with_headers_joined()
            return
        groups, chunks = unwrapped(self._log.chunks())
        for entries in filter(None, groups):
            stamps = (stamp_of(entries[index]) for index in _spread(entries, 16))
            self.timestamps.learn([each.encode(errors="replace") for each in stamps if isinstance(each, str)])
            yield self._learnt(Batch.of_records(entries, self.timestamps))
        for chunk in whole_entries(chunks):
            yield self._learnt(Batch.of_text(chunk, self.timestamps))

    def _learnt(self, batch: Batch) -> Batch:
        batch = batch.with_headers_joined()
        if not batch.records or stamp_of(batch.records[0]) is None:
            self.timestamps.learn([batch.lines[index] for index in _probes(batch, 12 if self.timed else 200)])
        return batch

    def _within_window(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        for batch in batches:
            if self._window:
                start, end = self._window
                wanted = [start <= at <= end for at in batch.times]
                self.lines_outside_window += wanted.count(False)
                batch = batch.only(wanted)
            if batch.lines:
                yield batch


def stamp_near(batch: Batch, index: int) -> float | None:
    """A line with no stamp, as in a traceback, has the time of the last line that had one."""
    for earlier in range(index, max(index - _LOOK_BACK, -1), -1):
        if (at := batch.stamp(earlier)) is not None:
            return at
    return None


def time_at(batch: Batch, index: int) -> float:
    """To the millisecond if the line has a stamp, where `batch.times` may be a neighbour's."""
    near = batch.times[index]
    return _own_stamp(batch, index, near, near) or near


def _own_stamp(batch: Batch, index: int, earliest: float, latest: float) -> float | None:
    """A stamp far from the times expected counts only if it fits between those on either side of it."""
    at = batch.stamp(index)
    if at is None or batch.records or earliest - _JITTER <= at <= latest + _JITTER:
        return at
    around = range(index - 1, max(index - _STRIDE, -1), -1), range(index + 1, len(batch.lines))[:_STRIDE]
    before, after = (next(filter(None, map(batch.stamp, side)), None) for side in around)
    before, after = (before or -math.inf) - _JITTER, (after or math.inf) + _JITTER
    # Neighbours that are out of order themselves are where one log ends and the next begins.
    return at if before <= at <= after or before > after else None


def _last_stamp(batch: Batch, start: int, index: int, earliest: float, latest: float) -> float:
    """The time of the line at `index`, given that the line at `start` is at `earliest`."""
    batch.timestamps.resume(earliest)
    stamps = (_own_stamp(batch, each, earliest, latest) for each in range(index, start, -1))
    return next(filter(None, stamps), earliest)


def _spread(items: Sized, count: int) -> list[int]:
    """About `count` indexes, evenly apart, with the first and the last."""
    return [*range(0, len(items) - 1, len(items) // count + 1), len(items) - 1]


def _probes(batch: Batch, count: int) -> list[int]:
    """Each moves up to a line that is not indented, or long tracebacks would hide the log's stamps."""
    probes, floor = [], 0
    for index in _spread(batch.lines, count):
        starts = (each for each in range(index, floor - 1, -1) if not batch.lines[each][:1].isspace())
        probes.append(next(starts, None))
        floor = index + 1
    return [index for index in probes if index is not None] or _spread(batch.lines, count)


def _has_clock(probed: list[float | None]) -> bool:
    """One line in twenty has a stamp, and they are not the scattered dates of a listing."""
    stamps = list(filter(None, probed))
    leaps = [b - a for a, b in itertools.pairwise(stamps) if abs(b - a) > DAY]
    scattered = min(sum(leap > 0 for leap in leaps), sum(leap < 0 for leap in leaps)) > 1 + len(stamps) / 5
    return len(stamps) * 20 >= len(probed) and not scattered


def _numbered(batches: Iterable[Batch]) -> Iterator[Batch]:
    done = 0
    for batch in batches:
        batch.times = list(range(done, done + len(batch.lines)))
        done += len(batch.lines)
        yield batch


def _timed(batches: Iterator[Batch], window: Window | None) -> Iterator[Batch]:
    """Parsing a stamp costs more than all else done to a line, so most lines borrow a neighbour's."""
    done = 0
    at, batches = _first_stamp(batches)
    for batch in batches:
        marks = _marks(batch, at)
        leap = next((index for (index, a), (_, b) in itertools.pairwise(marks) if abs(b - a) > 1500), None)
        if (
            leap is not None
            and not batch.records
            and batch.timestamps.align(batch.lines[leap : leap + 2 * _STRIDE])
        ):
            marks = _marks(batch, at)
        tolerance = 0.0 if done + len(batch.lines) < 2000 else _TOLERANCE
        if (
            done > 30_000 and len(marks) > 1
        ):  # in a log of many days a minute does not matter, but a pause still does
            tolerance += 2 * statistics.median(abs(b - a) for (_, a), (_, b) in itertools.pairwise(marks))
        done += len(batch.lines)
        for left, right in itertools.pairwise(marks):
            _fill(batch, left, right, tolerance, window or ())
        batch.times.append(at := marks[-1][1])
        yield batch


def _first_stamp(batches: Iterator[Batch]) -> tuple[float, Iterator[Batch]]:
    """The time of the lines that precede it too, such as a banner."""
    opening, at = [], None
    while at is None and (batch := next(batches, None)):
        opening.append(batch)
        at = next(filter(None, (_own_stamp(batch, index, 0, 0) for index in range(len(batch.lines)))), None)
    return at or 0.0, itertools.chain(opening, batches)


def _marks(batch: Batch, at: float) -> list[tuple[int, float]]:
    indexes = (-1, *range(0, len(batch.lines) - 1, _STRIDE), len(batch.lines) - 1)
    return [(end, at := _last_stamp(batch, start, end, at, at)) for start, end in itertools.pairwise(indexes)]


def _fill(
    batch: Batch, left: tuple[int, float], right: tuple[int, float], tolerance: float, edges: Iterable[float]
) -> None:
    """Append the times from one mark up to the next, halving where they differ much or straddle an edge."""
    (start, start_at), (end, end_at) = left, right
    settled = abs(end_at - start_at) <= tolerance and not any(start_at <= edge <= end_at for edge in edges)
    if settled or end - start <= 1:
        # Late rather than early, or a flood could seem to start before its cause.
        batch.times += [start_at, *[end_at] * (end - start - 1)]
        return
    index = (start + end) // 2
    middle = index, _last_stamp(batch, start, index, start_at, end_at)
    _fill(batch, left, middle, tolerance, edges)
    _fill(batch, middle, right, tolerance, edges)


def _is_newest_first(batch: Batch) -> bool:
    stamps = [at for at in map(batch.stamp, _probes(batch, 50)) if at is not None]
    falls = sum(later < earlier for earlier, later in itertools.pairwise(stamps))
    rises = sum(later > earlier for earlier, later in itertools.pairwise(stamps))
    return falls > 4 * rises + (0 if batch.records else 2)


def _spooled(batches: Iterable[Batch], timestamps: TimestampParser, backwards: bool) -> Iterator[Batch]:
    """Reads to the end before giving a batch, through an unnamed temporary file so that memory stays flat."""
    failure = None
    with tempfile.SpooledTemporaryFile(max_size=16 << 20) as spool:
        places = []
        try:
            for batch in batches:
                order = _backwards(batch) if backwards else range(len(batch.lines))
                records = batch.records and [batch.records[index] for index in order]
                data = marshal.dumps(([batch.lines[index] for index in order], records))
                places.append((spool.tell(), spool.write(data)))
        except SourceError as error:
            failure = error
        for start, size in reversed(places) if backwards else places:
            spool.seek(start)
            lines, records = marshal.loads(spool.read(size))
            yield Batch(lines, timestamps, records)
    if failure:
        raise failure


def _backwards(batch: Batch) -> list[int]:
    """Entries change places, but the lines within one keep their order."""
    entries: list[list[int]] = []
    for index, line in enumerate(batch.lines):
        if batch.records:
            continues = batch.records[index] is batch.records[index - 1]
        else:
            continues = line[:1].isspace() or batch.stamp(index) is None
        if continues and entries:
            entries[-1].append(index)
        else:
            entries.append([index])
    return [index for entry in reversed(entries) for index in entry]
