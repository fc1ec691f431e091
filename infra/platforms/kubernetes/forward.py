"""A port-forward to pods. The client's own has no time limits."""

from collections.abc import Sequence
from functools import partial

from websocket import WebSocket, WebSocketBadStatusException, WebSocketException

from infra.clouds.kubernetes import READ_SECONDS, Cluster, error_for, one_line
from infra.core.errors import Unavailable
from infra.platforms.kubernetes.names import PORT
from infra.platforms.port_forward import forwarded_port

_PROTOCOL = "v4.channel.k8s.io"
_DATA = b"\x00"  # a message's first byte is its channel; the other one carries errors


def port_to(cluster: Cluster, name: str, pods: Sequence[str]) -> int:
    """Connections take the pods in turn, as they would through the Service."""
    service = f"{cluster.session.settings.host}/{cluster.namespace}/{name}"
    return forwarded_port(service, [partial(_PodChannel, cluster, pod) for pod in pods])


class _PodChannel:
    def __init__(self, cluster: Cluster, pod: str) -> None:
        self.websocket = _open(cluster, pod)
        self._greeted: set[bytes] = set()

    def send(self, block: bytes) -> None:
        self.websocket.send_binary(_DATA + block)

    def unwrap(self, message: bytes) -> bytes | None:
        channel, content = message[:1], message[1:]
        if channel not in self._greeted:  # each channel opens with the port's number
            self._greeted.add(channel)
            return b""
        return content if channel == _DATA or not content else None


def _open(cluster: Cluster, pod: str) -> WebSocket:
    session, action = cluster.session, f"open a port-forward to {pod}"
    from kubernetes.stream.ws_client import get_websocket_url, websocket_proxycare

    settings = session.settings
    url = get_websocket_url(f"{settings.host}{cluster.path('Pod', pod)}/portforward", [("ports", PORT)])
    options = {"header": session.headers(), "subprotocols": [_PROTOCOL], "timeout": READ_SECONDS}
    if settings.proxy:
        options = websocket_proxycare(options, settings, url, None)
    named = {"server_hostname": settings.tls_server_name} if settings.tls_server_name else {}
    tunnel = WebSocket(sslopt={"context": session.tls, **named})
    try:
        tunnel.connect(url, redirect_limit=0, **options)
    except WebSocketBadStatusException as error:
        raise error_for(action, error.status_code, error.resp_body or b"") from error
    except (WebSocketException, OSError) as error:
        raise Unavailable(f"Could not {action}: {one_line(str(error))}.", "Try again in a minute.") from error
    return tunnel
