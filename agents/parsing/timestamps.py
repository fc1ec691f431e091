"""Timestamps as programs write them: any zone or none, with or without a year or even a date."""

import math
import re
import time
from datetime import UTC, date, datetime
from functools import lru_cache
from itertools import pairwise
from statistics import median

DAY = 86_400
MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")

_HEADER = 96  # a time further into a line is part of its message
_ZONES = (
    "Z=0 UTC=0 GMT=0 WET=0 WEST=1 BST=1 CET=1 CEST=2 EET=2 EEST=3 MSK=3 IST=5.5 SGT=8 HKT=8 JST=9 KST=9 "
    "AEST=10 AEDT=11 NZST=12 NZDT=13 BRT=-3 EDT=-4 EST=-5 CDT=-5 CST=-6 MDT=-6 MST=-7 PDT=-7 PST=-8"
)
_ZONE_HOURS = {name: float(hours) for name, hours in re.findall(rb"(\w+)=(\S+)", _ZONES.encode())}
_TIME_OF_DAY = re.compile(
    rb"(?<!\d)([0-2]?\d):([0-5]\d):([0-6]\d)(?:[.,](\d{1,9}))?(?: ?([AP]M)\b)?"
    rb"(?: ?(?:UTC|GMT)?([+-](?:[01]\d:?[0-5]\d|(?<=\d.)[01]\d))\b| ?(%b)\b)?"
    rb"(?: (20\d\d)(?=[\]:]| [A-Z\[]|$))?" % b"|".join(_ZONE_HOURS)
)
_MONTH_NAME = rf"(?P<month>(?i:{'|'.join(MONTHS)}))[a-z]{{0,6}}"
_DATES = [
    re.compile(rf"{form}(?:[T_:@-]|,? {{1,3}}|\t)$".encode())
    for form in (
        r"(?P<year>\d{4})[-/.]?(?P<month>\d\d)[-/.]?(?P<day>\d\d)",
        r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
        rf"(?<!\d)(?P<day>\d\d?)[-/ ]{_MONTH_NAME}[-/ ](?P<year>\d{{4}}|\d\d(?<=[-/]..))",
        rf"{_MONTH_NAME} {{1,2}}(?P<day>\d\d?)(?:,? (?P<year>\d{{4}}))?",
        r"(?<!\d)(?P<day>\d\d?)\.(?P<month>\d\d?)\.(?P<year>\d{4}|\d\d)",
        r"(?<!\d)(?P<month>\d\d?)(?P<unsure>[-/])(?P<day>\d\d?)[-/](?P<year>\d{4})",
        r"(?<!\d)(?P<year>\d\d)/(?P<month>\d\d)/(?P<day>\d\d)",
        r"(?<![\d/-])(?P<month>\d\d)[-/](?P<day>\d\d)",
        r"\b[IWEF](?P<month>\d\d)(?P<day>\d\d)",
    )
]
_TIME_FIELD = re.compile(
    rb'(?:"(?:@?t(?:ime(?:stamp)?|s)?|asctime|date(?:time)?|time_\w{1,9}|timeMillis|epochSecond)": ?'
    rb'(?:\{"seconds": ?)?|\b(?:time(?:stamp)?|ts|t)=)"?'
)
_EPOCH = re.compile(rb"\[?([12]\d{9})(?:\.?(\d{1,9}))?\b")


def epoch_seconds(value: float) -> float | None:
    """From seconds, milliseconds, microseconds or nanoseconds."""
    if not 1e8 < value < 1e19:
        return None
    while value > 1e10:
        value /= 1000
    return value


class TimestampParser:
    """Reads the timestamps of one log. What a stamp leaves out comes from the stamps around it, or is UTC."""

    def __init__(self) -> None:
        self.guessed_day_order = False
        self._latest: float | None = None
        self._zoned = False  # whether the latest stamp named its zone
        self._shift = {True: 0.0, False: 0.0}  # for stamps with a zone, and for those without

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

    def read_value(self, value: object) -> float | None:
        """The time field of an export."""
        if isinstance(value, int | float):
            return epoch_seconds(value)
        return self.read(value.strip().encode(errors="replace")) if isinstance(value, str) else None

    def read(self, line: bytes) -> float | None:
        start = 0
        if (line.startswith(b"{") or b"=" in line[:16]) and (field := _TIME_FIELD.search(line)):
            start = field.end()
        if epoch := _EPOCH.match(line, start):
            self._zoned = True
            return float(epoch[1] + b"." + (epoch[2] or b"0"))
        found = _TIME_OF_DAY.search(line, start, start + _HEADER)
        if not found:
            return None
        at = self._resolve(line[start : found.start()], found)
        if at is None:
            return None
        if found.start() - start > 32 and self._latest and abs(at - self._latest) > 30 * DAY:
            return None  # a date that the message mentions, such as a certificate's expiry
        self._latest = at
        return at

    def _resolve(self, before: bytes, found: re.Match[bytes]) -> float | None:
        hour, minute, second, fraction, half, offset, zone, late_year = found.groups()
        hours = int(hour) % 12 + 12 * (half == b"PM") if half else int(hour)
        seconds = hours * 3600 + int(minute) * 60 + float(second + b"." + (fraction or b"0"))
        midnight = self._midnight(before, seconds, late_year)
        if midnight is None:
            return None
        self._zoned = bool(offset or zone)
        return midnight + seconds - _offset_seconds(offset, zone) + self._shift[self._zoned]

    def _midnight(self, before: bytes, seconds: float, late_year: bytes | None) -> float | None:
        near = self._latest or time.time()
        written = _date_ending(before[-24:])
        if written is None:
            if len(before) > 12 or before[-1:].isalnum() or before.endswith(b":"):
                return None
            return DAY * round((near - seconds) / DAY) if self._latest else (near - seconds) // DAY * DAY
        year, month, day, unsure = written
        this_year = year or datetime.fromtimestamp(near, UTC).year
        years = [year or int(late_year or 0)] if year or late_year else range(this_year - 1, this_year + 2)
        orders = {(month, day), (day, month)} if unsure else {(month, day)}
        options = [at for y in years for m, d in orders if (at := _day_start(y, m, d)) is not None]
        if len(options) > 1:
            self.guessed_day_order |= unsure
            if self._latest is None:  # a log is not from the future
                options = [at for at in options if at < near + DAY] or options
            return min(options, key=lambda at: abs(at - near))
        return options[0] if options else None


def _offset_seconds(offset: bytes | None, zone: bytes | None) -> float:
    if not offset:
        return _ZONE_HOURS[zone or b"Z"] * 3600
    digits = offset[1:].replace(b":", b"")
    return math.copysign(int(digits[:2]) * 3600 + int(digits[2:] or 0) * 60, float(offset[:1] + b"1"))


@lru_cache(maxsize=512)
def _date_ending(text: bytes) -> tuple[int, int, int, bool] | None:
    """Year (0 if absent), month, day, and whether those two may be the other way round."""
    for form in _DATES:
        if found := form.search(text):
            parts = found.groupdict()
            year, month = int(parts.get("year") or 0), parts["month"].decode().lower()
            number = MONTHS.index(month) + 1 if month in MONTHS else int(month)
            return year + 2000 * (0 < year < 100), number, int(parts["day"]), "unsure" in parts
    return None


@lru_cache(maxsize=512)
def _day_start(year: int, month: int, day: int) -> float | None:
    try:
        return (date(year, month, day) - date(1970, 1, 1)).days * DAY if 1990 < year < 2200 else None
    except ValueError:
        return None
