"""The Chat port, on Slack's Web API."""

import re
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime

from infra.chat.base import File, Member, ThreadMessage, Upload
from infra.chat.slack import files as slack_files
from infra.chat.slack.api import NoAnswer, SlackApi, SlackRefused, at_most_once, with_retries
from infra.chat.slack.blocks import render
from infra.chat.slack.messages import MessageLock, MessageWriter, PostedMessage, respond
from infra.chat.slack.text import message_text, uploads_in
from infra.core.card import Card
from infra.core.environment import Environment
from infra.core.errors import Refused, Unavailable
from infra.core.records import MINUTE, Json, Record
from infra.core.redaction import redact
from infra.core.request import HOME_PREFIX, Place
from infra.store.base import Store

ACCESS_TTL = MINUTE  # someone who is taken out of a group keeps its rights no longer than this
NAMES_TTL = 10 * MINUTE
MAX_THREAD_MESSAGES = 100


class CachedLookup(Record):
    KIND = "slack-lookup"

    answer: Json


class SlackChat:
    def __init__(self, env: Environment, store: Store, alert_channels: Sequence[str] = ()) -> None:
        self._api, self._store, self._alert_channels = SlackApi(env), store, alert_channels
        self._identity: Json = {}

    def show(self, place: Place, key: str, card: Card) -> Place:
        with MessageLock(self._store, key, place) as lock:
            private = not lock.post.ts and self._is_found_shared(place)
            thread = MessageWriter(self._api, lock, place, card, private=private).finish()
            if lock.post.waiting:
                lock.save(waiting=False)
            return thread

    def show_waiting(self, place: Place, key: str, card: Card) -> None:
        with MessageLock(self._store, key, place) as lock:
            post = lock.post
            if post.ts or post.digest or post.unsure_since or self._is_found_shared(place):
                return
            lock.save(waiting=True)
            # Never through a response_url: such a message could not be replaced.
            place = place.model_copy(update={"response_url": None})
            MessageWriter(self._api, lock, place, card, private=False).finish()

    def clear_waiting(self, place: Place, key: str) -> None:
        if not ((post := self._store.get(PostedMessage, key)) and post.waiting):
            return
        with MessageLock(self._store, key, place) as lock:
            if (post := lock.post).waiting and post.ts:
                with suppress(SlackRefused):  # someone deleted it
                    with_retries(
                        lambda: self._api.once("chat.delete", channel=post.channel, ts=post.ts), lock.sleep
                    )
                lock.save(waiting=False, ts=None, digest="")

    def show_ephemeral(self, place: Place, user: str, card: Card) -> None:
        if url := place.response_url:
            with suppress(SlackRefused):  # used up, or expired
                return with_retries(lambda: respond(url, place, card))
        where = {"channel": place.channel, "thread_ts": place.open_thread, "user": user}
        message = render(card, datetime.now(UTC))
        return with_retries(
            lambda: at_most_once(self._api.once, "chat.postEphemeral", parse="none", **where, **message)
        )

    def attach(self, place: Place, key: str, files: Sequence[File]) -> None:
        if self._is_found_shared(place):
            raise Refused("This channel is shared with another organisation.", "Ask me in a direct message.")
        with MessageLock(self._store, f"files:{key}", place) as lock:
            if lock.post.digest or not files:
                return
            # Slack completes an upload only once, so using the same ids again cannot share it twice.
            resumed = bool(lock.post.staged)
            if not resumed:
                lock.save(held_until=time.time() + MINUTE)
                lock.save(staged=tuple(slack_files.stage(self._api, files)))
            self._share(lock, place, resumed)

    def _share(self, lock: MessageLock, place: Place, unsure: bool) -> None:
        def attempt() -> None:
            nonlocal unsure
            where = {"channel_id": place.channel, "thread_ts": place.thread}
            try:
                self._api.once("files.completeUploadExternal", files=list(lock.post.staged), **where)
            except NoAnswer:
                unsure = True
                raise
            except SlackRefused as error:
                if not (unsure and error.code in ("file_not_found", "already_complete")):
                    lock.save(staged=())
                    raise

        with_retries(attempt, lock.sleep)
        lock.save(digest="shared")

    def permalink(self, place: Place) -> str | None:
        if place.thread:
            with suppress(Refused, Unavailable):  # a link is never worth a failure
                reply = self._api.once("chat.getPermalink", channel=place.channel, message_ts=place.thread)
                return reply.get("permalink")
        return None

    def thread(self, place: Place) -> list[ThreadMessage]:
        """The first message and the latest. Outside a thread, only a direct message has a past."""
        if place.thread:
            pages = self._api.pages(
                "conversations.replies", "messages", channel=place.channel, ts=place.thread, limit=200
            )
            first = next(pages, None)
            messages = (
                [first, *deque((each for each in pages if each != first), MAX_THREAD_MESSAGES)]
                if first
                else []
            )
        elif place.channel.startswith("D"):
            latest = self._api.call("conversations.history", channel=place.channel, limit=20)
            messages = latest.get("messages", [])[::-1]
        else:
            return []
        texts = (
            ThreadMessage(redact(message_text(message)), self.is_ours(message), uploads_in(message))
            for message in messages
        )
        return [each for each in texts if each.text or each.uploads]

    def download(self, upload: Upload) -> bytes:
        return slack_files.download(self._api, upload)

    def member(self, user: str) -> Member:
        return Member(**self._cached(f"user:{user}", ACCESS_TTL, lambda: self._membership(user)))

    def group_members(self, group: str) -> frozenset[str]:
        def ask() -> Json:
            return {"users": self._api.call("usergroups.users.list", usergroup=group).get("users", [])}

        return frozenset(self._cached(f"group:{group}", ACCESS_TTL, ask)["users"])

    def may_post(self, channel: str) -> bool:
        return not self._is_shared(channel) or self.is_alert_channel(channel)

    def channel_id(self, name: str) -> str:
        if re.fullmatch(r"[CGD][A-Z0-9]+", name):
            return name
        name = name.removeprefix("#").lower()
        found = self._cached(f"channel:{name}", NAMES_TTL, lambda: self._find_channel(name))
        return str(found["id"])

    def _is_found_shared(self, place: Place) -> bool:
        """A private channel shows that it is shared only once the bot is invited, which may be mid-reply."""
        return bool(place.response_url) and not self.may_post(place.channel)

    def _is_shared(self, channel: str) -> bool:
        def ask() -> Json:
            found = self._api.call("conversations.info", channel=channel).get("channel", {})
            return {"shared": bool(found.get("is_ext_shared") or found.get("is_pending_ext_shared"))}

        if not channel.startswith(("C", "G")):
            return False  # a direct message that the bot can post in has one reader
        try:
            return bool(self._cached(f"shared:{channel}", ACCESS_TTL, ask)["shared"])
        except SlackRefused as error:  # where it cannot see, it cannot post; any other doubt counts as shared
            return error.code != "channel_not_found"

    def is_alert_channel(self, channel: str) -> bool:
        for name in self._alert_channels:
            with suppress(Refused):  # renamed or archived
                if self.channel_id(name) == channel:
                    return True
        return False

    def _find_channel(self, name: str) -> Json:
        for kind in ("public_channel", "private_channel"):  # apart, as each needs a scope of its own
            for channel in self._api.pages(
                "conversations.list", "channels", types=kind, exclude_archived=True, limit=999
            ):
                if channel.get("name") == name:
                    return {"id": channel["id"]}
        raise Refused(
            f"The bot can see no channel named #{name}.",
            "Check the name, invite the bot if the channel is private, or give the channel's id.",
        )

    def _membership(self, user: str) -> Json:
        try:
            person = self._api.call("users.info", user=user).get("user", {})
        except SlackRefused as error:
            if error.code not in ("user_not_found", "user_not_visible"):
                raise
            return {"guest": False, "outsider": True}
        us = self._own_identity()
        grid = (person.get("enterprise_user") or {}).get("enterprise_id")
        team = person.get("team_id") or us.get("team_id")
        colleague = team == us.get("team_id", team) or (grid and grid == us.get("enterprise_id"))
        return {
            "guest": bool(person.get("is_restricted") or person.get("is_ultra_restricted")),
            "outsider": bool(person.get("is_stranger") or person.get("deleted") or not colleague),
            "zone": person.get("tz"),
            "name": person.get("real_name") or person.get("name") or "",
        }

    def is_ours(self, message: Json) -> bool:
        us = self._own_identity()
        return bool(
            {message.get("user"), message.get("bot_id")} & {us.get("user_id"), us.get("bot_id")} - {None}
        )

    def _own_identity(self) -> Json:
        self._identity = self._identity or self._api.call("auth.test")
        return self._identity

    def _cached(self, name: str, seconds: int, ask: Callable[[], Json]) -> Json:
        if known := self._store.get(CachedLookup, name):
            return known.answer
        answer = ask()
        self._store.put(CachedLookup(id=name, answer=answer), seconds)
        return answer


class SlackHome(SlackChat):
    def show_waiting(self, place: Place, key: str, card: Card) -> None:
        """A tab has no messages."""

    def show(self, place: Place, key: str, card: Card) -> Place:
        view = {"type": "home", "blocks": render(card, datetime.now(UTC))["blocks"]}
        self._api.call("views.publish", user_id=place.channel.removeprefix(HOME_PREFIX), view=view)
        return place

    def show_ephemeral(self, place: Place, user: str, card: Card) -> None:
        """So a refusal also takes away what the tab showed while its owner was still a reader."""
        self.show(place, "", card)
