"""What every chart is drawn with. It is upright and in large type: a phone shows it a third of its size.

Pillow alone draws. A plotting library would double the size of the install for a few line charts.
"""

import io
import math
from functools import cache
from itertools import pairwise

from PIL import Image, ImageDraw, ImageFont

Point = tuple[float, float]

WIDTH, MARGIN = 1080, 40
TITLE, HEADING, TEXT = 54, 42, 36
INK, FAINT, GRID = "#1d1c1d", "#555555", "#dddddd"
# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#999999")

_OVERSAMPLING = 2  # Pillow does not smooth lines, so draw large and shrink
_DASH = 16


class Canvas:
    def __init__(self, height: int) -> None:
        self.height = height
        self._image = Image.new("RGB", (WIDTH * _OVERSAMPLING, height * _OVERSAMPLING), "white")
        self._pen = ImageDraw.Draw(self._image)

    def text(self, at: Point, text: str, size: int, ink: str, anchor: str = "lm", bold: bool = False) -> None:
        self._pen.text(_scaled(at), text, ink, _font(size), anchor, stroke_width=int(bold))

    def line(self, start: Point, end: Point, colour: str, width: int, dashed: bool = False) -> None:
        pieces = int(math.dist(start, end) / _DASH) | 1 if dashed else 1
        (x, y), (far_x, far_y) = _scaled(start), _scaled(end)
        stops = [(x + (far_x - x) * n / pieces, y + (far_y - y) * n / pieces) for n in range(pieces + 1)]
        for piece in list(pairwise(stops))[::2]:
            self._pen.line(piece, colour, width * _OVERSAMPLING)

    def curve(self, points: list[Point], colour: str, width: int) -> None:
        self._pen.line([_scaled(each) for each in points], colour, width * _OVERSAMPLING, "curve")

    def area(self, outline: list[Point], colour: str) -> None:
        self._pen.polygon([_scaled(each) for each in outline], colour)

    def circle(self, at: Point, radius: int, outline: str, fill: str | None) -> None:
        self._pen.circle(_scaled(at), radius * _OVERSAMPLING, fill, outline, 4 * _OVERSAMPLING)

    def png(self) -> bytes:
        file = io.BytesIO()
        self._image.reduce(_OVERSAMPLING).save(file, "PNG")
        return file.getvalue()


def shortened(text: str, size: int, room: int = WIDTH - 2 * MARGIN) -> str:
    whole = text = " ".join(text.split())[:200]
    while length(text, size) > room - (0 if text == whole else length("...", size)):
        text = text[:-1]
    return text if text == whole else f"{text}..."


def length(text: str, size: int) -> float:
    return _font(size).getlength(text) / _OVERSAMPLING


def _scaled(point: Point) -> Point:
    return point[0] * _OVERSAMPLING, point[1] * _OVERSAMPLING


@cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size * _OVERSAMPLING)
