"""The same bot, as a chat in the terminal: lines become requests, and workers' cards are printed."""

import os
import queue
import sys
import threading
from functools import partial
from typing import Any

from bot.cli.inline import local_user
from bot.terminal.sample import SERVICE, sample_event
from bot.wiring import ListenerWiring
from handlers.alerts.events import read_channel_message
from handlers.mentions import interpret
from infra.chat.screen import Screen
from infra.chat.terminal import TerminalChat
from infra.core.card import Button, Buttons, Card, Code, Note
from infra.core.errors import Unavailable, UsageError
from infra.core.redaction import redact
from infra.core.request import SYSTEM, TERMINAL_PREFIX, Actor, Place, Request
from jobs.operations.record import has_pending_at
from jobs.runtime.dispatch import submit
from jobs.runtime.grammar import parse
from jobs.runtime.views.errors import error_card, not_queued_card
from jobs.runtime.words import split_message

_GREETING = Card(
    "gemma-sre, as a chat in this terminal (no Slack token is set)",
    [Note(["Type a command such as ", Code("help"), ", a question, or a button's label. Ctrl-D ends it."])],
)
_SAMPLE_ALERT = Card(
    f"SAMPLE ALERT: {SERVICE} is answering 5% of requests with 5xx",
    [Note("The services and their logs are invented. The queue and the evidence engine are the real ones.")],
    "warning",
)


class TerminalSession:
    def __init__(self, wiring: ListenerWiring) -> None:
        self._wiring = wiring
        self._place = Place(channel=f"{TERMINAL_PREFIX}{os.urandom(4).hex()}", thread="1")
        self._chat = TerminalChat(wiring.redis, wiring.settings.env.gemma_sre_home)
        self._screen = Screen(sys.stdout)
        self._typed: queue.Queue[str | None] = queue.Queue()
        self._buttons: dict[str, list[Button]] = {}  # by the key of their card, oldest first
        self._sent = 0
        self._interactive = sys.stdin.isatty()
        self._prompted = self._ended = False

    def open(self) -> None:
        self._show("greeting", _GREETING)
        self._show("sample", _SAMPLE_ALERT)
        if alert := read_channel_message({**sample_event(), "channel": self._place.channel}, ()):
            self._send(SYSTEM, alert.command, alert.args)
        threading.Thread(target=self._read_input, daemon=True).start()

    def step(self) -> bool:
        """Prints what has come, and takes at most one line. False once input and jobs have both ended."""
        try:
            idle = not self._is_working()
            for key, card in self._chat.unread(self._place):
                self._show(key, card)
        except Unavailable as error:
            self._show("redis", error_card(error))
            idle = True
        if self._ended:
            return not idle
        # A script's next line may depend on the last one's result; a person can see for themselves.
        if (idle or self._interactive) and not self._typed.empty():
            self._handle_line(self._typed.get())
        elif idle and self._interactive and not self._prompted:
            print("\n> ", end="", flush=True)
            self._prompted = True
        return True

    def _is_working(self) -> bool:
        """The queue is asked last as well, since an operation's end may queue a job."""
        queued = partial(self._wiring.queue.unfinished, self._place.channel)
        return queued() or has_pending_at(self._wiring.store, self._place) or queued()

    def _read_input(self) -> None:
        """A fenced paste counts as one line. Unbuffered, since a daemon must hold no lock at exit."""
        message = ""
        for line in os.fdopen(os.dup(sys.stdin.fileno()), "rb", buffering=0):
            message += line.decode(errors="replace")
            if message.count("```") % 2 == 0:
                self._typed.put(message.strip())
                message = ""
        self._typed.put(f"{message}```" if message else "")
        self._typed.put(None)

    def _handle_line(self, text: str | None) -> None:
        self._prompted = False
        if text is None or text.lower() in ("exit", "quit"):
            self._ended = True
        elif text:
            if not self._interactive:
                self._show(os.urandom(8).hex(), Card(f"> {redact(text)}"))
            try:
                self._chat.add_user_message(self._place, f"line-{self._sent}", text)
                self._send(Actor(id=local_user(), via="terminal"), *self._command_for(text))
            except UsageError as error:
                self._show(os.urandom(8).hex(), error_card(error))
            except Unavailable as error:
                self._show(os.urandom(8).hex(), not_queued_card(error))

    def _command_for(self, text: str) -> tuple[str, dict[str, Any]]:
        for buttons in reversed(self._buttons.values()):
            for button in buttons:
                if button.label.lower() == text.lower().strip("[]"):
                    return button.command, {"id": button.id}
        if text.startswith("/"):
            command, args = parse(
                self._wiring.jobs.commands, split_message(text.removeprefix("/gemma").lstrip("/"))
            )
            return command.name, args
        return interpret(text.removeprefix("@gemma").strip(), [])

    def _send(self, actor: Actor, command: str, args: dict[str, Any]) -> None:
        self._sent += 1
        request_id = f"{self._place.channel}-{self._sent}"
        submit(
            self._wiring.jobs,
            Request(id=request_id, actor=actor, place=self._place, command=command, args=args),
        )

    def _show(self, key: str, card: Card) -> None:
        self._buttons[key] = [
            button for block in card.blocks if isinstance(block, Buttons) for button in block.buttons
        ]
        self._screen.show(key, card)
        self._prompted = False
