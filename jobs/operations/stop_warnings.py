"""Gets the warning before an automatic stop to someone who can act on it."""

import logging
from collections.abc import Iterator
from contextlib import suppress

from infra.core.card import Card
from infra.core.errors import GemmaError, Refused
from infra.core.request import Place
from jobs.deployments.state import AutoStop, StopWarning
from jobs.operations.views.auto_stop import warning_card
from jobs.runtime.context import Context

log = logging.getLogger(__name__)

_MOST_OPERATORS = 10


def send_warning(ctx: Context, watch: AutoStop, warning: StopWarning) -> StopWarning | None:
    """To the first audience that the bot can post to. Returns it as sent, or None to try again later."""
    card = warning_card(watch.id, warning, watch.users)
    try:
        for audience in _audiences(ctx, watch):
            reached: list[Place] = []
            for place in audience:
                with suppress(Refused):  # the bot is not in that channel, or that person has left
                    ctx.ui.show(card, _key(warning, len(reached)), place)
                    reached.append(place)
            if reached:
                return warning.model_copy(update={"shown": True, "places": reached})
        log.warning("there is nobody to warn that %s will be stopped", watch.id)
    except GemmaError as error:
        log.warning("the warning about %s was not shown: %s", watch.id, error)
    return None


def edit_warning(ctx: Context, watch: AutoStop, warning: StopWarning, card: Card) -> None:
    for number, place in enumerate(warning.places or [place_for_the_stop(ctx, watch, warning)]):
        try:
            ctx.ui.show(card, _key(warning, number), place)
        except GemmaError as error:
            log.warning("the warning about %s was not edited: %s", watch.id, error)


def place_for_the_stop(ctx: Context, watch: AutoStop, warning: StopWarning) -> Place:
    if warning.places:
        return warning.places[0]
    with suppress(GemmaError):
        return next((place for audience in _audiences(ctx, watch) for place in audience), watch.place)
    return watch.place


def _audiences(ctx: Context, watch: AutoStop) -> Iterator[list[Place]]:
    """Where it was last changed, those who changed it, the first alert channel, and then the operators."""
    if watch.place.is_chat:
        yield [watch.place]
    yield [Place(channel=user) for user in watch.users]
    with suppress(Refused):
        yield [ctx.ui.alert_channel()]
    operators: list[str] = []
    for name in ctx.settings.access.operators:
        is_group = name.startswith("S")
        operators += sorted(ctx.ui.chat_at(Place(channel=name)).group_members(name)) if is_group else [name]
    yield [Place(channel=user) for user in dict.fromkeys(operators)][:_MOST_OPERATORS]


def _key(warning: StopWarning, number: int) -> str:
    """The first message has the warning's own id, under which the stop goes on to edit it."""
    return f"{warning.id}-{number}" if number else warning.id
