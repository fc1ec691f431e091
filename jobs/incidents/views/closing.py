"""The replies to `ack` and `resolve`."""

from infra.core.card import Block, Card, Code, Note, Paragraph, Span
from jobs.runtime.views.text import who
from jobs.triage.incident import Incident
from jobs.triage.views.incident import duration_of


def acknowledged_card(incident: Incident) -> Card:
    if incident.resolved_at is not None or incident.acknowledgement is None:
        return Card([*_named(incident), " is already resolved."])
    return Card([who(incident.acknowledgement.actor), " acknowledged ", *_named(incident, "incident"), "."])


def resolved_card(incident: Incident, *, closed_it: bool, noted: bool) -> Card:
    closed, note = incident.resolution, incident.noted
    if noted and note:
        blocks: list[Block] = [
            Paragraph(note.note),
            Note("I will show this note if the same cause comes again."),
        ]
    else:
        how: list[Span] = ["To record what fixed it, for next time: ", Code(f"resolve {incident.id} NOTE")]
        blocks = [] if note else [Note(how)]
    if not (closed_it and closed):
        return Card([*_named(incident), " has its note." if noted else " is already resolved."], blocks)
    title = [
        who(closed.actor),
        " resolved ",
        *_named(incident, "incident"),
        f" after {duration_of(incident)}.",
    ]
    return Card(title, [*blocks, Note(["I did not read the logs for this; ", Code("check"), " does."])])


def no_form_card(incident_id: str) -> Card:
    how: list[Span] = ["Press it again, or mention me here with ", Code(f"resolve {incident_id} NOTE")]
    return Card("The form did not open, so the incident is not resolved.", [Paragraph(how)], "warning")


def _named(incident: Incident, noun: str = "Incident") -> list[Span]:
    return [f"{noun} ", Code(incident.id), f" ({incident.name})"]
