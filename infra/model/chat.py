"""One chat completion through LangChain. Slow to import, so `client` loads it when first needed."""

import os
from dataclasses import dataclass
from typing import Any

import httpx
import openai
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage
from langchain_openai import ChatOpenAI
from pydantic import SecretStr

from infra.core.errors import ModelError
from infra.model import failures
from infra.model.base import Completion, Prompt
from infra.model.replies import CompletionBuilder, is_stream

# Variables with which these libraries would trace, proxy or log a prompt, or add another service's key.
FOREIGN_VARIABLES = ("LANGCHAIN_", "LANGSMITH_", "OPENAI_")


@dataclass
class _Unstreamed(Exception):
    """The server ignored `stream`. Its answer is good, but LangChain would discard it."""

    response: httpx.Response


def chat(http: httpx.Client, body: dict[str, Any], prompt: Prompt) -> Completion:
    """`body` holds the request's fields, apart from its messages."""
    for name in [name for name in os.environ if name.upper().startswith(FOREIGN_VARIABLES)]:
        os.environ.pop(name, None)
    llm = ChatOpenAI(
        model=body["model"],
        base_url=str(http.base_url.join("v1")),
        api_key=SecretStr("unused"),
        http_client=http,
        async_client=object(),  # never used, and costly to build
        timeout=http.timeout,
        max_retries=0,
        use_responses_api=False,
        stream_usage=True,
        # Sent as written. LangChain would rename max_tokens to a name that plain servers ignore.
        extra_body={key: value for key, value in body.items() if not key.startswith("stream")},
    )
    messages: list[BaseMessage] = [SystemMessage(prompt.system)] if prompt.system else []
    messages.append(HumanMessage(prompt.user))
    builder = CompletionBuilder(prompt)
    try:
        if body.get("stream"):
            http.event_hooks["response"].append(_require_stream)
            for chunk in llm.stream(messages):
                _record(builder, chunk, streamed=True)
        else:
            _record(builder, llm.invoke(messages), streamed=False)
    except (openai.APIError, _Unstreamed) as error:
        cause = _first_cause(error)
        if not isinstance(cause, _Unstreamed):
            raise cause from None
        builder.read(cause.response)
    return builder.completion()


def _record(builder: CompletionBuilder, message: AIMessage, *, streamed: bool) -> None:
    builder.add(message.text, message.response_metadata.get("finish_reason"), streamed=streamed)
    if usage := message.usage_metadata:
        builder.count(usage["input_tokens"], usage["output_tokens"])


def _require_stream(response: httpx.Response) -> None:
    if not is_stream(response):
        response.read()
        raise _Unstreamed(response)


def _first_cause(error: Exception) -> Exception:
    """What the SDK wrapped, or else the error that the server sent in the middle of a stream."""
    cause: BaseException | None = error
    while cause is not None:
        if isinstance(cause, ModelError | httpx.HTTPError | UnicodeEncodeError | _Unstreamed):
            return cause
        cause = cause.__cause__
    return failures.broke_off(str(error))
