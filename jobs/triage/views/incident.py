"""How an incident stands now, which may overrule what its card found at the time."""

from infra.core.card import Bold, Button, Buttons, Card, Code, Link, Note, Paragraph, Span, Time, Tone, spans
from infra.core.times import format_duration, utc_datetime
from jobs.runtime.views.fitting import Fittable, shortened
from jobs.runtime.views.text import counted, who
from jobs.triage.incident import Incident, Retriage


def with_incident(card: Card, incident: Incident | None) -> Card:
    """For a card with no triage, which has room to spare."""
    if incident is None:
        return card
    buttons = Buttons(incident_buttons(incident))
    blocks = [*card.blocks, *people_blocks(incident), buttons, *footer(incident)]
    if incident.resolved_at is None:
        return Card(card.title, blocks, card.tone)
    return Card(
        resolved_title(incident),
        [Note(["At the time: ", *spans(card.title)]), *blocks],
        resolved_tone(incident),
    )


def resolved_title(incident: Incident) -> str:
    by_hand = ", by hand" if incident.resolution else ""
    return f"Resolved after {duration_of(incident)}{by_hand}: {shortened(incident.name, 48)}"


def retriaged_title(retriage: Retriage) -> list[Span]:
    newer = "the newer analysis"
    return ["Out of date: it fired again. See ", Link(retriage.link, newer) if retriage.link else newer, "."]


def resolved_tone(incident: Incident) -> Tone:
    """Green would say that it recovered, which a person's word does not show."""
    return "plain" if incident.resolution else "good"


def duration_of(incident: Incident) -> str:
    return format_duration(max(0, (incident.resolved_at or incident.fired_at) - incident.opened_at))


def people_blocks(incident: Incident | None, cause: str | None = None) -> list[Fittable]:
    """Who has it, or who closed it and how."""
    if incident is None:
        return []
    taken, closed, noted = incident.acknowledgement, incident.resolution, incident.noted
    lines: list[list[Span]] = []
    if incident.resolved_at is None:
        if note := incident.note_on(cause):
            lines.append([Bold("Seen before:"), f" It was resolved with the note “{note}”."])
        lines += [[Bold("Acknowledged"), " by ", who(taken.actor)]] if taken else []
    else:
        if closed:
            lines.append(
                [Bold("Resolved"), " by ", who(closed.actor), f": {closed.note}" if closed == noted else ""]
            )
        if noted and noted != closed:
            lines.append([Bold("Note"), " by ", who(noted.actor), f": {noted.note}"])
    return [Paragraph(line) for line in lines]


def incident_buttons(incident: Incident | None) -> list[Button]:
    if incident is None:
        return []
    if incident.resolved_at is not None:
        return [] if incident.noted else [Button("Add a note", "resolve", incident.id)]
    take = [] if incident.acknowledgement else [Button("Acknowledge", "ack", incident.id)]
    return [*take, Button("Resolve", "resolve", incident.id)]


def footer(incident: Incident | None) -> list[Fittable]:
    if incident is None:
        return []
    line: list[Span] = ["Incident ", Code(incident.id)]
    if incident.firings > 1:
        again = f", {counted(incident.reopenings, 'time')} after resolving" if incident.reopenings else ""
        line += [
            f" · fired {incident.firings:,} times{again} · last at ",
            Time(utc_datetime(incident.fired_at)),
        ]
    return [Note(line)]
