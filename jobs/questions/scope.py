"""Whose logs a look-up reads, and over what time. In an incident's thread, the incident's."""

import re

from infra.core.errors import UsageError
from infra.core.records import DAY, HOUR
from infra.core.suggest import listed
from infra.core.times import parse_duration, parse_time
from infra.logsources.base import Window
from infra.settings.base import Settings
from jobs.incidents.grouped import grouped_incidents
from jobs.runtime.context import Context
from jobs.triage.commands import means_path
from jobs.triage.given_logs import files_subject
from jobs.triage.incident import Incident
from jobs.triage.record import Triage, topic_of, triage_in
from jobs.triage.subjects import (
    Subject,
    log_refs,
    service_named_in,
    service_names,
    service_subject,
    subject_of,
)


def thread_triage(ctx: Context) -> Triage | None:
    return triage_in(ctx.ui.store, ctx.request.conversation)


def thread_incident(ctx: Context) -> Incident | None:
    incident_id = topic_of(ctx.ui.store, ctx.request.conversation).incident_id
    return ctx.ui.store.get(Incident, incident_id) if incident_id else None


def grouped_triages(ctx: Context, service: str | None = None) -> list[Triage]:
    """Of a grouped post's thread: one for each service that was alerted, or only for the one named."""
    triages = []
    for incident in grouped_incidents(ctx):
        is_meant = not service or service.lower() == (incident.service or "").lower()
        if is_meant and (triage := ctx.store.get(Triage, incident.triage_id or "")):
            triages.append(triage.model_copy(update={"incident_id": incident.id}))
    return triages


def other_service_in(ctx: Context, question: str) -> str | None:
    """The service that it names, unless that is the thread's own."""
    topic = thread_triage(ctx)
    own = topic.service if topic else None
    # Without its own name, so that "is checkout failing because of orders-db?" finds the other.
    rest = re.sub(rf"(?i)(?<![\w-]){re.escape(own)}(?![\w-])", " ", question) if own else question
    named = service_named_in(ctx, rest)
    return None if named == own else named


def services_with_logs(ctx: Context) -> list[str]:
    return [name for name in service_names(ctx) if log_refs(ctx, name)]


def named_subject(ctx: Context, name: str) -> Subject:
    """A service or, in the shell, a file."""
    topic = thread_triage(ctx)
    if topic and (topic.service or "").lower() == name.lower():
        return subject_of(ctx, topic)
    if ctx.ui.is_trusted and means_path(ctx.settings, name):
        return files_subject(ctx, [name], alert="")
    return service_subject(ctx, name)


def default_subject(ctx: Context, example: str) -> Subject:
    """The thread's service, or else the only one. `example` is the command, with {} for a service."""
    topic, names = thread_triage(ctx), services_with_logs(ctx)
    if topic and topic.service:
        return subject_of(ctx, topic)
    if len(names) == 1 and not topic and not thread_incident(ctx):
        return service_subject(ctx, names[0])
    why = "I do not keep a pasted or attached log, so I cannot read it again." if topic else "Whose logs?"
    if not names:
        raise UsageError(
            why if topic else "No service has logs yet.", "Add one under [services] in gemma-sre.toml."
        )
    raise UsageError(why, f"Name a service, as in `{example.format(names[0])}`. I know {listed(names)}.")


def window_of(ctx: Context, since: str | None = None, until: str | None = None) -> Window:
    """By default the thread's, carried on to now since its trouble may be too; or else the last hour."""
    now, zone = ctx.request.at, ctx.ui.time_zone() if since or until else None
    end = parse_time(until, now, zone) if until else now
    topic = thread_triage(ctx)
    own = topic.window if topic else None
    if since:
        try:
            start = max(0.0, end - parse_duration(since))
        except ValueError:
            start = parse_time(since, now, zone)
    elif own and own.start < end:
        start = own.start
        end = own.end if not until and now - own.end > DAY else end
    else:
        start = end - HOUR
    if start >= end:
        raise UsageError("--since is not before --until, so there is nothing to read.", "Widen the window.")
    return Window(start, end)


def names_only_files(settings: Settings, names: object) -> bool:
    """If so the shell uses no Redis: its folder may be an application's, whose .env names that one's."""
    return isinstance(names, str) and all(means_path(settings, name.strip()) for name in names.split(","))
