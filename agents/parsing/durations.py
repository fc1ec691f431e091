"""The durations that a line states: `took 3.2 s`, `"duration_ms": 28`, `rt=0.009`."""

import re
from typing import NamedTuple

_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1.0}
_UNITS = {
    **{unit: unit for unit in _SECONDS},
    **dict.fromkeys(("msec", "msecs", "millis", "milliseconds"), "ms"),
    **dict.fromkeys(("sec", "secs", "second", "seconds"), "s"),
}
_ANY_UNIT = "|".join(_UNITS)
# It starts with a digit, which `re` can skip ahead to; a field's name is looked for only before a value.
_NUMBER = re.compile(
    rf"""(?P<number> \d (?<![\w.]\d) \d{{0,8}}+ (?:\.\d{{1,20}}+)? )
      (?: \ ?(?P<unit>{_ANY_UNIT}) (?![\w/=])
        | m(?P<seconds>\d\d?(?:\.\d{{1,9}})?)s\b  # Go's 1m2.5s
        | (?![\w.:/-]) )""",
    re.VERBOSE,
)
_FIELD = re.compile(
    rf"""(?: (?:duration|latency|elapsed|took|time|\bdelay|\bdur|\bu?rt)[_.]?(?P<unit>{_ANY_UNIT})?
        | _(?P<end>ms|seconds) )
      \\?"?\ ?[:=]\ ?\\?"?$""",
    re.VERBOSE | re.IGNORECASE,
)
# Access logs whose duration has a column and no name. A group's name starts with its unit.
_COLUMN = re.compile(
    r"""/(?P<ms_haproxy>\d+)\ [1-5]\d\d\ \d+\ -[ ]
      | "\ [1-5]\d\d\ [\d-]+\ (?:"[^"]*"\ ){0,3}(?P<us_apache>\d{3,})$
      | "\ (?:.{0,80}\ )?(?P<s_nginx>\d+\.\d{3,})$
      | "\ \d+\ \S+\ (?:\S+\ \S+\ "[^"]*"\ )?\d+\ \d+\ (?P<ms_envoy>\d+)\ [\d-]+\ "
      | \ \d\.\d{3}\ (?P<s_aws>\d+\.\d{3})\ \d\.\d{3}\ [1-5]\d\d[ ]
      | \ [1-5]\d\d\ \d\d?\ \d+\ (?P<ms_iis>\d+)$
      | \ (?P<ms_squid>\d+)\ \S+\ TCP_""",
    re.VERBOSE,
)
_MOST = 3  # in one line


class LoggedDuration(NamedTuple):
    value: float
    unit: str  # empty if the line names none

    @property
    def seconds(self) -> float:
        """With no unit, programs write seconds with a fraction and milliseconds without one."""
        return self.value * _SECONDS[self.unit or ("ms" if isinstance(self.value, int) else "s")]

    def __str__(self) -> str:
        figure = f"{self.value:,.0f}" if self.value >= 100 else f"{self.value:.3g}"
        return f"{figure} {self.unit}".strip()


def durations(text: str) -> list[LoggedDuration]:
    found = []
    for match in _NUMBER.finditer(text, 0, 2000):
        if match["seconds"]:
            found.append(LoggedDuration(60 * float(match["number"]) + float(match["seconds"]), "s"))
        elif (unit := _unit(text, match)) is not None:
            number = match["number"]
            found.append(LoggedDuration(float(number) if "." in number else int(number), unit))
    if not found and "/" in text and (column := _COLUMN.search(text, 0, 2000)) and column.lastgroup:
        return [LoggedDuration(float(column[column.lastgroup]), column.lastgroup.partition("_")[0])]
    return found[:_MOST]


def _unit(text: str, match: re.Match[str]) -> str | None:
    """None if the number is no duration."""
    start = match.start()
    before = text[max(start - 4, 0) : start]
    if match["unit"]:
        return None if before.endswith(("/", "-")) else _UNITS[match["unit"]]
    if before.rstrip(' \\"').endswith((":", "=")) and not before[-2:-1].isdigit():
        field = _FIELD.search(text, max(start - 30, 0), start)
        return _UNITS.get((field["unit"] or field["end"] or "").lower(), "") if field else None
    return None
