"""vLLM's HTTP API, as strict as release 0.30.

with Vllm(context=4096, api_key="k") as vllm:
    vllm.script("Hello.", {"answer": "Yes."})   # the next replies; after them, a valid one for any request
    vllm.mode = "cold"                          # one of MODES
    vllm.prompts                                # the text of every completion asked for
"""

import argparse
import json
import re
import threading
from collections import deque
from functools import cache

from infra.catalog.refusals import pinned_release
from tests.standins.wire import Reply, Standin

MODES = ("up", "down", "cold", "slow", "trickling", "looping", "padding", "bad_json")
GREETING = "Hello from the stand-in model."
TEMPLATE_TOKENS = 8
TOKEN = re.compile(r" ?[A-Za-z]{1,6}|.", re.DOTALL)  # as with Gemma, each digit is a token


def tokens(text):
    return TOKEN.findall(text)


def error(status, message, kind="BadRequestError"):
    return Reply({"error": {"message": message, "type": kind, "param": None, "code": status}}, status)


def text_of(body):
    return (
        body["prompt"] if "prompt" in body else "\n".join(message["content"] for message in body["messages"])
    )


def schema_of(body):
    return body.get("response_format", {}).get("json_schema", {}).get("schema")


def fill(schema, prompt, name=""):
    """A valid value: the first of every choice, and for text, words from the finding E1."""
    if "enum" in schema:
        return schema["enum"][0]
    if schema["type"] == "object":
        return {key: fill(part, prompt, key) for key, part in schema["properties"].items()}
    if schema["type"] == "array":
        return [fill(schema["items"], prompt, name)]
    if schema["type"] != "string":
        return {"boolean": True, "integer": 1, "number": 1}[schema["type"]]
    finding = re.search(r"^Finding E1 .*\n((?:> .*\n?)+)", prompt, re.MULTILINE)
    words = re.findall(r"\b[A-Za-z]{3,}\b", finding[1])[:12] if finding else []
    return f"The log says {' '.join(words)}." if words else GREETING


def as_the_grammar_allows(value, schema):
    """Under maxLength, xgrammar takes no escapes, so a text ends at its first quote or line break."""
    if isinstance(value, dict):
        parts = schema.get("properties", {})
        return {key: as_the_grammar_allows(part, parts.get(key, {})) for key, part in value.items()}
    if isinstance(value, list):
        return [as_the_grammar_allows(item, schema.get("items", {})) for item in value]
    if isinstance(value, str) and "maxLength" in schema:
        return re.split(r'["\\\r\n]', value)[0][: schema["maxLength"]]
    return value


def shows_json(prompt):
    """In its own words, and not in the data that it quotes."""
    return bool(re.search(r'^(?!>|Question:).*\{\s*"', prompt, re.MULTILINE))


@cache
def _parser():
    parser = argparse.ArgumentParser(exit_on_error=False)
    parser.add_argument("model_tag")
    kinds = {
        "none": {"action": "store_true"},
        "any": {"nargs": "*"},
        "several": {"nargs": "+"},
        "integer": {"type": int},
        "number": {"type": float},
        "json": {"type": json.loads},
        "text": {},
    }
    for flag, takes in pinned_release()["flags"].items():
        parser.add_argument(flag, **{"choices": takes} if isinstance(takes, list) else kinds[takes])
    return parser


def exit_message(arguments, *, capability=8.9, gpus=1, patched=False):
    """What `vllm serve` would die of with Gemma 4 on this machine, or None. A TPU has no `capability`."""
    try:
        args, unknown = _parser().parse_known_args(arguments)
    except argparse.ArgumentError as problem:
        return f"vllm serve: error: {problem}"
    outputs, split, capability = (
        args.structured_outputs_config or {},
        args.tensor_parallel_size or 1,
        capability or 99,
    )
    faults = {
        f"vllm: error: unrecognized arguments: {' '.join(unknown)}": unknown,
        "disable_any_whitespace is only supported for xgrammar and guidance backends.": (
            outputs.get("disable_any_whitespace") and outputs.get("backend") not in ("xgrammar", "guidance")
        ),
        "max_num_batched_tokens must be greater than or equal to max_num_seqs.": (
            (args.max_num_batched_tokens or 2048) < (args.max_num_seqs or 256)
        ),
        "Total number of attention heads must be divisible by tensor parallel size.": 8 % split,
        "World size is larger than the number of available GPUs.": split > gpus,
        "Bfloat16 is only supported on GPUs with compute capability of at least 8.0.": (
            args.dtype == "bfloat16" and capability < 8
        ),
        "FP8 KV cache is not supported by the Triton attention backend.": (
            (args.kv_cache_dtype or "").startswith("fp8") and capability < 8.9
        ),
        "out of resource: shared memory, Required: 98304, Hardware limit: 65536.": capability < 8
        and not patched,
    }
    return next((message for message, applies in faults.items() if applies), None)


class Vllm(Standin):
    """`plain` is a bare OpenAI-compatible server: only /v1, no context figure, and no vLLM options.

    `streams` may be "ignored" or "rejected" for a server that answers only whole.
    """

    def __init__(self, *, model="gemma-4-e4b", context=8192, api_key=None, plain=False, streams="yes"):
        super().__init__()
        self.model, self.context, self.api_key = model, context, api_key
        self.plain, self.streams = plain, streams
        self.mode = "up"
        self.requests = []  # the body of every completion that was accepted
        self.release = threading.Event()  # set it to let "slow" and "trickling" replies finish
        self.gauges = {"num_requests_running": 0, "num_requests_waiting": 0, "kv_cache_usage_perc": 0}
        self._counters = {"prompt_tokens": 0, "generation_tokens": 0, "request_success": 0}
        self._script = deque()

    def script(self, *replies):
        """Each is text, a dict (sent as JSON text), a wire Reply, or a function from the request to one."""
        self._script.extend(replies)

    @property
    def prompts(self):
        return [text_of(body) for body in self.requests]

    def __exit__(self, *details):
        self.release.set()
        super().__exit__(*details)

    def answer(self, call):
        assert self.mode in MODES, self.mode
        if self.mode == "down":
            return error(503 if call.path == "/health" else 500, "EngineCore is dead.", "InternalServerError")
        if self.mode == "cold":
            return error(503, "Loading model", "unavailable_error")
        guarded = call.path.startswith("/v1")
        if guarded and self.api_key and call.headers.get("Authorization") != f"Bearer {self.api_key}":
            return Reply({"error": "Unauthorized"}, 401)
        route = {
            ("GET", "/health"): lambda _: Reply(),
            ("GET", "/metrics"): self._metrics,
            ("POST", "/tokenize"): self._tokenize,
            ("GET", "/v1/models"): self._models,
            ("POST", "/v1/chat/completions"): self._complete,
            ("POST", "/v1/completions"): self._complete,
        }.get((call.method, call.path))
        if route is None or (self.plain and not guarded):
            return Reply({"detail": "Not Found"}, 404)
        return route(call)

    def _models(self, _):
        own = {} if self.plain else {"owned_by": "vllm", "root": self.model, "max_model_len": self.context}
        return Reply({"object": "list", "data": [{"id": self.model, "object": "model", **own}]})

    def _tokenize(self, call):
        body = call.json()
        if "prompt" not in body and "messages" not in body:
            return error(400, "Field required: prompt")
        count = len(tokens(text_of(body)))
        return Reply({"count": count, "max_model_len": self.context, "tokens": list(range(count))})

    def _metrics(self, _):
        series = [(name, "gauge", value) for name, value in self.gauges.items()]
        series += [(f"{name}_total", "counter", value) for name, value in self._counters.items()]
        labels = f'{{engine="0",model_name="{self.model}"}}'
        lines = [
            f"# TYPE vllm:{name} {kind}\nvllm:{name}{labels} {value:.2f}\n" for name, kind, value in series
        ]
        return Reply("".join(lines), headers={"Content-Type": "text/plain; version=0.0.4"})

    def _complete(self, call):
        body, chat = call.json(), "chat" in call.path
        if ("messages" if chat else "prompt") not in body:
            return error(400, "Field required")
        asked = len(tokens(text_of(body))) + TEMPLATE_TOKENS * chat
        limit = body.get("max_completion_tokens") or body.get("max_tokens") or max(self.context - asked, 1)
        if refusal := self._refusal(body, asked, limit):
            return refusal
        self.requests.append(body)
        if self.mode == "slow":
            self.release.wait()
        text = self._text(body, limit)
        if isinstance(text, Reply):
            return text
        pieces = tokens(text)
        finish, pieces = "length" if len(pieces) > limit else "stop", pieces[:limit]
        usage = {
            "prompt_tokens": asked,
            "completion_tokens": len(pieces),
            "total_tokens": asked + len(pieces),
        }
        for name, more in zip(self._counters, (asked, len(pieces), 1), strict=True):
            self._counters[name] += more
        if body.get("stream") and self.streams == "yes":
            events = self._events(chat, pieces, finish, usage if body.get("stream_options") else None)
            return Reply(self._paced(events, b": wait\n\n"), headers={"Content-Type": "text/event-stream"})
        text = "".join(pieces)
        choice = {"message": {"role": "assistant", "content": text}} if chat else {"text": text}
        whole = self._envelope("chat.completion" if chat else "text_completion", choice, finish, usage=usage)
        return Reply(self._paced([whole.encode()], b" "), headers={"Content-Type": "application/json"})

    def _refusal(self, body, asked, limit):
        if body.get("model", self.model) != self.model:
            return error(404, f"The model `{body['model']}` does not exist.", "NotFoundError")
        if body.get("stream_options") and not body.get("stream"):
            return error(400, "Stream options can only be defined when `stream=True`.")
        if body.get("stream") and self.streams == "rejected":
            return error(400, "Streaming is not supported.")
        if self.plain and "chat_template_kwargs" in body:
            return error(400, "Unrecognized request argument supplied: chat_template_kwargs")
        if body.get("response_format", {}).get("type") == "json_schema" and not schema_of(body):
            return error(400, "When response_format type is 'json_schema', the schema must be provided.")
        if asked + limit > self.context:
            return error(
                400,
                f"This model's maximum context length is {self.context} tokens. However, you requested "
                f"{limit} output tokens and your prompt contains {asked} input tokens.",
            )
        return None

    def _text(self, body, limit):
        if self.mode == "looping":
            return '{"text": "' * bool(schema_of(body)) + "the pool is the pool is " * limit
        schema = schema_of(body)
        if schema and (self.mode == "padding" or shows_json(text_of(body))):  # as Gemma 4 does
            return '{"text": "The pool"' + "\n    " * limit
        if self.mode == "bad_json":
            return '{"happening": {"text": oops'
        if self._script:
            reply = self._script.popleft()
            reply = reply(body) if callable(reply) else reply
            return (
                json.dumps(as_the_grammar_allows(reply, schema or {})) if isinstance(reply, dict) else reply
            )
        if schema:
            return json.dumps(fill(schema, text_of(body)))
        return " word" * (limit + 1) if body.get("ignore_eos") else GREETING

    def _events(self, chat, pieces, finish, usage):
        kind = "chat.completion.chunk" if chat else "text_completion"
        events = [self._envelope(kind, {"delta": {"role": "assistant", "content": ""}})] if chat else []
        for at, piece in enumerate(pieces or [""], 1):
            choice = {"delta": {"content": piece}} if chat else {"text": piece}
            events.append(self._envelope(kind, choice, finish if at >= len(pieces) else None))
        if usage:
            events.append(self._envelope(kind, None, usage=usage))
        return [f"data: {event}\n\n".encode() for event in [*events, "[DONE]"]]

    def _envelope(self, kind, choice, finish=None, **more):
        choices = [{"index": 0, **choice, "finish_reason": finish}] if choice else []
        return json.dumps(
            {"id": "cmpl-1", "object": kind, "created": 1, "model": self.model, "choices": choices, **more}
        )

    def _paced(self, chunks, padding):
        while self.mode == "trickling" and not self.release.wait(0.02):
            yield padding
        yield from chunks
