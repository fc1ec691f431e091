"""How a job talks to a person in Slack."""

import time
from datetime import UTC, tzinfo
from zoneinfo import ZoneInfo

from jobs.runtime.ui import Ui

_PROGRESS_EVERY = 3  # Slack allows about 50 edits a minute


class SlackUi(Ui):
    prefix = "/gemma "
    question_hint = (
        "In a thread, mention me with a command, a question (why did this start?), or a log to triage."
    )
    wide = False
    is_local = False
    _progress_at = float("-inf")

    def time_zone(self) -> tzinfo:
        try:
            return ZoneInfo(self.chat.member(self._request.actor.id).zone or "UTC")
        except (KeyError, ValueError):
            return UTC

    def _is_time_for_progress(self, doing: str) -> bool:
        if due := time.monotonic() > self._progress_at + _PROGRESS_EVERY:
            self._progress_at = time.monotonic()
        return due
