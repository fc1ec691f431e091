"""What the model may look up while it answers a question. All of it is read-only."""

import re
from dataclasses import dataclass
from functools import partial

from agents.health.server_metrics import digest
from agents.llm.answers import Lookup
from agents.sampling.collect import collect_evidence
from agents.sampling.lookups import around
from infra.core.card import (
    Bold,
    Bullets,
    Code,
    Facts,
    Line,
    Link,
    Note,
    Paragraph,
    Person,
    Preformatted,
    Span,
    Table,
    Time,
    spans,
)
from infra.core.errors import UsageError
from infra.core.records import DAY, HOUR
from infra.core.times import format_duration, parse_duration, utc_datetime
from infra.logsources.base import Window
from jobs.deployments.commands import read_metrics
from jobs.deployments.inventory import all_deployments, find_deployment
from jobs.deployments.status import statuses
from jobs.incidents.reports import search_incidents
from jobs.operations.views.operations import pending_changes
from jobs.questions.check import CheckArgs, check
from jobs.questions.direct import what_changed, who_is_affected
from jobs.questions.grep import GREP, grep_logs
from jobs.questions.scope import named_subject, window_of
from jobs.runtime.command import Result
from jobs.runtime.context import Context
from jobs.runtime.grammar import validate
from jobs.triage.record import Triage

_MAX_LINES = 20
_MAX_INCIDENTS = 5
_DEFAULT_WIDER_SECONDS = 6 * HOUR
_SEARCH = (
    "find and count the log lines that hold some exact text; the argument is that text, "
    "and may end in --in all for every service, or --by FIELD"
)


def lookups_for(ctx: Context, topic: Triage | None, other: str | None) -> list[Lookup]:
    """They are about the `other` service that the question names, or else the thread's."""
    service = other or (topic.service if topic else None)
    return [*(_Logs(ctx, service, topic).lookups() if service else []), *_record_lookups(ctx)]


@dataclass(frozen=True)
class _Logs:
    """Most are what a person could ask for, in the same words."""

    ctx: Context
    service: str
    topic: Triage | None

    def lookups(self) -> list[Lookup]:
        near = "read the lines around a finding; the argument is its id, such as E1"
        has_findings = self.topic and self.topic.service and self.topic.evidence.findings
        return [
            Lookup("search", _SEARCH, self.search),
            *([Lookup("around", near, self.around)] if has_findings else []),
            Lookup(
                "wider",
                "triage a longer stretch of the logs; the argument is its length, such as 6h",
                self.wider,
            ),
            Lookup("triage", "what is wrong in another service; the argument is its name", self.triage),
            Lookup(
                "check", "whether it is still happening, and the last error's time; no argument", self.check
            ),
            Lookup(
                "affected",
                "errors for each value of a field; the argument is customer, pod or route",
                self.affected,
            ),
            Lookup("changes", "list recent deploys and configuration changes; no argument", self.changes),
        ]

    def search(self, argument: str) -> str:
        text, *options = re.split(r" --(in|by)[ =]", argument)
        given = {"in": self.service, **dict(zip(options[::2], map(str.strip, options[1::2]), strict=True))}
        if not (text := text.strip("\"'` ")):
            raise UsageError("search needs some text to look for.")
        return _in_words(grep_logs(self.ctx, validate(GREP, {"text": text, **given})))

    def around(self, finding_id: str) -> str:
        assert self.topic
        findings = {finding.id: finding for finding in self.topic.evidence.findings}
        if (finding := findings.get(finding_id.strip().upper())) is None:
            raise UsageError(f"I cannot read around {finding_id}.", f"Choose from {', '.join(findings)}.")
        sources = named_subject(self.ctx, finding.service or self.topic.subject).sources
        found = around(sources, finding, _MAX_LINES)
        lines = [f"[{utc_datetime(at):%H:%M:%S}] {text}" if at else text for at, text, *_ in found.lines]
        return "\n".join([*lines, *found.failures]) or "Those lines are gone."

    def wider(self, length: str) -> str:
        try:
            seconds = min(parse_duration(length), DAY)
        except ValueError:
            seconds = _DEFAULT_WIDER_SECONDS
        end = window_of(self.ctx).end
        return self._triage(self.service, Window(end - seconds, end))

    def triage(self, service: str) -> str:
        return self._triage(service.strip() or self.service, window_of(self.ctx))

    def check(self, _: str) -> str:
        return _in_words(check(self.ctx, CheckArgs(service=self.service), record=False))

    def affected(self, field: str) -> str:
        return _in_words(who_is_affected(self.ctx, self.service, self._own_triage, field.strip().lower()))

    def changes(self, _: str) -> str:
        return _in_words(what_changed(self.ctx, self.service, self._own_triage))

    @property
    def _own_triage(self) -> Triage | None:
        return self.topic if self.topic and self.topic.service == self.service else None

    def _triage(self, service: str, window: Window) -> str:
        found = collect_evidence(named_subject(self.ctx, service).sources, window=window)
        extent = f"{format_duration(window.end - window.start)} ({found.coverage.lines} lines read)"
        lines = [f"Over {extent} the log of {service} is {found.state}."]
        for finding in found.findings:
            first = f", first at {finding.first_seen:%Y-%m-%d %H:%M:%S} UTC" if finding.first_seen else ""
            lines.append(f"{finding.headline} ({finding.count} times{first}; {finding.why})")
        return "\n".join([*lines, *(source.note for source in found.coverage.sources if source.note)])


def _in_words(result: Result) -> str:
    """A card, for the model."""
    assert result.card
    lines: list[Line] = [result.card.title]
    for block in result.card.blocks:
        match block:
            case Paragraph(line) | Note(line):
                lines.append(line)
            case Bullets(items):
                lines += items
            case Facts(rows):
                lines += [[f"{name}: ", *spans(value)] for name, value in rows]
            case Preformatted(text):
                lines.append(text)
            case Table(header, table_rows):
                lines += [" | ".join(row) for row in (header, *table_rows)]
    return "\n".join("".join(map(_span_in_words, spans(line))) for line in lines)


def _span_in_words(span: Span) -> str:
    match span:
        case Bold(text) | Code(text) | Link(_, text) | Person(text):
            return text
        case Time(at):
            return f"{at:%Y-%m-%d %H:%M:%S} UTC"
    return span


def _record_lookups(ctx: Context) -> list[Lookup]:
    past = "search past incidents and their fixes; the argument is a word or two, or empty for the latest"
    lookups = [Lookup("incidents", past, partial(_incidents, ctx))]
    if names := ", ".join(all_deployments(ctx)):
        lookups += [
            Lookup(
                "status",
                f"whether our model servers ({names}) are running; no argument",
                partial(_status, ctx),
            ),
            Lookup(
                "metrics",
                "a model server's load and latency; the argument is its name",
                partial(_metrics, ctx),
            ),
        ]
    return lookups


def _incidents(ctx: Context, text: str) -> str:
    lines = [
        f"{utc_datetime(each.opened_at):%Y-%m-%d %H:%M} UTC, {each.service or 'unknown service'}: "
        f"{each.name} ({each.state}). Cause: {each.cause or 'unknown'}. "
        f"Fix: {each.remedy or 'none recorded'}."
        for each in search_incidents(ctx, text)[:_MAX_INCIDENTS]
    ]
    return "\n".join(lines) or "No incident matches."


def _status(ctx: Context, _: str) -> str:
    shown = {"state", "detail", "model", "hardware", "instances", "revision", "since"}
    return "\n".join(
        f"{each.deployment.name} on {each.deployment.platform}: "
        + (
            each.observed.model_dump_json(include=shown, exclude_defaults=True)
            if each.observed
            else each.problem
        )
        for each in statuses(ctx, list(all_deployments(ctx).values()), pending_changes)
    )


def _metrics(ctx: Context, name: str) -> str:
    deployment = find_deployment(ctx, name.strip() or None)
    return digest(read_metrics(ctx, deployment)).model_dump_json(exclude_none=True)
