"""EC2's query protocol, and a TCP relay that gives a stand-in instance an address."""

import random
import socket
import socketserver
import threading
from contextlib import suppress
from xml.sax.saxutils import escape


class AwsError(Exception):
    def __init__(self, code, message="Refused by the stand-in", status=400):
        super().__init__(code)
        self.code, self.message, self.status = code, message, status


def nested(form):
    """`A.1.B=x` as {"A": [{"B": "x"}]}."""
    tree = {}
    for path, value in form.items():
        *branches, leaf = path.split(".")
        node = tree
        for branch in branches:
            node = node.setdefault(branch, {})
        node[leaf] = value
    return _with_lists(tree)


def _with_lists(node):
    if not isinstance(node, dict):
        return node
    if all(key.isdigit() for key in node):
        return [_with_lists(node[key]) for key in sorted(node, key=int)]
    return {key: _with_lists(value) for key, value in node.items()}


def xml(value):
    if isinstance(value, dict):
        return "".join(f"<{key}>{xml(part)}</{key}>" for key, part in value.items() if part is not None)
    if isinstance(value, list):
        return "".join(f"<item>{xml(part)}</item>" for part in value)
    return escape(str(value))


def loopback_address():
    """Servers all listen on one port, so tests that run at once need an address each."""
    pick = random.SystemRandom().randrange
    return f"127.{pick(1, 255)}.{pick(256)}.{pick(1, 255)}"


class Relay(socketserver.ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True

    def __init__(self, address, target):
        super().__init__(address, _Relayed)
        self.target = target
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()


class _Relayed(socketserver.BaseRequestHandler):
    def handle(self):
        with suppress(OSError), socket.create_connection(self.server.target) as far:
            threading.Thread(target=pour, args=(self.request, far), daemon=True).start()
            pour(far, self.request)


def pour(source, sink):
    with suppress(OSError):
        while chunk := source.recv(65_536):
            sink.sendall(chunk)
        sink.shutdown(socket.SHUT_WR)
