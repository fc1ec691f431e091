"""The port to wherever people read and write: Slack, the terminal chat or a shell."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

from pydantic import BaseModel

from infra.core.card import Card
from infra.core.errors import Refused
from infra.core.request import Place


class PostingRestricted(Refused):
    """Only some may post in that channel, and the bot is not among them."""


class Upload(BaseModel):
    """A file that someone attached to a message."""

    name: str
    url: str  # empty for another organisation's file, which must be looked up by its id
    size: int = 0
    file_id: str = ""


@dataclass(frozen=True)
class File:
    name: str
    content: bytes


@dataclass(frozen=True)
class ThreadMessage:
    """One message of a thread, as redacted plain text."""

    text: str
    by_us: bool
    uploads: list[Upload] = field(default_factory=list)


@dataclass(frozen=True)
class Member:
    guest: bool
    outsider: bool  # of another organisation
    zone: str | None = None  # such as Europe/Berlin
    name: str = ""


class Chat(Protocol):
    """Methods raise Unavailable where another try may work, and Refused where it will not."""

    def show(self, place: Place, key: str, card: Card) -> Place:
        """Post a card, or edit the one already shown under `key`. Returns the thread that it is in."""

    def show_waiting(self, place: Place, key: str, card: Card) -> None:
        """Post a sign of life, unless `key` has a message already. The next `show` of `key` replaces it."""

    def clear_waiting(self, place: Place, key: str) -> None:
        """Take that sign down, if nothing has replaced it."""

    def show_ephemeral(self, place: Place, user: str, card: Card) -> None:
        """Show a card to one person. Works while Redis is down."""

    def attach(self, place: Place, key: str, files: Sequence[File]) -> None:
        """Share files, once for each `key`."""

    def permalink(self, place: Place) -> str | None: ...

    def thread(self, place: Place) -> list[ThreadMessage]:
        """The conversation so far, oldest first."""

    def download(self, upload: Upload) -> bytes: ...

    def member(self, user: str) -> Member: ...

    def group_members(self, group: str) -> frozenset[str]: ...

    def may_post(self, channel: str) -> bool:
        """False if people of another organisation would read it there, unless it is an alert channel."""

    def channel_id(self, name: str) -> str:
        """The id of a channel given as `#name` or as an id."""
