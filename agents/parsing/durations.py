"""The durations that a line states: `took 3.2 s`, `"duration_ms": 28`, `rt=0.009`."""

import re
from typing import NamedTuple

_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1.0}
_UNITS = {
    **{unit: unit for unit in _SECONDS},
    **dict.fromkeys(("msec", "millis", "milliseconds"), "ms"),
    **dict.fromkeys(("sec", "secs", "second", "seconds"), "s"),
}
_ANY_UNIT = "|".join(_UNITS)
_NUMBER = r"\d{1,9}(?:\.\d{1,20})?"
_DURATION = re.compile(
    rf"""(?<![\w.:/-]) (?P<number>{_NUMBER}) \ ?(?P<unit>{_ANY_UNIT}) (?![\w/=])
      | (?: (?i:duration|latency|elapsed|took|time|\bdur|\bu?rt)[_.]?(?P<suffix>(?i:{_ANY_UNIT}))?
          | _(?P<ending>ms|seconds) )
        \\?"?\ ?[:=]\ ?\\?"? (?P<value>{_NUMBER}) (?![\w.:/-]|\ (?:{_ANY_UNIT})\b)
      | (?P<column> (?<=["\d]\ )\d{{1,4}}\.\d{{3,6}}$  # the last column of an access line
          | (?<=\d/)\d{{1,7}}(?=\ [1-5]\d\d\ \d+\ -\ ) )  # the last of HAProxy's timers
    """,
    re.VERBOSE,
)
_MOST = 3  # in one line


class Duration(NamedTuple):
    value: float
    unit: str  # empty if the line names none

    @property
    def seconds(self) -> float:
        """With no unit, programs write seconds with a fraction and milliseconds without one."""
        return self.value * _SECONDS[self.unit or ("ms" if isinstance(self.value, int) else "s")]

    def __str__(self) -> str:
        figure = f"{self.value:,.0f}" if self.value >= 100 else f"{self.value:.3g}"
        return f"{figure} {self.unit}".strip()


def durations(text: str) -> list[Duration]:
    found = []
    for match in _DURATION.finditer(text, 0, 2000):
        number = match["number"] or match["value"] or match["column"]
        unit = match["unit"] or match["suffix"] or match["ending"] or ""
        found.append(Duration(float(number) if "." in number else int(number), _UNITS.get(unit.lower(), "")))
    return found[:_MOST]
