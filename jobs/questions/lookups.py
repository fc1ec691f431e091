"""What the model may look up while it answers a question. All of it is read-only."""

import time
from dataclasses import dataclass
from functools import partial

from agents.health.server_metrics import digest
from agents.llm.answers import Lookup
from agents.sampling import lookups as log_lookups
from agents.sampling.collect import collect_evidence
from infra.core.errors import UsageError
from infra.core.records import DAY, HOUR
from infra.core.times import format_duration, parse_duration, utc_datetime
from infra.logsources.base import LogSource, Window
from jobs.deployments.commands import read_metrics
from jobs.deployments.inventory import all_deployments, find_deployment
from jobs.deployments.status import statuses
from jobs.incidents.reports import search_incidents
from jobs.operations.views.operations import pending_changes
from jobs.runtime.context import Context
from jobs.triage.changes import changes_in
from jobs.triage.record import Triage
from jobs.triage.subjects import log_refs, service_named_in, service_subject, subject_of

_MAX_LINES = 20
_MAX_INCIDENTS = 5
_DEFAULT_WIDER_SECONDS = 6 * HOUR


def lookups_for(ctx: Context, topic: Triage | None, question: str) -> list[Lookup]:
    """They are about the thread's service, or else one that the question names."""
    service = (topic.service if topic else None) or service_named_in(ctx, question)
    return [*(_log_lookups(ctx, topic, service) if service else []), *_record_lookups(ctx)]


def _log_lookups(ctx: Context, topic: Triage | None, service: str) -> list[Lookup]:
    own = topic if topic and topic.service == service else None
    now = time.time()
    window = own.window if own and own.window else Window(now - HOUR, now)
    if now - window.end < HOUR:
        window = Window(window.start, now)  # the incident may have moved on since its triage
    logs = _Logs(ctx, service, window, own)
    around = Lookup(
        "around", "read the lines around a finding; the argument is its id, such as E1", logs.around
    )
    return [
        Lookup("search", "find log lines that hold some exact text; the argument is that text", logs.search),
        *([around] if own and own.evidence.findings else []),
        Lookup(
            "wider", "triage a longer stretch of the logs; the argument is its length, such as 6h", logs.wider
        ),
        Lookup("changes", "list recent deploys and configuration changes; no argument", logs.changes),
    ]


@dataclass(frozen=True)
class _Logs:
    ctx: Context
    service: str
    window: Window
    triage: Triage | None

    def search(self, text: str) -> str:
        if not (text := text.strip("\"'` ")):
            raise UsageError("search needs some text to look for.")
        return _lines(log_lookups.search(self._sources(), self.window, text, _MAX_LINES))

    def around(self, finding_id: str) -> str:
        findings = {finding.id: finding for finding in (self.triage.evidence.findings if self.triage else ())}
        if (finding := findings.get(finding_id.strip().upper())) is None:
            raise UsageError(f"There is no finding {finding_id}.", f"Choose from {', '.join(findings)}.")
        return _lines(log_lookups.around(self._sources(), finding, _MAX_LINES))

    def wider(self, length: str) -> str:
        try:
            seconds = min(parse_duration(length), DAY)
        except ValueError:
            seconds = _DEFAULT_WIDER_SECONDS
        found = collect_evidence(self._sources(), window=Window(self.window.end - seconds, self.window.end))
        lines = [
            f"Over {format_duration(seconds)} ({found.coverage.lines} lines read) the log is {found.state}."
        ]
        for finding in found.findings:
            first = f", first at {finding.first_seen:%Y-%m-%d %H:%M:%S} UTC" if finding.first_seen else ""
            lines.append(f"{finding.headline} ({finding.count} times{first}; {finding.why})")
        return "\n".join([*lines, *(source.note for source in found.coverage.sources if source.note)])

    def changes(self, _: str) -> str:
        refs = (self.triage.discovered if self.triage else []) or log_refs(self.ctx, self.service)
        found, missed = changes_in(
            self.ctx, self.service, refs, Window(self.window.end - DAY, self.window.end)
        )
        lines = [
            f"{each.at:%Y-%m-%d %H:%M:%S} UTC: {each.in_words(commits=4)}"
            + f", by {each.who_in_words}" * bool(each.who)
            + f" ({each.source})"
            for each in found
        ]
        return "\n".join([*(lines or ["No change was found in the last 24 hours."]), *missed])

    def _sources(self) -> list[LogSource]:
        if self.triage:
            return subject_of(self.ctx, self.triage).sources
        return service_subject(self.ctx, self.service).sources


def _lines(found: log_lookups.SearchResult) -> str:
    lines = [
        f"[{utc_datetime(line.at):%H:%M:%S}] {line.text}" if line.at else line.text for line in found.lines
    ]
    return (
        "\n".join([*lines, *(["(later lines match too)"] if found.more else []), *found.failures])
        or "No line matches."
    )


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
        f"Fix: {each.fix.text if each.fix else 'none recorded'}."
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
