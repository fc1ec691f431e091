"""A command with no name, in a service's thread, acts on that service or on nothing."""

from dataclasses import replace
from typing import Any

from infra.core.errors import UsageError
from infra.core.suggest import listed
from jobs.deployments.inventory import all_deployments
from jobs.questions.direct import DIRECT_ANSWER
from jobs.questions.scope import thread_incident, thread_triage
from jobs.runtime.command import Command, Result
from jobs.runtime.context import Context


def about_the_thread(command: Command, field: str = "name") -> Command:
    """The same command, whose deployment defaults to the thread's and never to another."""

    def run(ctx: Context, args: Any) -> Result:
        # A direct message and the terminal chat go on from their last triage, but are not about it.
        disrupts = command.effect == "destroys" and command.name != "deploy"
        if getattr(args, field) or not (
            disrupts or (ctx.ui.threads and ctx.request.conversation.open_thread)
        ):
            return command.run(ctx, args)
        triage, incident = thread_triage(ctx), thread_incident(ctx)
        if not (triage or incident):
            return command.run(ctx, args)
        service = (triage.service if triage else None) or (incident.service if incident else None)
        deployments = all_deployments(ctx)
        if service in deployments and not (triage and triage.discovered):
            return command.run(ctx, args.model_copy(update={field: service}))
        if command.name in ("status", "health") and triage and triage.service:
            return ctx.forward(DIRECT_ANSWER.name, {"kind": "check", "text": ""})
        if not deployments and not disrupts:
            return command.run(ctx, args)  # which says how to make one
        about = f"{service}, which I do not run" if service else "something that I do not run"
        raise UsageError(
            f"I did nothing. This thread is about {about}.",
            f"If you mean a model server, name it: `{command.name} {next(iter(deployments), 'NAME')}`."
            + (f" There are {listed(deployments)}." if len(deployments) > 1 else ""),
        )

    return replace(command, run=run)
