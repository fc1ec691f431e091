"""Line charts over a logarithmic x axis, as PNG."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

from infra.charts.base import Chart, Panel, Series
from infra.charts.canvas import (
    COLOURS,
    FAINT,
    GRID,
    HEADING,
    INK,
    MARGIN,
    TEXT,
    TITLE,
    WIDTH,
    Canvas,
    length,
    shortened,
)

_AXIS_LEFT, _AXIS_RIGHT = 170, 1000
_PLOT_HEIGHT, _PANEL_HEIGHT, _LINE_HEIGHT = 250, 410, 54
_WIDEST_LINEAR_RANGE = 50  # beyond it the small values would lie flat on the axis


def draw(chart: Chart) -> bytes:
    legend = list(_legend(chart))
    top = 170 + _LINE_HEIGHT * (legend[-1][1] + 1 if legend else 0)
    canvas = Canvas(top + _PANEL_HEIGHT * len(chart.panels) + 70)
    canvas.text((MARGIN, 60), shortened(chart.title, TITLE), TITLE, INK, bold=True)
    canvas.text((MARGIN, 122), shortened(chart.subtitle, TEXT), TEXT, FAINT)
    for x, row, label, series in legend:
        y = 188 + row * _LINE_HEIGHT
        canvas.line((x, y), (x + 56, y), _colour(series), 7, dashed=series.dashed)
        canvas.text((x + 70, y), label, TEXT, INK)
    xs = sorted({x for panel in chart.panels for series in panel.series for x, _ in series.points})
    for number, panel in enumerate(chart.panels):
        _draw_panel(canvas, panel, xs, top + number * _PANEL_HEIGHT)
    canvas.text((WIDTH / 2, canvas.height - 48), chart.x_label, TEXT, INK, "mm")
    return canvas.png()


def _draw_panel(canvas: Canvas, panel: Panel, xs: Sequence[float], top: int) -> None:
    ticks, logarithmic = _ticks([y for series in panel.series for _, y in series.points])
    bottom = top + 90 + _PLOT_HEIGHT
    across = _scale(xs[0], xs[-1], _AXIS_LEFT + 30, _AXIS_RIGHT, logarithmic=True)
    up = _scale(ticks[0], ticks[-1], bottom, bottom - _PLOT_HEIGHT, logarithmic)
    heading = panel.title + (" (log scale)" if logarithmic else "")
    canvas.text((MARGIN, top + 36), heading, HEADING, INK, bold=True)
    for tick in ticks:
        canvas.line((_AXIS_LEFT, up(tick)), (WIDTH - MARGIN, up(tick)), GRID, 2)
        canvas.text((_AXIS_LEFT - 16, up(tick)), _number(tick), TEXT, FAINT, "rm")
    free_from = 0.0
    for x in xs:
        half = length(_number(x), TEXT) / 2
        if across(x) - half >= free_from:
            canvas.text((across(x), bottom + 36), _number(x), TEXT, FAINT, "mm")
            free_from = across(x) + half + 20
    for series in panel.series:
        colour, placed = _colour(series), {x: (across(x), up(y)) for x, y in sorted(series.points)}
        for start, end in pairwise(placed.values()):
            canvas.line(start, end, colour, 7, dashed=series.dashed)
        for x, point in placed.items():
            canvas.circle(point, 11, colour, "white" if series.dashed else colour)
            if x == series.marked:
                canvas.circle(point, 25, INK, None)


def _legend(chart: Chart) -> Iterator[tuple[float, int, str, Series]]:
    """Each series once, with its x, its row and its label."""
    x, row = float(MARGIN), 0
    for series in {each.label: each for panel in chart.panels for each in panel.series}.values():
        label = shortened(series.label, TEXT, WIDTH - 2 * MARGIN - 70)
        width = 70 + length(label, TEXT)
        if x > MARGIN and x + width > WIDTH - MARGIN:
            x, row = MARGIN, row + 1
        yield x, row, label, series
        x += width + 40


def _ticks(values: Sequence[float]) -> tuple[list[float], bool]:
    """Round values that span them, and whether the scale is logarithmic."""
    low, high = min(values), max(values) or 1
    if low > 0 and high / low > _WIDEST_LINEAR_RANGE:
        first, last = math.floor(math.log10(low)), math.ceil(math.log10(high))
        stride = math.ceil((last - first) / 4)
        return [10.0**power for power in range(first, last + stride, stride)], True
    unit = 10.0 ** math.floor(math.log10(high / 4))
    step = next(unit * times for times in (1, 2, 2.5, 5, 10, 20) if unit * times * 4 >= high)
    return [step * number for number in range(math.ceil(high / step) + 1)], False


def _scale(low: float, high: float, start: float, end: float, logarithmic: bool) -> Callable[[float], float]:
    bend: Callable[[float], float] = math.log if logarithmic else float
    span = bend(high) - bend(low)
    return lambda value: start + (end - start) * ((bend(value) - bend(low)) / span if span else 0.5)


def _number(value: float) -> str:
    if value >= 1e6:
        return f"{value / 1e6:g}M"
    return f"{value / 1000:g}k" if value >= 10_000 else f"{value:,g}"


def _colour(series: Series) -> str:
    return COLOURS[series.colour % len(COLOURS)]
