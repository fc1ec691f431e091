"""Timestamps as programs write them: any zone or none, with or without a year or even a date."""

import math
import re
import time
from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta, tzinfo
from functools import lru_cache
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from agents.parsing.dates import DAY, WrittenDate, date_ending, day_start
from infra.logsources.base import Window

MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")

_HEADER = 128  # a time further into a line is part of its message
_IN_STEP = 600  # seconds from the last stamp, within which one in an unusual column is believed
_ZONES = (
    "Z=0 UTC=0 GMT=0 WET=0 WEST=1 BST=1 CET=1 CEST=2 EET=2 EEST=3 MSK=3 IST=5.5 SGT=8 HKT=8 JST=9 KST=9 "
    "AEST=10 AEDT=11 NZST=12 NZDT=13 BRT=-3 EDT=-4 EST=-5 CDT=-5 CST=-6 MDT=-6 MST=-7 PDT=-7 PST=-8"
)
_ZONE_HOURS = {name: float(hours) for name, hours in re.findall(rb"(\w+)=(\S+)", _ZONES.encode())}
_TIME_OF_DAY = re.compile(
    rb"(\d(?<!\d\d)(?:(?<=[0-2])\d)?)(?::|\.(?=\d\d\.\d\d))([0-5]\d)"
    rb"(?:[:.]([0-6]\d)(?:(?:[.,]|:(?=\d{3}\b))(\d{1,9}))?|(?![\d.]|:\d))"
    rb"(?: ?([APap][Mm])\b)?"
    rb"(?: ?(?:UTC|GMT)?([+-](?:[01]\d:?[0-5]\d|(?<=\d.)[01]\d|0\d(?= |$)|1[0-4](?= \[|$)))\b| ?(%b)\b)?"
    rb"(?: (20\d\d)(?=[\]:]| [A-Z\[]|$))?" % b"|".join(_ZONE_HOURS)
)
_TIME_FIELD = re.compile(
    rb'(?:"(?:[@_]?t(?:ime(?:stamp)?|s)?|asctime|date(?:time)?|time_\w{1,9}|start_time|'
    rb'timeMillis|epochSecond)" ?: ?'
    rb'(?:\{"(?:seconds|\$date)": ?)?|\b(?:time(?:stamp)?|ts|t)=)"?',
    re.IGNORECASE,
)
_PART_OF_MORE = re.compile(rb'(?:[\w:]|(?<!\d)(?:20\d\d|\d\d?)[ ,.;"-]+|[\x80-\xff] ?)$')
# HDFS's `081109 203615`, and its like.
_COMPACT = re.compile(rb"(?:20)?(\d\d)(0\d|1[0-2])([0-3]\d)[ T_-]?([0-2]\d):?([0-5]\d):?([0-6]\d)(Z?)\s")
# Alone, or after what Compose or kubectl puts first.
_EPOCH = re.compile(rb"(?:\S{1,80}+ {1,40}+\| |\[pod/\S{1,300} )?[\[\"]?([12]\d{9})(?:\.?(\d{1,9}))?\b")


def epoch_seconds(value: float) -> float | None:
    """From seconds, milliseconds, microseconds or nanoseconds."""
    if not 1e8 < value < 1e19:
        return None
    while value > 1e10:
        value /= 1000
    return value


# How many words precede a stamp (none if the line is indented), and the character just before it.
# None is the start of a line, or a time field, where only the line's own time stands.
_Column = tuple[int, bytes] | None


class _Stamp(NamedTuple):
    time_of_day: re.Match[bytes]
    date: WrittenDate | None
    column: _Column


class TimestampParser:
    """Reads the timestamps of one log. What a stamp leaves out comes from the stamps around it.

    `zone` is that of stamps that name none. If it is None, they are in this machine's.
    """

    def __init__(self, zone: tzinfo | None = UTC, window: Window | None = None) -> None:
        self.guessed_day_order = False
        self._zone = zone
        self._window = window
        self._now = window.end if window and math.isfinite(window.end) else time.time()
        self._columns: set[_Column] = set()
        self._flush_left = False  # whether no indented line has the log's time
        self._dates: set[WrittenDate] = set()
        self._day_order = ""
        self._latest: float | None = None
        self._zoned = False  # whether the latest stamp named its zone
        self._shift = {True: 0.0, False: 0.0}  # for stamps with a zone, and for those without

    def learn(self, lines: Sequence[bytes]) -> None:
        """From a sample of lines: where the log writes its own time, and whether the day comes first."""
        stamps = [stamp for stamp in map(_find, lines) if isinstance(stamp, _Stamp)]
        columns = Counter(stamp.column for stamp in stamps)
        usual = max(2 if self._columns or len(stamps) > len(columns) else 1, len(stamps) / 10)
        self._columns |= {None, *(column for column, count in columns.items() if count >= usual)}
        self._flush_left = all(column is None or column[0] for column in self._columns)
        dates = {each.date for each in stamps if each.date and each.column in self._columns}
        if not dates <= self._dates and len(self._dates) < 1000:
            self._dates |= dates
            self._choose_day_order()

    def _choose_day_order(self) -> None:
        """The order that makes the most dates valid, keeps them closest together, and meets the rest."""
        days: dict[str, list[float]] = {}
        for date in self._dates:
            for order, *parts in date.readings:
                if (day := _nearest_day(*parts, near=self._now, past=True)) is not None:
                    days.setdefault(order, []).append(day)
        if certain := days.pop("", None):  # other lines' dates say more than the window does
            start, end = min(certain), max(certain)
        else:
            start, end = self._window or (0, 0)
        fits = {
            order: (len(each), min(each) - max(each), min(each) - DAY <= end and start <= max(each) + 2 * DAY)
            for order, each in days.items()
        }
        best = {order: max(days[order]) for order in sorted(days) if fits[order] == max(fits.values())}
        order = max(best, key=lambda each: (best[each] < self._now + DAY, best[each]), default="")
        if order != self._day_order:
            self._day_order, self._latest = order, None
        self.guessed_day_order = any(
            0 < abs(day - best[self._day_order]) < 366 * DAY for day in best.values()
        )

    def prime(self, lines: list[bytes]) -> None:
        """Look ahead for a stamp that has a year, for the sake of earlier ones that have none."""
        for line in lines:
            if re.search(rb"20\d\d", line[:_HEADER]) and self.read(line) is not None:
                break
        self._shift[False] += self._zone_gap(lines[:300])

    def align(self, lines: list[bytes]) -> bool:
        """Later in a log, its times so far stand, and stamps with a zone are moved to fit them."""
        gap = self._zone_gap(lines)
        self._shift[True] -= gap
        return bool(gap)

    def _zone_gap(self, lines: list[bytes]) -> float:
        """If stamps with no zone keep a whole zone away from their neighbours with one, they are local."""
        stamps = [(self._zoned, at) for line in lines if (at := self.read(line)) is not None]
        gaps = [a - b if zoned else b - a for (zoned, a), (other, b) in pairwise(stamps) if zoned != other]
        gap = median(gaps) if len(gaps) > 1 else 0
        zone = round(gap / 1800) * 1800
        return zone if abs(gap - zone) < 120 and abs(zone) <= 14 * 3600 else 0

    def resume(self, at: float) -> None:
        """Lines are not read in order, so the caller says where the log's clock stood before the next one."""
        self._latest = at

    def read_value(self, value: object) -> float | None:
        """The time field of an export."""
        if isinstance(value, int | float):
            return epoch_seconds(value)
        return self.read(value.strip().encode(errors="replace")) if isinstance(value, str) else None

    def read(self, line: bytes) -> float | None:
        if self._flush_left and line[:1].isspace():
            return None
        stamp = _find(line)
        if not isinstance(stamp, _Stamp):
            self._zoned |= stamp is not None
            return stamp
        at = self._resolve(stamp)
        unusual = self._columns and stamp.column not in self._columns
        if at is None or (unusual and abs(at - (self._latest or 0)) > _IN_STEP):
            return None  # a date that a message mentions, such as a certificate's expiry
        self._latest = at
        return at

    def _resolve(self, stamp: _Stamp) -> float | None:
        hour, minute, second, fraction, half, offset, zone, late_year = stamp.time_of_day.groups()
        hours = int(hour) % 12 + 12 * (half.upper() == b"PM") if half else int(hour)
        seconds = hours * 3600 + int(minute) * 60 + float((second or b"0") + b"." + (fraction or b"0"))
        near = self._latest or self._now
        if stamp.date is None:
            midnight: float | None = near // DAY * DAY
        elif readings := stamp.date.readings:
            _, year, month, day = next((each for each in readings if each[0] == self._day_order), readings[0])
            midnight = _nearest_day(
                year or int(late_year or 0), month, day, near // 3600 * 3600, not self._latest
            )
        else:
            return None
        if midnight is None:
            return None
        local = (
            {} if offset or zone == b"Z" else _local_offsets(self._zone, (midnight + seconds) // 900 * 900)
        )
        self._zoned = bool(offset or zone)
        if not local or (zone and zone not in local):  # CST and IST each name several zones
            at = midnight + seconds - _offset_seconds(offset, zone)
        else:
            offsets = [local[zone]] if zone else local.values()
            at = min((midnight + seconds - each for each in offsets), key=lambda at: (at < near - 60, at))
        at += self._shift[self._zoned]
        if stamp.date is None:
            at += DAY * (round((near - at) / DAY) if self._latest else (near - at) // DAY)
        return at


def _find(line: bytes) -> _Stamp | float | None:
    """The line's time: its time field's if it is structured, or else the first."""
    if compact := _COMPACT.match(line):
        line = b"20%b-%b-%b %b:%b:%b%b " % compact.groups()
    brace = line.find(b'{"', 0, _HEADER)
    stamp = _find_from(line, 0, brace if brace >= 0 else _HEADER)
    if (stamp is None and (brace >= 0 or b"=" in line[:_HEADER])) or b"=" in line[:16] or line[:1] == b"{":
        for field in _TIME_FIELD.finditer(line):
            found = _find_from(line, field.end(), field.end() + 48)
            if isinstance(found, float):
                return found
            if found and found.date and found.time_of_day.start() - found.date.length - field.end() < 6:
                return found._replace(column=None)
    return stamp or (_find_from(line, 0, _HEADER) if brace >= 0 else None)


def _find_from(line: bytes, start: int, end: int) -> _Stamp | float | None:
    if epoch := _EPOCH.match(line, start):
        return float(epoch[1] + b"." + (epoch[2] or b"0"))
    for found in _TIME_OF_DAY.finditer(line, start, end):
        before = line[start : found.start()]
        date = date_ending(before[-26:])
        before = before[: len(before) - date.length] if date else before
        if date and (before.endswith((b".", b"_", b"-", b"/")) or line.startswith(b".log", found.end())):
            continue  # part of a file's name, as grep puts before each line
        if not date and found[0].count(b":", 0, 6) < 2:
            continue  # with dots or with no seconds, it takes a date to make it a time
        if not date and (len(before) > 24 or _PART_OF_MORE.search(before)):
            return None  # a duration, an address, or a date in an unknown form
        words = 0 if before[:1].isspace() else len(before.split())
        return _Stamp(found, date, (words, before[-1:]) if before.strip(b'["(') else None)
    return None


@lru_cache(maxsize=512)
def _nearest_day(year: int, month: int, day: int, near: float, past: bool) -> float | None:
    if year:
        return day_start(year, month, day)
    this_year = time.gmtime(near).tm_year
    days = [at for each in range(this_year - 1, this_year + 2) if (at := day_start(each, month, day))]
    return min(days, key=lambda at: (past and at > near + DAY, abs(at - near)), default=None)


@lru_cache(maxsize=512)
def _local_offsets(zone: tzinfo | None, wall_clock: float) -> dict[bytes, float]:
    """By the zone's abbreviation. There are two in the hour that repeats when the clocks go back."""
    naive = datetime.fromtimestamp(wall_clock, UTC).replace(tzinfo=zone)
    moments = [naive.replace(fold=fold).astimezone(zone) for fold in (0, 1)]
    return {
        str(each.tzname()).encode(): (each.utcoffset() or timedelta()).total_seconds() for each in moments
    }


def _offset_seconds(offset: bytes | None, zone: bytes | None) -> float:
    if not offset:
        return _ZONE_HOURS[zone or b"Z"] * 3600
    digits = offset[1:].replace(b":", b"")
    return math.copysign(int(digits[:2]) * 3600 + int(digits[2:] or 0) * 60, float(offset[:1] + b"1"))
