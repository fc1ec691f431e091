"""What a command is. Parsing, help, the command line and MCP are all derived from it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import TYPE_CHECKING, Any, Literal

from pydantic import BaseModel, ConfigDict

from infra.chat.base import File
from infra.core.card import Card
from infra.core.request import QueueName

if TYPE_CHECKING:
    from infra.settings.base import Settings
    from jobs.runtime.context import Context

Role = Literal["reader", "operator", "system"]
# What it does, once any plan is approved. `loads` keeps a server busy; `destroys` may end or replace one.
# `records` changes only the bot's own records, and needs no plan.
Effect = Literal["reads", "records", "loads", "adds", "destroys"]


class Args(BaseModel):
    """A field is `--its-name VALUE`, or a switch if it is a bool. Its description is its help."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, defer_build=True, allow_inf_nan=False, serialize_by_alias=True
    )


class IdArgs(Args):
    """What a button or a timer passes."""

    id: str


@dataclass(frozen=True)
class Syntax:
    """How a field is typed, as `Annotated` metadata."""

    placeholder: str
    positional: bool = False
    phrase: bool = False  # takes every word up to the next option, so that it needs no quotes
    paths: bool = False  # takes the remaining words as a list, in the shell only


@dataclass(frozen=True)
class Result:
    card: Card | None = None  # None if the command has shown all it has to say
    data: Any = None  # the document that --json prints
    ok: bool = True
    verbatim: str = ""  # what a shell prints in place of the card and the files, for a pipe
    files: Sequence[File] = ()  # shared beside the card
    private: bool = False  # of no use to the rest of a channel


@dataclass(frozen=True)
class Command:
    """A job may run again after a crash, so `run` must be safe to repeat for one request id."""

    name: str
    run: Callable[[Context, Any], Result]
    args: type[Args]
    queue: QueueName
    _: KW_ONLY
    summary: str = ""  # this and the next two come from its row in `jobs/registry.py`
    example: str = ""
    group: str = ""
    role: Role = "reader"
    effect: Effect = "reads"
    timeout: int = 180
    on_button: bool = False
    needs_redis: bool = True  # False if it must also work in a shell with no Redis
    is_offline: Callable[[Settings, Mapping[str, Any]], bool] | None = None  # if so, a shell uses no Redis
    urgent: bool = False  # goes to the front of its queue
    one_at_a_time: bool = False  # one job takes all of its timers, so that they cannot crowd the queue
    give_up: Callable[[Context, Any], Result] | None = None  # ends its placeholder, if it kills each worker

    def after(self, handler: Callable[[Context, Any], Result | None]) -> Command:
        """The same command, which first offers its arguments to another feature's handler."""
        return replace(self, run=lambda ctx, args: handler(ctx, args) or self.run(ctx, args))
