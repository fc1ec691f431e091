"""Ask a model for JSON, with a prompt cut to the context that its server really has."""

import json
from collections.abc import Callable
from typing import Annotated, Any

from pydantic import BeforeValidator
from pydantic_core import from_json

from infra.core.errors import ModelBadReply, ModelError, ModelOverflow
from infra.model.base import Model, Prompt

MAX_PROMPT_TOKENS = 2800  # more buries the cause, and the reader is waiting
TEMPLATE_TOKENS = 64  # what a chat template adds
CHARS_PER_TOKEN = 4  # a generous first guess, which counting corrects
MIN_ROOM = 200

PromptBuilder = Callable[[int], Prompt]  # writes a prompt around that many characters of material

# Without the schema, a model may give one item where a list was asked for.
AS_LIST = BeforeValidator(lambda value: [value] if isinstance(value, str | dict) else value)
Cites = Annotated[list[str], AS_LIST]


def ask_fitted(model: Model, draft: PromptBuilder) -> str:
    """One completion. It is asked again, shorter, only if the server refuses it as too long."""
    try:
        return model.complete(fit(model, draft, MAX_PROMPT_TOKENS)).text
    except ModelOverflow:
        return model.complete(fit(model, draft, MAX_PROMPT_TOKENS // 2)).text


def fit(model: Model, draft: PromptBuilder, most_tokens: int) -> Prompt:
    context = model.describe().context
    room = most_tokens * CHARS_PER_TOKEN
    while True:
        prompt = draft(room)
        budget = min(most_tokens, context - prompt.max_tokens - TEMPLATE_TOKENS)
        tokens = model.count_tokens(f"{prompt.system}\n{prompt.user}")
        if tokens <= budget:
            return prompt
        if room == MIN_ROOM:
            raise ModelOverflow(
                f"The model's context of {context:,} tokens is too small for this.",
                "Serve it with at least 4,096, as in `deploy --context 4096`.",
            )
        room = max(MIN_ROOM, int(min(room, len(prompt.user)) * budget / tokens * 0.9))


def json_object(reply: str) -> dict[str, Any]:
    """The object in a reply. A server that ignores the schema may put words or a fence around it."""
    try:
        found: dict[str, Any] = json.JSONDecoder(strict=False).raw_decode(reply, reply.index("{"))[0]
    except (ValueError, RecursionError) as error:
        raise bad_json() from error
    return found


def partial_object(error: ModelError, *, with_last_text: bool = False) -> dict[str, Any]:
    """What the model had written before its output limit, if that is how it failed."""
    _, brace, rest = error.partial_reply.partition("{")
    try:
        return dict(from_json(brace + rest, allow_partial="trailing-strings" if with_last_text else True))
    except (ValueError, TypeError):
        return {}


def bad_json() -> ModelBadReply:
    return ModelBadReply(
        "The model's reply was not the valid JSON that it was asked for.",
        "Ask again, and check that the server supports `response_format` with a JSON schema.",
    )


def object_schema(**properties: dict[str, Any]) -> dict[str, Any]:
    """Flat and fully required, with no $ref or anyOf: the subset that every grammar engine takes."""
    return {
        "type": "object",
        "properties": properties,
        "required": [*properties],
        "additionalProperties": False,
    }


def text_schema(most_chars: int) -> dict[str, Any]:
    """Most servers are not sent the length, so the caller must clip the text too."""
    return {"type": "string", "maxLength": most_chars}


def cites_schema(ids: list[str], *, at_least: int = 0) -> dict[str, Any]:
    return {"type": "array", "items": {"type": "string", "enum": ids}, "minItems": at_least, "maxItems": 3}
