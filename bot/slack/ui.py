"""How a job talks to a person in Slack."""

import time
from contextlib import suppress
from datetime import UTC, tzinfo
from zoneinfo import ZoneInfo

from infra.chat.base import PostingRestricted
from infra.core.card import Card
from infra.core.errors import GemmaError
from infra.core.request import Place
from jobs.runtime.ui import Ui

_PROGRESS_EVERY = 3  # Slack allows about 50 edits a minute
_MOVED = Card("This channel is shared with another organisation, so I will answer in a direct message.")


class SlackUi(Ui):
    prefix = "/gemma "
    question_hint = (
        "In a thread, mention me with a command, a question (why did this start?), or a log to triage."
    )
    wide = False
    is_local = False
    _progress_at = float("-inf")

    def choose_audience(self) -> None:
        """A reply can hold logs, configuration or endpoints, which another company must not read."""
        request, place = self._request, self._request.place
        if self.chat.may_post(place.channel):
            return
        with suppress(GemmaError):
            self.chat.show_ephemeral(place, request.actor.id, _MOVED)
        request.moved_from = place
        request.place = Place(channel=request.actor.id, response_url=place.response_url)

    def show(self, card: Card, key: str | None = None, place: Place | None = None) -> Place:
        try:
            return super().show(card, key, place)
        except PostingRestricted:
            if self._request.actor.is_system:
                raise
            return super().show(card, key, Place(channel=self._request.actor.id))  # a direct message

    def time_zone(self) -> tzinfo:
        try:
            return ZoneInfo(self.chat.member(self._request.actor.id).zone or "UTC")
        except (KeyError, ValueError):
            return UTC

    def _is_time_for_progress(self, doing: str) -> bool:
        if due := time.monotonic() > self._progress_at + _PROGRESS_EVERY:
            self._progress_at = time.monotonic()
        return due
