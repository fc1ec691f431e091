"""The message shortcut, Triage this."""

from typing import Any

from handlers.pastes import triage_of_message, triage_of_uploads
from infra.chat.slack.text import message_text, uploads_in
from infra.core.request import Actor, Place, Request

SHORTCUT = "triage-this"  # its callback_id in app-manifest.yml


def read_shortcut(payload: dict[str, Any]) -> Request:
    message, user = payload["message"], payload["user"]["id"]
    text, uploads = message_text(message), uploads_in(message)
    command, args = triage_of_uploads(uploads, text) if uploads else triage_of_message(text, message["ts"])
    return Request(
        id=f"shortcut-{user}-{payload.get('action_ts') or payload['trigger_id']}",
        actor=Actor(id=user, via="slack"),
        place=Place(
            channel=payload["channel"]["id"],
            thread=message.get("thread_ts") or message["ts"],
            starts_thread="thread_ts" not in message,
            response_url=payload.get("response_url"),
        ),
        command=command,
        args=args,
    )
