"""A triage for someone on a phone at 3 a.m.: the state, the cause, who is affected, what changed, what to do.

Each part is a `Portion`, with the least, the usual and the most characters that it may have. The least of
all of them fit together. What is cut is behind the buttons.
"""

from collections import Counter

from infra.core.card import (
    Bold,
    Bullets,
    Button,
    Buttons,
    Card,
    Link,
    Note,
    Paragraph,
    Preformatted,
    Span,
    spans,
)
from infra.core.evidence import Evidence
from jobs.runtime.views.evidence import (
    brief,
    details,
    extent,
    kind_of,
    one_line,
    shortfall_blocks,
    sparkline_blocks,
)
from jobs.runtime.views.fitting import Fittable, Portion, clipped_line, fit, length, line_length, shortened
from jobs.runtime.views.text import with_code
from jobs.triage.incident import Incident
from jobs.triage.record import Triage
from jobs.triage.views import blocks, metrics, services
from jobs.triage.views.incident import (
    footer,
    incident_buttons,
    people_blocks,
    resolved_title,
    resolved_tone,
    retriaged_title,
)

MAX_CHARS = 1499  # with the title and the buttons
CAUSE_CHARS = 499  # the cause is within so many

_TITLE_CHARS = 120
_DIAGNOSIS_OPENING = 70  # of the model's cause, which is within CAUSE_CHARS too
_MOST_FIXES = 3


def triage_card(triage: Triage, incident: Incident | None = None) -> Card:
    title, tone = blocks.headline(triage)
    earlier: list[Fittable] = []
    if incident and incident.resolved_at is not None:
        earlier = [Note(["At the time: ", *title])]
        title, tone = list(spans(resolved_title(incident))), resolved_tone(incident)
    elif incident and incident.retriage and incident.triage_id != triage.id:
        earlier = [Note(["At the time: ", *title])]
        title, tone = retriaged_title(incident.retriage), "plain"
    elif triage.earlier_cause and triage.evidence.state == "failing":
        earlier = [Paragraph([Bold("Different cause this time."), f" Before: {triage.earlier_cause}"])]
    title = clipped_line(title, _TITLE_CHARS)
    used = line_length(title) + len("⚠️ ")
    room = CAUSE_CHARS - used - (_DIAGNOSIS_OPENING if triage.diagnosis else 0)
    least = 40 if triage.earlier_cause else 0
    cause = fit([Portion(earlier, least, least, 110), *_cause(triage)], room)
    ending = [*_buttons(triage, incident), *fit([Portion(footer(incident), 90, 90, 90)], 90)]
    rest = [*_explanation(triage), *_circumstances(triage), *_advice(triage, incident), *_small_print(triage)]
    shown = [*cause, *fit(rest, MAX_CHARS - used - length(cause) - length(ending)), *ending]
    return Card(title[0] if earlier and len(title) == 1 and isinstance(title[0], str) else title, shown, tone)


def _cause(triage: Triage) -> list[Portion]:
    evidence, known = triage.evidence, triage.recognised
    lead = services.at_fault(triage)
    portions = [
        Portion([Paragraph(lead)] if lead else [], 70, 120, 140),
        Portion([Paragraph([blocks.known_failure_title(known)])] if known else [], 50, 100, 100),
    ]
    if triage.operation_id:  # its own message has the findings
        unknown = Paragraph("It is no failure that I know. The message above has what I found.")
        return [*portions, Portion([] if known else [unknown], 80, 80, 80)]
    portions.append(Portion(metrics.leading_metric_blocks(triage), 110, 190, 220))
    if not evidence.findings:
        return portions
    first = evidence.findings[0]
    label = Paragraph([Bold(f"{kind_of(first, evidence)} ({first.id}):")])
    return [
        *portions,
        Portion([label, Preformatted(brief(first))], 240, 320, 420),
        Portion([Note(details(first, evidence))], 0, 160, 160),
    ]


def _explanation(triage: Triage) -> list[Portion]:
    evidence, known, diagnosis = triage.evidence, triage.recognised, triage.diagnosis
    return [
        Portion([blocks.model_cause(diagnosis, evidence)] if diagnosis else [], 70, 220, 320),
        Portion([] if _model_failed(triage) else blocks.model_note(triage), 60, 110, 260),
        Portion([Paragraph(blocks.explanation(known))] if known else [], 0, 160, 320),
        Portion(services.chain_blocks(evidence.chain), 60, 110, 170),
        Portion(services.dependency_summary(triage), 145, 145, 145),
        Portion([] if triage.operation_id else _next_finding(evidence), 0, 0, 240),
    ]


def _model_failed(triage: Triage) -> bool:
    """If so that is small print, and does not stand between the cause and who is affected."""
    return bool(triage.no_diagnosis) and not (triage.is_reading or triage.shared or triage.diagnosis)


def _next_finding(evidence: Evidence) -> list[Fittable]:
    if len(evidence.findings) < 2:
        return []
    first, finding = evidence.findings[:2]
    whose = f" in {shortened(finding.service, 24)}" if finding.service != first.service else ""
    times = "once" if finding.count == 1 else f"{finding.count:,} times"
    line = shortened(one_line(finding), 150)
    return [Note([Bold(finding.id), f"{whose}, {times}: {line}"])]


def _circumstances(triage: Triage) -> list[Portion]:
    if triage.operation_id:
        return []
    return [
        Portion(blocks.affected_blocks(triage.evidence), 80, 130, 250),
        Portion(blocks.change_blocks(blocks.leading_changes(triage), triage, brief=True), 70, 175, 330),
        Portion(metrics.metric_blocks(triage), 35, 190, 300),
    ]


def _advice(triage: Triage, incident: Incident | None) -> list[Portion]:
    steps: list[list[Span]] = (
        [with_code(step) for step in triage.recognised.steps] if triage.recognised else []
    )
    steps += [blocks.cited(step) for step in triage.diagnosis.steps] if triage.diagnosis else []
    to_do: list[Fittable] = [Paragraph([Bold("What to do:")]), Bullets(steps, numbered=True)]
    is_over = incident and incident.resolved_at is not None
    suggestion: list[Fittable] = [
        Note("To always read them together, configure:"),
        Preformatted(triage.suggestion),
    ]
    return [
        Portion(blocks.seen_before(triage), 45, 200, 400),
        Portion(to_do if steps and not is_over else [], 55, 200, 450),
        Portion(people_blocks(incident, triage.cause_pattern), 50, 160, 300),
        Portion(_links(triage), 10, 45, 45),
        Portion(suggestion if 0 < len(triage.suggestion) < 150 else [], 0, 0, 200),
    ]


def _links(triage: Triage) -> list[Fittable]:
    owner = [] if services.at_fault(triage) else services.owner(triage, " · " if triage.runbook else "")
    line: list[Span] = [Link(triage.runbook, "Runbook"), *owner] if triage.runbook else owner
    return [Note(line)] if line else []


def _small_print(triage: Triage) -> list[Portion]:
    evidence = triage.evidence
    counts = ", ".join(
        f"{word} by {count}" for word, count in sorted(Counter(triage.opinions.values()).items())
    )
    marked = Portion([Note(f"Marked {counts}.")] if counts else [], 0, 50, 50)
    no_diagnosis = Portion(blocks.model_note(triage) if _model_failed(triage) else [], 60, 110, 260)
    if triage.operation_id:
        return [no_diagnosis, marked]
    chronic = evidence.chronic if evidence.state != "failing" else ""
    return [
        no_diagnosis,
        Portion(extent(evidence, named=False), 30, 50, 110),
        Portion(shortfall_blocks(evidence), 0, 120, 240 if evidence.coverage.lines else MAX_CHARS),
        Portion(services.dependency_notes(triage)[:1], 0, 0, 160),
        Portion(metrics.metric_notes(triage), 0, 160, 400),
        Portion([Note(line) for line in triage.notes], 0, 120, 300),
        Portion([Note(line) for line in triage.changes_missed], 0, 100, 200),
        Portion([Note(f"Put aside as chronic: {chronic}")] if chronic else [], 0, 0, 220),
        Portion(sparkline_blocks(evidence), 0, 0, 60),
        marked,
    ]


def _buttons(triage: Triage, incident: Incident | None) -> list[Fittable]:
    """Labels are short and few, so these are never cut."""
    evidence = triage.evidence
    fixes = [
        Button(action.label, "fix", f"{triage.id}:{number}", None if number else "primary")
        for number, action in enumerate(triage.actions[:_MOST_FIXES])
    ]
    acting, reading = incident_buttons(incident), []
    if triage.service:
        acting.append(Button("Check again", "check-again", triage.id))
    if triage.service and evidence.findings and not triage.operation_id:
        reading.append(Button("More lines", "more-lines", triage.id))
    if evidence.coverage.lines or evidence.dependencies or evidence.metrics or triage.recognised:
        reading.append(Button("All findings", "all-findings", triage.id))
    reading += [] if triage.operation_id else metrics.chart_buttons(triage)
    if triage.began_before_window:
        reading.append(Button("Look further back", "look-back", triage.id))
    if evidence.has_something_to_explain or triage.recognised:
        reading += [Button("Helpful", "helpful", triage.id), Button("Wrong", "wrong", triage.id)]
    fixing: list[Fittable] = [Buttons(fixes), Note("A fix waits for an operator's approval.")]
    return [*(fixing if fixes else []), *(Buttons(row) for row in (acting, reading) if row)]
