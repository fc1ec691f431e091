"""The HTTP server under every stand-in."""

import json
import threading
from collections.abc import Iterable
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit


@dataclass
class Call:
    method: str
    path: str
    query: dict
    headers: Message
    body: bytes

    def json(self):
        return json.loads(self.body or b"{}")

    def form(self):
        return dict(parse_qsl(self.body.decode(), keep_blank_values=True))


@dataclass
class Reply:
    """A dict or list is sent as JSON, text and bytes as they are, and any other iterable in chunks."""

    body: dict | list | str | bytes | Iterable[bytes] = b""
    status: int = 200
    headers: dict = field(default_factory=dict)


class Standin:
    """Subclasses write `answer`. A crash in it fails the test when the stand-in closes."""

    def __init__(self, port=0):
        self.calls = []
        self.crashes = []
        self._server = _Server(("127.0.0.1", port), _Handler)
        self._server.standin = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def answer(self, call: Call) -> Reply:
        raise NotImplementedError

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
        if self.crashes:
            raise self.crashes[0]


class _Server(ThreadingHTTPServer):
    request_queue_size = 256

    def handle_error(self, request, client_address):
        """Clients that time out or are killed hang up on purpose."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def serve(self):
        standin, url = self.server.standin, urlsplit(self.path)
        body = self.rfile.read(length := int(self.headers.get("Content-Length") or 0))
        if len(body) < length:  # its sender was killed
            self.close_connection = True
            return
        call = Call(self.command, url.path, dict(parse_qsl(url.query)), self.headers, body)
        standin.calls.append(call)
        try:
            reply = standin.answer(call)
        except Exception as crash:
            standin.crashes.append(crash)
            reply = Reply(repr(crash), 500)
        self.send(reply)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = serve  # noqa: N815

    def send(self, reply):
        body, headers = reply.body, dict(reply.headers)
        if isinstance(body, dict | list):
            body = json.dumps(body)
            headers.setdefault("Content-Type", "application/json")
        if isinstance(body, str):
            body = body.encode()
        whole = isinstance(body, bytes)
        headers |= {"Content-Length": str(len(body))} if whole else {"Transfer-Encoding": "chunked"}
        self.send_response(reply.status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        if whole:
            self.wfile.write(body)
            return
        for chunk in body:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
        self.wfile.write(b"0\r\n\r\n")

    def log_message(self, *_):
        pass
