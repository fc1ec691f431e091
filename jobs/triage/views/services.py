"""A triage across services: the one at fault, the way to the alerted one, and how the others looked."""

from collections.abc import Sequence

from infra.core.card import Bold, Code, Note, Paragraph, Span, Time
from infra.core.evidence import ChainLink, Dependency
from jobs.runtime.views.fitting import Fittable, shortened
from jobs.triage.record import Triage
from jobs.triage.views.blocks import NAME_CHARS

_LONGEST_CHAIN = 4


def at_fault(triage: Triage) -> list[Span]:
    """Empty unless other services were read. The owner is code, which pings nobody."""
    evidence = triage.evidence
    if not (evidence.cause_service and (evidence.dependencies or evidence.chain)):
        return []
    if triage.awaits_metrics and not evidence.chain:  # a dependency's metrics may yet name another
        return []
    name = shortened(evidence.cause_service, NAME_CHARS)
    # A dependency that was not seen may be the one at fault.
    unseen = any(each.state == "unreadable" for each in evidence.dependencies)
    return [Bold(f"At fault{', of those I could read' if unseen else ''}: {name}"), *owner(triage, " · ")]


def owner(triage: Triage, before: str = "") -> list[Span]:
    return [f"{before}Owner: ", Code(shortened(triage.owner, 24))] if triage.owner else []


def chain_blocks(chain: Sequence[ChainLink], *, whole: bool = False) -> list[Fittable]:
    """One row: postgres 11:22:44 → api +0.2 s → edge +0.3 s."""
    if len(chain) < 2:
        return []
    first, *rest = chain
    row: list[Span] = [first.service if whole else shortened(first.service, 24)]
    row += [" ", Time(first.at)] if first.at else []
    if len(chain) > _LONGEST_CHAIN and not whole:
        row.append(f" → {len(rest) - 2} more")
        rest = rest[-2:]
    for link in rest:
        row.append(f" → {link.service if whole else shortened(link.service, 24)}")
        if link.at and first.at:
            seconds = (link.at - first.at).total_seconds()
            row.append(f" {seconds:+.1f} s" if abs(seconds) < 10 else f" {seconds:+,.0f} s")
    return [Paragraph(row)]


def dependency_summary(triage: Triage) -> list[Fittable]:
    """Short however many there are, so that those that were not read are never cut off."""
    groups = _by_state(triage)
    room = 72 // max(len(groups), 1)
    parts = [f"{label}: {_some(names, room)}." for label, names in groups.items()]
    return [Note(" ".join(parts))] if parts else []


def dependency_blocks(triage: Triage) -> list[Fittable]:
    groups = [Note(f"{label}: {', '.join(names)}.") for label, names in _by_state(triage).items()]
    return [*groups, *dependency_notes(triage)]


def dependency_notes(triage: Triage) -> list[Fittable]:
    said = {"", *(source.note for source in triage.evidence.coverage.sources)}  # with what was read
    noted = (each for each in _judged(triage) if each.note not in said)
    return [
        Note(f"{each.service}: {each.note}")
        for each in sorted(noted, key=lambda each: each.state != "unreadable")
    ]


def _judged(triage: Triage) -> list[Dependency]:
    """One whose logs show nothing may yet be failing by its metrics."""
    pending = ("normal", "unknown") if triage.awaits_metrics else ()
    return [each for each in triage.evidence.dependencies if each.state not in pending]


def _by_state(triage: Triage) -> dict[str, list[str]]:
    evidence = triage.evidence
    labels = {
        "normal": "Looked normal",
        "unreadable": "Could not be read",
        "unknown": "Can't tell",
        "failing": "Also failing",
    }
    shown = {evidence.cause_service, *(link.service for link in evidence.chain)}
    groups = {
        label: [
            each.service
            for each in _judged(triage)
            if each.state == state and (state == "unreadable" or each.service not in shown)
        ]
        for state, label in labels.items()
    }
    return {label: names for label, names in groups.items() if names}


def _some(names: list[str], room: int) -> str:
    for shown in range(len(names), 0, -1):
        text = ", ".join(names[:shown]) + (f" and {len(names) - shown} more" if names[shown:] else "")
        if len(text) <= room:
            return text
    return f"{len(names)} services" if names[1:] else shortened(names[0], room)
