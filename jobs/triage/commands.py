"""`logs`: triage a service, a file, a paste or an attachment."""

import os
from datetime import UTC, tzinfo
from pathlib import Path
from typing import Annotated
from zoneinfo import ZoneInfo

from pydantic import Field

from infra.chat.base import Upload
from infra.core.errors import UsageError
from infra.core.records import HOUR
from infra.core.suggest import suggest
from infra.core.times import TimeText, parse_duration, parse_time
from infra.logsources.base import LogRef, Window
from jobs.runtime.command import Args, Command, Result, Syntax
from jobs.runtime.context import Services
from jobs.triage.pipeline import TRIAGE_TIMEOUT, Brief, triage
from jobs.triage.record import triage_in
from jobs.triage.subjects import Subject, only_service, service_names, service_subject, subject_of

MOST_UPLOADS = 5


class LogsArgs(Args):
    service: Annotated[str | None, Syntax("SERVICE", positional=True)] = Field(
        None, description="A service or a deployment. In the shell, also a file, or - for standard input."
    )
    since: Annotated[TimeText | None, Syntax("1h")] = Field(
        None, description="How far back to read, or from when. A file is read whole unless a time is given."
    )
    until: Annotated[TimeText | None, Syntax("TIME")] = Field(
        None, description="Where to stop: 14:05 in your zone, 2026-12-01T14:05Z, or 30m (ago)."
    )
    grep: Annotated[str, Syntax("TEXT")] = Field("", max_length=500, description="Only lines with this text.")
    alert: Annotated[str, Syntax("TEXT", phrase=True)] = Field(
        "", description="What the alert said, to find its symptom."
    )
    text: Annotated[str | None, Syntax("LOG", phrase=True)] = Field(
        None, min_length=1, description="A pasted error or log, to triage instead."
    )
    no_model: bool = Field(False, description="The evidence alone, with no diagnosis.")


class UploadsArgs(Args):
    uploads: list[Upload] = Field(min_length=1, max_length=MOST_UPLOADS)
    alert: str = ""
    no_model: bool = False


def logs(services: Services, args: LogsArgs) -> Result:
    subject = _subject(services, args)
    window = _window(services, args, whole_by_default=not subject.is_service)
    return triage(services, subject, Brief(window, args.alert, args.grep, use_model=not args.no_model))


def triage_uploads(services: Services, args: UploadsArgs) -> Result:
    sources = [services.pasted_log(upload.name, services.chat.download(upload)) for upload in args.uploads]
    subject = Subject(", ".join(upload.name for upload in args.uploads), [*sources], is_service=False)
    return triage(services, subject, Brief(None, args.alert, use_model=not args.no_model))


def _subject(services: Services, args: LogsArgs) -> Subject:
    if args.text is not None:
        if args.service:
            raise UsageError("logs was given both a service and --text.", "Give one of them.")
        paste = services.pasted_log("the paste", args.text.encode(errors="replace"))
        return Subject("The pasted log", [paste], is_service=False)
    if args.service is None:
        topic = None if services.in_place else triage_in(services.store, services.request.place)
        return (
            subject_of(services, topic)
            if topic and topic.service
            else service_subject(services, only_service(services))
        )
    if services.request.actor.via == "shell" and args.service not in services.settings.services:
        return _file_or_service(services, args.service)
    if "/" in args.service and args.service not in services.settings.services:
        raise UsageError(
            "From a chat I read only the logs in my configuration, never a path.",
            "Name a service, paste or attach the log, or run `gemma-sre logs FILE` in a shell.",
        )
    return service_subject(services, args.service)


def _file_or_service(services: Services, name: str) -> Subject:
    path, exists = Path(name), os.path.exists(name)  # noqa: PTH110 (Path.exists raises on a name too long)
    if name == "-" or (exists and not path.is_dir()):
        label = "Standard input" if name == "-" else path.name
        return Subject(label, [services.log(LogRef("file", name))], is_service=False)
    known = service_names(services)
    if name.lower() in map(str.lower, known):
        return service_subject(services, name)
    if exists:
        raise UsageError(f"{name} is a folder.", "Name one log file in it.")
    raise UsageError(
        f"There is no file or service {name[:200]!r}.",
        suggest(
            name, known, "Check the path, add the service to gemma-sre.toml, or put a paste after --text."
        ),
    )


def _window(services: Services, args: LogsArgs, *, whole_by_default: bool) -> Window | None:
    now = services.request.at
    if args.since is None and args.until is None:
        return None if whole_by_default else Window(now - HOUR, now)
    zone = _readers_zone(services)
    end = parse_time(args.until, now, zone) if args.until else now
    if args.since is None:
        return Window(0 if whole_by_default else end - HOUR, end)
    try:
        start = max(0.0, end - parse_duration(args.since))
    except ValueError:
        start = parse_time(args.since, now, zone)
    if start >= end:
        raise UsageError("--since is not before --until, so there is nothing to read.", "Widen the window.")
    return Window(start, end)


def _readers_zone(services: Services) -> tzinfo | None:
    actor = services.request.actor
    if actor.via != "slack":
        return None
    try:
        return ZoneInfo(services.chat.member(actor.id).zone or "UTC")
    except (KeyError, ValueError):
        return UTC


LOGS = Command(
    "logs",
    logs,
    LogsArgs,
    "triage",
    "Find the cause of trouble in a service's logs.",
    "logs checkout --since 30m",
    timeout=TRIAGE_TIMEOUT,
    needs_redis=False,
)
UPLOADS = Command("uploads", triage_uploads, UploadsArgs, "triage", timeout=TRIAGE_TIMEOUT)
