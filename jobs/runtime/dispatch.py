"""The one way in. A request is queued or performed in place, and policy is checked either way."""

import logging
from collections.abc import Mapping
from typing import Any

from infra.core.card import Card
from infra.core.errors import GemmaError, Interrupted, NewerFormat, Refused, Unavailable
from infra.core.redaction import redact
from infra.core.request import Request
from jobs.runtime.command import Command, Result
from jobs.runtime.context import Services
from jobs.runtime.grammar import validate
from jobs.runtime.retries import retry_later
from jobs.runtime.roles import authorise, role_needed
from jobs.runtime.token_guard import refuse_token
from jobs.runtime.views.errors import crash_card, died_card, error_card

log = logging.getLogger(__name__)


def submit(services: Services, request: Request) -> None:
    """Raises Unavailable. Roles are checked by the worker: looking one up could outlast Slack's 3 s."""
    command = services.commands[request.command]
    masked = request.model_copy(update={"args": _masked(request.args)})
    services.queue.put(masked, command.queue, command.timeout, limit=services.settings.slack.queue_limit)


def run_command(services: Services) -> Result:
    request = services.request
    command = _command(services.commands, request.command)
    refuse_token(command.name, " ".join(map(str, request.args.values())))
    authorise(services, role_needed(command, request.actor.via))
    return command.run(services, validate(command, _masked(request.args)))


def handle_request(services: Services) -> None:
    """Perform a queued request, and see to it that its outcome is shown."""
    try:
        handle_once(services)
    except (Unavailable, NewerFormat) as error:
        retry_later(services, error)
    except Refused as refusal:
        log.error("the outcome of %s cannot be shown: %s", services.request.command, refusal)


def give_up(services: Services) -> None:
    """For a request that has killed every worker that tried it."""
    log.error("%s keeps dying; reference %s", services.request.command, services.request.id)
    services.show(died_card(services.request), key=f"{services.request.id}-crash")


def handle_once(services: Services) -> None:
    """Raises GemmaError if Slack or Redis got in the way."""
    request = services.request
    try:
        result = run_command(services)
    except Refused as refusal:
        _show_ephemeral(services, error_card(refusal))
    except GemmaError as error:
        nobody_to_try_again = request.actor.via == "system" and isinstance(error, NewerFormat | Unavailable)
        if nobody_to_try_again or isinstance(error, Interrupted):
            raise
        log.warning("%s failed: %s", request.command, error)
        _reply(services, Result(error_card(error), private=True))
    except Exception:
        log.exception("%s crashed; reference %s", request.command, request.id)
        services.show(crash_card(request), key=f"{request.id}-crash")
    else:
        _reply(services, result)


def _reply(services: Services, result: Result) -> None:
    if result.card is None:
        return
    if result.private and services.request.place.response_url:
        _show_ephemeral(services, result.card)
    else:
        services.show(result.card)


def _show_ephemeral(services: Services, card: Card) -> None:
    request = services.request
    if request.actor.via == "system":
        log.warning("%s was refused: %s", request.command, card.title)
    elif request.place.thread and not request.place.response_url:
        services.show(card)  # a mention: Slack hides a private reply in a thread that has no other
    else:
        services.chat.show_ephemeral(request.place, request.actor.id, card)


def _command(commands: Mapping[str, Command], name: str) -> Command:
    if name not in commands:
        raise NewerFormat(
            f"This worker does not know the command {name}.", "Upgrade every gemma-sre process."
        )
    return commands[name]


def _masked(value: Any) -> Any:
    match value:
        case str():
            return redact(value)
        case dict():
            return {key: _masked(each) for key, each in value.items()}
        case list() | tuple():
            return [_masked(each) for each in value]
        case _:
            return value
