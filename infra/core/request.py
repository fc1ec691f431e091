"""One command, who gave it and where its answer goes. This is the payload of every job."""

import time
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from infra.core.records import Record

# Each has workers of its own, because RQ does not pre-empt: evidence and `stop` must never wait for a model.
QueueName = Literal["ops", "triage", "model", "bench"]


class Place(BaseModel):
    model_config = ConfigDict(frozen=True)

    channel: str
    thread: str | None = None
    response_url: str | None = None  # reaches a slash command's author where the bot is not a member
    starts_thread: bool = False  # `thread` is a message that may have no replies yet

    @property
    def open_thread(self) -> str | None:
        """Slack hides a private reply in a thread that has no other."""
        return None if self.starts_thread else self.thread

    def is_same(self, other: "Place") -> bool:
        return (self.channel, self.thread) == (other.channel, other.thread)

    @property
    def is_chat(self) -> bool:
        """Whether a message there outlasts the command, so that it can be edited and answered."""
        return self not in (SHELL, NOWHERE)

    @property
    def can_edit(self) -> bool:
        """Whether a later version of a message replaces it. A terminal can only add to what it printed."""
        return self.is_chat and not self.channel.startswith(TERMINAL_PREFIX)


class Actor(BaseModel):
    model_config = ConfigDict(frozen=True)

    id: str
    via: Literal["slack", "terminal", "shell", "mcp", "system"]

    @property
    def is_system(self) -> bool:
        return self.via == "system"

    @property
    def is_slack_user(self) -> bool:
        return self.via == "slack"

    @property
    def is_os_user(self) -> bool:
        """A person logged in to this machine, who holds the bot's own credentials."""
        return self.via in ("shell", "terminal")

    @property
    def is_agent(self) -> bool:
        """A program that acts for a person, and so can never approve."""
        return self.via == "mcp"

    def __str__(self) -> str:
        return self.id if self.is_system else f"{self.id} ({self.via})"


SYSTEM = Actor(id="gemma-sre", via="system")
NOWHERE = Place(channel="nowhere")
SHELL = Place(channel="shell")
TERMINAL_PREFIX = "terminal-"
HOME_PREFIX = "home-"  # and a user's id: their App Home tab in Slack


class Request(Record):
    """`id` is the same each time that one event is delivered, so a repeat is recognised."""

    KIND = "request"

    actor: Actor
    place: Place
    command: str
    args: dict[str, Any] = {}
    at: float = Field(default_factory=time.time)
    attempt: int = 0  # how many times it has been interrupted
    moved_from: Place | None = None  # where it was typed, if its answer goes elsewhere

    @property
    def conversation(self) -> Place:
        """The thread that it is about."""
        return self.moved_from or self.place
