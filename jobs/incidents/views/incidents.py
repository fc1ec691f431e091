"""Incidents, where there is no triage to show, and in lists."""

import re
from collections.abc import Mapping

from infra.core.card import (
    Block,
    Bullets,
    Card,
    Code,
    Link,
    Note,
    Paragraph,
    Preformatted,
    Span,
    Time,
)
from infra.core.times import utc_datetime
from jobs.runtime.views.text import counted, with_code
from jobs.triage.history import cause_of
from jobs.triage.incident import Incident
from jobs.triage.record import Triage
from jobs.triage.views.blocks import known_failure_blocks
from jobs.triage.views.incident import duration_of, people_blocks, with_incident

_FOR_NOW = "This post names no service that I know. Mention me here with `logs SERVICE`."
_GROUP_ADVICE = (
    "For next time, add `service` to the route's `group_by` in Alertmanager or Grafana, or use the template "
    "in docs/alertmanager.yml, which lists each alert's labels. The service also needs a `[services]` table."
)
_LABEL_ADVICE = (
    "For next time, have the sender add a line such as `service: checkout`. If the post has a word that only "
    "one service's alerts have, you can list that under the service's `match` instead."
)


def unmapped_card(incident: Incident) -> Card:
    blocks: list[Block] = [*known_failure_blocks(incident.recognised)]
    if incident.unmapped:
        blocks.append(Paragraph(with_code(incident.unmapped)))
    if label := incident.service or incident.labelled:
        name = re.sub(r"[^\w-]+", "-", label, flags=re.ASCII)[:60]
        title = f"I do not know where {name} keeps its logs."
        blocks += [
            Paragraph("To map this alert to a service, add this to gemma-sre.toml and restart me:"),
            Preformatted(f'[services.{name}]\nlogs = ["cloudwatch:/your/log-group"]'),
        ]
    else:
        title = "I cannot tell whose logs to read."
        advice = _GROUP_ADVICE if incident.alert.upper().startswith("[FIRING") else _LABEL_ADVICE
        blocks += [Paragraph(with_code(_FOR_NOW)), Note(with_code(advice))]
    return with_incident(Card(title, blocks, "warning"), incident)


def shared_card(incident: Incident, sibling: Incident | None) -> Card:
    blocks: list[Block] = (
        [Paragraph(["The analysis is in the thread of ", _named(sibling), "."])] if sibling else []
    )
    title = (
        f"{incident.service} already has an incident from these minutes, so this alert shares its analysis."
    )
    return with_incident(Card(title, blocks), incident)


def reminder_card(incident: Incident) -> Card:
    title: list[Span] = [f"Fired {incident.firings:,} times since ", Time(utc_datetime(incident.opened_at))]
    return Card(
        title, [Paragraph(["It is still the incident in the thread of ", _named(incident), "."])], "warning"
    )


def same_cause_card(incident: Incident, triage: Triage) -> Card:
    link = incident.retriage.link if incident.retriage else incident.link
    where: list[Span] = [
        "The analysis is in ",
        Link(link, "the earlier thread") if link else "the earlier thread",
        ".",
    ]
    if triage.evidence.state == "failing" and (cause := cause_of(triage)):
        title, first = "Fired again, with the same cause.", [Preformatted(cause)]
    else:
        title, first = "Fired again. The logs still do not show why.", []
    return Card(title, [*first, *people_blocks(incident, triage.cause_pattern), Paragraph(where)], "warning")


def own_alert_card(name: str, detail: str) -> Card:
    return Card(name, [Paragraph(with_code(detail))] if detail else [], "bad")


def incidents_card(shown: list[Incident], total: int, text: str, mutes: Mapping[str, float]) -> Card:
    blocks: list[Block] = [Bullets([incident_row(each) for each in shown])] if shown else []
    if total > len(shown):
        blocks.append(Note(f"These are the latest {len(shown)}. Add words to narrow the list."))
    for target, until in mutes.items():
        blocks.append(
            Note([f"Muted: {'every alert' if target == '*' else target}, until ", Time(utc_datetime(until))])
        )
    return Card(
        f"{counted(total, 'incident') if total else 'No incident'}{f' with {text!r}' if text else ''}", blocks
    )


def muted_card(target: str, until: float, *, by_name: bool) -> Card:
    note = Note(
        ["Your monitoring still posts and pages; I just do not reply. To end it sooner: ", Code("mute off")]
    )
    how = [Paragraph("That is no service, so it covers the alerts that have it in their name.")] * by_name
    return Card([f"Muted {target} until ", Time(utc_datetime(until))], [*how, note])


def unmuted_card(target: str) -> Card:
    return Card(f"Unmuted {target}.")


def incident_row(incident: Incident) -> list[Span]:
    state = f"resolved after {duration_of(incident)}" if incident.state == "resolved" else incident.state
    row: list[Span] = [
        Code(incident.id),
        " ",
        _named(incident),
        f" · {incident.service or 'no known service'} · ",
    ]
    if incident.cause_service not in (None, incident.service):
        row.append(f"{incident.cause_service} at fault · ")
    row += [Time(utc_datetime(incident.opened_at)), f" · {state}"]
    row += [f" · fired {incident.firings:,} times"] if incident.firings > 1 else []
    row += [f" · {incident.noted.note}"] if incident.noted else []
    return row + ([" · fix: ", Code(incident.fix.text)] if incident.fix else [])


def _named(incident: Incident) -> Span:
    return Link(incident.link, incident.name) if incident.link else incident.name
