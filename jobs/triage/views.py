"""A triage, for someone on a phone at 3 a.m.: the verdict, what to do, the evidence, and what was read."""

from collections import Counter
from dataclasses import replace

from agents.known_failures.results import FailureMatch
from infra.changes.base import Change
from infra.core.card import (
    Block,
    Bold,
    Bullets,
    Button,
    Buttons,
    Card,
    Code,
    Link,
    Note,
    Paragraph,
    Span,
    Time,
    spans,
)
from infra.core.evidence import Claim, Diagnosis
from infra.core.suggest import listed
from infra.core.times import format_duration, utc_datetime
from jobs.deployments.views.settings import command_text
from jobs.runtime.views.evidence import coverage_blocks, finding_blocks, verdict
from jobs.runtime.views.text import counted, with_code
from jobs.triage.incident import Incident
from jobs.triage.record import PastIncident, Triage


def triage_card(triage: Triage, incident: Incident | None = None, *, buttons: bool = True) -> Card:
    """Without buttons it is for a terminal, which has room for each finding whole."""
    blocks = [
        *known_failure_blocks(triage.recognised),
        *_model_blocks(triage),
        *_fix_blocks(triage, not buttons),
    ]
    if triage.precedent:
        blocks.append(_seen_before(triage.precedent, triage.service))
    title, tone = verdict(triage.subject, triage.evidence)
    if triage.operation_id:
        title, tone = [f"Why {triage.subject} did not come up"], "bad"
        blocks = blocks or [Paragraph("It is no failure that I know. The message above has what I found.")]
    else:
        blocks += [
            *finding_blocks(triage.evidence, roomy=not buttons),
            *_change_blocks(triage),
            *coverage_blocks(triage.evidence),
        ]
    blocks += [Note(line) for line in triage.notes]
    if triage.runbook:
        blocks.append(Note([Link(triage.runbook, "Runbook")]))
    if buttons:
        blocks += _closing_blocks(triage)
    return with_incident(Card(title, blocks, tone), incident)


def _model_blocks(triage: Triage) -> list[Block]:
    if triage.following:
        return [Note(f"Reading the logs of {listed(triage.following)} too…")]
    if first := triage.shared:
        thread = f"incident {first.incident_id}"
        line: list[Span] = [Bold("Same fault"), f" as the alert on {first.service}. The analysis is in "]
        return [Paragraph([*line, Link(first.link, thread) if first.link else thread, "."])]
    if triage.diagnosis:
        return _diagnosis_blocks(triage.diagnosis)
    if why := triage.no_diagnosis:
        reason = with_code(f" {why.cause} {why.fix}".rstrip())
        return [
            Note(["No diagnosis from the model:", *reason])
            if triage.is_explained
            else Paragraph([Bold("No diagnosis:"), *reason])
        ]
    return [Note("Asking the model for a diagnosis…")] if triage.diagnosing else []


def _diagnosis_blocks(diagnosis: Diagnosis) -> list[Block]:
    cause = _cited(diagnosis.cause) if diagnosis.cause else ["Not enough evidence to say."]
    blocks: list[Block] = [Paragraph([Bold("Likely cause:"), " ", *cause])]
    if diagnosis.happening:
        blocks.append(Paragraph([Bold("What is happening:"), " ", *_cited(diagnosis.happening)]))
    if diagnosis.steps:
        blocks += [
            Paragraph([Bold("What to do:")]),
            Bullets([_cited(step) for step in diagnosis.steps], numbered=True),
        ]
    note = f"Diagnosis by {diagnosis.model}, citations checked."
    if diagnosis.dropped:
        note += f" I left out {counted(diagnosis.dropped, 'claim')} that the logs do not support."
    return [*blocks, Note(note)]


def _cited(claim: Claim) -> list[Span]:
    return [*with_code(claim.text), f" ({', '.join(claim.cites)})" if claim.cites else ""]


def _fix_blocks(triage: Triage, as_commands: bool) -> list[Block]:
    if not triage.actions:
        return []
    if as_commands:
        commands = (command_text(each.verb, triage.suspect or "", each.overrides) for each in triage.actions)
        return [Paragraph([Bold("Fix:"), " ", Code(f"gemma-sre {command}")]) for command in commands]
    buttons = [
        Button(action.label, "fix", f"{triage.id}:{number}", None if number else "primary")
        for number, action in enumerate(triage.actions)
    ]
    return [
        Buttons(buttons),
        Note("A fix shows its plan first. Nothing changes until an operator approves it."),
    ]


def _seen_before(past: PastIncident, service: str | None) -> Paragraph:
    line: list[Span] = [Bold("Seen before:"), " last at ", Time(utc_datetime(past.at))]
    line.append(f", on {past.service}." if past.service != service else ".")
    if past.fix:
        line += [" Fixed by " if past.verified else " Treated with ", Code(past.fix), "."]
    else:
        line.append(" No fix was recorded.")
    label = f"Incident {past.incident_id}"
    return Paragraph([*line, " ", Link(past.link, label) if past.link else label])


def _change_blocks(triage: Triage) -> list[Block]:
    changed: list[Block] = [
        Paragraph([Bold("Changed shortly before:")]),
        Bullets([_change(each) for each in triage.changes]),
    ]
    return [*(changed if triage.changes else []), *(Note(line) for line in triage.changes_missed)]


def _change(change: Change) -> list[Span]:
    source = Link(change.link, change.source) if change.link else change.source
    return [
        Bold(change.id),
        " ",
        Time(change.at),
        f" {change.what}",
        f", by {change.who}" if change.who else "",
        " · ",
        source,
        "" if change.related else " · not on this service",
    ]


def _closing_blocks(triage: Triage) -> list[Block]:
    buttons = [Button("Check again", "check-again", triage.id)] if triage.service else []
    if triage.evidence.findings or triage.recognised:
        buttons += [Button("Helpful", "helpful", triage.id), Button("Wrong", "wrong", triage.id)]
    counts = ", ".join(
        f"{feedback} by {count}" for feedback, count in sorted(Counter(triage.opinions.values()).items())
    )
    return [*([Buttons(buttons)] if buttons else []), *([Note(f"Marked {counts}.")] if counts else [])]


def with_incident(card: Card, incident: Incident | None) -> Card:
    """Adds how the incident stands now, which may overrule what the card found at the time."""
    if incident is None:
        return card
    footer: list[Span] = ["Incident ", Code(incident.id)]
    if incident.firings > 1:
        again = f", {counted(incident.reopenings, 'time')} after resolving" if incident.reopenings else ""
        footer += [
            f" · fired {incident.firings:,} times{again} · last at ",
            Time(utc_datetime(incident.fired_at)),
        ]
    if incident.resolved_at is None:
        return replace(card, blocks=[*card.blocks, Note(footer)])
    title = f"Resolved after {duration_of(incident)}: {incident.name}"
    return Card(title, [Note(["At the time: ", *spans(card.title)]), *card.blocks, Note(footer)], "good")


def duration_of(incident: Incident) -> str:
    return format_duration(max(0, (incident.resolved_at or incident.fired_at) - incident.opened_at))


def known_failure_blocks(known: FailureMatch | None) -> list[Block]:
    if known is None:
        return []
    cite = f" ({known.finding})" if known.finding else ""
    lead = Paragraph(
        [Bold(f"Known failure: {known.title.rstrip('.')}."), " ", *with_code(known.explanation), cite]
    )
    return [lead, Bullets([with_code(step) for step in known.steps], numbered=True)]
