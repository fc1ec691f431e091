"""A SageMaker endpoint as an ordinary OpenAI-compatible server, on loopback, inside this process.

So the model client and the load generator need know nothing of signing or of SageMaker's framing. Each
connection has its own thread and nothing queues here. A random key keeps the machine's other users out.
"""

import functools
import hmac
import json
import logging
import os
import secrets
import sys
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from infra.model.base import Endpoint, ModelInfo
from infra.platforms.sagemaker.invocations import InvocationFailed, Invoker

log = logging.getLogger(__name__)

COMPLETIONS = ("/v1/chat/completions", "/v1/completions")  # the container tells them apart by the body
LARGEST_BODY = 6 * 2**20  # SageMaker's limit
IDLE_SECONDS = 300


def relay_to(invoker: Invoker, info: ModelInfo) -> Endpoint:
    relay = _relay(os.getpid(), invoker.region, invoker.endpoint_name)
    relay.invoker, relay.info = invoker, info
    headers = {"Authorization": relay.authorization}
    return Endpoint(f"http://127.0.0.1:{relay.server_address[1]}", headers.copy, info.model)


class _Relay(ThreadingHTTPServer):
    request_queue_size = 1024
    invoker: Invoker
    info: ModelInfo

    def __init__(self) -> None:
        self.authorization = f"Bearer {secrets.token_urlsafe(32)}"
        super().__init__(("127.0.0.1", 0), _Handler)

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), OSError):  # a caller that gives up hangs up
            log.exception("the SageMaker relay failed")


@functools.cache
def _relay(pid: int, region: str, endpoint_name: str) -> _Relay:
    """One for each process, as threads do not survive a fork."""
    relay = _Relay()
    threading.Thread(target=relay.serve_forever, daemon=True).start()
    return relay


class _Handler(BaseHTTPRequestHandler):
    server: _Relay
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    timeout = IDLE_SECONDS

    def do_GET(self) -> None:
        self._serve()

    def do_POST(self) -> None:
        self._serve()

    def log_message(self, *_: Any) -> None:
        """Requests are not logged."""

    def _serve(self) -> None:
        try:
            self._route(self._body())
        except InvocationFailed as failure:
            self._send(failure.status, _error(failure))

    def _body(self) -> bytes:
        offered, length = self.headers.get("Authorization", ""), self.headers.get("Content-Length", "0")
        authorised = hmac.compare_digest(offered.encode(), self.server.authorization.encode())
        if not (authorised and length.isdecimal()):
            self.close_connection = True
            if length.isdecimal():  # closing on unread bytes resets the connection, and loses the reply
                self.rfile.read(min(int(length), LARGEST_BODY))
            raise InvocationFailed(400 if authorised else 401, "Not a request of gemma-sre")
        return self.rfile.read(int(length))

    def _route(self, body: bytes) -> None:
        if (self.command, self.path) == ("GET", "/v1/models"):
            model = {
                "id": self.server.info.model,
                "object": "model",
                "max_model_len": self.server.info.context,
            }
            self._send(200, json.dumps({"object": "list", "data": [model]}).encode())
        elif self.command != "POST" or self.path not in COMPLETIONS:
            raise InvocationFailed(404, "SageMaker passes on only completions")
        elif len(body) > LARGEST_BODY:
            raise InvocationFailed(413, "SageMaker takes at most 6 MiB")
        elif _asks_for_a_stream(body):
            self._stream(body)
        else:
            self._send(200, self.server.invoker.whole(body))

    def _stream(self, body: bytes) -> None:
        with closing(self.server.invoker.lines(body)) as lines:
            first = next(lines, b"")  # until here, a failure can still be a status
            if not first or first.startswith(b"{"):  # the container answered whole
                self._send(200, first + b"".join(lines))
                return
            self._begin(200, "text/event-stream", ("Transfer-Encoding", "chunked"))
            self._chunk(first)
            try:
                for each in lines:
                    self._chunk(each)
            except InvocationFailed as failure:
                self._chunk(b"\ndata: %s\n\n" % _error(failure))
            self._chunk(b"")

    def _send(self, status: int, body: bytes) -> None:
        self._begin(status, "application/json", ("Content-Length", str(len(body))))
        self.wfile.write(body)

    def _begin(self, status: int, content_type: str, framing: tuple[str, str]) -> None:
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header(*framing)
        if self.close_connection:  # or the caller sends its next request on it
            self.send_header("Connection", "close")
        self.end_headers()

    def _chunk(self, data: bytes) -> None:
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))


def _asks_for_a_stream(body: bytes) -> bool:
    try:
        return bool(json.loads(body).get("stream"))
    except (ValueError, AttributeError) as error:
        raise InvocationFailed(400, "The request is not a JSON object") from error


def _error(failure: InvocationFailed) -> bytes:
    return (str(failure) if failure.verbatim else json.dumps({"error": {"message": str(failure)}})).encode()
