"""`grep`: the events that hold some text, in one service or across several."""

from typing import Annotated, Any

from pydantic import Field

from agents.sampling.grep import Matches, grep
from infra.core.errors import UsageError
from infra.core.redaction import MASK
from infra.core.times import TimeText, iso_time, utc_datetime
from infra.logsources.base import Window
from jobs.questions.scope import (
    default_subject,
    grouped_triages,
    named_subject,
    names_only_files,
    services_with_logs,
    window_of,
)
from jobs.questions.views.matches import histogram, matches_card
from jobs.runtime.command import Args, Command, Result, Syntax
from jobs.runtime.context import Context
from jobs.triage.commands import means_path
from jobs.triage.given_logs import files_subject
from jobs.triage.pipeline import TRIAGE_TIMEOUT
from jobs.triage.subjects import Subject, subject_of


class GrepArgs(Args):
    text: Annotated[str, Syntax("TEXT", positional=True, phrase=True)] = Field(
        pattern=r"\S", max_length=500, description="Plain text, in any case; not a regular expression."
    )
    services: Annotated[str | None, Syntax("SERVICE[,…]|all", phrase=True)] = Field(
        None,
        alias="in",
        description="Where to look. Default: the thread's service. In the shell, also files or a folder.",
    )
    by: Annotated[str, Syntax("FIELD")] = Field(
        "", max_length=100, description="Count the matches by this field, such as customer, path or service."
    )
    since: Annotated[TimeText | None, Syntax("1h")] = Field(
        None, description="How far back to read, or from when. Default: the incident's window, or an hour."
    )
    until: Annotated[TimeText | None, Syntax("TIME")] = Field(
        None, description="Where to stop: 14:05 in your zone, 2026-12-01T14:05Z, or 30m (ago)."
    )
    limit: Annotated[int, Syntax("N")] = Field(
        20, ge=0, le=1000, description="How many events to show. All of them are counted."
    )


def grep_logs(ctx: Context, args: GrepArgs) -> Result:
    if MASK in args.text:
        raise UsageError(
            "That looks like a secret, and I do not search for those.", "Try the words around it."
        )
    subjects = _subjects(ctx, args.services)
    whole_files = not (args.since or args.until or any(each.is_service for each in subjects))
    window = None if whole_files else window_of(ctx, args.since, args.until)
    sources = {
        name: logs for each in subjects for name, logs in {each.name: each.sources, **each.others}.items()
    }
    if not any(sources.values()):
        raise UsageError(
            f"I know of no logs for {', '.join(sources)}, only metrics.", "Name a service with logs."
        )
    found = grep(sources, window, args.text, limit=args.limit, by=args.by)
    card = matches_card(found, args.text, args.by, window, roomy=ctx.ui.wide)
    return Result(card, _document(found, args.by, window), ok=found.searched)


def _subjects(ctx: Context, given: str | None) -> list[Subject]:
    names = [name for each in (given or "").split(",") if (name := each.strip())]
    if not names and (triages := grouped_triages(ctx)):
        return [subject_of(ctx, each) for each in triages]
    if not names:
        return [default_subject(ctx, "grep timeout --in {}` or `--in all")]
    if [name.lower() for name in names] == ["all"]:
        names = services_with_logs(ctx) or [default_subject(ctx, "").name]
    files = [name for name in names if ctx.ui.is_trusted and means_path(ctx.settings, name)]
    services = [named_subject(ctx, name) for name in names if name not in files]
    return [*services, files_subject(ctx, files, alert="")] if files else services


def _document(found: Matches, by: str, window: Window | None) -> dict[str, Any]:
    several, bins = len(found.by_service) > 1, histogram(found, window)
    return {
        "total": found.total,
        "exact": found.is_exact,
        "lines": [f"{each.service}: {each.text}" if several else each.text for each in found.events],
        "events": [
            {"service": each.service, "at": each.at and utc_datetime(each.at).isoformat(), "text": each.text}
            for each in found.events
        ],
        "by": dict(found.by_value.most_common()) if by else None,
        "by_exact": found.is_exact and found.read == found.total if by else None,
        "services": dict(found.by_service),
        "timeline": bins
        and {"start": iso_time(bins.start), "bucket_seconds": bins.seconds, "counts": bins.counts},
        "notes": [*found.left_out, *found.notes],
    }


GREP = Command(
    "grep",
    grep_logs,
    GrepArgs,
    "triage",
    timeout=TRIAGE_TIMEOUT,
    needs_redis=False,
    is_offline=lambda settings, args: names_only_files(settings, args.get("in")),
)
