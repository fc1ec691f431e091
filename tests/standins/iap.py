"""Identity-Aware Proxy's TCP forwarding, in front of a Compute Engine stand-in.

with Iap(cloud) as iap:       # GEMMA_SRE_GCP_ENDPOINT=iap.url; all but the tunnel goes on to `cloud`
    iap.refusal = 4033, "not authorized"

It takes 16 KB to a message, and sends no more than a window ahead of what was acknowledged.
"""

import socket
import socketserver
import struct
import threading
from contextlib import suppress
from urllib.parse import parse_qsl, urlsplit

from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve

from tests.standins.ec2_wire import pour
from tests.standins.gce import PROJECT, ZONE

MESSAGE_BYTES, WINDOW_BYTES = 16_384, 131_072
CONNECTED, DATA, ACK = 1, 4, 7


class Iap(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, cloud):
        super().__init__(("127.0.0.1", 0), _Front)
        self.cloud, self.refusal, self.url = cloud, None, f"http://127.0.0.1:{self.server_address[1]}"
        rules = {"subprotocols": ["relay.tunnel.cloudproxy.app"], "origins": ["bot:iap-tunneler"]}
        self.tunnels = serve(self._tunnel, "127.0.0.1", 0, max_size=MESSAGE_BYTES + 6, **rules)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        threading.Thread(target=self.tunnels.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
        self.tunnels.shutdown()

    def _tunnel(self, client):
        asked = dict(parse_qsl(urlsplit(client.request.path).query))
        instance = self.cloud.instances.get(asked["instance"])
        if not instance or (asked["project"], asked["zone"], asked["interface"]) != (PROJECT, ZONE, "nic0"):
            return client.close(4047, "Failed to lookup instance")
        if self.refusal:
            return client.close(*self.refusal)
        try:
            backend = socket.create_connection((instance["networkInterfaces"][0]["networkIP"], asked["port"]))
        except OSError:
            return client.close(4003, "failed to connect to backend")
        with backend, suppress(ConnectionClosed, OSError):
            return _Session(client, backend).run()


class _Session:
    def __init__(self, client, backend):
        self._client, self._backend = client, backend
        self._sent, self._acknowledged, self._room = 0, 0, threading.Condition()

    def run(self):
        self._client.send(struct.pack(">HI3s", CONNECTED, 3, b"sid"))
        threading.Thread(target=self._answer, daemon=True).start()
        received = 0
        for message in self._client:
            if struct.unpack_from(">H", message) == (ACK,):
                with self._room:
                    (self._acknowledged,) = struct.unpack(">Q", message[2:])
                    self._room.notify()
                assert self._acknowledged <= self._sent
            else:
                assert struct.unpack_from(">HI", message) == (DATA, len(message) - 6)
                self._backend.sendall(message[6:])
                self._client.send(struct.pack(">HQ", ACK, received := received + len(message) - 6))
        self._backend.shutdown(socket.SHUT_RDWR)

    def _answer(self):
        with suppress(ConnectionClosed, OSError):
            while block := self._backend.recv(MESSAGE_BYTES):
                with self._room:
                    self._room.wait_for(lambda: self._sent - self._acknowledged < WINDOW_BYTES)
                    self._sent += len(block)
                self._client.send(struct.pack(">HI", DATA, len(block)) + block)
            self._client.close(4009, "destination read failed")


class _Front(socketserver.BaseRequestHandler):
    def handle(self):
        is_tunnel = self.request.recv(15, socket.MSG_PEEK | socket.MSG_WAITALL) == b"GET /v4/connect"
        port = (
            self.server.tunnels.socket.getsockname()[1] if is_tunnel else urlsplit(self.server.cloud.url).port
        )
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)) as far:
            threading.Thread(target=pour, args=(self.request, far), daemon=True).start()
            pour(far, self.request)
