"""Many streams on one event loop."""

import asyncio
import errno
import statistics
import time
from collections import Counter
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp
import httpx

from infra.core.errors import ModelDown, ModelError
from infra.load.base import LoadResult, RequestTiming
from infra.load.stream import Failure, HttpRequest, RequestBuilder, RequestTimer, ServerSentEvents
from infra.model import failures

TICK_SECONDS = 0.02
# Streams start apart, or they would stay in step and each would wait for the others to be accepted.
_STAGGER_SECONDS, _MAX_RAMP_SECONDS = 0.002, 1
_OUT_OF_RESOURCES = (errno.EMFILE, errno.ENFILE, errno.EADDRNOTAVAIL, errno.ENOBUFS, errno.ENOMEM)
_ERROR_BYTES = 4000


class ClosedLoop:
    """`idle_timeout` is how long every stream may be silent at once: one alone may just be queued."""

    def __init__(
        self, builder: RequestBuilder, body: Callable[[], dict[str, Any]], idle_timeout: float
    ) -> None:
        self.ended = 0
        self.cancelled = False  # set from another thread
        self._builder, self._body, self._idle_timeout = builder, body, idle_timeout
        self._samples: list[RequestTiming] = []
        self._errors: Counter[str] = Counter()
        self._failure: ModelError | None = None
        self._started = 0
        self._last_activity = self._last_ended = 0.0

    async def run(self, concurrency: int, requests: int) -> LoadResult:
        async with _session(self._builder.url) as http:
            began, cpu = time.perf_counter(), time.process_time()
            self._last_activity = self._last_ended = began
            stagger = min(_STAGGER_SECONDS, _MAX_RAMP_SECONDS / concurrency)
            streams = [
                asyncio.create_task(self._client(http, number * stagger, requests))
                for number in range(concurrency)
            ]
            try:
                lags = await self._supervise(asyncio.gather(*streams))
            finally:
                for stream in streams:
                    stream.cancel()
                await asyncio.wait(streams)
            busy = (time.process_time() - cpu) / (time.perf_counter() - began)
        lag = statistics.fmean(lags or [0])
        return LoadResult(
            self._samples, dict(self._errors), self._failure, self._last_ended - began, busy, lag
        )

    async def _supervise(self, streams: "asyncio.Future[Any]") -> list[float]:
        """Returns how late each of its ticks was."""
        lags: list[float] = []
        streams.add_done_callback(asyncio.Future.exception)  # being cancelled is not worth a log line
        while not self.cancelled:
            due = time.perf_counter() + TICK_SECONDS
            await asyncio.wait([streams], timeout=TICK_SECONDS)
            if streams.done():
                streams.result()
                break
            lags.append(max(0.0, time.perf_counter() - due))
            if due - self._last_activity > self._idle_timeout:
                for _ in range(self._started - self.ended):
                    self._count(Failure("timeout", failures.too_slow(self._idle_timeout)))
                break
        return lags

    async def _client(self, http: aiohttp.ClientSession, delay: float, requests: int) -> None:
        await asyncio.sleep(delay)
        while self._started < requests:
            self._started += 1
            try:
                self._count(await self._request(http, self._builder.build(self._body())))
            except Failure as failure:
                self._count(failure)

    def _count(self, outcome: RequestTiming | Failure) -> None:
        self.ended += 1
        self._last_activity = self._last_ended = time.perf_counter()
        if isinstance(outcome, RequestTiming):
            self._samples.append(outcome)
        else:
            self._errors[outcome.kind] += 1
            self._failure = self._failure or outcome.error

    async def _request(self, http: aiohttp.ClientSession, request: HttpRequest) -> RequestTiming:
        timer = RequestTimer()
        try:
            async with await _send(http, request, timer) as response:
                if response.status != 200:
                    raise _status_failure(
                        request.url, response.status, await response.content.read(_ERROR_BYTES)
                    )
                decode, read = ServerSentEvents().feed, response.content.readany
                room = request.max_reply_bytes
                while received := await read():
                    now, room = time.perf_counter(), room - len(received)
                    if room < 0:
                        raise failures.too_large(request.max_reply_bytes)
                    for event in decode(received):
                        self._last_activity = now
                        timer.record(event, now)
        except ModelError as error:
            raise Failure("bad_reply", error) from error
        except (aiohttp.ClientError, OSError, ValueError) as error:
            raise _connection_failure(error) from error
        return timer.timing()


async def _send(
    http: aiohttp.ClientSession, request: HttpRequest, timer: RequestTimer
) -> aiohttp.ClientResponse:
    url, headers, body, _ = request
    while True:
        timer.reused = False
        try:
            return await http.post(
                url, data=body, headers=headers, allow_redirects=False, trace_request_ctx={"timer": timer}
            )
        except aiohttp.ClientConnectionError:
            if not timer.reused:  # a server may close an idle connection just as we use it again
                raise


def _session(url: str) -> aiohttp.ClientSession:
    async def reused(_: object, context: SimpleNamespace, __: object) -> None:
        context.trace_request_ctx["timer"].reused = True

    async def sent(_: object, context: SimpleNamespace, __: object) -> None:
        context.trace_request_ctx["timer"].sent = time.perf_counter()

    trace = aiohttp.TraceConfig()
    trace.on_connection_reuseconn.append(reused)
    trace.on_request_chunk_sent.append(sent)
    address = urlsplit(url)
    secure = address.scheme == "https"
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, ssl=httpx.create_ssl_context() if secure else True),
        cookie_jar=aiohttp.DummyCookieJar(),
        proxy=getproxies().get("https") if secure and not proxy_bypass(address.hostname or "") else None,
        timeout=aiohttp.ClientTimeout(),  # the supervisor keeps the time for all
        trace_configs=[trace],
    )


def _status_failure(url: str, status: int, body: bytes) -> Failure:
    response = httpx.Response(status, content=body, request=httpx.Request("POST", url))
    return Failure(f"http_{status}", failures.of_response(response))


def _connection_failure(error: Exception) -> Failure:
    if isinstance(error, OSError) and error.errno in _OUT_OF_RESOURCES:
        cause = f"This machine cannot open another connection ({errno.errorcode[error.errno]})."
        return Failure("client", ModelDown(cause, "Raise `ulimit -n`, or lower --concurrency."))
    if isinstance(error, ValueError):  # its text could hold the key
        return Failure("client", ModelDown("The request cannot be sent.", "Check the address and its key."))
    if isinstance(error, aiohttp.ClientConnectorError):
        return Failure("connection", ModelDown("The model server is unreachable.", failures.CHECK_SERVER))
    return Failure("connection", failures.broke_off("the connection closed"))
