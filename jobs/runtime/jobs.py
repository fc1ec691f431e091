"""How one job starts another: on its queue, or at once where there may be no worker."""

from __future__ import annotations

from typing import TYPE_CHECKING

from infra.core.request import Request
from jobs.runtime.adapters import Adapters
from jobs.runtime.command import Result
from jobs.runtime.command_table import CommandTable

if TYPE_CHECKING:
    from jobs.runtime.context import Context


class Jobs:
    def __init__(self, commands: CommandTable, adapters: Adapters, queue_limit: int) -> None:
        self.commands = commands
        self._adapters = adapters
        self._queue_limit = queue_limit

    def enqueue(self, request: Request, *, remember: bool = True, limited: bool = False) -> None:
        """See `Queue.put`. Only new work is `limited`, so a full queue strands no work in progress."""
        command = self.commands[request.command]
        limit = self._queue_limit if limited and not command.urgent else None
        self._adapters.queue.put(
            request, command.queue, command.timeout, remember=remember, limit=limit, at_front=command.urgent
        )

    def start(self, ctx: Context, request: Request) -> Result:
        self.enqueue(request)
        return Result()


class InlineJobs(Jobs):
    """For a caller who waits for the whole answer. What is meant for a chat is still left to the workers."""

    def start(self, ctx: Context, request: Request) -> Result:
        if request.place.is_chat:
            return super().start(ctx, request)
        command = self.commands[request.command]
        return command.run(ctx, command.args.model_validate(request.args))
