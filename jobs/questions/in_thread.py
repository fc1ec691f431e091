"""Commands in a service's thread: which to use, and that with no name they act on nothing else."""

from dataclasses import replace
from typing import Any

from infra.core.card import Bold, Bullets, Card, Code, Note, Paragraph
from infra.core.errors import UsageError
from infra.core.suggest import listed
from jobs.deployments.inventory import all_deployments
from jobs.questions.direct import DIRECT_ANSWER
from jobs.questions.scope import thread_incident, thread_triage
from jobs.runtime.command import Command, Result
from jobs.runtime.context import Context
from jobs.runtime.help import HelpArgs

_QUESTIONS = (
    "is it still happening? · what changed? · which customers? · has this happened before? · show me more"
)
_TO_DIG = {
    "check": "is it over, and since when",
    "grep timeout --by customer": "find and count lines",
    "grep req-7f3a --in all": "follow one request",
    "logs --since 6h": "triage again, further back",
}
_TO_CLOSE = {
    "ack": "say that you are on it",
    "mute 1h": "no replies to this alert",
    "resolve rolled back v77": "close it, with what fixed it",
    "report": "a draft post-mortem",
}


def thread_help(ctx: Context, args: HelpArgs) -> Result | None:
    if args.command or not (ctx.ui.threads and ctx.request.conversation.open_thread):
        return None
    triage, incident = thread_triage(ctx), thread_incident(ctx)
    service = triage.service if triage else None
    if not (service or incident):
        return None
    examples = (_TO_DIG if service else {"logs SERVICE": "triage its logs"}) | (_TO_CLOSE if incident else {})
    return Result(
        Card(
            f"In this thread{f' about {service}' if service else ''}, mention me with:",
            [
                Bullets([[Code(example), f" {does}"] for example, does in examples.items()]),
                *([Paragraph([Bold("Or ask:"), f" {_QUESTIONS}"])] if service else []),
                Note(["Other questions go to the model. Every command: ", Code("help all")]),
            ],
        )
    )


def about_the_thread(command: Command) -> Command:
    """The same command, whose deployment defaults to the thread's and never to another."""
    field = "name" if "name" in command.args.model_fields else "id"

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
