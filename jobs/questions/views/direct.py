"""What changed, who is affected, and whether it has happened before."""

from collections.abc import Sequence
from datetime import datetime

from agents.sampling.breakdown import LINES_READ, Breakdown
from infra.changes.base import Change
from infra.core.card import (
    Block,
    Bold,
    Bullets,
    Card,
    Code,
    Link,
    Note,
    Paragraph,
    Preformatted,
    Span,
    Table,
    Time,
)
from infra.core.suggest import listed
from infra.core.times import format_duration, utc_datetime
from infra.logsources.base import Window
from jobs.incidents.views.incidents import incident_row
from jobs.runtime.views.evidence import brief, details, is_error
from jobs.runtime.views.fitting import shortened
from jobs.runtime.views.text import counted
from jobs.triage.incident import Incident
from jobs.triage.record import Triage
from jobs.triage.views.blocks import affected_blocks

_MOST_INCIDENTS = 5
_VALUE_CHARS = 60


def changes_card(
    services: Sequence[str], changes: Sequence[Change], missed: Sequence[str], triage: Triage | None
) -> Card:
    evidence = triage.evidence if triage else None
    blocks: list[Block] = []
    if changes:
        blocks.append(Bullets([_change(each, evidence.onset if evidence else None) for each in changes]))
    # A reload or a new version is often recorded nowhere but in the log.
    findings = evidence.findings if evidence else []
    logged = [each for each in findings if each.role == "cause" and not is_error(each)][:2]
    for finding in logged if evidence else ():
        assert evidence
        blocks += [
            Paragraph([Bold(f"In the log ({finding.id}):"), " ", *details(finding, evidence)]),
            Preformatted(brief(finding)),
        ]
    blocks += [Note(each) for each in missed]
    where = " and ".join(services)
    if changes:
        return Card(f"{counted(len(changes), 'recent change')} around {where}", blocks)
    if services:
        blocks.append(Note("I see only what a cloud, a cluster, a `repo` or a change channel has recorded."))
    if logged:
        return Card("I found no deploy, but the log shows something just before the trouble.", blocks)
    title = f"I found no change to {where} in the last 24 hours." if services else "That log shows no change."
    return Card(title, blocks, "warning" if missed else "plain")


def _change(change: Change, onset: datetime | None) -> list[Span]:
    line: list[Span] = [
        Time(change.at),
        f" {change.in_words(commits=3)}",
        f", by {change.who}" if change.who else "",
    ]
    if onset:
        lead = (onset - change.at).total_seconds()
        line.append(f" · {format_duration(abs(lead))} {'before' if lead >= 0 else 'after'} it began")
    line += ["" if change.related else " · not on this service", " · "]
    return [*line, Link(change.link, change.source) if change.link else change.source]


def affected_card(
    service: str | None, field: str, counts: Breakdown | None, triage: Triage | None, window: Window
) -> Card:
    stand_out: list[Block] = [*affected_blocks(triage.evidence)] if triage else []
    if counts is None:
        return Card("These stand out." if stand_out else "No field sets the errors apart.", stand_out)
    since: list[Span] = [Time(utc_datetime(window.start))]
    extent = (
        f"From a sample: the newest {LINES_READ:,} lines since " if counts.is_sample else "All lines since "
    )
    notes: list[Block] = [Note(each) for each in counts.failures] or [Note([extent, *since, "."])]
    if not counts.errors:
        why = "I could not read" if counts.failures else "I found no error lines in"
        return Card(f"I can't tell. {why} the logs of {service}.", [*stand_out, *notes], "warning")
    if counts.name is None:
        has = f"They have {listed(counts.other_fields)}." if counts.other_fields else "They have no fields."
        title = f"I can't tell. The errors of {service} name no {field or 'customer'}."
        return Card(title, [*stand_out, Paragraph(has), *notes], "warning")
    rows = [
        (
            shortened(each.value, _VALUE_CHARS),
            f"{each.errors:,} ({each.errors / counts.errors_with_field:.0%})",
            f"{each.lines / counts.lines_with_field:.0%}",
        )
        for each in counts.values
    ]
    if without := counts.errors - counts.errors_with_field:
        notes.insert(0, Note(f"{counted(without, 'other error line')} had no {counts.name}."))
    top = counts.values[0]
    title_line: list[Span] = [
        Code(f"{counts.name}={shortened(top.value, _VALUE_CHARS)}"),
        f" has {top.errors / counts.errors_with_field:.0%} of the errors, and {rows[0][2]} of the traffic",
    ]
    if counts.distinct > 1:
        title_line.append(f". {counted(counts.distinct - 1, 'other')} failed too")
    if top.lines == counts.lines_with_field:  # such as the address of a proxy
        title_line = ["I can't tell. All of the traffic has ", title_line[0]]
        return Card(title_line, [*stand_out, *notes[-1:]], "warning")
    others = (
        [] if triage and all(each.field == counts.name for each in triage.evidence.affected) else stand_out
    )
    return Card(title_line, [Table((counts.name, "errors", "traffic"), rows), *others, *notes])


def history_card(
    service: str | None, same: Sequence[Incident], others: Sequence[Incident], kept: float, *, has_cause: bool
) -> Card:
    blocks: list[Block] = [Bullets([incident_row(each) for each in same[:_MOST_INCIDENTS]])] if same else []
    if others:
        blocks += [Paragraph(f"Other incidents of {service}:")] if has_cause else []
        blocks.append(Bullets([incident_row(each) for each in others[:_MOST_INCIDENTS]]))
    blocks.append(Note(f"I know only of the alerts that I handled in the last {format_duration(kept)}."))
    if same:
        return Card(f"Yes. I have seen this cause {counted(len(same), 'time')} before.", blocks)
    if has_cause:
        return Card("I have not seen this cause before.", blocks)
    return Card(f"{counted(len(others), 'earlier incident')} of {service or 'this log'}", blocks)
