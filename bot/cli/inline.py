"""What the shell and MCP share: a command runs in this process, with or without Redis."""

import getpass
import os
from contextlib import ExitStack, suppress
from functools import cached_property
from pathlib import Path

from bot.wiring import Wiring
from infra.core.errors import ConfigError, Unavailable
from infra.core.request import Request
from infra.settings.base import Settings
from infra.store.base import Store
from infra.store.memory_store import MemoryStore
from jobs.registry import COMMANDS
from jobs.runtime.jobs import InlineJobs
from jobs.runtime.ui import Ui


class InlineWiring(Wiring):
    redis_retry_seconds = 0.25

    def __init__(self, settings: Settings, request: Request, cleanup: ExitStack) -> None:
        self._command = command = COMMANDS[request.command]
        self._offline = bool(command.is_offline and command.is_offline(settings, request.args))
        super().__init__(settings, offline=self._offline)
        self.jobs = InlineJobs(COMMANDS, self, settings.slack.queue_limit)
        self._cleanup = cleanup

    def _redis_url(self) -> str:
        if self.settings.env.redis_url:
            return super()._redis_url()
        from infra.store.private_redis import PrivateRedis

        return self._cleanup.enter_context(PrivateRedis(self.settings.env.gemma_sre_home))

    def _make_store(self) -> Store:
        """A command that can do without Redis still uses it if it is there, to know of deployments."""
        if self._command.needs_redis:
            return super()._make_store()
        if self._offline:
            return MemoryStore()
        env = self.settings.env
        if env.redis_url or (env.gemma_sre_home / "redis").exists():
            from infra.store.redis_store import redis_errors

            with suppress(Unavailable, ConfigError), redis_errors():
                self.redis.ping()
                return super()._make_store()
        return MemoryStore()


class InlineUi(Ui):
    buttons = False

    @cached_property
    def store(self) -> Store:
        """What was printed cannot be edited or answered later."""
        return MemoryStore()

    @property
    def results_folder(self) -> Path:
        return self._settings.env.gemma_sre_home


def local_user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return f"uid-{os.getuid()}"
