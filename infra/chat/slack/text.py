"""What Slack sends, as plain text."""

import re
from collections.abc import Iterable, Iterator

from infra.chat.base import Upload
from infra.core.records import Json

_ANGLED = re.compile(r"<((?:[@#!]|[a-zA-Z][\w+.-]{0,30}:)[^<>|\n]*)(?:\|([^<>]*))?>")
_NOT_A_WORD = re.compile(r"[\W_]+")
_NOT_LOGS = ("image/", "video/", "audio/", "application/pdf")
_SIGILS = {"user": "@", "usergroup": "@", "channel": "#"}


def action_id(command: str, position: int) -> str:
    """Slack wants the ids in one message to differ."""
    return f"{command}:{position}"


def command_of(action_id: str) -> str:
    """The command of a clicked button. Its argument is the button's value."""
    return action_id.partition(":")[0]


def plain_text(mrkdwn: str) -> str:
    """Links become their labels, and entities their characters. `*` and `_` stay: logs have them too."""
    text = _ANGLED.sub(_unwrap, mrkdwn)
    return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")


def _unwrap(match: re.Match[str]) -> str:
    target, label = match.groups()
    if target[0] in "@#":
        return target[0] + (label or target[1:]).lstrip("@#")
    if target[0] == "!":
        return label or "@" + target[1:].removeprefix("subteam^")
    return label or target.removeprefix("mailto:")


def message_text(message: Json) -> str:
    """All that a message says, once. Buttons and link previews are not part of it."""
    return "\n".join(message_parts(message))


def message_parts(message: Json) -> list[str]:
    """The text of each heading, paragraph and field, in the order shown."""
    shown = _tidy(_blocks(message.get("blocks")))
    images = (each for block in objects(message.get("blocks")) for each in objects(block.get("elements")))
    parts = (
        _notification_text(
            message.get("text"), [*shown, *_tidy(_text(each.get("alt_text")) for each in images)]
        )
        + shown
    )
    for attachment in objects(message.get("attachments")):
        if "from_url" not in attachment or attachment.get("is_share"):
            parts += _tidy(_attachment(attachment)) or _tidy([_text(attachment.get("fallback"))])
    return list(dict.fromkeys(parts))


def forwarded_in(message: Json) -> list[Json]:
    """The messages that it forwards, or links to with a preview."""
    attachments = objects(message.get("attachments"))
    return [each for each in attachments if each.get("is_share") or each.get("is_msg_unfurl")]


def forwarded_text(forwarded: Json) -> str:
    inner = (block.get("message") for block in objects(forwarded.get("message_blocks")))
    parts = [part for each in objects([forwarded, *inner]) for part in message_parts(each)]
    return "\n".join(dict.fromkeys(_tidy([_text(forwarded.get("title")), *parts]))) or _text(
        forwarded.get("fallback")
    )


def uploads_in(message: Json) -> list[Upload]:
    """The files that may be logs, with those of the messages that it forwards."""
    uploads: list[Upload] = []
    for file in (file for each in (message, *forwarded_in(message)) for file in objects(each.get("files"))):
        url, file_id = file.get("url_private") or file.get("url_private_download") or "", file.get("id") or ""
        is_stub = file.get("file_access") == "check_file_info"  # in a Slack Connect channel
        if (url or is_stub) and not (file.get("mimetype") or "").startswith(_NOT_LOGS):
            name = file.get("name") or f"attachment {len(uploads) + 1}"
            uploads.append(Upload(name=name, url=url, size=file.get("size") or 0, file_id=file_id))
    return uploads


def objects(value: object) -> list[Json]:
    """The objects in a list that may be absent or malformed."""
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def _tidy(parts: Iterable[str]) -> list[str]:
    return [part.strip() for part in parts if part.strip()]


def _notification_text(text: object, shown: list[str]) -> list[str]:
    """Beside blocks, `text` is for the notification, and mostly repeats them."""
    parts = _tidy([_text(text)])
    new = _words(" ".join(parts)) - _words(" ".join(shown))
    return parts if new or not shown else []


def _words(text: str) -> set[str]:
    return set(_NOT_A_WORD.split(text.lower())) - {""}


def _text(value: object) -> str:
    if isinstance(value, dict):
        value = value.get("text")
    return plain_text(str(value)) if isinstance(value, str | int | float) else ""


def _attachment(attachment: Json) -> Iterator[str]:
    for name in ("pretext", "title", "text"):
        yield _text(attachment.get(name))
    for field in objects(attachment.get("fields")):
        yield ": ".join(_tidy([_text(field.get("title")).rstrip(": "), _text(field.get("value"))]))
    yield from _blocks(attachment.get("blocks"))
    for name in ("author_name", "footer"):
        yield _text(attachment.get(name))


def _blocks(blocks: object) -> Iterator[str]:
    for block in objects(blocks):
        kind = block.get("type")
        if kind == "rich_text":
            yield _rich(block)
        elif isinstance(block.get("rows"), list):
            for row in block["rows"]:
                yield " | ".join(_rich(cell).strip() for cell in objects(row))
        elif kind not in ("actions", "input"):
            yield _text(block.get("text"))
            yield from map(_text, objects(block.get("fields")) + objects(block.get("elements")))


def _rich(element: Json) -> str:
    kind = str(element.get("type"))
    if "elements" in element:
        inner = [_rich(each) for each in objects(element["elements"])]
        if kind in ("rich_text", "rich_text_list"):
            return "\n".join(line.removesuffix("\n") for line in inner)
        return "".join(inner)
    if kind in _SIGILS:
        return f"{_SIGILS[kind]}{element.get(f'{kind}_id', '')}"
    if kind == "broadcast":
        return f"@{element.get('range', '')}"
    if kind == "emoji":
        return f":{element.get('name', '')}:"
    return str(element.get("text") or element.get("url") or element.get("fallback") or "")
