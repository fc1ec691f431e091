"""Sockets: a server at its own address, and a port on this machine."""

import socket

from infra.core.errors import ModelCold, ModelDown
from infra.model.base import Endpoint

CONNECT_SECONDS = 3


def direct_endpoint(address: str, port: int, headers: dict[str, str], no_route_fix: str) -> Endpoint:
    """With no tunnel. Tells a server that is still loading from one that this machine will never reach."""
    try:
        socket.create_connection((address, port), CONNECT_SECONDS).close()
    except ConnectionRefusedError as error:
        raise ModelCold(f"vLLM on {address} is not listening yet.", "It takes minutes to load.") from error
    except OSError as error:
        raise ModelDown(f"This machine cannot reach {address}:{port}.", no_route_fix) from error
    return Endpoint(f"http://{address}:{port}", headers.copy)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])
