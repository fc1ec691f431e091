"""Cards as Block Kit. All of Slack's escaping and size limits are here.

Text is first made into pieces, each valid mrkdwn on its own, and is only ever cut between pieces.
So no cut can leave half an entity, a link or a fence.
"""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import count, islice, zip_longest
from typing import Literal, assert_never
from urllib.parse import quote

from infra.chat.slack.text import action_id, plain_text
from infra.core.card import (
    Block,
    Bold,
    Bullets,
    Button,
    Buttons,
    Card,
    Code,
    Facts,
    Line,
    Link,
    Note,
    Paragraph,
    Person,
    Preformatted,
    Span,
    Table,
    Time,
    spans,
)
from infra.core.records import Json

MAX_BLOCKS = 50
MAX_MESSAGE_CHARS = 12_000  # as JSON; Slack refuses near 13,200
MAX_SECTION_CHARS = 2_980  # 3,000, less a fence and a mark
MAX_TITLE_CHARS = 1_000
MAX_BUTTONS = 25
MAX_LABEL_CHARS = 75
MAX_VALUE_CHARS = 2_000
MIN_BLOCK_CHARS = 300  # of a crowded card; below this it is better to leave blocks out
PHONE_COLUMNS = 44
RECENT = timedelta(hours=12)
CUT = "… (cut)"
LEFT_OUT = "… The rest is too long for Slack, and was cut."

_EMOJI = {"plain": "", "good": "✅ ", "busy": "⏳ ", "warning": "⚠️ ", "bad": "🔴 "}
_BREAK = "\u200b"  # a space of no width
_UNPRINTABLE = re.compile(r"\x1b\[[0-9;]*m|[\x00-\x08\x0b-\x1f\x7f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_STYLE_OPENS = re.compile(r"(?<![^\W_])[*_~](?=\S)")
_WORDS = re.compile(r"\S{1,100}\s?|\s")
_LINES = re.compile(r".{1,100}\n?|\n")
_STYLED = re.compile(r"\S(?:.{0,248}\S(?!\S)|\S{0,249})")


@dataclass(frozen=True)
class _Mrkdwn:
    form: Literal["section", "context", "fenced"]
    pieces: Sequence[str]


_Part = _Mrkdwn | Json


def render(card: Card, now: datetime) -> Json:
    """The `text` and `blocks` of a message."""
    title = (Bold(card.title),) if isinstance(card.title, str) else card.title
    heading = "".join(_truncated([_EMOJI[card.tone], *_line(title, now)], MAX_TITLE_CHARS)).strip() or "…"
    positions = count()
    parts = [_part(block, now, positions) for block in card.blocks]
    words = "".join(span.text if isinstance(span, Bold | Code) else _shown(span, now) for span in title)
    notice = _escape(_unstyled(_EMOJI[card.tone] + words[:300])).replace("@", "@" + _BREAK).strip()
    return {"text": notice or "…", "blocks": _fit(_block("section", heading), parts)}


def _shown(span: Span, now: datetime) -> str:
    return span if isinstance(span, str) else plain_text("".join(_span(span, now)))


def _fit(title: Json, parts: list[_Part]) -> list[Json]:
    """Shorten the longest blocks first, so that one long log does not push out what follows it."""
    limit = MAX_MESSAGE_CHARS
    while limit >= MIN_BLOCK_CHARS:
        blocks = [title, *islice((block for part in parts for block in _blocks(part, limit)), MAX_BLOCKS)]
        if _fits(blocks):
            return blocks
        limit = limit * 5 // 6
    return _leave_out(title, parts)


def _leave_out(title: Json, parts: list[_Part]) -> list[Json]:
    buttons = [i for i, part in enumerate(parts) if isinstance(part, dict)]
    notes = [i for i, part in enumerate(parts) if isinstance(part, _Mrkdwn) and part.form == "context"]
    mark = _block("context", LEFT_OUT)
    kept: dict[int, list[Json]] = {}
    for index in dict.fromkeys([*notes[-1:], *buttons, *range(len(parts))]):
        blocks = _blocks(parts[index], MIN_BLOCK_CHARS)
        if _fits([title, mark, *blocks, *(block for each in kept.values() for block in each)]):
            kept[index] = blocks
        elif index not in buttons:
            break
    kept[next((index for index in range(len(parts)) if index not in kept), len(parts))] = [mark]
    return [title, *(block for index in sorted(kept) for block in kept[index])]


def _fits(blocks: list[Json]) -> bool:
    return len(blocks) <= MAX_BLOCKS and _size(json.dumps(blocks, ensure_ascii=False)) <= MAX_MESSAGE_CHARS


def _size(text: str) -> int:
    """An emoji may count as two."""
    return len(text) if text.isascii() else len(text.encode("utf-16-le")) // 2


def _truncated(pieces: Iterable[str], limit: int) -> Iterator[str]:
    for piece in pieces:
        limit -= _size(piece)
        if limit < 0:
            yield CUT
            return
        yield piece


def _blocks(part: _Part, limit: int) -> list[Json]:
    if isinstance(part, dict):
        return [part] if part["elements"] else []
    texts, room = [""], MAX_SECTION_CHARS
    for piece in _truncated(part.pieces, limit):
        if _size(piece) > room and piece != CUT:
            texts.append("")
            room = MAX_SECTION_CHARS
        texts[-1] += piece
        room -= _size(piece)
    return [_block(part.form, text.strip("\n")) for text in texts if text.strip()]


def _block(form: str, text: str) -> Json:
    if form == "fenced":
        text = f"```\n{text}\n```"
    # Without `verbatim`, Slack makes a mention of a bare @here, and a link of a bare address.
    mrkdwn = {"type": "mrkdwn", "text": text, "verbatim": True}
    return (
        {"type": "context", "elements": [mrkdwn]}
        if form == "context"
        else {"type": "section", "text": mrkdwn}
    )


def _part(block: Block, now: datetime, positions: Iterator[int]) -> _Part:
    match block:
        case Paragraph(line):
            return _Mrkdwn("section", _line(line, now))
        case Note(line):
            return _Mrkdwn("context", _line(line, now))
        case Bullets(items, numbered):
            marks = (f"{number}. " if numbered else "• " for number in count(1))
            return _rows(([mark, *spans(item)] for mark, item in zip(marks, items, strict=False)), now)
        case Facts(rows):
            return _rows(([Bold(f"{name}:"), " ", *spans(value)] for name, value in rows), now)
        case Preformatted(text):
            return _fenced(text)
        case Table():
            return _table(block, now)
        case Buttons(buttons):
            usable = [button for button in buttons if _size(button.id) <= MAX_VALUE_CHARS][:MAX_BUTTONS]
            return {"type": "actions", "elements": [_button(each, next(positions)) for each in usable]}
    assert_never(block)


def _rows(lines: Iterable[Line], now: datetime) -> _Mrkdwn:
    pieces = (piece for line in lines for piece in (*_line(line, now), "\n"))
    return _Mrkdwn("section", list(_truncated(pieces, MAX_MESSAGE_CHARS)))


def _fenced(text: str) -> _Mrkdwn:
    text = re.sub(r"`(?=``)", "`" + _BREAK, _clean(text))
    return _Mrkdwn("fenced", [_escape(piece) for piece in _LINES.findall(text)])


def _table(table: Table, now: datetime) -> _Mrkdwn:
    """Columns where they fit a phone, and otherwise a labelled line for each row."""
    rows = [[" ".join(cell.split()) for cell in row] for row in (table.header, *table.rows)]
    widths = [max(map(len, column)) for column in zip_longest(*rows, fillvalue="")]
    if sum(widths) + 2 * (len(widths) - 1) <= PHONE_COLUMNS or not table.rows:
        return _fenced("\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows))
    return _rows((_labelled(rows[0], row) for row in rows[1:] if any(row)), now)


def _labelled(header: list[str], row: list[str]) -> Line:
    first, *rest = (
        f"{name}: {cell}" if name else cell for name, cell in zip_longest(header, row, fillvalue="") if cell
    )
    return [Bold(first), "\n", " · ".join(rest)]


def _button(button: Button, position: int) -> Json:
    label = _clean(button.label).strip() or button.command
    while _size(label) > MAX_LABEL_CHARS:
        label = label[: min(len(label) - 2, MAX_LABEL_CHARS)] + "…"
    element = {
        "type": "button",
        "text": {"type": "plain_text", "text": label.replace("<", "‹")},
        "action_id": action_id(button.command, position),
        "value": button.id,
        "style": button.style,
    }
    return {name: value for name, value in element.items() if value}


def _line(line: Line, now: datetime) -> list[str]:
    return [piece for span in spans(line) for piece in _span(span, now)]


def _span(span: Span, now: datetime) -> list[str]:
    match span:
        case str():
            return [_escape(word) for word in _WORDS.findall(_unstyled(span))]
        case Bold(text):
            return _styled("*", _unstyled(text.replace("*", "∗")))
        case Code(text):
            return _styled("`", _clean(text).replace("`", "ˋ"))
        case Link():
            return _link(span, now)
        case Time(at):
            return [_time(at.astimezone(UTC), now)]
        case Person(user):
            return [f"<@{user}>"] if re.fullmatch(r"[UW][A-Z0-9_]{2,30}", user) else _span(user, now)
    assert_never(span)


def _styled(marker: str, text: str) -> list[str]:
    """Slack ends a style at a line break, and ignores one that starts or ends with a space."""
    pieces, end = [], 0
    for run in _STYLED.finditer(text):
        pieces += [*text[end : run.start()], marker + _escape(run[0]) + marker]
        end = run.end()
    return [*pieces, *text[end:]]


def _link(link: Link, now: datetime) -> list[str]:
    url = _escape(quote(_clean(link.url), safe="%/:?#[]@!$&'()+,;=*~"))
    label = " ".join(_clean(link.label or link.url).replace("`", "ˋ").split())[:200]
    piece = f"<{url}|{_escape(label)}>"
    usable = url.startswith(("https://", "http://")) and _size(piece) <= MAX_SECTION_CHARS
    return [piece] if usable else _span(label, now)


def _time(at: datetime, now: datetime) -> str:
    if abs(now - at) < RECENT:
        return f"<!date^{int(at.timestamp())}^{{time_secs}}|{at:%H:%M:%S} UTC>"
    return f"<!date^{int(at.timestamp())}^{{date_short_pretty}} {{time_secs}}|{at:%Y-%m-%d %H:%M:%S} UTC>"


def _unstyled(text: str) -> str:
    """mrkdwn has no escape for its markers. Those inside words, as in max_model_len, do nothing."""
    text = _clean(text).replace("`", "ˋ")
    paired = {marker for marker in "*_~" if text.count(marker) > 1}
    return _STYLE_OPENS.sub(
        lambda found: f"{_BREAK}{found[0]}{_BREAK}" if found[0] in paired else found[0], text
    )


def _clean(text: str) -> str:
    """Keeps more than a message holds, so that what is dropped here is still marked as cut."""
    return _UNPRINTABLE.sub("", text)[: MAX_MESSAGE_CHARS + 1]


def _escape(text: str) -> str:
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
