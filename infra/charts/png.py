"""Charts as PNG, upright and in large type: a phone shows them a third of their size.

Pillow alone draws them. A plotting library would double the size of the install for three line charts.
"""

import io
import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import pairwise

from PIL import Image, ImageDraw, ImageFont

from infra.charts.base import Chart, Panel, Series

Point = tuple[float, float]

_WIDTH, _MARGIN, _AXIS_LEFT, _AXIS_RIGHT = 1080, 40, 170, 1000
_PLOT_HEIGHT, _PANEL_HEIGHT, _LINE_HEIGHT = 250, 410, 54
_TITLE, _HEADING, _TEXT = 54, 42, 36
_OVERSAMPLING = 2  # Pillow does not smooth lines, so draw large and shrink
_INK, _FAINT, _GRID = "#1d1c1d", "#555555", "#dddddd"
# Okabe and Ito's colours, which colour-blind readers can tell apart.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#999999")
_DASH = 16
_WIDEST_LINEAR_RANGE = 50  # beyond it the small values would lie flat on the axis


def draw(chart: Chart) -> bytes:
    legend = list(_legend(chart))
    top = 170 + _LINE_HEIGHT * (legend[-1][1] + 1 if legend else 0)
    canvas = _Canvas(top + _PANEL_HEIGHT * len(chart.panels) + 70)
    canvas.text((_MARGIN, 60), _shortened(chart.title, _TITLE), _TITLE, _INK, bold=True)
    canvas.text((_MARGIN, 122), _shortened(chart.subtitle, _TEXT), _TEXT, _FAINT)
    for x, row, label, series in legend:
        y = 188 + row * _LINE_HEIGHT
        canvas.line((x, y), (x + 56, y), _colour(series), 7, dashed=series.dashed)
        canvas.text((x + 70, y), label, _TEXT, _INK)
    xs = sorted({x for panel in chart.panels for series in panel.series for x, _ in series.points})
    for number, panel in enumerate(chart.panels):
        _draw_panel(canvas, panel, xs, top + number * _PANEL_HEIGHT)
    canvas.text((_WIDTH / 2, canvas.height - 48), chart.x_label, _TEXT, _INK, "mm")
    return canvas.png()


class _Canvas:
    def __init__(self, height: int) -> None:
        self.height = height
        self._image = Image.new("RGB", (_WIDTH * _OVERSAMPLING, height * _OVERSAMPLING), "white")
        self._pen = ImageDraw.Draw(self._image)

    def text(self, at: Point, text: str, size: int, ink: str, anchor: str = "lm", bold: bool = False) -> None:
        self._pen.text(_scaled(at), text, ink, _font(size), anchor, stroke_width=int(bold))

    def line(self, start: Point, end: Point, colour: str, width: int, dashed: bool = False) -> None:
        pieces = int(math.dist(start, end) / _DASH) | 1 if dashed else 1
        (x, y), (far_x, far_y) = _scaled(start), _scaled(end)
        stops = [(x + (far_x - x) * n / pieces, y + (far_y - y) * n / pieces) for n in range(pieces + 1)]
        for piece in list(pairwise(stops))[::2]:
            self._pen.line(piece, colour, width * _OVERSAMPLING)

    def circle(self, at: Point, radius: int, outline: str, fill: str | None) -> None:
        self._pen.circle(_scaled(at), radius * _OVERSAMPLING, fill, outline, 4 * _OVERSAMPLING)

    def png(self) -> bytes:
        file = io.BytesIO()
        self._image.reduce(_OVERSAMPLING).save(file, "PNG")
        return file.getvalue()


def _draw_panel(canvas: _Canvas, panel: Panel, xs: Sequence[float], top: int) -> None:
    ticks, logarithmic = _ticks([y for series in panel.series for _, y in series.points])
    bottom = top + 90 + _PLOT_HEIGHT
    across = _scale(xs[0], xs[-1], _AXIS_LEFT + 30, _AXIS_RIGHT, logarithmic=True)
    up = _scale(ticks[0], ticks[-1], bottom, bottom - _PLOT_HEIGHT, logarithmic)
    heading = panel.title + (" (log scale)" if logarithmic else "")
    canvas.text((_MARGIN, top + 36), heading, _HEADING, _INK, bold=True)
    for tick in ticks:
        canvas.line((_AXIS_LEFT, up(tick)), (_WIDTH - _MARGIN, up(tick)), _GRID, 2)
        canvas.text((_AXIS_LEFT - 16, up(tick)), _number(tick), _TEXT, _FAINT, "rm")
    free_from = 0.0
    for x in xs:
        half = _length(_number(x), _TEXT) / 2
        if across(x) - half >= free_from:
            canvas.text((across(x), bottom + 36), _number(x), _TEXT, _FAINT, "mm")
            free_from = across(x) + half + 20
    for series in panel.series:
        colour, placed = _colour(series), {x: (across(x), up(y)) for x, y in sorted(series.points)}
        for start, end in pairwise(placed.values()):
            canvas.line(start, end, colour, 7, dashed=series.dashed)
        for x, point in placed.items():
            canvas.circle(point, 11, colour, "white" if series.dashed else colour)
            if x == series.marked:
                canvas.circle(point, 25, _INK, None)


def _legend(chart: Chart) -> Iterator[tuple[float, int, str, Series]]:
    """Each series once, with its x, its row and its label."""
    x, row = float(_MARGIN), 0
    for series in {each.label: each for panel in chart.panels for each in panel.series}.values():
        label = _shortened(series.label, _TEXT, _WIDTH - 2 * _MARGIN - 70)
        width = 70 + _length(label, _TEXT)
        if x > _MARGIN and x + width > _WIDTH - _MARGIN:
            x, row = _MARGIN, row + 1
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


def _shortened(text: str, size: int, room: int = _WIDTH - 2 * _MARGIN) -> str:
    whole = text = " ".join(text.split())[:200]
    while _length(text, size) > room - (0 if text == whole else _length("...", size)):
        text = text[:-1]
    return text if text == whole else f"{text}..."


def _colour(series: Series) -> str:
    return _COLOURS[series.colour % len(_COLOURS)]


def _length(text: str, size: int) -> float:
    return _font(size).getlength(text) / _OVERSAMPLING


def _scaled(point: Point) -> Point:
    return point[0] * _OVERSAMPLING, point[1] * _OVERSAMPLING


@cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size * _OVERSAMPLING)
