"""Finds the alerts that were posted while the bot was away: Slack gives up resending them after minutes."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from bot.wiring import ListenerWiring
from handlers.alerts.events import read_missed_message
from infra.chat.slack.api import SlackApi
from infra.core.errors import GemmaError, Unavailable
from infra.core.records import DAY, MINUTE, Record
from jobs.runtime.dispatch import submit

log = logging.getLogger(__name__)

_INTERVAL_SECONDS = 30
_RETRY_SECONDS = 5
_OVERLAP = MINUTE  # for clocks that differ; the queue ignores what it has had already


class Checkpoint(Record):
    """Every alert in the channel `id` up to `at` has been queued."""

    KIND = "bookmark"
    KEEP_SECONDS = 30 * DAY

    since: float  # when the bot first listened there: what came before is not its business
    at: float


@contextmanager
def catching_up(wiring: ListenerWiring, channels: frozenset[str]) -> Iterator[None]:
    stop, api = threading.Event(), SlackApi(wiring.settings.env)

    def run() -> None:
        pause, failing = 0, False
        while not stop.wait(pause):
            problems = [problem for channel in channels if (problem := _try_catch_up(wiring, api, channel))]
            if problems and not failing:
                log.warning("could not look for missed alerts: %s", problems[0])
            failing = bool(problems)
            pause = (
                _RETRY_SECONDS
                if any(isinstance(each, Unavailable) for each in problems)
                else _INTERVAL_SECONDS
            )

    threading.Thread(target=run, daemon=True).start()
    try:
        yield
    finally:
        stop.set()


def _try_catch_up(wiring: ListenerWiring, api: SlackApi, channel: str) -> Exception | None:
    try:
        _catch_up(wiring, api, channel)
    except GemmaError as error:
        return error
    except Exception as error:  # one odd message must not end the thread
        log.exception("looking for missed alerts crashed")
        return error
    return None


def _catch_up(wiring: ListenerWiring, api: SlackApi, channel: str) -> None:
    now, checkpoint = time.time(), wiring.store.get(Checkpoint, channel)
    if checkpoint is None:  # a first start, or an emptied Redis, which no longer knows what was answered
        wiring.store.put(Checkpoint(id=channel, since=now, at=now))
        return
    oldest = max(checkpoint.at - _OVERLAP, checkpoint.since, now - wiring.settings.slack.catch_up)
    newest_first = list(
        api.pages("conversations.history", "messages", channel=channel, oldest=f"{oldest:.6f}", limit=200)
    )
    identity = api.call("auth.test") if newest_first else {}
    for message in reversed(newest_first):
        if request := read_missed_message(
            message, channel, {identity.get("bot_id"), identity.get("user_id")}
        ):
            submit(wiring.jobs, request)
    wiring.store.put(checkpoint.model_copy(update={"at": now}))
