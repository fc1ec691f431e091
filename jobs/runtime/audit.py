"""The audit trail: who did what, and when."""

import time
from typing import Annotated

from pydantic import Field

from infra.core.card import Bullets, Card, Code, Span, Time
from infra.core.records import DAY, Record
from infra.core.redaction import redact
from infra.core.request import Actor
from infra.core.times import utc_datetime
from jobs.runtime.command import Args, Command, Result, Syntax
from jobs.runtime.context import Context
from jobs.runtime.views.text import who


class AuditEntry(Record):
    """Derive `id` from the event, so that a repeated job leaves one entry."""

    KIND = "audit"
    KEEP_SECONDS = 400 * DAY
    LISTED = 10_000

    at: float = Field(default_factory=time.time)
    actor: Actor
    action: str  # in the past tense: "approved"
    subject: str  # "deploy prod"
    detail: str = ""
    operation: str | None = None


def audit(ctx: Context, action: str, subject: str, detail: str = "") -> None:
    """Note what this request's actor did: `audit(ctx, "muted", "checkout", "for 2 h")`."""
    request = ctx.request
    entry_id = f"{request.id}-{action}-{subject}"
    ctx.store.put(
        AuditEntry(id=entry_id, actor=request.actor, action=action, subject=subject, detail=redact(detail))
    )


class AuditArgs(Args):
    text: Annotated[str, Syntax("TEXT", positional=True, phrase=True)] = Field(
        "", description="Only entries with this text, such as a deployment, a person or a plan's id."
    )
    limit: Annotated[int, Syntax("N")] = Field(
        30, ge=1, le=AuditEntry.LISTED, description="How many to show."
    )


def show_audit(ctx: Context, args: AuditArgs) -> Result:
    newest = ctx.store.recent(AuditEntry, AuditEntry.LISTED if args.text else args.limit)
    entries = [each for each in newest if args.text.lower() in _words(each).lower()][: args.limit]
    documents = [
        each.model_dump(exclude={"id"}) | {"at": utc_datetime(each.at).isoformat()} for each in entries
    ]
    return Result(audit_card(entries, filtered=bool(args.text)), {"entries": documents})


def _words(entry: AuditEntry) -> str:
    return f"{entry.actor.id} {entry.action} {entry.subject} {entry.detail} {entry.operation or ''}"


AUDIT = Command("audit", show_audit, AuditArgs, "ops")


def audit_card(entries: list[AuditEntry], *, filtered: bool) -> Card:
    if not entries:
        return Card("No audit entry has that text." if filtered else "The audit trail is empty.")
    return Card("Audit trail, newest first", [Bullets([_entry_line(each) for each in entries])])


def _entry_line(entry: AuditEntry) -> list[Span]:
    line: list[Span] = [
        Time(utc_datetime(entry.at)),
        " · ",
        who(entry.actor),
        f" · {entry.action}: {entry.subject}",
    ]
    if entry.operation:
        line += [" ", Code(entry.operation)]
    return [*line, f" · {entry.detail}"] if entry.detail else line
