"""Connects the Bolt app to Slack, by Socket Mode or HTTP, and serves the health checks."""

import logging
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from slack_bolt import App
from slack_bolt.adapter.socket_mode import SocketModeHandler
from slack_bolt.adapter.wsgi import SlackRequestHandler
from slack_bolt.error import BoltError
from slack_sdk.errors import SlackApiError
from waitress.server import create_server

from bot.processes.connections import RedisConnection
from bot.slack.app import build_app
from bot.slack.catch_up import catching_up
from bot.slack.channels import alert_channels
from bot.wiring import ListenerWiring
from infra.core.environment import Environment
from infra.core.errors import ConfigError, Unavailable

log = logging.getLogger(__name__)

_DEFAULT_PORT = 3000
_MAX_REQUEST_BYTES = 4_000_000

Wsgi = Callable[[dict[str, Any], Any], Iterable[bytes]]


@contextmanager
def slack_server(wiring: ListenerWiring, connection: RedisConnection, *, socket_mode: bool) -> Iterator[None]:
    env = wiring.settings.env
    with _auth_errors("SLACK_BOT_TOKEN"):
        channels = alert_channels(wiring)
        app = build_app(wiring, channels, verify_signatures=not socket_mode)
    checks = [connection.check]
    with ExitStack() as running:
        running.enter_context(catching_up(wiring, channels))
        if socket_mode:
            checks.append(running.enter_context(_socket(app, env)))
        if env.port or not socket_mode:
            running.enter_context(_http(env, _routes(None if socket_mode else app, checks)))
        log.info(
            "ready, in %s", "Socket Mode" if socket_mode else f"HTTP mode on port {env.port or _DEFAULT_PORT}"
        )
        yield


@contextmanager
def _auth_errors(variable: str) -> Iterator[None]:
    try:
        yield
    except (BoltError, SlackApiError) as error:
        refusal = error if isinstance(error, SlackApiError) else error.__context__
        reason = refusal.response.get("error") if isinstance(refusal, SlackApiError) else "no reason given"
        raise ConfigError(
            f"Slack refused {variable} ({reason}).", "Copy it again from the app's settings."
        ) from None
    except OSError as error:
        raise Unavailable(
            f"Slack cannot be reached: {error}.", "Check the network, and SLACK_API_URL."
        ) from error


@contextmanager
def _socket(app: App, env: Environment) -> Iterator[Callable[[], None]]:
    """Yields the socket's readiness check."""
    assert env.slack_app_token
    handler = SocketModeHandler(app, env.slack_app_token.get_secret_value())

    def check() -> None:
        if not handler.client.is_connected():
            raise Unavailable("The socket to Slack is down.")

    try:
        with _auth_errors("SLACK_APP_TOKEN"):
            handler.connect()  # type: ignore[no-untyped-call]
        yield check
    finally:
        with suppress(AttributeError):  # the SDK's close races with its own reconnection
            handler.close()  # type: ignore[no-untyped-call]


@contextmanager
def _http(env: Environment, routes: Wsgi) -> Iterator[None]:
    port = env.port or _DEFAULT_PORT
    try:
        server = create_server(
            routes,
            host=env.gemma_sre_host,
            port=port,
            threads=8,
            max_request_body_size=_MAX_REQUEST_BYTES,
        )
    except (OSError, ValueError) as error:
        raise ConfigError(
            f"Port {port} cannot be served: {error}.", "Check PORT and GEMMA_SRE_HOST."
        ) from error
    # A daemon, so that it goes on queueing what Slack sends until the very end.
    threading.Thread(target=server.run, daemon=True).start()
    yield


def _routes(app: App | None, checks: list[Callable[[], None]]) -> Wsgi:
    events = SlackRequestHandler(app) if app else None

    def route(environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
        path = environ["PATH_INFO"]
        if events and path == "/slack/events":
            return events(environ, start_response)
        if path == "/readyz":
            status, text = _readiness(checks)
        else:
            status, text = ("200 OK", "ok") if path == "/healthz" else ("404 Not Found", "not found")
        start_response(status, [("Content-Type", "text/plain; charset=utf-8")])
        return [f"{text}\n".encode()]

    return route


def _readiness(checks: list[Callable[[], None]]) -> tuple[str, str]:
    try:
        for check in checks:
            check()
    except Unavailable as error:
        # The detail, in brackets, could name private hosts.
        return "503 Service Unavailable", error.cause.partition(" (")[0]
    return "200 OK", "ready"
