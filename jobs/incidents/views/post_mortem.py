"""An incident's record as Markdown, to start a post-mortem from."""

import re

from agents.metrics.units import describe_change
from infra.core.card import Card, Preformatted
from infra.core.times import utc_datetime
from jobs.runtime.views.text import counted
from jobs.triage.incident import Incident
from jobs.triage.record import Triage
from jobs.triage.views.incident import duration_of

_MARKUP = re.compile(r"([\\`*_\[\]<>|~#@$]|:(?=//))")


def post_mortem(incident: Incident, triage: Triage | None) -> str:
    sections = [
        f"# Incident {incident.id}: {_text(incident.name)}",
        _summary(incident),
        "## Timeline (UTC)",
        _timeline(incident, triage),
    ]
    if triage:
        sections += _explanation(triage) + _evidence(triage)
    return "\n\n".join([*sections, "## The alert", _fenced(incident.alert)]) + "\n"


def post_mortem_card(incident: Incident, markdown: str) -> Card:
    opening = markdown.partition("\n## Diagnosis")[0].partition("\n## Evidence")[0]
    return Card(f"Report on incident {incident.id}", [Preformatted(opening.strip())])


def _summary(incident: Incident) -> str:
    state = f"resolved after {duration_of(incident)}" if incident.state == "resolved" else incident.state
    fix = incident.fix
    rows = {
        "Service": _text(incident.service or "unknown"),
        "State": state,
        "Fired": counted(incident.firings, "time"),
        "Cause": _text(incident.cause),
        "Fix": f"{_text(fix.text)} ({'verified' if fix.verified else 'not verified'})" if fix else "",
        "Thread": f"<{incident.link}>" if incident.link else "",
    }
    return "\n".join(f"- **{name}:** {value}" for name, value in rows.items() if value)


def _timeline(incident: Incident, triage: Triage | None) -> str:
    rows = [
        (each.at, f"{each.actor.id} {each.text}" if each.actor else each.text) for each in incident.timeline
    ]
    if incident.firings > 1:
        rows.append((incident.fired_at, f"The last of {incident.firings:,} firings"))
    if triage:
        rows += [
            (
                each.at.timestamp(),
                f"Change {each.id}: {each.in_words(commits=5)}"
                + f", by {each.who}" * bool(each.who)
                + f" ({each.source})",
            )
            for each in triage.changes
        ]
        rows += [
            (each.first_seen.timestamp(), f"{each.id} first seen")
            for each in triage.evidence.findings
            if each.first_seen
        ]
        rows += [
            (each.at.timestamp(), f"{each.id}: {describe_change(each)}") for each in triage.evidence.metrics
        ]
        if onset := triage.evidence.onset:
            rows.append((onset.timestamp(), "The trouble began"))
    lines = [
        f"| {utc_datetime(at):%Y-%m-%d %H:%M:%S} | {_text(what.replace('`', ''))} |"
        for at, what in sorted(rows)
    ]
    return "\n".join(["| Time | What |", "|---|---|", *lines])


def _explanation(triage: Triage) -> list[str]:
    lines = []
    if known := triage.recognised:
        lines.append(f"Known failure: {_text(known.title)}. {_text(known.explanation)}")
    if (diagnosis := triage.diagnosis) and (
        claims := list(filter(None, (diagnosis.happening, diagnosis.cause, *diagnosis.steps)))
    ):
        bullets = "\n".join(f"- {_text(claim.text)} ({', '.join(claim.cites)})" for claim in claims)
        lines.append(f"Written by the model {_text(diagnosis.model)}:\n\n{bullets}")
    return ["## Diagnosis", *lines] if lines else []


def _evidence(triage: Triage) -> list[str]:
    parts = ["## Evidence"] if triage.evidence.findings else []
    for finding in triage.evidence.findings:
        parts += [
            f"**{finding.id}**: {_text(finding.why)} ({counted(finding.count, 'time')})",
            _fenced(finding.text),
        ]
    return parts + [
        _text(f"{each.name}: {each.note}") for each in triage.evidence.coverage.sources if each.note
    ]


def _text(text: str) -> str:
    """On one line, and unable to link, mention or end a table's cell."""
    return _MARKUP.sub(r"\\\1", " ".join(text.split()))


def _fenced(text: str) -> str:
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}\n{text}\n{fence}"
