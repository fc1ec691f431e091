"""The warning before an automatic stop, and what becomes of it."""

from collections.abc import Sequence

from infra.core.card import Block, Button, Buttons, Card, Note, Paragraph, Span, Time
from infra.core.redaction import redact
from infra.core.request import Actor
from infra.core.times import format_duration, utc_datetime
from jobs.deployments.state import StopWarning
from jobs.runtime.views.text import who, with_code


def reason_text(warning: StopWarning) -> str:
    return f"it reaches its {warning.reason} of {format_duration(warning.limit)}"


def warning_card(name: str, warning: StopWarning, users: Sequence[str]) -> Card:
    """It mentions those who deployed it, so that Slack notifies them."""
    line: list[Span] = [span for user in users for span in (who(Actor(id=user, via="slack")), " ")]
    line.append(f"An operator can keep it for another {format_duration(warning.limit)}.")
    button = Button("Keep", "keep", f"{name}:{warning.id}", "primary")
    at = Time(utc_datetime(warning.stop_at))
    title = (f"I will stop {name} at ", at, f", when {reason_text(warning)}.")
    return Card(title, [Paragraph(line), Buttons([button])], "warning")


def kept_card(name: str, warning: StopWarning, keeper: Actor, problem: str) -> Card:
    title = f"Keeping {name}: its {warning.reason} of {format_duration(warning.limit)} starts again."
    blocks: list[Block] = [Paragraph(with_code(redact(problem)))] if problem else []
    return Card(title, [*blocks, Note(["Kept by ", who(keeper)])], "warning" if problem else "good")


def withdrawn_card(name: str) -> Card:
    return Card(f"The warning about {name} is withdrawn: it is in use again, or already off.")
