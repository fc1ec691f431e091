"""The command table as MCP tools, and one call of a tool. It knows nothing of the SDK."""

import logging
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

from bot.cli.shell import ShellServices, local_user
from infra.chat.base import Chat, File
from infra.chat.console import Screen, SilentChat
from infra.chat.text import TextRenderer
from infra.core.card import Card
from infra.core.errors import GemmaError, Refused, UsageError
from infra.core.redaction import redact
from infra.core.request import SHELL, Actor, Place, Request
from infra.core.suggest import suggest
from infra.settings.base import Settings
from infra.settings.loader import load_settings
from jobs.registry import COMMANDS
from jobs.runtime.command import Command, Result
from jobs.runtime.dispatch import run_command
from jobs.runtime.grammar import user_commands
from jobs.runtime.roles import role_needed
from jobs.runtime.views.errors import crash_card, error_card

log = logging.getLogger(__name__)

ProgressCallback = Callable[[float, str], None]

_TYPEABLE = {name.replace(" ", "_"): command for name, command in user_commands(COMMANDS).items()}
TOOLS = {name: command for name, command in _TYPEABLE.items() if role_needed(command, "mcp") == "reader"}


@dataclass(frozen=True)
class ToolResult:
    text: str
    document: dict[str, Any] | None
    ok: bool
    files: Sequence[File] = ()


@dataclass
class _Transcript(SilentChat):
    """Keeps the last version of each card, and the files, which a shell would write to its folder."""

    cards: dict[str, Card] = field(default_factory=dict)
    files: list[File] = field(default_factory=list)

    def show(self, place: Place, key: str, card: Card) -> Place:
        self.cards[key] = card
        return place

    def attach(self, place: Place, key: str, files: Sequence[File]) -> None:
        self.files += files

    def text(self) -> str:
        renderer = TextRenderer(colour=False)
        return "\n\n".join("\n".join(renderer.parts(card)) for card in self.cards.values())


class _ToolServices(ShellServices):
    """A shell's services with nobody at the shell."""

    def __init__(
        self, settings: Settings, request: Request, cleanup: ExitStack, progress: ProgressCallback
    ) -> None:
        super().__init__(settings, request, Screen(sys.stderr), cleanup)
        self.transcript = _Transcript()
        self._progress = progress

    def chat_at(self, place: Place) -> Chat:
        return self.transcript if place == SHELL else super().chat_at(place)

    def progress(self, share: float, doing: str) -> None:
        self._progress(share, doing)

    def confirm(self, question: str) -> None:
        return None


def call_tool(
    config: str | None, name: str, arguments: dict[str, Any], progress: ProgressCallback
) -> ToolResult:
    """The configuration is read afresh, as it is by each shell command."""
    actor = Actor(id=local_user(), via="mcp")
    request = Request(id=f"mcp-{os.urandom(6).hex()}", actor=actor, place=SHELL, command=name, args=arguments)
    try:
        request.command = _tool_named(name).name
        with ExitStack() as cleanup:
            services = _ToolServices(load_settings(config), request, cleanup, progress)
            return _answer(request, run_command(services), services.transcript)
    except GemmaError as error:
        document = {"error": {"cause": redact(error.cause), "fix": redact(error.fix)}}
        return _answer(request, Result(error_card(error), document, ok=False), _Transcript())
    except Exception:
        log.exception("%s crashed; reference %s", request.command, request.id)
        return _answer(request, Result(crash_card(request), ok=False), _Transcript())


def _tool_named(name: str) -> Command:
    if name in TOOLS:
        return TOOLS[name]
    if name in _TYPEABLE:
        raise Refused(f"Only a person can run `{name}`.", "Ask an operator to, in Slack or in a shell.")
    raise UsageError(f"There is no tool {name[:60]!r}.", suggest(name, TOOLS))


def _answer(request: Request, result: Result, transcript: _Transcript) -> ToolResult:
    if result.card:
        transcript.show(SHELL, request.id, result.card)
    return ToolResult(result.verbatim or transcript.text(), result.data, result.ok, transcript.files)
