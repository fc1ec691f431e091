"""How a job talks to whoever asked. This one suits any chat; each front end in `bot/` overrides a little."""

import logging
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import tzinfo
from pathlib import Path

from pydantic import SecretStr

from infra.chat.base import Chat
from infra.core.card import Bold, Card, Code, Note, Paragraph, Preformatted
from infra.core.errors import GemmaError, Refused, Unavailable
from infra.core.redaction import redact
from infra.core.request import Place, Request
from infra.settings.base import Settings
from infra.store.base import Store
from jobs.runtime.adapters import Adapters
from jobs.runtime.command import Result
from jobs.runtime.command_table import Row
from jobs.runtime.views.errors import error_card

log = logging.getLogger(__name__)

WAITING = "Working on it…"


class Ui:
    prefix = ""  # what is typed before a command
    question_hint = "Anything else that you type is a question, such as: why did this start?"
    wide = True  # or else tables must fit a phone
    buttons = True
    threads = True
    can_prompt = False  # a person waits at a prompt, and can answer `confirm`
    is_local = True  # the reader is on this machine
    is_trusted = False  # the reader may name any file or bucket that this process can read

    def __init__(self, settings: Settings, request: Request, adapters: Adapters) -> None:
        self._settings, self._request, self._adapters = settings, request, adapters
        self._showed_progress = False
        self._waiting_timer: threading.Timer | None = None

    @property
    def chat(self) -> Chat:
        return self.chat_at(self._request.place)

    @property
    def store(self) -> Store:
        """Where to keep what a message shows, for its later edits, buttons and questions."""
        return self._adapters.store

    @property
    def results_folder(self) -> Path | None:
        """Where to save results as well, for a caller that may have no Redis."""
        return None

    def choose_audience(self) -> None:
        """Called before the command runs. It may move the request to where only the right people read."""

    def chat_at(self, place: Place) -> Chat:
        return self._adapters.chat_at(place)

    def show(self, card: Card, key: str | None = None, place: Place | None = None) -> Place:
        """Post or edit a message: by default, this request's own reply. Returns its thread."""
        place = place or self._request.place
        was_waiting = self._stop_waiting()
        thread = self.chat_at(place).show(place, key or self._request.id, card)
        if was_waiting:
            self.clear_waiting()
        return thread

    @contextmanager
    def waiting(self) -> Iterator[None]:
        """Shows a sign of life if the work inside stays silent. Time in the queue shortens the delay."""
        if (after := self._settings.env.gemma_sre_progress_after) and not self._request.actor.is_system:
            delay = min(max(self._request.at + after - time.time(), after / 2), after)
            self._waiting_timer = threading.Timer(delay, self._show_waiting)
            self._waiting_timer.daemon = True
            self._waiting_timer.start()
        try:
            yield
        finally:
            self._stop_waiting()

    def clear_waiting(self) -> None:
        """For when the answer went elsewhere. The sign may be that of an earlier try, which died."""
        if self._settings.env.gemma_sre_progress_after and not self._request.actor.is_system:
            with suppress(GemmaError):
                self.chat.clear_waiting(self._request.place, self._request.id)

    def show_partial(self, card: Card, key: str | None = None, place: Place | None = None) -> Place:
        """A result as far as it has come. A caller who wants only the document may skip it."""
        return self.show(card, key, place)

    def progress(self, share: float, doing: str, card: Card | None = None, *, urgent: bool = False) -> None:
        """How far a long command has come. A share of 1 ends it."""
        if card and (self._is_time_for_progress(doing) or urgent):
            with suppress(Unavailable, Refused):  # progress is not worth failing for
                self.show(card)
                self._showed_progress = True

    def reply(self, result: Result) -> None:
        if result.card is None:
            return
        if result.private and self._request.place.response_url and not self._request.actor.is_system:
            self._show_privately(result.card)
        elif (card := self.attach(self.show(result.card), result)) and card != result.card:
            self.show(card)

    def reply_crash(self, card: Card) -> None:
        self.show(card, None if self._showed_progress else f"{self._request.id}-crash")

    def reply_error(self, error: GemmaError) -> None:
        card = error_card(error)
        if isinstance(error, Refused) and not self._showed_progress:
            self._show_privately(card)
        else:  # over the progress and its button, if there is any
            self.reply(Result(card, private=not self._showed_progress))

    def attach(self, thread: Place, result: Result) -> Card | None:
        """Share the result's files. Returns its card, which says so if that failed."""
        if not (result.card and result.files):
            return result.card
        try:
            self.chat.attach(thread, f"{self._request.id}-files", result.files)
        except GemmaError as error:
            if result.verbatim:
                note = Note(redact(f"The file was not attached: {error}"))
                return replace(result.card, blocks=[Preformatted(result.verbatim), note])
            note = Note(redact(f"The files were not delivered. {error}"))
            return replace(result.card, blocks=[*result.card.blocks, note])
        return result.card

    def confirm(self, question: str) -> bool | None:
        """A yes or a no; None if there is nobody to ask."""
        return None

    def ask_secret(self, purpose: str) -> SecretStr | None:
        """From the person, privately. None if a form was opened, whose submission runs the command again."""
        raise Refused("A chat is no place for a secret.", "Run `/gemma token`, or `gemma-sre token`.")

    def time_zone(self) -> tzinfo | None:
        """The reader's; None is this machine's."""
        return None

    def alert_channel(self) -> Place:
        """Where the bot speaks unasked. Raises Refused if there is no such channel."""
        for name in self._settings.slack.alert_channels:
            with suppress(Refused):  # renamed or archived
                return Place(channel=self.chat_at(Place(channel=name)).channel_id(name))
        raise Refused("There is no alert channel.", "Set alert_channels under [slack] in gemma-sre.toml.")

    def approval_place(self) -> Place:
        """Where a plan is put to a person."""
        return self._request.place

    def help_card(self, groups: Mapping[str, Sequence[Row]]) -> Card:
        """Names alone, so that it fits a phone."""
        listing = [
            Paragraph(
                [
                    Bold(group),
                    f"\n{', '.join(each.name for each in commands)}\n",
                    Code(self.prefix + commands[0].example),
                ]
            )
            for group, commands in groups.items()
        ]
        title = "I triage alerts from their logs, and run Gemma."
        more = Note(["One command's options: ", Code(f"{self.prefix}help logs")])
        return Card(title, [*listing, Paragraph(self.question_hint), more])

    def _show_waiting(self) -> None:
        with suppress(GemmaError):  # it is not worth failing for
            self.chat.show_waiting(self._request.place, self._request.id, Card(WAITING, tone="busy"))

    def _stop_waiting(self) -> bool:
        """Afterwards no sign can appear. Returns whether one could until now."""
        timer, self._waiting_timer = self._waiting_timer, None
        if timer:
            timer.cancel()
            timer.join()
        return timer is not None

    def _is_time_for_progress(self, doing: str) -> bool:
        return False

    def _show_privately(self, card: Card) -> None:
        request = self._request
        if request.actor.is_system:
            log.warning("%s was refused: %s", request.command, card.title)
        elif request.place.thread and not request.place.response_url:
            self.show(card)  # a mention: Slack hides a private reply in a thread that has no other
        else:
            self.chat.show_ephemeral(request.place, request.actor.id, card)
