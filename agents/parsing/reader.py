"""From a log in any form to batches of lines, oldest first, each line with a time."""

import itertools
import marshal
import statistics
import tempfile
from collections.abc import Iterable, Iterator

from agents.parsing.batch import Batch, whole_entries
from agents.parsing.exports import exported_entries
from agents.parsing.sample import LogSample
from agents.parsing.timestamps import TimestampParser
from infra.core.errors import SourceError
from infra.logsources.base import LogEvent, StreamedLog, Window

_STRIDE = 128  # lines between two stamps that are parsed
_TOLERANCE = 1.0  # seconds by which the lines between them may be off
_LOOK_BACK = 8  # lines searched for a stamp, from a line that has none


def events(log: StreamedLog, window: Window | None = None) -> Iterator[LogEvent]:
    """Each line, not redacted. A log with no timestamps is given whole. Raises SourceError."""
    reader = LogReader(log, window)
    for batch in reader:
        at = batch.times[0]
        for index in range(len(batch.lines)):
            at = batch.stamp(index) or at
            yield batch.event(index, at if reader.timed else None)


class LogReader:
    """If the log is not `timed`, its line numbers stand in for times, and no window applies."""

    def __init__(self, log: StreamedLog | LogSample, window: Window | None) -> None:
        self.timestamps = TimestampParser()
        self.timed = False
        self.lines_outside_window = 0
        self._log = log
        self._window = window

    def __iter__(self) -> Iterator[Batch]:
        batches = self._batches()
        opening, start = self._until_first_stamp(batches)
        self.timed = start is not None
        batches = itertools.chain(opening, batches)
        if start is None:
            return _numbered(batches)
        if _is_newest_first(opening[-1]):
            batches = _reversed(batches, self.timestamps)
        return self._within_window(_timed(batches, start, self._window))

    def _batches(self) -> Iterator[Batch]:
        if isinstance(self._log, LogSample):
            for start in range(0, len(self._log.events), 4096):
                records = [
                    {"message": text, "timestamp": at, "logStreamName": stream, "severity": level}
                    for at, text, stream, level in self._log.events[start : start + 4096]
                ]
                yield Batch.of_records(records, self.timestamps)
            return
        chunks = self._log.chunks()
        if (head := next(chunks, None)) is None:
            return
        chunks = itertools.chain([head], chunks)
        if groups := exported_entries(head, chunks):
            yield from (Batch.of_records(records, self.timestamps) for records in groups if records)
        else:
            yield from (Batch.of_text(chunk, self.timestamps) for chunk in whole_entries(chunks))

    def _until_first_stamp(self, batches: Iterator[Batch]) -> tuple[list[Batch], float | None]:
        """A log counts as timed if one line in twenty, near its start, has a stamp."""
        opening = []
        for batch in itertools.islice(batches, 4):
            opening.append(batch)
            if not batch.records:
                self.timestamps.prime(batch.lines[:2000])
            probes = range(0, len(batch.lines), len(batch.lines) // 200 + 1)
            stamps = [at for at in map(batch.stamp, probes) if at is not None]
            if len(stamps) * 20 >= len(probes):
                return opening, stamps[0]
        return opening, None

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


def _numbered(batches: Iterable[Batch]) -> Iterator[Batch]:
    done = 0
    for batch in batches:
        batch.times = list(range(done, done + len(batch.lines)))
        done += len(batch.lines)
        yield batch


def _timed(batches: Iterable[Batch], at: float, window: Window | None) -> Iterator[Batch]:
    """Parsing a stamp costs more than all else done to a line, so most lines borrow a neighbour's."""
    done = 0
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


def _marks(batch: Batch, at: float) -> list[tuple[int, float]]:
    last = len(batch.lines) - 1
    return [(index, at := stamp_near(batch, index) or at) for index in (*range(0, last, _STRIDE), last)]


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
    middle = index, stamp_near(batch, index) or start_at
    _fill(batch, left, middle, tolerance, edges)
    _fill(batch, middle, right, tolerance, edges)


def _is_newest_first(batch: Batch) -> bool:
    probes = range(0, len(batch.lines), len(batch.lines) // 50 + 1)
    stamps = [at for at in map(batch.stamp, probes) if at is not None]
    falls = sum(later < earlier for earlier, later in itertools.pairwise(stamps))
    rises = sum(later > earlier for earlier, later in itertools.pairwise(stamps))
    return falls > 4 * rises + (0 if batch.records else 2)


def _reversed(batches: Iterable[Batch], timestamps: TimestampParser) -> Iterator[Batch]:
    """Spills to an unnamed temporary file, so that memory stays flat."""
    failure = None
    with tempfile.SpooledTemporaryFile(max_size=16 << 20) as spool:
        sizes = []
        try:
            for batch in batches:
                order = _backwards(batch)
                records = batch.records and [batch.records[index] for index in order]
                sizes.append(spool.write(marshal.dumps(([batch.lines[index] for index in order], records))))
        except SourceError as error:
            failure = error
        end = spool.tell()
        for size in reversed(sizes):
            spool.seek(end := end - size)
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
