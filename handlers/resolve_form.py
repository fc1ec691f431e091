"""The form that the Resolve button opens, to ask what fixed it, and its submission."""

import json
from typing import Any

from infra.core.request import Actor, Request
from jobs.incidents.closing import MAX_NOTE_CHARS, RESOLVE

CALLBACK = "resolve"
_FIELD = "note"


def form_for(click: Request) -> dict[str, Any]:
    return {
        "type": "modal",
        "callback_id": CALLBACK,
        "private_metadata": click.model_dump_json(include={"place", "args"}),
        "title": _text("Resolve the incident"),
        "submit": _text("Resolve"),
        "close": _text("Cancel"),
        "blocks": [
            {
                "type": "input",
                "block_id": _FIELD,
                "optional": True,
                "label": _text("What fixed it?"),
                "hint": _text("Whoever is on call sees this if the same cause comes again."),
                "element": {
                    "type": "plain_text_input",
                    "action_id": _FIELD,
                    "max_length": MAX_NOTE_CHARS,
                    "focus_on_load": True,
                    "placeholder": _text("Rolled back to v76"),
                },
            }
        ],
    }


def read_submission(payload: dict[str, Any]) -> Request:
    view = payload["view"]
    click = json.loads(view["private_metadata"])
    return Request(
        id=f"form-{view.get('id')}",
        actor=Actor(id=payload["user"]["id"], via="slack"),
        place=click["place"],
        command=RESOLVE.name,
        args=click["args"] | {"note": view["state"]["values"][_FIELD][_FIELD].get("value") or ""},
    )


def _text(text: str) -> dict[str, str]:
    return {"type": "plain_text", "text": text}
