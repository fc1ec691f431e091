"""The warning before an automatic stop, and what becomes of it."""

from infra.core.card import Button, Buttons, Card, Note, Time
from infra.core.request import Actor
from infra.core.times import format_duration, utc_datetime
from jobs.deployments.state import StopWarning
from jobs.runtime.views.text import who


def reason_text(notice: StopWarning) -> str:
    return f"it reaches its {notice.reason} of {format_duration(notice.limit)}"


def notice_card(name: str, notice: StopWarning) -> Card:
    keeps = Note(f"An operator can keep it for another {format_duration(notice.limit)}.")
    button = Button("Keep", "keep", f"{name}:{notice.id}", "primary")
    title = (f"I will stop {name} at ", Time(utc_datetime(notice.stop_at)), f", when {reason_text(notice)}.")
    return Card(title, [keeps, Buttons([button])], "warning")


def kept_card(name: str, notice: StopWarning, keeper: Actor) -> Card:
    title = f"Keeping {name}: its {notice.reason} of {format_duration(notice.limit)} starts again."
    return Card(title, [Note(["Kept by ", who(keeper)])], "good")


def withdrawn_card(name: str) -> Card:
    return Card(f"The warning about {name} is withdrawn: it is in use again, or already off.")
