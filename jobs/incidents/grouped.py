"""A grouped post opens an incident for each of its services, and they all share its thread."""

from collections.abc import Sequence

from infra.core.card import Block, Bold, Card, Paragraph, spans
from jobs.runtime.command import Result
from jobs.runtime.context import Context
from jobs.triage.incident import Incident
from jobs.triage.record import topic_of

_WORST_FIRST = ("bad", "warning", "busy", "plain", "good")


def grouped_incidents(ctx: Context) -> list[Incident]:
    """The latest of each service, in the order of their names. Empty in any other thread."""
    topic = topic_of(ctx.ui.store, ctx.request.conversation)
    incidents = filter(None, (ctx.ui.store.get(Incident, each) for each in topic.alerted))
    latest = {each.service: each for each in incidents if each.service}
    return [latest[name] for name in sorted(latest)] if len(latest) > 1 else []


def combined(results: Sequence[Result]) -> Result:
    """One answer. The worst leads, so that it is green only if they all are."""
    cards = sorted((each.card for each in results if each.card), key=lambda c: _WORST_FIRST.index(c.tone))
    if len(cards) < 2:
        return next((each for each in results if each.card), results[0])
    blocks: list[Block] = [*cards[0].blocks]
    for card in cards[1:]:
        title = [Bold(each) if isinstance(each, str) else each for each in spans(card.title)]
        blocks += [Paragraph(title), *card.blocks]
    return Result(Card(cards[0].title, blocks, cards[0].tone), ok=all(each.ok for each in results))
