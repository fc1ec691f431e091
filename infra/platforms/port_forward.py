"""A loopback port whose connections each travel over a WebSocket of their own.

It is made of threads in the process that asks, so it ends with a forked job and leaves nothing behind.
"""

import itertools
import os
import selectors
import socket
import ssl
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from typing import Protocol

from websocket import ABNF, WebSocket, WebSocketException

from infra.core.errors import GemmaError

_BLOCK = 1 << 14  # the most that IAP takes in one message
_BACKLOG = 1024

_forwarders: dict[tuple[int, str], "_Forwarder"] = {}


class Channel(Protocol):
    """One connection, in the framing of whoever forwards it. Making one raises GemmaError."""

    websocket: WebSocket

    def send(self, block: bytes) -> None: ...

    def unwrap(self, message: bytes) -> bytes | None:
        """What a message holds for the client, which may be nothing. None ends the connection."""


def forwarded_port(name: str, targets: Sequence[Callable[[], Channel]]) -> int:
    """Tries one target first, so that a refusal is raised here rather than seen as a dropped connection."""
    targets[0]().websocket.shutdown()
    key = os.getpid(), name  # threads do not fork
    forwarder = _forwarders.get(key) or _forwarders.setdefault(key, _Forwarder())
    forwarder.targets = itertools.cycle(targets)
    return forwarder.port


class _Forwarder:
    """Connections take the targets in turn."""

    targets: Iterator[Callable[[], Channel]]

    def __init__(self) -> None:
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=_BACKLOG)
        self.port: int = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self) -> None:
        while True:
            try:
                client, _ = self._listener.accept()
            except OSError:  # out of descriptors: the connection stays queued
                threading.Event().wait(0.1)
            else:
                threading.Thread(target=_carry, args=(client, next(self.targets)), daemon=True).start()


def _carry(client: socket.socket, target: Callable[[], Channel]) -> None:
    """A failure closes the client's connection, which it reports as it would a server's."""
    with closing(client), suppress(GemmaError, OSError, WebSocketException):
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        channel = target()
        try:
            _pump(client, channel)
        finally:
            channel.websocket.shutdown()


def _pump(client: socket.socket, channel: Channel) -> None:
    far = channel.websocket.sock
    assert far is not None
    with selectors.PollSelector() as selector:  # select() fails past 1,024 descriptors
        selector.register(client, selectors.EVENT_READ)
        selector.register(far, selectors.EVENT_READ)
        while True:
            decrypted = isinstance(far, ssl.SSLSocket) and far.pending()
            for source in [far] if decrypted else [key.fileobj for key, _ in selector.select()]:
                if source is not client:
                    if not _deliver(channel, client):
                        return
                elif block := client.recv(_BLOCK):
                    channel.send(block)
                else:
                    return


def _deliver(channel: Channel, client: socket.socket) -> bool:
    """Passes on one message. Returns whether the connection goes on."""
    opcode, message = channel.websocket.recv_data(control_frame=True)
    if opcode != ABNF.OPCODE_BINARY:
        return bool(opcode != ABNF.OPCODE_CLOSE)
    if content := channel.unwrap(message):
        client.sendall(content)
    return content is not None
