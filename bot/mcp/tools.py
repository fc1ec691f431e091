"""The command table as MCP tools, and one call of a tool. It knows nothing of the SDK."""

import logging
import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from typing import Any

from bot.cli.inline import InlineUi, InlineWiring, local_user
from bot.wiring import Wiring
from infra.chat.base import Chat, File
from infra.chat.console import SilentChat
from infra.chat.text import TextRenderer
from infra.core.card import Card
from infra.core.errors import GemmaError, Refused, UsageError
from infra.core.redaction import redact
from infra.core.request import SHELL, Actor, Place, Request
from infra.core.suggest import suggest
from infra.core.times import USER_INPUT
from infra.settings.loader import load_settings
from jobs.registry import COMMANDS
from jobs.runtime.command import Command, Result
from jobs.runtime.dispatch import run_command
from jobs.runtime.grammar import user_commands, validate
from jobs.runtime.roles import role_needed
from jobs.runtime.token_guard import refuse_token
from jobs.runtime.views.errors import crash_card, error_card

log = logging.getLogger(__name__)


_CLIENT = Actor(id=local_user(), via="mcp")
_USER_COMMANDS = {name.replace(" ", "_"): command for name, command in user_commands(COMMANDS).items()}
TOOLS = {
    name: command for name, command in _USER_COMMANDS.items() if role_needed(command, _CLIENT) == "reader"
}


@dataclass(frozen=True)
class ToolResult:
    text: str
    document: dict[str, Any] | None
    ok: bool
    files: Sequence[File] = ()


@dataclass
class _Transcript(SilentChat):
    """Keeps the last version of each card."""

    cards: dict[str, Card] = field(default_factory=dict)

    def show(self, place: Place, key: str, card: Card) -> Place:
        self.cards[key] = card
        return place

    def text(self) -> str:
        renderer = TextRenderer(colour=False)
        return "\n\n".join("\n".join(renderer.parts(card)) for card in self.cards.values())


class _McpUi(InlineUi):
    def __init__(self, wiring: Wiring, request: Request, progress: Callable[[float, str], None]) -> None:
        super().__init__(wiring.settings, request, wiring)
        self.transcript = _Transcript()
        self._progress = progress

    def chat_at(self, place: Place) -> Chat:
        return self.transcript if place == SHELL else super().chat_at(place)

    def progress(self, share: float, doing: str, card: Card | None = None, *, urgent: bool = False) -> None:
        self._progress(share, doing)

    def approval_place(self) -> Place:
        """A client cannot approve, so its plan goes to the operators, if Slack is there."""
        if self._settings.env.slack_bot_token:
            with suppress(GemmaError):
                return self.alert_channel()
        return SHELL


def call_tool(
    config: str | None, name: str, arguments: dict[str, Any], progress: Callable[[float, str], None]
) -> ToolResult:
    """The configuration is read afresh, as it is by each shell command."""
    request = Request(
        id=f"mcp-{os.urandom(6).hex()}", actor=_CLIENT, place=SHELL, command=name, args=arguments
    )
    try:
        request.command = _tool_named(name).name
        _refuse_file(request)
        refuse_token(request.command, " ".join(map(str, arguments.values())))
        validate(COMMANDS[request.command], arguments, USER_INPUT)
        with ExitStack() as cleanup:
            wiring = InlineWiring(load_settings(config), request, cleanup)
            ui = _McpUi(wiring, request, progress)
            return _tool_result(request, run_command(wiring.context(request, ui)), ui.transcript)
    except GemmaError as error:
        document = {"error": {"cause": redact(error.cause), "fix": redact(error.fix)}}
        return _tool_result(request, Result(error_card(error), document, ok=False), _Transcript())
    except Exception:
        log.exception("%s crashed; reference %s", request.command, request.id)
        return _tool_result(request, Result(crash_card(request), ok=False), _Transcript())


def _tool_named(name: str) -> Command:
    if name in TOOLS:
        return TOOLS[name]
    if name in _USER_COMMANDS:
        raise Refused(f"Only a person can run `{name}`.", "Ask an operator to, in Slack or in a shell.")
    raise UsageError(f"There is no tool {name[:60]!r}.", suggest(name, TOOLS))


def _refuse_file(request: Request) -> None:
    model = str(request.args.get("model") or "") if request.command == "deploy" else ""
    if model.startswith(("/", "~", ".")) or model.lower().endswith(".gguf"):
        raise Refused("An MCP client cannot name a file.", "Give an alias or a hub id, or use the shell.")


def _tool_result(request: Request, result: Result, transcript: _Transcript) -> ToolResult:
    if result.card:
        transcript.show(SHELL, request.id, result.card)
    return ToolResult(result.verbatim or transcript.text(), result.data, result.ok, result.files)
