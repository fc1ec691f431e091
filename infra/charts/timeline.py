"""Panels over one time axis, with moments marked through them all, as PNG."""

import unicodedata
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime, tzinfo
from itertools import groupby

from infra.charts.base import TimeChart, TimeMark, TimePanel
from infra.charts.canvas import (
    COLOURS,
    FAINT,
    GRID,
    INK,
    MARGIN,
    TEXT,
    TITLE,
    WIDTH,
    Canvas,
    length,
    shortened,
)
from infra.core.records import DAY, HOUR, MINUTE

Scale = Callable[[float], float]

_LEFT, _RIGHT = 200, WIDTH - MARGIN
_HEADER, _PANEL_HEIGHT, _PLOT_HEIGHT, _LINE_HEIGHT = 160, 225, 130, 50
_MOST_TICKS = 5
_TICK_STEPS = (
    10,
    30,
    *(n * MINUTE for n in (1, 2, 5, 10, 15, 30)),
    *(n * HOUR for n in (1, 2, 3, 6, 12)),
    DAY,
)
_TINTS = ("#d9eaf3", "#f9e7d9")  # of the first two colours


def draw(chart: TimeChart) -> bytes:
    """It needs a panel with a point."""
    times = [at for panel in chart.panels for at, _ in panel.points] + [mark.at for mark in chart.marks]
    start, end = min(times), max(max(times), min(times) + 1)

    def across(at: float) -> float:
        return _LEFT + (_RIGHT - _LEFT) * (at - start) / (end - start)

    labels = list(_mark_labels(chart.marks, across))
    top = _HEADER + _LINE_HEIGHT * (max((row for _, row, _ in labels), default=-1) + 1)
    bottom = top + _PANEL_HEIGHT * len(chart.panels)
    canvas = Canvas(bottom + 90 + _LINE_HEIGHT * len(chart.marks))
    first = _local(start, chart.zone)
    canvas.text((MARGIN, 60), _fitted(chart.title, TITLE), TITLE, INK, bold=True)
    canvas.text((MARGIN, 122), f"From {first.day} {first:%b %Y, %H:%M %Z}", TEXT, FAINT)
    for x, row, label in labels:
        canvas.text((x, _HEADER + 30 + row * _LINE_HEIGHT), label, TEXT, INK, bold=True)

    ticks = list(_ticks(start, end, chart.zone))
    for number, panel in enumerate(chart.panels, 1):
        floor = top + number * _PANEL_HEIGHT - 10
        _draw_panel(canvas, panel, across, floor, [across(at) for at, _ in ticks])
        for mark in chart.marks:
            x = across(mark.at)
            canvas.line((x, floor - _PLOT_HEIGHT - 12), (x, floor + 8), INK, 4, dashed=mark.dashed)
    for mark in chart.marks:
        canvas.line((across(mark.at), top + 2), (across(mark.at), top + 20), INK, 4)
    for at, label in ticks:
        x = min(across(at), WIDTH - 10 - length(label, TEXT) / 2)
        canvas.text((x, bottom + 28), label, TEXT, FAINT, "mm")
    for row, mark in enumerate(chart.marks):
        caption = f"{_local(mark.at, chart.zone):%H:%M}  {mark.label}: {mark.caption}"
        canvas.text((MARGIN, bottom + 96 + row * _LINE_HEIGHT), _fitted(caption, TEXT), TEXT, INK)
    return canvas.png()


def _draw_panel(canvas: Canvas, panel: TimePanel, across: Scale, floor: int, ticks: Sequence[float]) -> None:
    (low, _), (high, _), ceiling = panel.low, panel.high, floor - _PLOT_HEIGHT

    def up(value: float) -> float:
        return floor - _PLOT_HEIGHT * (value - low) / ((high - low) or 1)

    canvas.text((MARGIN, ceiling - 44), _fitted(panel.title, TEXT), TEXT, INK, bold=True)
    for x in ticks:
        canvas.line((x, ceiling), (x, floor), GRID, 2)
    for y, (_, label) in ((floor, panel.low), (ceiling, panel.high)):
        canvas.line((_LEFT, y), (_RIGHT, y), GRID, 2)
        canvas.text((_LEFT - 16, y), label, TEXT, FAINT, "rm")
    for _, stretch in groupby(panel.points, lambda point: point[1] is None):
        if line := [(across(at), up(value)) for at, value in stretch if value is not None]:
            line = line if len(line) > 1 else [line[0], (line[0][0] + 6, line[0][1])]
            canvas.area([(line[0][0], floor), *line, (line[-1][0], floor)], _TINTS[panel.colour])
            canvas.curve(line, COLOURS[panel.colour], 6)


def _mark_labels(marks: Sequence[TimeMark], across: Scale) -> Iterator[tuple[float, int, str]]:
    """Each with its left edge, in the first row that has room for it."""
    free_from: dict[int, float] = {}
    for mark in sorted(marks, key=lambda each: each.at):
        width = length(mark.label, TEXT)
        x = min(across(mark.at) - width / 2, WIDTH - 10 - width)
        row = next(row for row in range(len(marks)) if free_from.get(row, 0) <= x)
        free_from[row] = x + width + 16
        yield x, row, mark.label


def _ticks(start: float, end: float, zone: tzinfo | None) -> Iterator[tuple[float, str]]:
    rough = (end - start) / _MOST_TICKS
    step = next((step for step in _TICK_STEPS if step >= rough), -(-rough // DAY) * DAY)
    form = "%H:%M:%S" if step < MINUTE else "%H:%M" if step < DAY else "%d %b"
    offset = _local(start, zone).utcoffset()
    at = start + -(start + (offset.total_seconds() if offset else 0)) % step
    while at <= end:
        yield at, f"{_local(at, zone):{form}}"
        at += step


def _fitted(text: str, size: int) -> str:
    """Pillow's own font has little but ASCII, and draws a box for the rest."""
    letters = (each for each in unicodedata.normalize("NFKD", text) if not unicodedata.combining(each))
    return shortened("".join(letters).replace("→", "->").encode("ascii", "replace").decode(), size)


def _local(at: float, zone: tzinfo | None) -> datetime:
    return datetime.fromtimestamp(at, UTC).astimezone(zone)
