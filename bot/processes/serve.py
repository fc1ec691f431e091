"""`gemma-sre serve`: the bot, its clock and its workers."""

import logging
import time
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from typing import Literal

from bot.processes.clock import tick
from bot.processes.connections import RedisConnection, redis_for
from bot.processes.logs import set_up_logging
from bot.processes.pool import DRAIN_SECONDS, pool_process
from bot.processes.startup import frozen_imports
from bot.processes.supervisor import StopSignal, Supervisor
from bot.wiring import ListenerWiring
from infra.core.environment import Environment
from infra.core.errors import ConfigError, NewerFormat, Unavailable
from infra.settings.base import Settings
from jobs.capacity.quota_record import migrate_requests
from jobs.registry import COMMANDS

log = logging.getLogger(__name__)

Mode = Literal["socket", "http", "terminal"]
_TICK_SECONDS = 0.2
_TERMINAL_DRAIN_SECONDS = 2


def serve(settings: Settings, *, with_workers: bool) -> int:
    mode = mode_of(settings.env, with_workers=with_workers)
    with frozen_imports():
        list(COMMANDS.values())  # imported now, and not within the 3 s that Slack allows a command
    with redis_for(settings) as connection, ExitStack() as running:
        if port := settings.env.gemma_sre_metrics_port:
            from bot.processes.metrics import metrics_server

            running.enter_context(metrics_server(connection.settings, port))
        if mode == "terminal":
            _serve_terminal(connection)
        else:
            _serve_slack(connection, mode, with_workers)
    return 0


def mode_of(env: Environment, *, with_workers: bool) -> Mode:
    if env.slack_bot_token:
        if env.slack_app_token or env.slack_signing_secret:
            return "socket" if env.slack_app_token else "http"
        raise ConfigError(
            "SLACK_BOT_TOKEN is set, but neither SLACK_APP_TOKEN nor SLACK_SIGNING_SECRET is.",
            "Set SLACK_APP_TOKEN (xapp-…) for Socket Mode, or SLACK_SIGNING_SECRET for HTTP.",
        )
    if env.slack_app_token or env.slack_signing_secret:
        raise ConfigError(
            "SLACK_BOT_TOKEN is not set.", "Copy it (xoxb-…) from the app's OAuth & Permissions page."
        )
    if env.port or not with_workers:
        reason = "PORT is set" if env.port else "--no-workers was given"
        raise ConfigError(
            f"{reason}, so this is a server, but SLACK_BOT_TOKEN is not set.",
            "Set it, with SLACK_APP_TOKEN or SLACK_SIGNING_SECRET; or leave that out for the terminal chat.",
        )
    return "terminal"


def _serve_slack(connection: RedisConnection, mode: Mode, with_workers: bool) -> None:
    from bot.slack.server import slack_server

    set_up_logging()
    stop, wiring = StopSignal(), ListenerWiring(connection.settings)
    pools = [partial(pool_process, connection, None, DRAIN_SECONDS)] if with_workers else []
    # In this order so that, on the way out, nothing new is accepted while the workers drain.
    with ExitStack() as running:
        supervisor = running.enter_context(Supervisor(pools, DRAIN_SECONDS + 2, stop))
        maintenance = _Maintenance(connection, wiring, supervisor)
        running.enter_context(slack_server(wiring, connection, socket_mode=mode == "socket"))
        while not stop:
            maintenance.run()
        log.info("stopping")


def _serve_terminal(connection: RedisConnection) -> None:
    from bot.terminal.sample import with_sample
    from bot.terminal.session import TerminalSession

    connection.check()
    settings = with_sample(connection.settings)
    log_file = settings.env.gemma_sre_home / "gemma-sre.log"
    set_up_logging(file=log_file)
    stop, wiring = StopSignal(), ListenerWiring(settings)
    pool = partial(pool_process, replace(connection, settings=settings), log_file, _TERMINAL_DRAIN_SECONDS)
    with Supervisor([pool], _TERMINAL_DRAIN_SECONDS + 2, stop) as supervisor:
        maintenance, session = _Maintenance(connection, wiring, supervisor), TerminalSession(wiring)
        session.open()
        while not stop and session.step():
            maintenance.run(pause=_TICK_SECONDS / 4)


class _Maintenance:
    def __init__(self, connection: RedisConnection, wiring: ListenerWiring, supervisor: Supervisor) -> None:
        self._connection = connection
        self._wiring = wiring
        self._supervisor = supervisor
        self._redis_was_up = True
        self._migrations = [migrate_requests]  # each runs once, before the clock starts

    def run(self, pause: float = _TICK_SECONDS) -> None:
        self._supervisor.restart_dead()
        try:
            if not self._redis_was_up:
                self._connection.restart_if_private()
            while self._migrations:
                with suppress(NewerFormat):  # a later release has been here, and has run it
                    self._migrations[0](self._wiring.store)
                del self._migrations[0]
            tick(self._wiring)
            self._redis_was_up = True
        except Unavailable as error:
            if self._redis_was_up:
                log.warning("%s", error)
            self._redis_was_up = False
        time.sleep(pause)
