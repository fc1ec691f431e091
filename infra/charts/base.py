"""Charts as data: panels stacked over one x axis, which is logarithmic or is time."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import tzinfo


@dataclass(frozen=True)
class Series:
    label: str
    points: Sequence[tuple[float, float]]
    colour: int  # series with the same number look alike
    dashed: bool = False
    marked: float | None = None  # the x of a point to ring


@dataclass(frozen=True)
class Panel:
    title: str
    series: Sequence[Series]


@dataclass(frozen=True)
class Chart:
    title: str
    subtitle: str
    x_label: str
    panels: Sequence[Panel]


@dataclass(frozen=True)
class TimePanel:
    title: str
    points: Sequence[tuple[float, float | None]]  # epoch seconds, and None for a gap
    colour: int
    low: tuple[float, str]  # the bottom of the scale, and its label
    high: tuple[float, str]


@dataclass(frozen=True)
class TimeMark:
    """A line down through every panel."""

    at: float
    label: str  # a word, above the line
    caption: str  # under the chart
    dashed: bool = False


@dataclass(frozen=True)
class TimeChart:
    title: str
    panels: Sequence[TimePanel]
    marks: Sequence[TimeMark]
    zone: tzinfo | None  # None is this machine's
