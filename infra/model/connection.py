"""HTTP to one model server: its credentials, no other host, and a deadline for the whole exchange."""

import functools
import ssl
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from typing import TypeVar

import httpx

from infra.core.errors import GemmaError, ModelDown, ModelError
from infra.model import failures
from infra.model.base import Endpoint

CONNECT_SECONDS = 10
MAX_COMPLETION_BYTES = 2_000_000  # ten times our longest, streamed a token at a time
MAX_DOCUMENT_BYTES = 16_000_000  # metrics, or a list of models
UNCOMPRESSED = {"Accept-Encoding": "identity"}  # so that a limit on bytes is one on memory

T = TypeVar("T")


class Deadline:
    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self._end = time.monotonic() + seconds

    def left(self) -> float:
        return max(self._end - time.monotonic(), 0.001)


def exchange(endpoint: Endpoint, deadline: Deadline, send: Callable[[httpx.Client], T]) -> T:
    """Run `send` with a client on which every status but success raises a ModelError.

    httpx times each read, so a server that trickles bytes would hold it for ever. The request
    is therefore made in a thread, which we stop waiting for and whose connection we then close.
    """
    outcome: Future[T] = Future()

    def run(http: httpx.Client) -> None:
        try:
            outcome.set_result(send(http))
        except Exception as error:
            outcome.set_exception(error)

    try:
        with _client(endpoint, deadline) as http:
            threading.Thread(target=run, args=(http,), daemon=True).start()
            if not wait([outcome], deadline.left()).done:
                raise failures.too_slow(deadline.seconds)
        return outcome.result()
    except (httpx.HTTPError, httpx.InvalidURL, UnicodeEncodeError) as error:
        raise failures.of_transport(error, deadline.seconds) from error
    except (ValueError, LookupError, TypeError, AttributeError) as error:  # from reading another shape
        raise failures.not_understood() from error


def _client(endpoint: Endpoint, deadline: Deadline) -> httpx.Client:
    def authorise(request: httpx.Request) -> None:
        request.headers.pop("Authorization", None)  # the placeholder that the OpenAI SDK insists on
        try:
            request.headers.update(endpoint.headers())
        except ModelError:
            raise
        except GemmaError as error:
            raise ModelDown(error.cause, error.fix) from error

    secure = endpoint.url.lower().startswith("https:")
    return httpx.Client(
        base_url=endpoint.url.rstrip("/").removesuffix("/v1"),
        # Half, so that a host that never accepts is reported as unreachable rather than slow.
        timeout=httpx.Timeout(deadline.left(), connect=min(CONNECT_SECONDS, deadline.seconds / 2)),
        headers=UNCOMPRESSED,
        follow_redirects=False,
        trust_env=secure,  # a proxy may tunnel TLS, but is never handed logs in the clear
        verify=_certificates(),
        event_hooks={"request": [authorise], "response": [limit_size, _require_success]},
    )


class _LimitedStream(httpx.SyncByteStream):
    def __init__(self, stream: httpx.SyncByteStream, limit: int) -> None:
        self._stream, self._limit = stream, limit

    def __iter__(self) -> Iterator[bytes]:
        size = 0
        for chunk in self._stream:
            if (size := size + len(chunk)) > self._limit:
                raise failures.too_large(self._limit)
            yield chunk

    def close(self) -> None:
        self._stream.close()


def limit_size(response: httpx.Response) -> None:
    """A response hook, for a client that sends UNCOMPRESSED."""
    if response.headers.get("Content-Encoding", "identity") != "identity":
        raise failures.not_understood()
    assert isinstance(response.stream, httpx.SyncByteStream)
    limit = MAX_COMPLETION_BYTES if response.request.method == "POST" else MAX_DOCUMENT_BYTES
    response.stream = _LimitedStream(response.stream, limit)


def _require_success(response: httpx.Response) -> None:
    if not response.is_success:
        response.read()
        raise failures.of_response(response)


@functools.cache
def _certificates() -> ssl.SSLContext:
    return httpx.create_ssl_context()
