"""One message for each key, whatever fails and however many workers show it.

Slack has no idempotency key. So a worker takes a lock on the key, saves that it is about to post,
and tags the message. Whoever finds that intent with no outcome looks for the tag before posting.
"""

import hashlib
import json
import time
import uuid
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from infra.chat.base import PostingRestricted
from infra.chat.slack.api import (
    RESTRICTED,
    TIMEOUT,
    ReplyLost,
    SlackApi,
    SlackRefused,
    Throttled,
    at_most_once,
    send,
    with_retries,
)
from infra.chat.slack.blocks import render
from infra.core.card import Card, Code, Note
from infra.core.errors import Interrupted
from infra.core.records import DAY, Json, Record
from infra.core.request import Place
from infra.store.base import Store, Transaction

LOCK_TTL = TIMEOUT + 5  # renewed before each call, so a dead worker holds a key no longer than this
LOCK_WAIT_SECONDS = 90
CLOCK_SKEW = 300
NOT_A_MEMBER = ("not_in_channel", "channel_not_found")
NO_THREAD = (f"{RESTRICTED}_non_threadable_channel", f"{RESTRICTED}_thread_locked", "cannot_reply_to_message")
MAX_PROGRESS_RESPONSES = 2  # of a response_url's five uses, the rest are kept for results

_INVITE = Note(("To share replies and see them update, ", Code("/invite @gemma"), " here."))


class PostedMessage(Record):
    KIND = "slack-post"
    KEEP_SECONDS = 30 * DAY

    channel: str
    thread: str | None = None
    ts: str | None = None
    digest: str = ""  # of what Slack is known to show
    unsure_since: float | None = None  # a post was sent then, and its outcome is not known
    responses: int = 0  # sent through a response_url
    staged: tuple[Json, ...] = ()  # files sent to Slack, to be shared
    waiting: bool = False  # it is only a sign of life
    holder: str = ""
    held_until: float = 0


class MessageLock:
    """The sole right to write one PostedMessage, as a context manager."""

    def __init__(self, store: Store, key: str, place: Place) -> None:
        self._store, self._token = store, uuid.uuid4().hex
        self.post = PostedMessage(id=key, channel=place.channel, thread=place.thread)

    def __enter__(self) -> "MessageLock":
        deadline = time.monotonic() + LOCK_WAIT_SECONDS
        while not (post := self._store.transact(self._take)):
            if time.monotonic() > deadline:
                raise Interrupted("Another worker is still sending this message to Slack.", "Try again.")
            time.sleep(0.05)
        self.post = post
        return self

    def __exit__(self, *_: object) -> None:
        self._write(held_until=0)

    def save(self, **changes: Any) -> None:
        """Also renews the lock."""
        if not self._write(**{"held_until": time.time() + LOCK_TTL, **changes}):
            raise Interrupted("Another worker took over this message.", "Try again.")

    def sleep(self, seconds: float) -> None:
        self.save(held_until=time.time() + seconds + LOCK_TTL)
        time.sleep(seconds)

    def _take(self, transaction: Transaction) -> PostedMessage | None:
        post = transaction.get(PostedMessage, self.post.id) or self.post
        if post.held_until > time.time() and post.holder != self._token:
            return None
        post = post.model_copy(update={"holder": self._token, "held_until": time.time() + LOCK_TTL})
        transaction.put(post)
        return post

    def _write(self, **changes: Any) -> bool:
        def write(transaction: Transaction) -> bool:
            stored = transaction.get(PostedMessage, self.post.id)
            if ours := stored is None or stored.holder == self._token:
                transaction.put(self.post)
            return ours

        self.post = self.post.model_copy(update=changes)
        return self._store.transact(write)


class MessageWriter:
    """Brings the message under a lock's key up to date with a card. If `private`, only its asker sees it."""

    def __init__(self, api: SlackApi, lock: MessageLock, place: Place, card: Card, *, private: bool) -> None:
        self._private = private
        self._api, self._lock, self._place, self._card = api, lock, place, card
        self._message = render(card, datetime.now(UTC))
        self._digest = _hash(json.dumps(self._message))
        self._tag = f"gemma-sre.{_hash(lock.post.id)}."
        self._message["blocks"][0]["block_id"] = self._tag + self._digest

    def finish(self) -> Place:
        with_retries(self._attempt, self._lock.sleep)
        post = self._lock.post
        return Place(channel=post.channel, thread=post.thread or post.ts) if post.ts else self._place

    def _attempt(self) -> None:
        if (since := self._lock.post.unsure_since) is not None:
            self._find_posted(since)
        if self._lock.post.digest == self._digest:
            return
        if self._private and self._place.response_url:
            self._respond(self._place.response_url)
            return
        try:
            if not (self._lock.post.ts and self._edit()):
                self._post()
        except SlackRefused as error:
            restricted = error.code.startswith(RESTRICTED)
            if error.code in NO_THREAD and self._place.thread:
                self._place = self._place.model_copy(update={"thread": None})
                self._attempt()
            elif self._place.response_url and (restricted or error.code in NOT_A_MEMBER):
                self._respond(self._place.response_url, None if restricted else _INVITE)
            elif restricted:
                raise PostingRestricted(error.cause, error.fix) from error
            else:
                raise

    def _find_posted(self, since: float) -> None:
        post = self._lock.post
        where = {"channel": post.channel, "oldest": f"{since - CLOCK_SKEW:.6f}", "limit": 200}
        if post.thread:
            messages = self._api.pages("conversations.replies", "messages", ts=post.thread, **where)
        else:
            messages = self._api.pages("conversations.history", "messages", **where)
        try:
            found = next((each for each in messages if _tag_of(each).startswith(self._tag)), None)
        except SlackRefused:
            found = None  # we may not read here, and a repeat is better than silence
        if found:
            self._lock.save(ts=found["ts"], digest=_tag_of(found).removeprefix(self._tag), unsure_since=None)

    def _edit(self) -> bool:
        post = self._lock.post
        self._lock.save(digest="")
        try:
            self._api.once("chat.update", channel=post.channel, ts=post.ts, parse="none", **self._message)
        except SlackRefused as error:
            if error.code not in ("message_not_found", "cant_update_message", "edit_window_closed"):
                raise
            return False
        self._lock.save(digest=self._digest)
        return True

    def _post(self) -> None:
        channel, thread = self._place.channel, self._place.thread
        earlier = self._lock.post.unsure_since
        self._lock.save(channel=channel, thread=thread, ts=None, unsure_since=earlier or time.time())
        try:
            reply = self._api.once(
                "chat.postMessage",
                channel=channel,
                thread_ts=thread,
                parse="none",
                unfurl_links=False,
                unfurl_media=False,
                **self._message,
            )
        except (SlackRefused, Throttled):
            self._lock.save(unsure_since=earlier)
            raise
        except ReplyLost:
            if not channel.startswith(("U", "W")):
                raise
            # A person's id has no history to look in, and a slow Slack has nearly always shown the message.
            self._lock.save(digest=self._digest, unsure_since=None)
            return
        channel = reply.get("channel") or channel
        self._lock.save(channel=channel, ts=reply["ts"], digest=self._digest, unsure_since=None)

    def _respond(self, url: str, advice: Note | None = None) -> None:
        """These messages cannot be edited, so each change is a new one."""
        used = self._lock.post.responses
        if self._card.tone == "busy" and used >= MAX_PROGRESS_RESPONSES:
            return
        card = replace(self._card, blocks=(*self._card.blocks, advice)) if advice and not used else self._card
        respond(url, self._place, card)
        self._lock.save(digest=self._digest, responses=used + 1)


def respond(url: str, place: Place, card: Card) -> None:
    """Answer the one person whose command or click gave `url`, leaving a clicked message as it is."""
    options = {"response_type": "ephemeral", "replace_original": False}
    thread = {"thread_ts": place.open_thread} if place.open_thread else {}
    quiet = {"parse": "none", "unfurl_links": False, "unfurl_media": False}
    at_most_once(send, url, json={**render(card, datetime.now(UTC)), **options, **thread, **quiet})


def _tag_of(message: Json) -> str:
    return str((message.get("blocks") or [{}])[0].get("block_id", ""))


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:20]
