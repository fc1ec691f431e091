"""The form that `/gemma token` opens, and its submission."""

import json
from typing import Any

from pydantic import SecretStr

from infra.core.request import Actor, Request
from jobs.capacity.token import TOKEN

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
