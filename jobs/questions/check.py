"""`check`: whether it is still happening, and since when not."""

from typing import Annotated

from pydantic import Field

from agents.health.recovery import recheck
from infra.core.errors import UsageError
from infra.core.records import HOUR
from infra.logsources.base import Window
from jobs.incidents.grouped import combined
from jobs.incidents.recovery import check_result, check_triage, recheck_services
from jobs.questions.scope import (
    default_subject,
    grouped_triages,
    named_subject,
    names_only_files,
    thread_incident,
    thread_triage,
)
from jobs.runtime.command import Args, Command, Result, Syntax
from jobs.runtime.context import Context
from jobs.triage.incident import latest_incident, service_key
from jobs.triage.metrics import fresh_evidence
from jobs.triage.pipeline import TRIAGE_TIMEOUT
from jobs.triage.record import Triage
from jobs.triage.subjects import Subject


class CheckArgs(Args):
    service: Annotated[str | None, Syntax("SERVICE", positional=True)] = Field(
        None, description="A service or a deployment. Default: the thread's. In the shell, also a file."
    )


def check(ctx: Context, args: CheckArgs, *, record: bool = True) -> Result:
    if triages := grouped_triages(ctx, args.service):
        return combined([check_triage(ctx, each, record=record) for each in triages])
    subject = named_subject(ctx, args.service) if args.service else default_subject(ctx, "check {}")
    topic = thread_triage(ctx)
    if topic and topic.service == subject.name and (topic.has_lines or topic.operation_id):
        incident = thread_incident(ctx)  # a later `logs` in its thread belongs to it too
        if incident and incident.service == topic.service:
            topic.incident_id = incident.id
        return check_triage(ctx, topic, record=record)
    if known := _open_trouble(ctx, subject):
        return check_triage(ctx, known, record=False)
    return _check_afresh(ctx, subject)


def _open_trouble(ctx: Context, subject: Subject) -> Triage | None:
    """Trouble that has lasted for hours looks usual, unless it is compared with the time before it."""
    incident = latest_incident(ctx.store, service_key(subject.name)) if subject.is_service else None
    triage = incident and incident.state == "open" and ctx.store.get(Triage, incident.triage_id or "")
    return triage if triage and triage.evidence.shows_trouble else None


def _check_afresh(ctx: Context, subject: Subject) -> Result:
    window = Window(ctx.request.at - HOUR, ctx.request.at)
    if subject.others:
        raise UsageError("Those logs are of several services.", "Give the log of one, or use `logs`.")
    triage = subject.new_triage(ctx.request, window, alert="")
    evidence = fresh_evidence(ctx, triage, subject)
    if subject.is_service:
        outcomes = recheck_services(ctx, triage, since=0, after_fix=False)
    else:
        outcomes = {triage.subject: recheck(subject.sources, evidence, window)}
    own = outcomes[triage.subject]
    if own.verdict == "unseen" and evidence.state == "quiet":
        own.verdict = "quiet"
    elif own.verdict in ("unseen", "recovered") and evidence.state == "failing" and not own.last_error:
        own.verdict = "unchanged"  # trouble that no single line shows, such as a crash loop
    return check_result(ctx, triage, outcomes)


CHECK = Command(
    "check",
    check,
    CheckArgs,
    "triage",
    timeout=TRIAGE_TIMEOUT,
    needs_redis=False,
    is_offline=lambda settings, args: names_only_files(settings, args.get("service")),
)
