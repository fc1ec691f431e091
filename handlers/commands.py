"""`/gemma COMMAND`."""

from typing import Any

from infra.chat.slack.text import plain_text
from infra.core.request import Actor, Place, Request
from jobs.registry import COMMANDS
from jobs.runtime.grammar import parse
from jobs.runtime.words import split_message


def read_slash_command(payload: dict[str, Any]) -> Request:
    """Raises UsageError."""
    command, args = parse(COMMANDS, split_message(plain_text(payload.get("text", ""))))
    return Request(
        id=f"slash-{payload['trigger_id']}",
        actor=Actor(id=payload["user_id"], via="slack"),
        place=Place(channel=payload["channel_id"], response_url=payload.get("response_url")),
        command=command.name,
        args=args,
    )
