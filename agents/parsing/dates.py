"""The date before a time of day, in the forms and languages that programs and spreadsheets write."""

import re
from datetime import date
from functools import lru_cache
from typing import NamedTuple

DAY = 86_400

# journalctl and `date` use the locale's names: German, French, Spanish, Italian, Portuguese, Dutch, Russian.
_MONTH_NAMES = (
    "jan ene gen янв",
    "feb fév fev фев",
    "mar mär mrz mrt мар",
    "apr avr abr апр",
    "may mai mag mei мая май",
    "jun juin giu июн",
    "jul juil lug июл",
    "aug aoû ago авг",
    "sep set сен",
    "oct okt ott out окт",
    "nov ноя",
    "dec dez déc dic дек",
)
_MONTH_NUMBERS = {name: number for number, names in enumerate(_MONTH_NAMES, 1) for name in names.split()}
_MONTH = rf"(?<![^\W\d])((?i:{'|'.join(_MONTH_NUMBERS)}))[^\W\d]{{0,7}}\.?"
# Each form, and the orders that its parts may be in.
_FORMS = {
    re.compile(rf"{form}(?:[T_:@-]|,? (?:@|at|-) |,? {{1,3}}|[\t,;|]|\W[ ,]\W)$"): orders.split()
    for form, orders in {
        r"(\d{4})[-/.]?(\d\d)[-/.]?(\d\d)": "ymd",
        r"(\d{4})[-/.年 ](\d\d?)[-/.月](\d\d?)日?": "ymd",
        rf"(\d{{4}})[-/ ]{_MONTH}[-/ ](\d\d?)": "ymd",
        rf"(?<!\d)(\d\d?)\.?[-/ ]{_MONTH}[-/ ](\d{{4}}|\d\d(?<=[-/]..))": "dmy",
        rf"{_MONTH} {{1,2}}(\d\d?)(?:st|nd|rd|th)?(?:,? (\d{{4}}))?": "mdy",
        r"(?<!\d)(\d\d?)\.(\d\d?)\.(\d{4}|\d\d)": "dmy",
        r"(?<!\d)(\d\d?)[-/](\d\d?)[-/](\d{4}|\d\d)": "mdy dmy ymd",
        r"(?<![\d./-])(\d\d)[/.](\d\d)": "md dm",
        r"(?<![\d/-])(\d\d?(?=月)|\d\d)(?:-|月 {0,2})(\d\d?)日?": "md",
        r"\b[IWEF](\d\d)(\d\d)": "md",
    }.items()
}


class WrittenDate(NamedTuple):
    readings: tuple[tuple[str, int, int, int], ...]  # the order of its parts, year (0 if absent), month, day
    length: int  # in bytes, up to the time of day


@lru_cache(maxsize=512)
def date_ending(text: bytes) -> WrittenDate | None:
    for form, orders in _FORMS.items():
        if found := form.search(text.decode(errors="replace")):
            numbers = [_MONTH_NUMBERS.get(part.lower()) or _number(part) for part in found.groups("0")]
            readings = []
            for order in orders:
                parts = dict(zip(order, numbers, strict=True))
                year = parts.get("y", 0) + 2000 * (0 < parts.get("y", 0) < 100)
                if day_start(year or 2024, parts["m"], parts["d"]) is not None:  # a leap year
                    name = order[:2] if len(orders) > 1 else ""
                    readings.append((name, year, parts["m"], parts["d"]))
            return WrittenDate(tuple(readings), len(found[0].encode()))
    return None


def _number(part: str) -> int:
    return int(part) if part.isdecimal() else 0


@lru_cache(maxsize=512)
def day_start(year: int, month: int, day: int) -> float | None:
    try:
        return (date(year, month, day) - date(1970, 1, 1)).days * DAY if 1990 < year < 2200 else None
    except ValueError:
        return None
