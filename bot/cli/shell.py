"""Runs one command in this process, for the person at the shell."""

import getpass
import json
import os
import select
import sys
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import Any

from pydantic import SecretStr

from bot.cli.progress import ProgressBar
from bot.wiring import Wiring
from infra.chat.base import Chat
from infra.chat.console import ConsoleChat, Screen
from infra.core.errors import ConfigError, Unavailable
from infra.core.request import SHELL, Actor, Place, Request
from infra.settings.base import Settings
from infra.store.base import Store
from infra.store.memory_store import MemoryStore
from jobs.runtime.command import Command
from jobs.runtime.dispatch import run_command

_PIPE_SECONDS = 10  # a script's standard input may stay open, with no answer ever coming


@dataclass(frozen=True)
class ShellOptions:
    json: bool = False
    yes: bool = False


class ShellServices(Wiring):
    redis_patience = 0.25
    says_yes = False

    def __init__(self, settings: Settings, request: Request, screen: Screen, cleanup: ExitStack) -> None:
        super().__init__(settings, request)
        self._console = ConsoleChat(screen)
        self._cleanup = cleanup
        self._bar = cleanup.enter_context(ProgressBar("Reading", sys.stderr))
        self.file_progress = self._bar.update

    def chat_at(self, place: Place) -> Chat:
        return self._console if place == SHELL else super().chat_at(place)

    def progress(self, share: float, doing: str) -> None:
        self._bar.step(share, doing)

    def confirm(self, question: str) -> bool | None:
        if self.says_yes:
            return True
        print(f"\n{question} [y/N] ", end="", file=sys.stderr, flush=True)
        answer = _read_answer()
        if not (answer and sys.stdin.isatty()):
            print(file=sys.stderr)
        return answer.strip().lower() in ("y", "yes", "approve") if answer else None

    def ask_secret(self, purpose: str) -> SecretStr:
        if not (sys.stdin and sys.stdin.isatty()):
            return SecretStr(_read_answer())
        with suppress(EOFError):
            return SecretStr(getpass.getpass(f"{purpose}\nToken (it is not shown): ", sys.stderr))
        return SecretStr("")

    def _redis_url(self) -> str:
        if self.settings.env.redis_url:
            return super()._redis_url()
        from infra.store.private_redis import PrivateRedis

        return self._cleanup.enter_context(PrivateRedis(self.settings.env.gemma_sre_home))

    def _make_store(self) -> Store:
        """A command that can do without Redis still uses it if it is there, to know of deployments."""
        if self.commands[self.request.command].needs_redis:
            return super()._make_store()
        env = self.settings.env
        if env.redis_url or (env.gemma_sre_home / "redis").exists():
            from infra.store.redis_store import redis_errors

            with suppress(Unavailable, ConfigError), redis_errors():
                self.redis.ping()
                return super()._make_store()
        return MemoryStore()


def run_in_shell(settings: Settings, command: Command, args: dict[str, Any], options: ShellOptions) -> int:
    actor = Actor(id=local_user(), via="shell")
    request = Request(
        id=f"shell-{os.urandom(6).hex()}", actor=actor, place=SHELL, command=command.name, args=args
    )
    screen = Screen(sys.stderr if options.json else sys.stdout)
    with ExitStack() as cleanup:
        services = ShellServices(settings, request, screen, cleanup)
        services.says_yes = options.yes
        result = run_command(services)
    if options.json:
        print(json.dumps(result.data, indent=2))
    if result.verbatim and not options.json:
        print(result.verbatim.rstrip("\n"))
    elif result.card and not (options.json and result.ok):
        screen.show(request.id, result.card)
    return 0 if result.ok else 1


def _read_answer() -> str:
    with suppress(OSError, ValueError):
        if sys.stdin and (sys.stdin.isatty() or select.select([sys.stdin], [], [], _PIPE_SECONDS)[0]):
            return sys.stdin.readline()
    return ""


def local_user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return f"uid-{os.getuid()}"
