"""A Chat that prints, and one that nobody reads."""

import os
from collections.abc import Sequence
from pathlib import Path

from infra.chat.base import File, Member, ThreadMessage, Upload
from infra.chat.screen import Screen
from infra.core.card import Card
from infra.core.errors import Refused
from infra.core.request import Place


class SilentChat:
    """Where nobody is listening, and the base of the chats that have one reader and no workspace."""

    def show(self, place: Place, key: str, card: Card) -> Place:
        return place

    def show_waiting(self, place: Place, key: str, card: Card) -> None:
        pass

    def clear_waiting(self, place: Place, key: str) -> None:
        pass

    def show_ephemeral(self, place: Place, user: str, card: Card) -> None:
        self.show(place, os.urandom(8).hex(), card)

    def attach(self, place: Place, key: str, files: Sequence[File]) -> None:
        pass

    def permalink(self, place: Place) -> str | None:
        return None

    def thread(self, place: Place) -> list[ThreadMessage]:
        return []

    def download(self, upload: Upload) -> bytes:
        raise Refused(f"{upload.name} is in Slack, which is not connected.", "Set SLACK_BOT_TOKEN.")

    def member(self, user: str) -> Member:
        return Member(guest=False, outsider=False)

    def group_members(self, group: str) -> frozenset[str]:
        return frozenset()

    def may_post(self, channel: str) -> bool:
        return True

    def channel_id(self, name: str) -> str:
        return name


class ConsoleChat(SilentChat):
    def __init__(self, screen: Screen) -> None:
        self._screen = screen

    def show(self, place: Place, key: str, card: Card) -> Place:
        self._screen.show(key, card)
        return place

    def attach(self, place: Place, key: str, files: Sequence[File]) -> None:
        self.show(place, key, save_files(files, Path()))


def save_files(files: Sequence[File], folder: Path) -> Card:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for file in files:
            (folder / file.name).write_bytes(file.content)
    except OSError as error:
        raise Refused(
            f"{error.filename} cannot be written: {error.strerror}.", "Run it in a folder of yours."
        ) from error
    return Card("Saved " + ", ".join(str(folder / file.name) for file in files))
