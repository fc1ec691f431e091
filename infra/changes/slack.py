"""Messages in a change channel that name a service.

They are read from the channel's history when a triage asks, so it does not matter whether the bot was up.
"""

import re
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property

from infra.changes.base import (
    Change,
    ChangeFeed,
    FeedContext,
    IncompleteRead,
    TrackedService,
    most_relevant,
    services_named_in,
)
from infra.chat.slack.api import SlackApi, Throttled
from infra.chat.slack.chat import SlackChat
from infra.chat.slack.text import message_parts
from infra.core.errors import GemmaError
from infra.core.records import Json
from infra.core.request import Place
from infra.core.times import utc_datetime
from infra.logsources.base import Window

PAGES, PAGE_MESSAGES = 3, 200  # Slack allows about 50 pages a minute, for all channels together
LONGEST_WAIT_SECONDS = 5
MOST_FOR_A_SERVICE = 4

_POSTS = (None, "bot_message", "thread_broadcast", "file_share", "me_message")  # not joins or new topics
_EMOJI = re.compile(r"(?<![\w/]):[a-z][a-z0-9_+-]{0,40}:(?![\w/])")
_MARKUP = re.compile(r"[*`]|(?<!\w)_(?=\w)|(?<=\w)_(?!\w)")
# These may hold a service's name without being about it, as a deployment may be called prod.
_INCIDENTAL = re.compile(
    r"https?://\S+|(?<!\w)[@#][\w.-]+|\b(?:to|in|on|env|environment)\W{1,3}(?:prod|production|staging|dev)(?![\w-])",
    re.IGNORECASE,
)


def open_feeds(services: Sequence[TrackedService], context: FeedContext) -> list[ChangeFeed]:
    channels = dict.fromkeys(channel for service in services for channel in service.channels)
    return [ChannelFeed(channel, services, context) for channel in channels]


class ChannelFeed:
    def __init__(self, channel: str, services: Sequence[TrackedService], context: FeedContext) -> None:
        self.name = channel if channel.startswith("#") else f"Slack channel {channel}"
        self._channel, self._context = channel, context
        self._services = [service.name for service in services]

    def between(self, window: Window) -> list[Change]:
        channel = self._chat.channel_id(self._channel)
        messages, is_whole = self._history(channel, window)
        found = [
            (change, message)
            for message in messages
            if window.start <= float(message["ts"]) <= window.end
            for change in self._changes(message, channel)
        ]
        by_service = (
            most_relevant((change for change, _ in found if change.service == service), MOST_FOR_A_SERVICE)
            for service in self._services
        )
        changes = [change for each in by_service for change in each]
        changes = most_relevant(changes, len(changes))
        for change, message in found:
            if any(change is chosen for chosen in changes):  # each costs a request or two
                change.link = self._chat.permalink(Place(channel=channel, thread=message["ts"]))
                change.who = self._author(message)
        if not is_whole:
            raise IncompleteRead(
                self.name, min((float(each["ts"]) for each in messages), default=window.end), changes
            )
        return changes

    @cached_property
    def _api(self) -> SlackApi:
        return SlackApi(self._context.env)

    @cached_property
    def _chat(self) -> SlackChat:
        return SlackChat(self._context.env, self._context.store(), self._context.alert_channels)

    def _history(self, channel: str, window: Window) -> tuple[list[Json], bool]:
        """Newest first, and whether they are all there are."""
        query = {"channel": channel, "oldest": f"{window.start:.6f}", "latest": f"{window.end:.6f}"}
        try:
            page = self._page(query)
        except Throttled as throttled:
            if throttled.seconds > LONGEST_WAIT_SECONDS:
                raise
            time.sleep(throttled.seconds)
            page = self._page(query)
        messages = list(page.get("messages") or [])
        with suppress(GemmaError):  # what was read is worth showing
            for _ in range(PAGES - 1):
                if cursor := _cursor(page):
                    page = self._page(query | {"cursor": cursor})
                    messages += page.get("messages") or []
        return messages, not _cursor(page)

    def _page(self, query: dict[str, str]) -> Json:
        return self._api.once("conversations.history", limit=PAGE_MESSAGES, inclusive=True, **query)

    def _changes(self, message: Json, channel: str) -> Iterator[Change]:
        if message.get("subtype") not in _POSTS:
            return
        lines = (line for part in message_parts(message) for line in part.splitlines())
        text = " · ".join(filter(None, (_MARKUP.sub("", _EMOJI.sub("", line)).strip() for line in lines)))
        named = services_named_in(_INCIDENTAL.sub(" ", text), self._context.names)
        services = [service for service in self._services if service in named]
        if not services or self._chat.is_ours(message):
            return
        if self._context.is_alert(message) and self._chat.is_alert_channel(channel):
            return  # one channel serves for both
        for service in services:
            yield Change(
                at=utc_datetime(float(message["ts"])), who="", what=text, source=self.name, service=service
            )

    def _author(self, message: Json) -> str:
        if name := message.get("username") or (message.get("bot_profile") or {}).get("name"):
            return " ".join(str(name).split())
        if user := message.get("user"):
            with suppress(GemmaError):
                person = self._api.once("users.info", user=user).get("user", {})
                return str(person.get("real_name") or person.get("name") or user)
        return str(user or "")


def _cursor(page: Json) -> str | None:
    return (page.get("response_metadata") or {}).get("next_cursor")
