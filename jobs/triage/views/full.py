"""A triage with nothing left out: for the shell, and behind the thread's buttons."""

from collections.abc import Sequence

from agents.parsing.structured import readable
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
    Preformatted,
)
from infra.core.evidence import Finding
from infra.core.times import utc_datetime
from infra.logsources.base import LogEvent
from jobs.deployments.views.settings import command_text
from jobs.runtime.views.evidence import coverage_blocks, finding_blocks
from jobs.triage.record import Triage
from jobs.triage.views import blocks, metrics, services


def shell_card(triage: Triage) -> Card:
    title, tone = blocks.headline(triage)
    commands = (command_text(each.verb, triage.suspect or "", each.overrides) for each in triage.actions)
    shown = [
        *_conclusions(triage),
        *(Paragraph([Bold("Fix:"), " ", Code(f"gemma-sre {command}")]) for command in commands),
    ]
    if triage.operation_id:  # its own message has the findings
        unknown = Paragraph("It is no failure that I know. The message above has what I found.")
        return Card(title, shown or [unknown], tone)
    return Card(title, [*shown, *finding_blocks(triage.evidence, roomy=True), *_background(triage)], tone)


def all_findings_card(triage: Triage) -> Card:
    evidence = triage.evidence
    shown = [*finding_blocks(evidence), *_conclusions(triage), *_background(triage)]
    if triage.service and evidence.findings:
        around = [
            Button(f"Lines around {each.id}", "more-lines", f"{triage.id}:{each.id}")
            for each in evidence.findings
        ]
        shown.append(Buttons(around))
    return Card(f"All findings for {triage.subject}", shown)


def lines_card(finding: Finding, service: str, lines: Sequence[LogEvent], failures: Sequence[str]) -> Card:
    notes = [Note(failure) for failure in failures]
    if not lines:
        gone = [] if failures else [Note("They may have been rotated away, or have expired.")]
        return Card(f"I could not read the lines around {finding.id} again.", [*notes, *gone], "warning")
    text = Preformatted("\n".join(map(_line, lines)))
    return Card(f"Lines around {finding.id}, in {service}", [text, *notes])


def _line(event: LogEvent) -> str:
    if not (parts := readable(event.text)):
        return event.text
    return (f"{utc_datetime(event.at):%H:%M:%S}Z " if event.at else "") + " · ".join(parts)


def _conclusions(triage: Triage) -> list[Block]:
    evidence = triage.evidence
    lead = services.at_fault(triage)
    shown: list[Block] = [Paragraph(lead)] if lead else []
    shown += [
        *services.chain_blocks(evidence.chain, whole=True),
        *services.dependency_blocks(triage),
        *metrics.leading_metric_blocks(triage),
        *blocks.known_failure_blocks(triage.recognised),
    ]
    if diagnosis := triage.diagnosis:
        shown.append(blocks.model_cause(diagnosis, evidence, room=None))
        if diagnosis.happening:
            shown.append(Paragraph([Bold("What is happening:"), " ", *blocks.cited(diagnosis.happening)]))
        if diagnosis.steps:
            steps = Bullets([blocks.cited(step) for step in diagnosis.steps], numbered=True)
            shown += [Paragraph([Bold("What to do:")]), steps]
    return [
        *shown,
        *blocks.model_note(triage),
        *blocks.affected_blocks(evidence),
        *blocks.seen_before(triage),
    ]


def _background(triage: Triage) -> list[Block]:
    shown: list[Block] = [
        *blocks.change_blocks(triage.changes, triage),
        *(Note(line) for line in triage.changes_missed),
        *metrics.metric_blocks(triage),
        *metrics.metric_notes(triage),
        *coverage_blocks(triage.evidence),
        *(Note(line) for line in triage.notes),
    ]
    if triage.suggestion:
        shown += [Paragraph("To always read them together, configure:"), Preformatted(triage.suggestion)]
    if not services.at_fault(triage) and triage.owner:
        shown.append(Note(services.owner(triage)))
    return [*shown, Note([Link(triage.runbook, "Runbook")])] if triage.runbook else shown
