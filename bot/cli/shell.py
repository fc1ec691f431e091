"""Runs one command in this process, for the person at the shell."""

import getpass
import json
import os
import select
import sys
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from typing import Any

from pydantic import SecretStr

from bot.cli.help import overview_card
from bot.cli.inline import InlineUi, InlineWiring, local_user
from bot.cli.progress import ProgressBar
from bot.wiring import Wiring
from infra.chat.base import Chat
from infra.chat.console import ConsoleChat
from infra.chat.screen import Screen
from infra.core.card import Card
from infra.core.request import SHELL, Actor, Place, Request
from infra.settings.base import Settings
from jobs.runtime.command import Command, Result
from jobs.runtime.command_table import Row
from jobs.runtime.dispatch import run_command
from jobs.runtime.ui import WAITING

_PIPE_SECONDS = 10  # a script's standard input may stay open, with no answer ever coming


@dataclass(frozen=True)
class ShellOptions:
    json: bool = False
    yes: bool = False


class ShellUi(InlineUi):
    prefix = "gemma-sre "
    can_prompt = True
    is_trusted = True

    def __init__(self, wiring: Wiring, request: Request, options: ShellOptions, bar: ProgressBar) -> None:
        super().__init__(wiring.settings, request, wiring)
        self._options, self._bar = options, bar
        self._console = ConsoleChat(Screen(sys.stderr if options.json else sys.stdout))
        self._skipped: Card | None = None

    def chat_at(self, place: Place) -> Chat:
        return self._console if place == SHELL else super().chat_at(place)

    def show_partial(self, card: Card, key: str | None = None, place: Place | None = None) -> Place:
        if not self._options.json:
            return self.show(card, key, place)
        self._skipped = card
        return SHELL

    def progress(self, share: float, doing: str, card: Card | None = None, *, urgent: bool = False) -> None:
        self._stop_waiting()
        self._bar.step(share, doing)

    def reply(self, result: Result) -> None:
        as_json = self._options.json
        card = result.card if result.verbatim else self.attach(SHELL, result)
        if as_json:
            print(json.dumps(result.data, indent=2))
        if result.verbatim and not as_json:
            print(result.verbatim.rstrip("\n"))
        elif (card := card or self._skipped) and not (as_json and result.ok):
            self.show(card)

    def confirm(self, question: str) -> bool | None:
        self._stop_waiting()
        if self._options.yes:
            return True
        print(f"\n{question} [y/N] ", end="", file=sys.stderr, flush=True)
        answer = read_answer()
        if not (answer and sys.stdin.isatty()):
            print(file=sys.stderr)
        return answer.strip().lower() in ("y", "yes", "approve") if answer else None

    def ask_secret(self, purpose: str) -> SecretStr:
        self._stop_waiting()
        if not (sys.stdin and sys.stdin.isatty()):
            return SecretStr(read_answer())
        with suppress(EOFError):
            return SecretStr(getpass.getpass(f"{purpose}\nToken (it is not shown): ", sys.stderr))
        return SecretStr("")

    def help_card(self, groups: Mapping[str, Sequence[Row]]) -> Card:
        return overview_card(groups)

    def _show_waiting(self) -> None:
        self._bar.wait(WAITING)

    def _stop_waiting(self) -> bool:
        if was_waiting := super()._stop_waiting():
            self._bar.erase()
        return was_waiting


def run_in_shell(settings: Settings, command: Command, args: dict[str, Any], options: ShellOptions) -> int:
    actor = Actor(id=local_user(), via="shell")
    request = Request(
        id=f"shell-{os.urandom(6).hex()}", actor=actor, place=SHELL, command=command.name, args=args
    )
    with ExitStack() as cleanup:
        wiring, bar = InlineWiring(settings, request, cleanup), ProgressBar("Reading", sys.stderr)
        wiring.file_progress = cleanup.enter_context(bar).update
        ui = ShellUi(wiring, request, options, bar)
        result = run_command(wiring.context(request, ui))
    ui.reply(replace(result, files=()) if options.json and command.effect == "reads" else result)
    return 0 if result.ok else 1


def read_answer() -> str:
    with suppress(OSError, ValueError):
        if sys.stdin and (sys.stdin.isatty() or select.select([sys.stdin], [], [], _PIPE_SECONDS)[0]):
            return sys.stdin.readline()
    return ""
