"""The list of services: a line for each, so that forty fit in one message."""

from typing import NamedTuple

from infra.core.card import Block, Bold, Bullets, Card, Code, Link, Note, Paragraph, Preformatted, Span
from infra.core.records import Json
from infra.core.times import format_duration, iso_time
from jobs.runtime.views.text import counted
from jobs.triage.incident import Incident

_MOST_SHOWN = 50
_MOST_IN_FULL = 10  # past this, addresses are cut and incidents not linked, or Slack would cut the list
_SHORT_ADDRESS = 48


class ServiceRow(NamedTuple):
    name: str
    sources: list[str]
    depends_on: list[str]
    owner: str | None
    last_incident: Incident | None  # its own, or one that it caused
    metrics: list[str]  # their names

    def document(self) -> Json:
        last = self.last_incident
        return self._asdict() | {
            "last_incident": last
            and last.model_dump(include={"id", "name", "service", "cause_service", "link"})
            | {"state": last.state, "opened_at": iso_time(last.opened_at)}
        }


def services_card(rows: list[ServiceRow], text: str, now: float) -> Card:
    if not rows and not text:
        example = Preformatted('[services.checkout]\nlogs = ["cloudwatch:/ecs/checkout"]')
        return Card("No service is configured.", [Paragraph("Add one to gemma-sre.toml like this:"), example])
    in_full = len(rows) <= _MOST_IN_FULL
    lines = [_line(row, now, in_full) for row in rows[:_MOST_SHOWN]]
    blocks: list[Block] = [Bullets(lines)] if lines else []
    if not in_full:
        cut = f"These are the first {_MOST_SHOWN}. " if len(rows) > _MOST_SHOWN else ""
        blocks.append(Note([f"{cut}To see one in full: ", Code(f"services {rows[-1].name}")]))
    title = counted(len(rows), "service") if rows else "No service"
    return Card(title + (f" with {text!r} in its name" if text else ""), blocks)


def _line(row: ServiceRow, now: float, in_full: bool) -> list[Span]:
    line: list[Span] = [Bold(row.name), *_sources(row.sources, in_full)]
    if row.metrics:
        line.append(
            f" · metrics {', '.join(row.metrics)}" if in_full else f" · {counted(len(row.metrics), 'metric')}"
        )
    if row.depends_on:
        line.append(f" · depends on {', '.join(row.depends_on)}")
    if row.owner:
        line += [" · owner ", Code(row.owner)]
    if last := row.last_incident:
        name = Link(last.link, last.id) if last.link and in_full else Code(last.id)
        state = ", still open" if last.state == "open" else ""
        line += [" · incident ", name, f" {format_duration(max(0, now - last.opened_at))} ago{state}"]
    return line


def _sources(sources: list[str], in_full: bool) -> list[Span]:
    if not sources:
        return [" no logs"]
    if in_full:
        return [span for source in sources for span in (" ", Code(source))]
    first, more = sources[0], f" and {len(sources) - 1} more" if sources[1:] else ""
    half = _SHORT_ADDRESS // 2
    return [" ", Code(first if len(first) <= _SHORT_ADDRESS else f"{first[:half]}…{first[-half:]}"), more]
