"""A line chart as data: panels stacked over one logarithmic x axis."""

from collections.abc import Sequence
from dataclasses import dataclass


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
