"""`/gemma COMMAND`, and the form that `/gemma token` opens."""

import json
from typing import Any

from pydantic import SecretStr

from infra.chat.slack.text import plain_text
from infra.core.request import Actor, Place, Request
from jobs.capacity.token import TOKEN
from jobs.registry import COMMANDS
from jobs.runtime.grammar import parse
from jobs.runtime.words import split_message


def origin(payload: dict[str, Any]) -> tuple[Actor, Place]:
    place = Place(channel=payload["channel_id"], response_url=payload.get("response_url"))
    return Actor(id=payload["user_id"], via="slack"), place


def read_slash_command(payload: dict[str, Any]) -> Request:
    """Raises UsageError."""
    command, args = parse(COMMANDS, split_message(plain_text(payload.get("text", ""))))
    actor, place = origin(payload)
    return Request(
        id=f"slash-{payload['trigger_id']}", actor=actor, place=place, command=command.name, args=args
    )


CALLBACK = "token"
FIELD = "token"
_MAX_TEXT_CHARS = 2000


def form_for(request: Request, purpose: str) -> dict[str, Any]:
    return {
        "type": "modal",
        "callback_id": CALLBACK,
        "private_metadata": request.model_dump_json(include={"place", "args"}),
        "title": _text("Hugging Face token"),
        "submit": _text("Store"),
        "close": _text("Cancel"),
        "blocks": [
            {
                "type": "input",
                "block_id": FIELD,
                "label": _text("Token"),
                "element": {"type": "plain_text_input", "action_id": FIELD, "placeholder": _text("hf_…")},
            },
            {"type": "context", "elements": [_text(purpose[:_MAX_TEXT_CHARS])]},
        ],
    }


def read_submission(payload: dict[str, Any]) -> tuple[Request, SecretStr]:
    view = payload["view"]
    request = Request(
        id=f"form-{view.get('id')}",
        actor=Actor(id=payload["user"]["id"], via="slack"),
        command=TOKEN.name,
        **json.loads(view["private_metadata"]),
    )
    return request, SecretStr(view["state"]["values"][FIELD][FIELD].get("value") or "")


def _text(text: str) -> dict[str, str]:
    return {"type": "plain_text", "text": text}
