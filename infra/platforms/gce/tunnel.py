"""TCP forwarding through Identity-Aware Proxy, as `gcloud compute start-iap-tunnel` speaks it."""

import struct
import threading
from functools import partial
from urllib.parse import urlencode

import certifi
from google.auth.credentials import Credentials
from websocket import ABNF, WebSocket, WebSocketException

from infra.clouds.gcp import TIMEOUT_SECONDS, access_token, gcp_credentials
from infra.core.environment import Environment
from infra.core.errors import GemmaError, ModelCold, ModelDown
from infra.core.redaction import redact
from infra.platforms.gce.config import GceDeployment
from infra.platforms.gce.spec import PORT, instance_name
from infra.platforms.port_forward import forwarded_port

_HOST = "https://tunnel.cloudproxy.app"
_PROTOCOL, _ORIGIN = "relay.tunnel.cloudproxy.app", "bot:iap-tunneler"
_CONNECTED, _DATA, _ACK = b"\x00\x01", b"\x00\x04", b"\x00\x07"  # a message's first two bytes
_ACK_EVERY_BYTES = 1 << 15
_NOT_LISTENING = 4003  # a close code
_GRANT = (
    "Check that my account has roles/iap.tunnelResourceAccessor, "
    "or set `tunnel = false` for a bot inside the network."
)

_signing_in = threading.Lock()


def tunnel_port(deployment: GceDeployment, env: Environment) -> int:
    """Raises ModelCold or ModelDown."""
    name = instance_name(deployment)
    target = {"project": deployment.project, "zone": deployment.zone, "instance": name, "interface": "nic0"}
    base = (env.gemma_sre_gcp_endpoint or _HOST).rstrip("/").replace("http", "ws", 1)
    url = f"{base}/v4/connect?{urlencode(target | {'port': PORT, 'newWebsocket': True})}"
    return forwarded_port(url, [partial(_IapChannel, name, url, gcp_credentials(env))])


class _IapChannel:
    def __init__(self, name: str, url: str, credentials: Credentials) -> None:
        self._received = self._acknowledged = 0
        self.websocket = WebSocket(sslopt={"ca_certs": certifi.where()})
        try:
            with _signing_in:
                token = access_token(credentials)
            header = {"Authorization": f"Bearer {token}"} if token else {}
            options = {"subprotocols": [_PROTOCOL], "origin": _ORIGIN, "timeout": TIMEOUT_SECONDS}
            self.websocket.connect(url, header=header, redirect_limit=0, **options)
            opcode, message = self.websocket.recv_data()
        except GemmaError as error:
            raise ModelDown(error.cause, error.fix) from error
        except (WebSocketException, OSError) as error:
            self.websocket.shutdown()
            said = redact(str(error).partition(" -+-+- ")[0])[:200]  # the rest is the reply's headers
            raise ModelDown(f"The tunnel to {name} did not open: {said}.", _GRANT) from error
        if opcode != ABNF.OPCODE_BINARY or not message.startswith(_CONNECTED):
            self.websocket.shutdown()
            raise _refusal(name, int.from_bytes(message[:2]), message[2:].decode(errors="replace"))

    def send(self, block: bytes) -> None:
        self.websocket.send_binary(_DATA + struct.pack(">I", len(block)) + block)

    def unwrap(self, message: bytes) -> bytes:
        if not message.startswith(_DATA):
            return b""
        content = message[6 : 6 + int.from_bytes(message[2:6])]
        self._received += len(content)
        if self._received - self._acknowledged > _ACK_EVERY_BYTES:  # or the proxy stops sending
            self.websocket.send_binary(_ACK + struct.pack(">Q", self._received))
            self._acknowledged = self._received
        return content


def _refusal(name: str, code: int, reason: str) -> ModelCold | ModelDown:
    if code == _NOT_LISTENING:
        return ModelCold(
            f"vLLM on {name} is not listening yet.",
            f"It takes minutes to load. If this lasts, check that the firewall opens port {PORT} to IAP.",
        )
    return ModelDown(f"IAP refused the tunnel to {name} ({code}: {redact(reason)[:200]}).", _GRANT)
