"""One streamed completion: its request, its server-sent events and its timing."""

from array import array
from collections.abc import Mapping
from typing import Any, NamedTuple

import orjson

from infra.core.errors import ModelBadReply, ModelError
from infra.load.base import RequestTiming
from infra.model import failures
from infra.model.base import Endpoint

_TOKEN_FIELDS = ("content", "reasoning", "reasoning_content", "tool_calls")


class Failure(Exception):
    """A request that failed. `kind` is what the report counts it under."""

    def __init__(self, kind: str, error: ModelError) -> None:
        self.kind, self.error = kind, error


class RequestTimer:
    __slots__ = ("_ended", "_finished", "_first", "_gaps", "_last", "_usage", "reused", "sent")

    def __init__(self) -> None:
        self.sent = 0.0
        self.reused = False  # whether it went over a connection that was open already
        self._first = self._last = self._finished = 0.0
        self._gaps = array("f")
        self._usage: dict[str, Any] = {}
        self._ended = False

    def record(self, event: bytes, now: float) -> None:
        if event == b"[DONE]":
            self._ended = True
        elif event:
            try:
                self._record(orjson.loads(event), now)
            except (ValueError, LookupError, TypeError, AttributeError) as error:
                raise Failure("bad_reply", failures.not_understood()) from error

    def _record(self, chunk: dict[str, Any], now: float) -> None:
        if problem := chunk.get("error"):
            message = problem.get("message", "") if isinstance(problem, dict) else problem
            raise Failure("stream_error", failures.broke_off(str(message)))
        if usage := chunk.get("usage"):
            self._usage = dict(usage)
        if not (choices := chunk.get("choices")):
            return
        choice = choices[0]
        delta = choice.get("delta")
        if any(map(delta.get, _TOKEN_FIELDS)) if delta else choice.get("text"):
            if self._first:
                self._gaps.append(now - self._last)
            else:
                self._first = now
            self._last = now
        if choice.get("finish_reason"):
            self._finished, self._ended = now, True

    def timing(self) -> RequestTiming:
        """Once the reply is over. Raises Failure."""
        if not (self._first or self._ended):
            fix = "A benchmark needs a server that streams."
            raise Failure("bad_reply", ModelBadReply("The model server sent no streamed tokens.", fix))
        if not self._ended:
            raise Failure("cut_off", failures.broke_off("the stream ended early"))
        if not self._first:
            raise Failure("empty", failures.broke_off("its reply was empty"))
        chunks, details = len(self._gaps) + 1, self._usage.get("prompt_tokens_details")
        tokens = _count(self._usage, "completion_tokens") or chunks
        # Past its natural end a model may write only special tokens, which have no text but take time.
        last = max(self._last, self._finished) if tokens > chunks else self._last
        return RequestTiming(
            first_token=self._first - self.sent,
            last_token=last - self.sent,
            gaps=self._gaps,
            output_tokens=tokens,
            input_tokens=_count(self._usage, "prompt_tokens"),
            cached_tokens=_count(details, "cached_tokens"),
        )


def _count(fields: object, key: str) -> int | None:
    value = fields.get(key) if isinstance(fields, dict) else None
    return value if isinstance(value, int) and value >= 0 else None


_MAX_LINE_BYTES = 1_000_000
_MAX_BYTES_A_TOKEN = 4000  # vLLM sends about 250
_HEADERS = {"Content-Type": "application/json", "Accept-Encoding": "identity"}  # gzip would hold tokens back


class HttpRequest(NamedTuple):
    url: str
    headers: Mapping[str, str]
    body: bytes
    max_reply_bytes: int


class RequestBuilder:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self.url = endpoint.url.rstrip("/").removesuffix("/v1")

    def build(self, body: dict[str, Any]) -> HttpRequest:
        path = "/v1/chat/completions" if "messages" in body else "/v1/completions"
        headers = {**_HEADERS, **self._endpoint.headers()}
        limit = _MAX_LINE_BYTES + _MAX_BYTES_A_TOKEN * body["max_tokens"]
        return HttpRequest(self.url + path, headers, orjson.dumps(body), limit)


class ServerSentEvents:
    """Takes a reply's bytes as they arrive, and gives the data of each event that they complete."""

    __slots__ = ("_partial",)

    def __init__(self) -> None:
        self._partial = b""

    def feed(self, received: bytes) -> list[bytes]:
        *lines, self._partial = (self._partial + received).split(b"\n")
        if len(self._partial) > _MAX_LINE_BYTES:
            raise failures.not_understood()
        return [line[5:].strip() for line in lines if line.startswith(b"data:")]
