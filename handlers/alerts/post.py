"""The structure that most senders share: headings, lines, labels, colours and emoji."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass

from infra.chat.slack.text import message_parts, objects
from infra.core.records import Json
from infra.core.redaction import redact

MAX_TEXT_CHARS = 12_000
MAX_LINE_CHARS = 600
MAX_LABELS = 60

_EMOJI = re.compile(
    r"(?<![\w/]):[a-z][a-z0-9_+-]{0,40}:(?!\d)|[\u2600-\u27bf\u2b50-\u2b55\U0001f300-\U0001faff]"
)
_DECORATION = re.compile(
    r"[*`\ufe0f]|(?<!\w)[_~]+(?=\w)|(?<=[^\W_])[_~]+(?!\w)|^[\s>•-]+"
    r"|(?<![\w.])@(?:here|channel|everyone|[USW][A-Z0-9]{6,}|(?:slack|pagerduty|opsgenie)-[\w-]+)\b"
)
_CELLS = re.compile(r"\s{2,}|\s[|·•]\s")
_LABELLED = re.compile(r"([A-Za-z][\w. /-]{0,30}?)\s?(?::\s|\s=\s)\s*(\S.*)")
_HEADED_FIELD = re.compile(r"\*([A-Za-z][\w /-]{0,30}):?\*:?\n(.+)")
_TAG = re.compile(r"(?<![\w:/?&;#.=-])([A-Za-z][\w.]{0,40})[=:][\"']?(\w[\w./-]*)")
_WHOLE_HEADING = re.compile(r"(?:\W|:\w+:){0,8}(?:<[^<>]+>|\*[^*]+\*)\W{0,4}")


@dataclass(frozen=True)
class ParsedMessage:
    text: str
    headings: list[str]  # the lines that could be its heading, likeliest first
    titles: list[str]  # those of them that the sender set apart as titles
    lines: list[str]
    labels: dict[str, str]
    emoji: list[str]  # of its headings
    colours: list[str]
    links: str
    sender: str


def parse_message(message: Json) -> ParsedMessage:
    attachments = [each for each in objects(message.get("attachments")) if "from_url" not in each]
    emails = [each for each in objects(message.get("files")) if each.get("subject")]
    attachments += [{"title": each["subject"], "text": each.get("plain_text")} for each in emails]
    message = {**message, "attachments": attachments}
    parts = _parts(message)
    document = _json_in(parts)
    titles, openings = _titles(message), _openings(message)
    lines = [line for part in parts for line in map(strip_markup, part.splitlines()) if line]
    headings = [line for line in map(strip_markup, titles + openings) if line] + lines[:3]
    return ParsedMessage(
        text="\n".join(parts)[:MAX_TEXT_CHARS],
        headings=[] if document else list(dict.fromkeys(headings)),
        titles=[strip_markup(title) for title in titles],
        lines=[] if document else lines,
        labels=_first_of_each(_flattened(document) if document else _pairs(parts)),
        emoji=[found.strip(":") for line in titles + openings for found in _EMOJI.findall(line)],
        colours=[str(each["color"]) for each in attachments if each.get("color")],
        links=" ".join(re.findall(r"https?://[^\s\"|>]+", json.dumps(message))),
        sender=" ".join(
            str(each.get("username") or each.get("name") or "")
            for each in objects([message, message.get("bot_profile")])
        ),
    )


def strip_markup(line: str) -> str:
    """Without markup, emoji and mentions."""
    return _DECORATION.sub("", _EMOJI.sub("", line[:MAX_LINE_CHARS])).strip()


def labels_in(lines: list[str]) -> dict[str, str]:
    return _first_of_each(_pairs(lines))


def cells(line: str) -> list[str]:
    return _CELLS.split(line)


def _parts(message: Json) -> list[str]:
    return [redact(part)[:MAX_TEXT_CHARS] for part in message_parts(message)[:100]]


def _first_line(message: Json) -> list[str]:
    return [part.partition("\n")[0] for part in _parts(message)[:1]]


def _titles(message: Json) -> list[str]:
    titles = []
    for holder in (message, *message["attachments"]):
        titles += _first_line({"text": holder.get("title")})
        for position, block in enumerate(objects(holder.get("blocks"))):
            text = block.get("text")
            opening = str(text.get("text", "")).partition("\n")[0] if isinstance(text, dict) else ""
            if block.get("type") == "header" or (position < 2 and _WHOLE_HEADING.fullmatch(opening)):
                titles += _first_line({"blocks": [block]})
    return titles


def _openings(message: Json) -> list[str]:
    openings = _first_line({"blocks": message.get("blocks")}) + _first_line({"text": message.get("text")})
    return openings + _first_line({"attachments": message["attachments"]})


def _json_in(parts: list[str]) -> Json | None:
    """A payload relayed as it came, perhaps after a few words or in a fence."""
    for part in parts:
        if 0 <= (start := part.find("{")) < 80:
            try:
                document, end = json.JSONDecoder(strict=False).raw_decode(part, start)
            except (ValueError, RecursionError):
                continue
            if end - start > 0.7 * sum(map(len, parts)):
                return dict(document)
    return None


def _flattened(document: Json) -> Iterator[tuple[str, str]]:
    """Outer values first, each under its own name."""
    queue = [document]
    for each in queue:
        name, value = each.get("name") or each.get("Name"), each.get("value") or each.get("Value")
        if each is not document and isinstance(name, str) and isinstance(value, str):
            yield name, value
            continue
        for name, value in each.items():
            if isinstance(value, str) and (inner := _json_in([value])):  # as in an SNS envelope
                queue.append(inner)
            elif isinstance(value, str | int | float):
                yield name, str(value)
            elif isinstance(value, dict) and isinstance(value.get("value"), str):
                yield name, value["value"]
            else:
                queue += objects(value if isinstance(value, list) else [value])


def _pairs(parts: list[str]) -> Iterator[tuple[str, str]]:
    lines = [strip_markup(line) for part in parts for line in _HEADED_FIELD.sub(r"\1: \2", part).splitlines()]
    for line in lines:
        for cell in cells(re.sub(r":\s+", ": ", line)):
            if found := _LABELLED.fullmatch(cell):
                yield found[1], found[2]
    for line in lines:
        yield from ((name, value.rstrip(".")) for name, value in _TAG.findall(line))


def _first_of_each(pairs: Iterator[tuple[str, str]]) -> dict[str, str]:
    labels: dict[str, str] = {}
    for name, value in pairs:
        words = re.sub(r"(?<=[a-z])(?=[A-Z])|\W+", "_", name[:60]).strip("_").lower()
        if value.strip() and len(labels) < MAX_LABELS:
            labels.setdefault(words, value.strip()[:300])
    return labels
