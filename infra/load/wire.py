"""How a request is sent, and how a reply's bytes become events. Another protocol replaces only this."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import orjson

from infra.model import failures
from infra.model.base import Endpoint

_LONGEST_LINE = 1_000_000
_HEADERS = {"Content-Type": "application/json", "Accept-Encoding": "identity"}  # gzip would hold tokens back


class Outgoing(NamedTuple):
    url: str
    headers: Mapping[str, str]
    body: bytes


class OpenAiWire:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self.url = endpoint.url.rstrip("/").removesuffix("/v1")

    def request(self, body: dict[str, Any]) -> Outgoing:
        path = "/v1/chat/completions" if "messages" in body else "/v1/completions"
        return Outgoing(self.url + path, {**_HEADERS, **self._endpoint.headers()}, orjson.dumps(body))

    def decoder(self) -> Callable[[bytes], list[bytes]]:
        """For one reply: takes bytes as they arrive, and gives the data of each event that they complete."""
        return ServerSentEvents().feed


class ServerSentEvents:
    __slots__ = ("_partial",)

    def __init__(self) -> None:
        self._partial = b""

    def feed(self, received: bytes) -> list[bytes]:
        *lines, self._partial = (self._partial + received).split(b"\n")
        if len(self._partial) > _LONGEST_LINE:
            raise failures.not_understood()
        return [line[5:].strip() for line in lines if line.startswith(b"data:")]
