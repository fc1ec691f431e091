"""Every request is masked, authorised and run here, whichever front end sent it."""

import logging
from collections.abc import Callable, Mapping
from typing import Any

from infra.core.errors import GemmaError, Interrupted, NewerFormat, Refused, Unavailable
from infra.core.redaction import redact, redact_secrets
from infra.core.request import Request
from jobs.runtime.command import Command, Result
from jobs.runtime.context import Context
from jobs.runtime.grammar import validate
from jobs.runtime.jobs import Jobs
from jobs.runtime.retries import retry_later
from jobs.runtime.roles import authorise, role_needed
from jobs.runtime.token_guard import refuse_token
from jobs.runtime.views.errors import crash_card, died_card

log = logging.getLogger(__name__)

# An address to write to, the paths of files, a download
_USED_AS_GIVEN = ("email", "service", "files", "in", "url")


def submit(jobs: Jobs, request: Request) -> None:
    """Raises Unavailable. Roles are checked by the worker: looking one up could outlast Slack's 3 s."""
    jobs.enqueue(request.model_copy(update={"args": _masked(request.args)}), limited=True)


def run_command(ctx: Context) -> Result:
    request = ctx.request
    command = _command(ctx.jobs.commands, request.command)
    refuse_token(command.name, " ".join(map(str, request.args.values())))
    authorise(ctx, role_needed(command, request.actor))
    ctx.ui.choose_audience()
    with ctx.ui.waiting():
        return command.run(ctx, validate(command, _masked(request.args)))


def handle_request(ctx: Context) -> None:
    """Run a queued request, and show its outcome."""
    try:
        handle_once(ctx)
    except (Unavailable, NewerFormat) as error:
        retry_later(ctx, error)
    except Refused as refusal:
        log.error("the outcome of %s cannot be shown: %s", ctx.request.command, refusal)
        ctx.ui.clear_waiting()
    else:
        ctx.ui.clear_waiting()


def give_up(ctx: Context) -> None:
    """For a request that has killed every worker that tried it."""
    log.error("%s keeps dying; reference %s", ctx.request.command, ctx.request.id)
    command = _command(ctx.jobs.commands, ctx.request.command)
    if command.give_up:
        ctx.ui.choose_audience()
        ctx.ui.reply(command.give_up(ctx, validate(command, ctx.request.args)))
    else:
        ctx.ui.reply_crash(died_card(ctx.request))
    ctx.ui.clear_waiting()


def handle_once(ctx: Context) -> None:
    """Raises GemmaError if Slack or Redis got in the way."""
    request = ctx.request
    try:
        result = run_command(ctx)
    except GemmaError as error:
        retry_for_system = request.actor.is_system and isinstance(error, NewerFormat | Unavailable)
        if retry_for_system or isinstance(error, Interrupted):
            raise
        if not isinstance(error, Refused):
            log.warning("%s failed: %s", request.command, error)
        ctx.ui.reply_error(error)
    except Exception:
        log.exception("%s crashed; reference %s", request.command, request.id)
        ctx.ui.reply_crash(crash_card(request))
    else:
        ctx.ui.reply(result)


def _command(commands: Mapping[str, Command], name: str) -> Command:
    if name not in commands:
        raise NewerFormat(
            f"This worker does not know the command {name}.", "Upgrade every gemma-sre process."
        )
    return commands[name]


def _masked(value: Any, mask: Callable[[str], str] = redact) -> Any:
    match value:
        case str():
            return mask(value)
        case dict():
            return {
                key: _masked(each, redact_secrets if key in _USED_AS_GIVEN else redact)
                for key, each in value.items()
            }
        case list() | tuple():
            return [_masked(each, mask) for each in value]
        case _:
            return value
