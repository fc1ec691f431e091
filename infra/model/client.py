"""A Model served by vLLM, llama.cpp or any other OpenAI-compatible server."""

import importlib
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import httpx

from infra.core.errors import ModelDown, ModelError
from infra.model import failures
from infra.model.base import Completion, Endpoint, ModelInfo, Prompt
from infra.model.connection import Deadline, exchange
from infra.model.replies import CompletionBuilder, estimate_tokens

ASSUMED_CONTEXT = 4096  # of a server that does not say
CONTEXT_KEYS = ("max_model_len", "n_ctx", "context_length", "context_window")
OPTIONAL_SECONDS = 10  # for a request whose answer we can do without
TEMPERATURE = 0.2  # greedy decoding makes small models loop


def preload() -> None:
    """Import LangChain now. A worker does so before it forks, so that no job pays for it."""
    importlib.import_module("infra.model.chat")
    importlib.import_module("httpcore")  # httpx leaves it until the first client


class ServedModel:
    """`timeout` bounds the whole of each method. Holds no connection between calls."""

    def __init__(self, endpoint: Endpoint, timeout: float) -> None:
        self._endpoint = endpoint
        self._timeout = timeout
        self._info: ModelInfo | None = None
        self._has_tokenizer = True
        self._is_llama_cpp = False

    def describe(self) -> ModelInfo:
        if self._info is None:
            self._info = exchange(self._endpoint, Deadline(self._timeout), self._discover)
        return self._info

    def count_tokens(self, text: str) -> int:
        if text and self._has_tokenizer:
            deadline = Deadline(min(self._timeout, OPTIONAL_SECONDS))
            try:
                if count := exchange(self._endpoint, deadline, partial(_tokenize, _encodable(text))):
                    return count
            except ModelError:
                pass
            self._has_tokenizer = False
        return estimate_tokens(text)

    def complete(self, prompt: Prompt) -> Completion:
        if not prompt.raw:
            preload()  # before the clock starts: our import is not the server's slowness
        deadline = Deadline(self._timeout)
        prompt = replace(prompt, user=_encodable(prompt.user), system=_encodable(prompt.system))
        name = self._endpoint.model or self.describe().model
        if prompt.schema and not self._is_llama_cpp:
            prompt = replace(prompt, schema=_without_lengths(prompt.schema))
        bodies = list(_bodies(name, prompt))
        while True:
            body = bodies.pop(0)
            try:
                return self._send(body, prompt, deadline)
            except failures.Rejected:
                if not bodies:
                    raise
            except failures.WhitespaceLoop:
                if not body.pop("response_format", None):
                    raise
                bodies = [body]  # once more, without the schema

    def check_health(self) -> None:
        try:
            exchange(self._endpoint, Deadline(self._timeout), lambda http: http.get("/health"))
        except (failures.NoSuchRoute, failures.Rejected):
            self.describe()

    def metrics(self) -> str:
        try:
            return exchange(self._endpoint, Deadline(self._timeout), lambda http: http.get("/metrics").text)
        except (failures.NoSuchRoute, failures.Rejected) as error:
            raise ModelDown(
                "The model server publishes no metrics.",
                "vLLM has them at /metrics; llama.cpp needs --metrics; on SageMaker, see CloudWatch.",
            ) from error

    def _send(self, body: dict[str, Any], prompt: Prompt, deadline: Deadline) -> Completion:
        send = _complete_raw if prompt.raw else _complete_chat
        try:
            return exchange(self._endpoint, deadline, lambda http: send(http, body, prompt))
        except failures.Overflow as overflow:
            if self._info and overflow.context:
                self._info = replace(self._info, context=overflow.context)
            raise

    def _discover(self, http: httpx.Client) -> ModelInfo:
        name = self._endpoint.model
        try:
            listed: list[dict[str, Any]] = http.get("/v1/models").json()["data"]
        except failures.NoSuchRoute:
            if name is None:
                raise
            listed = []
        if not listed and name is None:
            raise ModelDown("The model server lists no model.", "Load one, or name it in MODEL_NAME.")
        entry = next((entry for entry in listed if entry["id"] == name), listed[0] if listed else {})
        self._is_llama_cpp = entry.get("owned_by") == "llamacpp"
        context = _context_in(entry) or _context_in(entry.get("meta")) or _llama_context(http, entry)
        return ModelInfo(name or str(entry["id"]), context or ASSUMED_CONTEXT, assumed=not context)


def _bodies(model: str, prompt: Prompt) -> Iterator[dict[str, Any]]:
    """The request as we want it, and then plainer ones for a server that rejects it."""
    temperature = TEMPERATURE if prompt.temperature is None else prompt.temperature
    plain = {"model": model, "max_tokens": prompt.max_tokens, "temperature": temperature}
    no_thinking = {} if prompt.raw else {"chat_template_kwargs": {"enable_thinking": False}}
    if prompt.schema is None:
        yield plain | no_thinking | {"stream": True, "stream_options": {"include_usage": True}}
    else:
        schema = {"name": "reply", "schema": prompt.schema}
        bound = {"response_format": {"type": "json_schema", "json_schema": schema}}
        yield plain | no_thinking | bound
        yield plain | bound
    yield plain


def _without_lengths(schema: Mapping[str, Any]) -> dict[str, Any]:
    """Under maxLength, vLLM's grammar forbids quotes and line breaks, and takes 15 s to compile.

    llama.cpp's has neither fault, and its small models need the limit to end a sentence.
    """
    return {
        key: _without_lengths(part) if isinstance(part, Mapping) else part
        for key, part in schema.items()
        if key != "maxLength"
    }


def _complete_chat(http: httpx.Client, body: dict[str, Any], prompt: Prompt) -> Completion:
    from infra.model.chat import chat

    return chat(http, body, prompt)


def _complete_raw(http: httpx.Client, body: dict[str, Any], prompt: Prompt) -> Completion:
    builder = CompletionBuilder(prompt)
    text = "\n\n".join(filter(None, (prompt.system, prompt.user)))
    with http.stream("POST", "/v1/completions", json=body | {"prompt": text}) as response:
        builder.read(response)
    return builder.completion()


def _tokenize(text: str, http: httpx.Client) -> int:
    # vLLM reads `prompt` and llama.cpp `content`; given only the other's, llama.cpp counts zero.
    reply = http.post("/tokenize", json={"prompt": text, "content": text}).json()
    return int(reply.get("count") or len(reply["tokens"]))


def _context_in(fields: object) -> int | None:
    sizes = (fields.get(key) for key in CONTEXT_KEYS) if isinstance(fields, dict) else ()
    return next((size for size in sizes if isinstance(size, int) and size > 0), None)


def _llama_context(http: httpx.Client, entry: dict[str, Any]) -> int | None:
    """Older llama.cpp lists only the context that the model was trained with."""
    if entry.get("owned_by") != "llamacpp":
        return None
    try:
        return _context_in(http.get("/props").json().get("default_generation_settings"))
    except (ModelError, ValueError):
        return None


def _encodable(text: str) -> str:
    """Without the lone surrogates that JSON logs and shell arguments can hold."""
    return text.encode(errors="replace").decode()
