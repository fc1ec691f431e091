"""`@gemma …` and direct messages: a command, a log to triage, or a question."""

import re
from contextlib import suppress
from typing import Any

from infra.chat.base import Upload
from infra.chat.slack.text import plain_text
from infra.core.errors import UsageError
from infra.core.request import Actor, Place, Request
from jobs.capacity.token import TOKEN_EXPOSED
from jobs.questions.ask import ASK
from jobs.questions.thread import QUESTION
from jobs.registry import COMMANDS
from jobs.runtime.grammar import parse
from jobs.runtime.token_guard import holds_token
from jobs.runtime.words import split_message
from jobs.triage.commands import LOGS, UPLOADS

_HUMAN_SUBTYPES = (None, "file_share", "thread_broadcast")
_NOT_LOGS = ("image/", "video/", "audio/", "application/pdf")
_FENCED = re.compile(r"```\n?(.+?)```", re.DOTALL)
_PROSE = re.compile(r"(?<!\S)[A-Za-z']+ [a-z']+ ")
_LOG_LINE = re.compile(
    r"\d\d:\d\d:\d\d|\b(?:DEBUG|INFO|WARN|WARNING|ERROR|FATAL|CRITICAL)\b|(?:Error|Exception)(?::|$)"
    r"|^\s*(?:Traceback \(|File \"|at \S+ ?\(|panic:|(?i:error|fatal)\S{0,12}:)"
)


def read_mention(event: dict[str, Any], bot_user: str) -> Request | None:
    # Answering another bot could start a loop.
    if (
        event.get("bot_id")
        or event.get("user") in (None, bot_user)
        or event.get("subtype") not in _HUMAN_SUBTYPES
    ):
        return None
    text = re.sub(rf"<@{bot_user}(?:\|[^>]*)?>[:,]?", "", event.get("text") or "")
    command, args = interpret(plain_text(text).strip(), _uploads(event))
    return Request(
        id=f"mention-{event['channel']}-{event['ts']}",
        actor=Actor(id=event["user"], via="slack"),
        place=Place(channel=event["channel"], thread=event.get("thread_ts") or event["ts"]),
        command=command,
        args=args,
    )


def interpret(text: str, uploads: list[Upload]) -> tuple[str, dict[str, Any]]:
    """A message is a command only if all of it parses."""
    with suppress(UsageError):
        command, args = parse(COMMANDS, split_message(text))
        if text.endswith("?") and command.name not in (ASK.name, LOGS.name):
            raise UsageError("It is a question, such as: incidents keep happening, why?")
        if not uploads or (text and (command is not LOGS or "service" in args)):
            return command.name, args
        return _triage_of(uploads, args.get("alert", ""), args.get("no_model", False))
    if uploads:
        return _triage_of(uploads, text, no_model=False)
    if paste := _pasted_log(text):
        return LOGS.name, {"text": paste, "alert": _FENCED.sub(" ", text).strip() if "```" in text else ""}
    return (TOKEN_EXPOSED.name, {}) if holds_token(text) else (QUESTION.name, {"text": text})


def _triage_of(uploads: list[Upload], alert: str, no_model: bool) -> tuple[str, dict[str, Any]]:
    return UPLOADS.name, {
        "uploads": [each.model_dump() for each in uploads],
        "alert": alert,
        "no_model": no_model,
    }


def _pasted_log(text: str) -> str | None:
    fenced = "\n".join(_FENCED.findall(text))
    if fenced:
        lines = fenced.splitlines()
        return fenced if len(lines) >= 3 or any(map(_LOG_LINE.search, lines)) else None
    # People mention times and errors too, but not at the start of a line.
    marks = (_LOG_LINE.search(line) for line in text.splitlines())
    starts = (mark.string[: mark.start()] for mark in marks if mark)
    return text if sum(not _PROSE.search(start) for start in starts) >= 2 else None


def _uploads(event: dict[str, Any]) -> list[Upload]:
    return [
        Upload(name=file.get("name") or "the attachment", url=url, size=file.get("size") or 0)
        for file in event.get("files") or ()
        if (url := file.get("url_private") or file.get("url_private_download"))
        and not (file.get("mimetype") or "").startswith(_NOT_LOGS)
    ]
