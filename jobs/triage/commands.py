"""`logs`: triage a service, files, a paste or attachments."""

import os
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

from pydantic import Field
from pydantic.json_schema import SkipJsonSchema

from infra.chat.base import ThreadMessage, Upload
from infra.core.errors import UsageError
from infra.core.records import HOUR
from infra.core.suggest import suggest
from infra.core.times import TimeText, parse_duration, parse_time
from infra.logsources.base import Window
from infra.platforms.registry import BUILT_IN
from infra.settings.base import Settings
from jobs.runtime.command import Args, Command, Result, Syntax
from jobs.runtime.context import Context
from jobs.triage.given_logs import files_subject, is_path, subject_from, uploads_subject
from jobs.triage.pipeline import TRIAGE_TIMEOUT, triage
from jobs.triage.record import triage_in
from jobs.triage.stages import TriageRun
from jobs.triage.subjects import Subject, only_service, service_names, service_subject, subject_of

MAX_UPLOADS = 10  # as many as Slack lets one message have


class LogsArgs(Args):
    service: Annotated[str | None, Syntax("SERVICE", positional=True)] = Field(
        None,
        description="A service or deployment. In the shell, also a file, a folder, or - for standard input.",
    )
    files: Annotated[SkipJsonSchema[list[str]], Syntax("FILE…", positional=True, paths=True)] = Field(
        [], description="In the shell, the logs of more services. The first file is the alerted one's."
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
    uploads: list[Upload] = Field(min_length=1, max_length=MAX_UPLOADS)
    alert: str = ""
    no_model: bool = False


def logs(ctx: Context, args: LogsArgs) -> Result:
    subject = _subject(ctx, args)
    window = _window(ctx, args, whole_by_default=not subject.is_service)
    record = subject.new_triage(ctx.request, window, args.alert)
    return triage(ctx, TriageRun(record, subject, args.grep, use_model=not args.no_model))


def triage_uploads(ctx: Context, args: UploadsArgs) -> Result:
    subject = uploads_subject(ctx, args.uploads, args.alert)
    record = subject.new_triage(ctx.request, None, args.alert)
    return triage(ctx, TriageRun(record, subject, use_model=not args.no_model))


def latest_uploads(thread: Sequence[ThreadMessage]) -> list[Upload]:
    """Of the last message in which a person attached any."""
    attached = (each.uploads for each in reversed(thread) if each.uploads and not each.by_us)
    return next(attached, [])[:MAX_UPLOADS]


def _is_file_or_paste(settings: Settings, args: Mapping[str, Any]) -> bool:
    """Its folder may be an application's, whose .env names that application's Redis."""
    name = args.get("service")
    is_file = isinstance(name, str) and means_path(settings, name)
    return is_file or bool(args.get("files")) or args.get("text") is not None


def means_path(settings: Settings, name: str) -> bool:
    """A folder is often called after the service or deployment whose code it holds."""
    if os.path.isdir(name):  # noqa: PTH112 (Path's own raises on a name that is too long)
        return name.lower() not in map(str.lower, [*settings.services, *settings.deployments, BUILT_IN])
    return name not in settings.services and is_path(name)


def _subject(ctx: Context, args: LogsArgs) -> Subject:
    name = args.service
    if args.text is not None:
        if name:
            raise UsageError("logs was given both a service and --text.", "Give one of them.")
        paste = ctx.adapters.pasted_log("the paste", args.text.encode(errors="replace"))
        return subject_from("The pasted log", [paste], args.alert)
    if name is None and not args.files:
        topic = triage_in(ctx.ui.store, ctx.request.conversation)
        if topic and topic.service:
            return subject_of(ctx, topic)
        place = ctx.request.conversation
        if place.open_thread and (uploads := latest_uploads(ctx.ui.chat.thread(place))):
            return uploads_subject(ctx, uploads, args.alert)
        return service_subject(ctx, only_service(ctx))
    if name and ctx.ui.is_trusted:
        return _files_or_service(ctx, name, args)
    if name is None or args.files or ("/" in name and name not in ctx.settings.services):
        raise UsageError(
            "From a chat I read only the logs in my configuration, never a path.",
            "Name a service, paste or attach the log, or run `gemma-sre logs FILE` in a shell.",
        )
    return service_subject(ctx, name)


def _files_or_service(ctx: Context, name: str, args: LogsArgs) -> Subject:
    if args.files or means_path(ctx.settings, name):
        return files_subject(ctx, [name, *args.files], args.alert)
    known = service_names(ctx)
    if name.lower() in map(str.lower, known):
        return service_subject(ctx, name)
    raise UsageError(
        f"There is no file or service {name[:200]!r}.",
        suggest(
            name, known, "Check the path, add the service to gemma-sre.toml, or put a paste after --text."
        ),
    )


def _window(ctx: Context, args: LogsArgs, *, whole_by_default: bool) -> Window | None:
    now = ctx.request.at
    if args.since is None and args.until is None:
        return None if whole_by_default else Window(now - HOUR, now)
    zone = ctx.ui.time_zone()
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


LOGS = Command(
    "logs", logs, LogsArgs, "triage", timeout=TRIAGE_TIMEOUT, needs_redis=False, is_offline=_is_file_or_paste
)
UPLOADS = Command("uploads", triage_uploads, UploadsArgs, "triage", timeout=TRIAGE_TIMEOUT)
