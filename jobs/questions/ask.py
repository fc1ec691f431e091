"""`ask`: one question, straight to the model."""

from typing import Annotated

from pydantic import Field

from agents.llm.citations import claims_action
from infra.core.redaction import redact
from infra.model.base import Completion, Model, Prompt
from jobs.deployments.failover import MODEL_JOB_TIMEOUT, with_model
from jobs.questions.views.answers import completion_card
from jobs.runtime.command import Args, Command, Result, Syntax
from jobs.runtime.context import Context

_SYSTEM = "You help an on-call engineer. Answer briefly, in plain text, and say so when you do not know."
_MAX_TOKENS = 512


class AskArgs(Args):
    question: Annotated[str, Syntax("QUESTION", positional=True, phrase=True)] = Field(
        min_length=1, description="What to ask; it needs no quotes."
    )
    on: Annotated[str | None, Syntax("NAME")] = Field(
        None, description="The deployment to ask, waking it if it sleeps."
    )
    stats: bool = Field(False, description="Add the time to first token, and tokens a second.")
    raw: bool = Field(False, description="A plain completion, with no chat template.")


def ask(ctx: Context, args: AskArgs) -> Result:
    prompt = Prompt(args.question, system="" if args.raw else _SYSTEM, max_tokens=_MAX_TOKENS, raw=args.raw)

    def complete(model: Model) -> tuple[str, Completion]:
        return model.describe().model, model.complete(prompt)

    name, completion = with_model(ctx, complete, on=args.on)
    answer, stats = redact(completion.text).strip(), _stats(completion) if args.stats else None
    if not args.raw and any(map(claims_action, answer.splitlines())):
        answer = "The model said that it did something, which it cannot, so I left its reply out."
    data = {"answer": answer, "model": name, "truncated": completion.truncated, "stats": stats}
    return Result(completion_card(answer, name, completion.truncated, stats), data)


def _stats(completion: Completion) -> dict[str, float | None]:
    first, tokens = completion.first_token_seconds, completion.output_tokens
    decoding = completion.seconds - (first or 0)
    decoded = tokens if first is None else tokens - 1
    return {
        "ttft_ms": None if first is None else round(first * 1000, 1),
        "tokens_per_second": round(decoded / decoding, 1) if decoded > 0 and decoding > 0 else None,
        "input_tokens": completion.prompt_tokens,
        "output_tokens": tokens,
        "seconds": round(completion.seconds, 3),
    }


ASK = Command("ask", ask, AskArgs, "model", timeout=MODEL_JOB_TIMEOUT, needs_redis=False)
