"""The terminal chat's side of Redis: workers write cards to a session's list, and the chat prints them."""

import json
from collections.abc import Sequence
from dataclasses import asdict, fields, is_dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from redis import Redis

from infra.chat.base import File, ThreadMessage
from infra.chat.console import SilentChat, save_files
from infra.chat.text import TextRenderer
from infra.core import card as cards
from infra.core.card import Card
from infra.core.records import DAY
from infra.core.redaction import redact
from infra.core.request import Place
from infra.store.redis_store import PREFIX, redis_errors

_HISTORY_LENGTH = 40


class TerminalChat(SilentChat):
    def __init__(self, redis: Redis, home: Path) -> None:
        self._redis: Any = redis
        self._home = home

    def show(self, place: Place, key: str, card: Card) -> Place:
        self._append(f"{place.channel}:unread", json.dumps([key, card], default=_encode))
        self._add_to_history(
            place, key, ThreadMessage("\n".join(TextRenderer(colour=False).parts(card)), by_us=True)
        )
        return place

    def show_waiting(self, place: Place, key: str, card: Card) -> None:
        self._append(f"{place.channel}:unread", json.dumps([key, card], default=_encode))

    def attach(self, place: Place, key: str, files: Sequence[File]) -> None:
        self.show(place, key, save_files(files, self._home / "files"))

    def thread(self, place: Place) -> list[ThreadMessage]:
        with redis_errors():
            entries = self._redis.lrange(f"{PREFIX}:{place.channel}:said", -_HISTORY_LENGTH, -1)
        latest_of_each = dict(json.loads(entry) for entry in entries)
        return [ThreadMessage(**fields) for fields in latest_of_each.values()]

    def add_user_message(self, place: Place, key: str, text: str) -> None:
        self._add_to_history(place, key, ThreadMessage(redact(text), by_us=False))

    def unread(self, place: Place) -> list[tuple[str, Card]]:
        with redis_errors():
            entries = self._redis.lpop(f"{PREFIX}:{place.channel}:unread", 100) or []
        return [tuple(json.loads(entry, object_hook=_decode)) for entry in entries]

    def _add_to_history(self, place: Place, key: str, message: ThreadMessage) -> None:
        self._append(f"{place.channel}:said", json.dumps([key, asdict(message)]))

    def _append(self, name: str, entry: str) -> None:
        key = f"{PREFIX}:{name}"
        with redis_errors():
            self._redis.pipeline().rpush(key, entry).ltrim(key, -1000, -1).expire(key, DAY).execute()


def _encode(part: object) -> dict[str, Any]:
    if is_dataclass(part):
        return {"type": type(part).__name__, **{each.name: getattr(part, each.name) for each in fields(part)}}
    return {"type": "datetime", "at": str(part)}


def _decode(encoded: dict[str, Any]) -> object:
    kind = encoded.pop("type")
    return datetime.fromisoformat(encoded["at"]) if kind == "datetime" else getattr(cards, kind)(**encoded)
