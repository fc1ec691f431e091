"""Fits a card to a number of visible characters, whatever its parts hold."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter

from infra.core.card import (
    Bold,
    Bullets,
    Buttons,
    Code,
    Line,
    Link,
    Note,
    Paragraph,
    Person,
    Preformatted,
    Span,
    Time,
    spans,
)

Fittable = Paragraph | Note | Bullets | Preformatted | Buttons

_TIME_CHARS = 24  # "Dec 29, 2026 11:22:44 AM"
_NAME_CHARS = 32  # Slack shows a person's name, which is not known here
_BULLET_CHARS = 4  # its mark, and its line break
_WORTH_SHOWING = 24  # of a block that must be cut


@dataclass(frozen=True)
class Portion:
    """Blocks, cut from their end. Every portion gets its `least`, then its `usual`, then its `most`."""

    blocks: Sequence[Fittable]
    least: int
    usual: int
    most: int


def fit(portions: Sequence[Portion], room: int) -> list[Fittable]:
    """Earlier portions are served first. What one cannot use, as it drops a line whole, goes to the next."""
    shown: list[list[Fittable]] = [[] for _ in portions]
    for allowance in map(attrgetter, ("least", "usual", "most")):
        for index, portion in enumerate(portions):
            room += length(shown[index])
            longer = list(_clipped(portion.blocks, min(allowance(portion), room)))
            shown[index] = max(longer, shown[index], key=length)
            room -= length(shown[index])
    return [block for blocks in shown for block in blocks]


def length(blocks: Sequence[Fittable]) -> int:
    """At most this many characters are seen, with a line break before each block."""
    return sum(_block_length(block) + 1 for block in blocks)


def line_length(line: Line) -> int:
    return sum(map(_span_length, spans(line)))


def shortened(text: str, room: int) -> str:
    return text if len(text) <= room else text[: max(room - 1, 0)].rstrip() + "…"


def clipped_line(line: Line, room: int) -> list[Span]:
    """Only words are cut: half of a command could be a different command."""
    if line_length(line) <= room:
        return list(spans(line))
    kept: list[Span] = []
    for span in spans(line):
        left = room - line_length(kept) - 1
        if _span_length(span) > left:
            if isinstance(span, str | Bold) and left > 0:
                text = span if isinstance(span, str) else span.text
                text = text[: left + 1].rpartition(" ")[0] if " " in text[left // 2 : left] else text[:left]
                kept.append(text if isinstance(span, str) else Bold(text))
            break
        kept.append(span)
    return [*kept, "…"]


def _clipped(blocks: Sequence[Fittable], room: int) -> Iterator[Fittable]:
    for block in blocks:
        if length([block]) > room:
            if room > _WORTH_SHOWING and not isinstance(block, Buttons):
                yield _cut(block, room - 1)
            return
        room -= length([block])
        yield block


def _cut(block: Paragraph | Note | Bullets | Preformatted, room: int) -> Fittable:
    if isinstance(block, Preformatted):
        return Preformatted(shortened(block.text, room))
    if not isinstance(block, Bullets):
        return replace(block, line=clipped_line(block.line, room))
    items: list[Line] = []
    room -= len(" …")
    for item in block.items:
        if (room := room - _BULLET_CHARS) < line_length(item):
            last = [*spans(items.pop()), " …"] if items else clipped_line(item, room)
            return replace(block, items=[*items, last])
        room -= line_length(item)
        items.append(item)
    return block


def _block_length(block: Fittable) -> int:
    match block:
        case Preformatted(text):
            return len(text)
        case Bullets(items):
            return sum(line_length(item) + _BULLET_CHARS for item in items)
        case Buttons(buttons):
            return sum(len(button.label) + 1 for button in buttons)
        case _:
            return line_length(block.line)


def _span_length(span: Span) -> int:
    match span:
        case Bold(text) | Code(text):
            return len(text)
        case Link(url, label):
            return len(label or url)
        case Time():
            return _TIME_CHARS
        case Person(name):
            return max(len(name), _NAME_CHARS)
        case _:
            return len(span)
