"""`@gemma …` and direct messages: a command, a log to triage, or a question."""

import re
from contextlib import suppress
from typing import Any

from handlers.pastes import (
    FENCED,
    is_pasted_alert,
    pasted_log,
    points_at_the_thread,
    triage_of_message,
    triage_of_uploads,
)
from handlers.phrases import asks, command_for
from infra.chat.base import Upload
from infra.chat.slack.text import forwarded_in, forwarded_text, plain_text, uploads_in
from infra.core.errors import UsageError
from infra.core.records import short_id
from infra.core.request import Actor, Place, Request
from jobs.capacity.token import TOKEN_EXPOSED
from jobs.questions.ask import ASK
from jobs.questions.check import CHECK
from jobs.questions.direct import DIRECT_ANSWER
from jobs.questions.grep import GREP
from jobs.questions.thread import QUESTION
from jobs.registry import COMMANDS
from jobs.runtime.command import Command
from jobs.runtime.grammar import parse
from jobs.runtime.token_guard import holds_token
from jobs.runtime.words import split_message
from jobs.triage.commands import LOGS

_HUMAN_SUBTYPES = (None, "file_share", "thread_broadcast")
_NOT_A_SERVICE = ("again", "now", "it", "this", "that", "please")
_GREP_FOR = re.compile(r"(?i)^grep (?:(?:the )?logs? )?for (?!--)")
_BARE_COMMAND = re.compile(
    r"(?i)(?:please |pls )?(\w+)(?: (?:it|this|this one|(?:this|the) incident))?"
    r"(?: now)?(?:,? (?:please|pls))?[.!]?"
)


def read_direct_message(event: dict[str, Any], bot_user: str) -> Request | None:
    """In a group's, people also talk to each other. Unlike in a channel, no `app_mention` may follow."""
    message = {**event["message"], "channel": event["channel"]} if "message" in event else event
    if "message" in event and "edited" not in message:
        return None  # Slack added a link's preview
    if event.get("channel_type") == "mpim" and f"<@{bot_user}" not in (message.get("text") or ""):
        return None
    return read_mention(message, bot_user)


def read_mention(event: dict[str, Any], bot_user: str) -> Request | None:
    # Answering another bot could start a loop.
    if (
        event.get("bot_id")
        or event.get("user") in (None, bot_user)
        or event.get("subtype") not in _HUMAN_SUBTYPES
    ):
        return None
    text = re.sub(rf"<@{bot_user}(?:\|[^>]*)?>[:,]?", "", event.get("text") or "")
    text, uploads = plain_text(text).strip(), uploads_in(event)
    command, args = interpret(text, uploads)
    shared = [each for each in forwarded_in(event) if each.get("is_share") or _asks_only_for_a_look(text)]
    if (
        shared
        and not uploads
        and (command in (QUESTION.name, DIRECT_ANSWER.name) or _asks_only_for_a_look(text))
    ):
        command, args = triage_of_message(forwarded_text(shared[0]), shared[0].get("ts"))
    return Request(
        id=f"mention-{event['channel']}-{event['ts']}-{short_id(text)}",  # an edit is a new request
        actor=Actor(id=event["user"], via="slack"),
        place=Place(
            channel=event["channel"],
            thread=event.get("thread_ts") or event["ts"],
            starts_thread="thread_ts" not in event,
        ),
        command=command,
        args=args,
    )


def _asks_only_for_a_look(text: str) -> bool:
    words = re.sub(r"https?://\S+", "", text).strip()
    return not words or points_at_the_thread(words)


def interpret(text: str, uploads: list[Upload]) -> tuple[str, dict[str, Any]]:
    """A message is a command only if all of it parses."""
    with suppress(UsageError):
        bare = _BARE_COMMAND.fullmatch(text)  # "restart it please" names no deployment called "it"
        words = bare[1] if bare and bare[1].lower() not in (ASK.name, GREP.name) else text
        command, args = parse(COMMANDS, split_message(_GREP_FOR.sub("grep ", words)))
        if _only_looks_like(command, args, text):
            raise UsageError("It is in plain words, such as: incidents keep happening, why?")
        if not uploads or (text and (command.name != LOGS.name or "service" in args)):
            return command.name, args
        return triage_of_uploads(uploads, args.get("alert", ""), args.get("no_model", False))
    if uploads:
        return triage_of_uploads(uploads, text, no_model=False)
    if is_pasted_alert(text) and not holds_token(text):
        return triage_of_message(text)
    if points_at_the_thread(text):
        return triage_of_message("")
    if paste := pasted_log(text):
        return LOGS.name, {"text": paste, "alert": FENCED.sub(" ", text).strip() if "```" in text else ""}
    if holds_token(text):
        return TOKEN_EXPOSED.name, {}
    return command_for(text) or (QUESTION.name, {"text": text})


def _only_looks_like(command: Command, args: dict[str, Any], text: str) -> bool:
    """A question must never change anything, whichever word it starts with."""
    if command.name == CHECK.name and args.get("service", "").lower() in _NOT_A_SERVICE:
        return True
    if command.name in (ASK.name, LOGS.name, GREP.name):
        return False
    return text.endswith("?") if command.effect == "reads" else asks(text)
