"""Logs that come with the request and are in no configuration: files, a folder, a paste or uploads."""

import os
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

from agents.parsing.combined import Rewindable, split_by_service
from agents.parsing.reader import events
from agents.parsing.rotation import join_rotated
from infra.chat.base import Upload
from infra.core.errors import Refused, SourceDenied, SourceError, UsageError
from infra.core.redaction import redact
from infra.core.suggest import listed
from infra.logsources.base import LogRef, LogSource, StreamedLog
from jobs.runtime.context import Context
from jobs.triage.subjects import Subject, has_word

_DOCUMENTS = {".md", ".rst", ".html", ".toml", ".yaml", ".yml"}  # which may quote a log, times and all


def is_path(name: str) -> bool:
    return name == "-" or os.path.exists(name)  # noqa: PTH110 (Path's own raises on a name that is too long)


def files_subject(ctx: Context, names: Sequence[str], alert: str) -> Subject:
    """Each name is a file, a folder, or - for standard input."""
    paths: list[str] = []
    skipped: list[str] = []
    for name in dict.fromkeys(names):
        if not is_path(name):
            raise UsageError(
                f"There is no file {name[:200]!r}.", "Give several files, or the name of one service."
            )
        if name != "-" and Path(name).is_dir():
            logs, others = _in_folder(ctx, Path(name))
            paths, skipped = paths + logs, skipped + others
        else:
            paths.append(name)
    notes = [f"I left out what is not a log file: {listed(skipped)}."] if skipped else []
    title = "Standard input" if paths[0] == "-" else Path(paths[0]).name
    logs_given = [_open(ctx, path) for path in paths]
    return subject_from(title, logs_given, alert, first_is_alerted=paths[0] == names[0], notes=notes)


def uploads_subject(ctx: Context, uploads: Sequence[Upload], alert: str) -> Subject:
    """One that is refused costs a line, unless none is left."""
    logs, refusals = [], []
    for upload in uploads:
        try:
            logs.append(ctx.adapters.pasted_log(upload.name, ctx.ui.chat.download(upload)))
        except (Refused, SourceError) as refusal:
            refusals.append(refusal)
    if not logs:
        raise refusals[0]
    title = ", ".join(log.name for log in logs)
    return subject_from(title, logs, alert, notes=[str(refusal) for refusal in refusals])


def subject_from(
    title: str,
    files: Sequence[StreamedLog],
    alert: str,
    *,
    first_is_alerted: bool = False,
    notes: Sequence[str] = (),
) -> Subject:
    """`title` is for when they are all of one service."""
    services: dict[str, list[LogSource]] = {}
    for name, log in join_rotated(files):
        parts = split_by_service(log)
        first_is_alerted &= bool(services) or len(parts) < 2
        for service, part in (parts or {name: log}).items():
            services.setdefault(redact(service), []).append(part)
    in_alert = [name for name in services if has_word(alert.lower(), name.lower())]
    name = max(in_alert, key=len) if in_alert and not first_is_alerted else next(iter(services))
    sources = services.pop(name)
    return Subject(
        name,
        sources,
        is_service=False,
        title="" if services else title,
        others=services,
        is_guess=bool(services) and not (first_is_alerted or in_alert),
        notes=[redact(note) for note in notes],
    )


def _open(ctx: Context, path: str) -> StreamedLog:
    log = ctx.adapters.log(LogRef("file", path))
    assert isinstance(log, StreamedLog)
    return log if path != "-" and Path(path).is_file() else Rewindable(log)


def _in_folder(ctx: Context, folder: Path) -> tuple[list[str], list[str]]:
    """The paths of its logs, and the names of the rest. A pipe is among those, as it might never end."""
    try:
        entries = sorted(each for each in folder.iterdir() if not each.name.startswith("."))
        logs = [each for each in entries if each.is_file() and _is_log(ctx, each)]
    except OSError as error:
        raise UsageError(f"{folder} cannot be read: {error.strerror}.", "Check its permissions.") from error
    if not logs:
        raise UsageError(
            f"The folder {folder} has no log files.", "Name the folder that they are in, or the files."
        )
    return [str(each) for each in logs], [each.name for each in entries if each not in logs]


def _is_log(ctx: Context, path: Path) -> bool:
    """By its name, or else by having several entries with times."""
    if path.suffix.lower() in _DOCUMENTS:
        return False
    if any(suffix.startswith((".log", ".out", ".err")) for suffix in path.suffixes):
        return True
    try:
        return sum(event.at is not None for event in islice(events(_open(ctx, str(path))), 2)) == 2
    except SourceError as error:
        return isinstance(error, SourceDenied)  # the triage will say that it could not be read
