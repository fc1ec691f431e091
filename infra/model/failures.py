"""What each way of failing means, and what to do about it."""

import json
import re
import zlib

import httpx

from infra.core.errors import (
    ModelBadReply,
    ModelCold,
    ModelDown,
    ModelError,
    ModelLooped,
    ModelOverflow,
    ModelSlow,
)
from infra.core.redaction import redact

CHECK_ADDRESS = "Check that its address (VLLM_BASE_URL, or `url`) is that of an OpenAI-compatible server."
CHECK_SERVER = "Check it with `status`, and read its own log with `logs`."
MAX_DETAIL_CHARS = 100
LOOP_CHARS = 100  # the end of a reply, in which a loop on whitespace shows

_OVERFLOW = re.compile(
    r"(?i)context[ _](?:length|size|window)|maximum model length|(?:prompt|input) is too long"
)
_CONTEXT = re.compile(r'(?:maximum context length is|"n_ctx":|maximum model length of) ?(\d{3,8})')
_STARTING = re.compile(r"(?i)loading|starting|warming|no available instance")
_DEAD = re.compile(r"(?i)engine ?(?:is )?dead|EngineCore")


class NoSuchRoute(ModelDown):
    """The server is up, and lacks what was asked for."""


class Rejected(ModelBadReply):
    """The server did not accept the request, and might accept a plainer one."""


class WhitespaceLoop(ModelLooped):
    """JSON allows any amount of whitespace, and Gemma 4 can choose it for ever when bound to a schema."""


def of_response(response: httpx.Response) -> ModelError:
    status, body = response.status_code, response.text[:4000]
    summary = f"HTTP {status}" + (f": {detail}" if (detail := _detail(body)) else "")
    if 300 <= status < 400:
        return ModelDown(
            f"The model server answered with a redirect (HTTP {status}), which is never followed.",
            "Configure the server's final address.",
        )
    if status in (401, 403):
        return ModelDown(
            f"The model server refused our credentials (HTTP {status}).",
            "Check its key (VLLM_API_KEY, or `api_key_env`), or this identity's permission to invoke it.",
        )
    if status == 413 or _OVERFLOW.search(body):
        return _overflow(body)
    if status == 404 and re.search(r"(?i)\bmodel\b.*(?:does not exist|not found)", detail):
        return ModelDown(
            f"The server does not have that model ({summary}).",
            "Correct MODEL_NAME, or unset it to use the server's.",
        )
    if status in (404, 405):
        return NoSuchRoute(
            f"The model server has no {response.request.url.path} (HTTP {status}).", CHECK_ADDRESS
        )
    if status in (400, 415, 422, 501):
        return Rejected(f"The model server rejected the request ({summary}).", CHECK_SERVER)
    if _STARTING.search(body) or (status == 503 and not _DEAD.search(body)):
        return ModelCold(
            f"The model is not ready yet ({summary}).", "It may still be loading: ask again in a few minutes."
        )
    if status in (408, 429, 504):
        return ModelSlow(
            f"The model server is too busy to answer ({summary}).", "Ask again shortly, or `scale` it up."
        )
    return ModelDown(f"The model server failed ({summary}).", CHECK_SERVER)


def of_transport(error: Exception, seconds: float) -> ModelError:
    if isinstance(error, httpx.InvalidURL | httpx.UnsupportedProtocol):
        return ModelDown("The model server's address is not an http or https URL.", CHECK_ADDRESS)
    if isinstance(error, httpx.LocalProtocolError | UnicodeEncodeError):  # their text would hold the key
        return ModelDown(
            "The model server's key cannot be sent in a header.", "Check VLLM_API_KEY for stray characters."
        )
    if isinstance(error, httpx.ConnectError | httpx.ConnectTimeout | httpx.ProxyError):
        reason = _one_line(re.sub(r"^\[Errno -?\d+\] ", "", str(error))) or "no answer"
        return ModelDown(
            f"The model server is unreachable ({reason}).", "Check it with `status`, or run `start`."
        )
    if isinstance(error, httpx.TimeoutException):
        return too_slow(seconds)
    return broke_off("the connection closed")


def too_slow(seconds: float) -> ModelSlow:
    return ModelSlow(
        f"The model was too slow: no full answer within {seconds:g} s.",
        "It may be overloaded or waking: see `metrics`, and ask again.",
    )


def broke_off(detail: str) -> ModelDown:
    return ModelDown(f"The model server failed while answering ({_one_line(detail)}).", CHECK_SERVER)


def not_understood() -> ModelBadReply:
    return ModelBadReply("The model server's reply is not valid JSON in the OpenAI format.", CHECK_ADDRESS)


def cut_off(text: str) -> ModelError:
    """For a reply that had to be whole, and reached the output limit."""
    error: ModelError
    tail = text[-600:].encode(errors="replace")
    if sum(map(str.isspace, text[-LOOP_CHARS:])) > 0.9 * LOOP_CHARS:
        error = WhitespaceLoop(
            "The model looped, writing whitespace until its output limit.",
            "Ask again. On vLLM, set disable_any_whitespace in --structured-outputs-config.",
        )
    elif len(zlib.compress(tail)) * 3 < len(tail):  # prose shrinks by less than half
        error = ModelLooped(
            "The model looped, repeating itself until its output limit.",
            "Ask again, or serve a larger model.",
        )
    else:
        error = ModelBadReply(
            "The model's reply was cut off at its output limit.",
            "Ask again, and check that thinking is off on the server.",
        )
    error.partial_reply = text
    return error


class Overflow(ModelOverflow):
    context: int | None = None  # the real size, where the server names it


def _overflow(body: str) -> Overflow:
    named = _CONTEXT.search(body)
    size = f" of {int(named[1]):,} tokens" if named else ""
    error = Overflow(
        f"The prompt does not fit the model's context{size}.",
        "Send less text, or `deploy --context` a larger one.",
    )
    error.context = int(named[1]) if named else None
    return error


def _detail(body: str) -> str:
    """The message in an error's body. A proxy's HTML page has none worth showing."""
    try:
        found = json.loads(body)
    except ValueError:
        return "" if "<" in body else _one_line(body)
    for key in ("error", "message", "detail"):
        if isinstance(found, dict):
            found = found.get(key, found)
    return _one_line(found) if isinstance(found, str) else ""


def _one_line(text: str) -> str:
    line = " ".join(redact(text).split()).rstrip(".")
    return line if len(line) <= MAX_DETAIL_CHARS else line[: MAX_DETAIL_CHARS - 1] + "…"


def too_large(limit: int) -> ModelBadReply:
    return ModelBadReply(
        f"The model server's reply went on past {limit / 1e6:.0f} MB, so I stopped reading it.",
        "Check that the address is an OpenAI-compatible server's, and that it honours max_tokens.",
    )
