"""What Slack accepts in a message, and what a reader then sees. Shares no code with the adapter."""

import json
import re

ANGLED = re.compile(r"<([^<>|]*)(?:\|([^<>]*))?>")
BARE_URL = re.compile(r"(?<![<|\w])https?://[^\s<>|]+")
COLORS = {"good": "2eb886", "warning": "daa038", "danger": "a30200"}


class Rejected(Exception):
    """Becomes `{"ok": false, "error": code}`."""

    def __init__(self, code, **extra):
        super().__init__(code, extra)
        self.code, self.extra = code, extra


def require(condition, problem):
    if not condition:
        raise Rejected("invalid_blocks", errors=[problem])


def size(text):
    return len(text.encode("utf-16-le")) // 2


def check_message(text, blocks, most_text=40_000):
    if not text and not blocks:
        raise Rejected("no_text")
    if size(text) > most_text:
        raise Rejected("msg_too_long")
    check_blocks(blocks, 50)
    if size(json.dumps(blocks, ensure_ascii=False)) > 13_200:
        raise Rejected("msg_blocks_too_long")


def webhook_message(payload):
    """What readers get of a post to an incoming webhook."""
    try:
        sent = json.loads(payload)
    except ValueError:
        raise Rejected("invalid_payload") from None
    if not isinstance(sent, dict) or not isinstance(text := sent.get("text") or "", str):
        raise Rejected("invalid_payload")
    blocks, attachments = sent.get("blocks") or [], sent.get("attachments") or []
    if not isinstance(attachments, list) or not all(isinstance(each, dict) for each in attachments):
        raise Rejected("invalid_attachments")
    if len(attachments) > 100:
        raise Rejected("too_many_attachments")
    if text or blocks or not attachments:
        check_message(text, blocks)
    kept = {"blocks": blocks, "attachments": [attachment(*each) for each in enumerate(attachments, 1)]}
    return {"text": linked(text)} | {name: value for name, value in kept.items() if value}


def attachment(number, sent):
    """Slack numbers it, drops its empty fields, marks its links and writes its colour in hex."""
    check_blocks(sent.get("blocks") or [], 50)
    kept = {name: value for name, value in sent.items() if value} | {"id": number}
    kept |= {name: linked(kept[name]) for name in ("fallback", "pretext", "text") if name in kept}
    if color := kept.get("color"):
        kept["color"] = COLORS.get(color, color.removeprefix("#"))
    return kept


def linked(text):
    return BARE_URL.sub(r"<\g<0>>", text)


def check_blocks(blocks, most):
    require(len(blocks) <= most, f"no more than {most} blocks")
    check_ids([block["block_id"] for block in blocks if "block_id" in block])
    for block in blocks:
        require(block.get("type") in CHECKS, f"unsupported block type {block.get('type')}")
        CHECKS[block["type"]](block)
    require(sum(size(each["text"]) for each in blocks if each["type"] == "markdown") <= 12_000, "markdown")
    require(sum(each["type"] == "table" for each in blocks) <= 1, "only_one_table_allowed")


def check_ids(ids):
    require(len(set(ids)) == len(ids) and all(0 < len(each) <= 255 for each in ids), f"bad ids: {ids}")


def check_text(text, most, kinds=("mrkdwn", "plain_text")):
    require(isinstance(text, dict) and text.get("type") in kinds, f"must be a {kinds} object")
    require(0 < size(text.get("text", "")) <= most, f"text must have 1 to {most} characters")
    option = "verbatim" if text["type"] == "mrkdwn" else "emoji"
    require(set(text) <= {"type", "text", option}, "invalid additional property")


def check_section(block):
    require("text" in block or block.get("fields"), "a section needs text or fields")
    if "text" in block:
        check_text(block["text"], 3000)
    require(len(block.get("fields", [])) <= 10, "no more than 10 fields")
    for field in block.get("fields", []):
        check_text(field, 2000)


def check_context(block):
    require(0 < len(block.get("elements", [])) <= 10, "a context has 1 to 10 elements")
    for element in block["elements"]:
        check_text(element, 3000)


def check_actions(block):
    require(0 < len(block.get("elements", [])) <= 25, "actions has 1 to 25 elements")
    check_ids([element["action_id"] for element in block["elements"] if "action_id" in element])
    for button in block["elements"]:
        check_text(button.get("text"), 75, ("plain_text",))
        require(0 < size(button.get("value", "-")) <= 2000, "a value has 1 to 2000 characters")
        require(button.get("style", "primary") in ("primary", "danger"), "invalid style")


def check_table(block):
    require(0 < len(block["rows"]) <= 100 and all(len(row) <= 20 for row in block["rows"]), "table size")


CHECKS = {
    "section": check_section,
    "context": check_context,
    "actions": check_actions,
    "table": check_table,
    "header": lambda block: check_text(block.get("text"), 150, ("plain_text",)),
    "input": lambda block: check_text(block.get("label"), 2000, ("plain_text",)),
    "markdown": lambda block: require(block.get("text"), "markdown needs text"),
    "rich_text": lambda block: require(block.get("elements"), "rich_text needs elements"),
    "divider": lambda block: None,
}


def text_objects(blocks):
    for block in blocks:
        for each in (block.get("text"), *block.get("fields", []), *block.get("elements", [])):
            if isinstance(each, dict) and each.get("type") in ("mrkdwn", "plain_text"):
                yield each


def seen(mrkdwn):
    """Without the marks of fences, code, bold and links."""
    parts = re.split(r"```\n?(.*?)\n?```|`([^`\n]+)`", mrkdwn, flags=re.S)
    for index in range(0, len(parts), 3):
        parts[index] = re.sub(r"(?<![\w\u200b])\*(\S(?:[^*\n]*\S)??)\*(?!\w)", r"\1", parts[index])
    text = ANGLED.sub(lambda link: link[2] or link[1], "".join(filter(None, parts)))
    return text.replace("\u200b", "").replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")


def pings(text, blocks, link_names):
    """Everyone whom the message would notify. Fences are assumed to protect nothing."""
    sources = [(text, link_names)]
    sources += [
        (each["text"], not each.get("verbatim")) for each in text_objects(blocks) if each["type"] == "mrkdwn"
    ]
    found = set()
    for source, parsed in sources:
        found.update(re.findall(r"<[@!](?!date\^)([^<>|]+)", source))
        found.update(re.findall(r"(?<![\w<])@(\w+)", source) if parsed else [])
    return found
