"""Failures, as people see them."""

from infra.core.card import Card, Code, Note, Paragraph
from infra.core.errors import GemmaError
from infra.core.redaction import redact
from infra.core.request import Request
from jobs.runtime.views.text import with_code


def error_card(error: GemmaError) -> Card:
    fix = [Paragraph(with_code(redact(error.fix)))] if error.fix else []
    return Card(with_code(redact(error.cause)), fix, "warning")


def not_queued_card(error: GemmaError, *, alert: bool = False) -> Card:
    later = (
        [Note("I will come back for this alert, and any after it, if that clears in time.")] if alert else []
    )
    return Card("Nothing was queued.", [Paragraph(redact(str(error))), *later], "bad")


def crash_card(request: Request) -> Card:
    where = Note(["The bot's own log has the details under ", Code(request.id), "."])
    return Card(f"I hit a bug while running {request.command}, and stopped.", [where], "bad")


def died_card(request: Request) -> Card:
    why = Note(["Each worker that tried it died, perhaps for lack of memory. Reference: ", Code(request.id)])
    return Card(f"I could not finish {request.command}.", [why], "bad")
