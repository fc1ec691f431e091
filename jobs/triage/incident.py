"""An incident as it is stored, and the index that finds one again.

`jobs.incidents` opens and closes it. It is defined here because a triage shows it, and recalls past ones.
"""

import time
from collections.abc import Callable
from typing import Literal

from pydantic import BaseModel

from agents.known_failures.results import FailureMatch
from infra.core.records import HOUR, MINUTE, Record
from infra.core.request import Actor, Place
from infra.store.base import Transaction
from jobs.runtime.context import Context
from jobs.triage.record import retention

# Many senders never say "resolved", and Alertmanager repeats an alert every four hours.
LAPSES_AFTER = 5 * HOUR
FLAPS_WITHIN = 15 * MINUTE
_MAX_ENTRIES = 100


class TimelineEntry(BaseModel):
    """One line of the timeline."""

    id: str  # from its event, so that a repeated job adds it once
    at: float
    text: str
    actor: Actor | None = None


class Fix(BaseModel):
    operation_id: str
    text: str
    verified: bool = False


class PersonsAction(BaseModel):
    """An `ack` or a `resolve`."""

    actor: Actor
    at: float
    note: str = ""
    cause: str | None = None  # the pattern of the one that the note is about


class Retriage(BaseModel):
    """It fired again, and its logs showed something else."""

    replaces: str  # the triage before
    link: str | None  # to the thread of the new one


class Incident(Record):
    """`id` is also the key of its message, and the id of its own triage if it has one."""

    KIND = "incident"
    LISTED = 5000

    name: str
    alert: str
    service: str | None = None
    labelled: str | None = None  # the service as the alert names it
    place: Place
    link: str | None = None
    opened_at: float
    fired_at: float  # most recently
    firings: int = 1
    reopenings: int = 0
    resolved_at: float | None = None
    spoke_at: float = 0  # in a thread of this alert
    counted: list[str] = []  # the latest requests, so that a repeated job counts once

    triage_id: str | None = None  # another incident's, if they share an analysis
    retriage: Retriage | None = None  # the latest, which `triage_id` then names
    unmapped: str | None = None  # set if there are no logs to read: why not, if there is more to say
    recognised: FailureMatch | None = None  # in the alert itself, where there are no logs
    cause: str = ""
    cause_service: str | None = None  # the service at fault
    fix: Fix | None = None
    timeline: list[TimelineEntry] = []
    acknowledgement: PersonsAction | None = None
    resolved_by: PersonsAction | None = None  # the latest `resolve` that closed it; see `resolution`
    noted: PersonsAction | None = None  # the latest that said what fixed it
    recovered_at: float | None = None  # when a check last found that the logs had

    @property
    def has_recovered(self) -> bool:
        return (self.recovered_at or 0) >= self.fired_at

    @property
    def remedy(self) -> str:
        """What fixed it, in a person's words or else as a command."""
        return self.noted.note if self.noted else self.fix.text if self.fix else ""

    def note_on(self, cause: str | None) -> str:
        """Empty if it has since fired for another cause, of which the note says nothing."""
        return self.noted.note if self.noted and self.noted.cause in (None, cause) else ""

    @property
    def resolution(self) -> PersonsAction | None:
        """Set if a person closed it, and it has not fired since."""
        return self.resolved_by if self.resolved_by and self.resolved_by.at == self.resolved_at else None

    @property
    def state(self) -> Literal["open", "resolved", "lapsed"]:
        if self.resolved_at is not None:
            return "resolved"
        return "lapsed" if time.time() - self.fired_at > LAPSES_AFTER else "open"

    def takes_firing_at(self, at: float) -> bool:
        if self.resolved_at is None:
            return at - self.fired_at < LAPSES_AFTER
        return at - self.resolved_at < FLAPS_WITHIN

    def note(self, entry: TimelineEntry) -> None:
        """Keeps the first and the latest."""
        if all(each.id != entry.id for each in self.timeline):
            self.timeline.append(entry)
            del self.timeline[_MAX_ENTRIES // 2 : -_MAX_ENTRIES // 2]


class IncidentIndex(Record):
    """The latest incident of an alert, a service, a fault or a cause; `id` says which."""

    KIND = "incident-pointer"

    incident_id: str | None = None
    at: float = 0


def service_key(service: str) -> str:
    return f"service/{service}"


def fault_key(service: str) -> str:
    return f"fault/{service}"


def latest_incident(reader: Transaction, index_key: str) -> Incident | None:
    index = reader.get(IncidentIndex, index_key)
    return reader.get(Incident, index.incident_id) if index and index.incident_id else None


def update_incident(
    ctx: Context, incident_id: str | None, change: Callable[[Incident], None]
) -> Incident | None:
    def update(transaction: Transaction) -> Incident | None:
        if incident := transaction.get(Incident, incident_id or ""):
            change(incident)
            transaction.put(incident, retention(ctx))
        return incident

    return ctx.store.transact(update) if incident_id else None
