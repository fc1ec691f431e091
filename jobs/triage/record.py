"""A triage as it is stored, and the thread that it belongs to."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel

from agents.known_failures.results import Action, FailureMatch
from infra.changes.base import Change, numbered
from infra.core.errors import Refused
from infra.core.evidence import Coverage, Diagnosis, Evidence
from infra.core.records import Record
from infra.core.request import Place
from infra.logsources.base import LogRef, Window
from infra.metrics.base import MetricRef
from infra.store.base import Store, Transaction
from jobs.runtime.context import Context

Feedback = Literal["helpful", "wrong"]

_OPENING = 1 / 24  # of what was read: one bar of its timeline
_MOST_ALERTED = 50
_FAILED_STATUSES = ("missing", "denied", "throttled", "failed")
_DOCUMENT_FIELDS = {
    "diagnosis",
    "no_diagnosis",
    "recognised",
    "precedent",
    "changes",
    "changes_missed",
    "metrics_missed",
    "actions",
    "notes",
    "owner",
    "suggestion",
}


class NoDiagnosis(BaseModel):
    cause: str
    fix: str = ""


class PastIncident(BaseModel):
    """An earlier incident with the same cause."""

    incident_id: str
    service: str | None
    at: float
    link: str | None
    fix: str = ""
    verified: bool = False
    note: str = ""  # of whoever resolved it


class SharedAnalysis(BaseModel):
    """Another service's incident, which traced back to the same fault first."""

    incident_id: str
    service: str | None
    link: str | None


class Triage(Record):
    """`id` is also the key of its message."""

    KIND = "triage"

    subject: str  # a service, a file or a paste
    service: str | None = None  # set if its logs can be read again
    discovered: list[LogRef] = []  # those logs, if no configuration names them
    alert: str = ""
    alert_metric: MetricRef | None = None  # what the alert's rule or alarm measures
    runbook: str | None = None
    place: Place
    at: float
    window: Window | None = None
    evidence: Evidence = Evidence(state="unknown", findings=[], coverage=Coverage(lines=0, complete=False))
    incident_id: str | None = None
    operation_id: str | None = None  # a failed one, whose own message shows the findings
    earlier_cause: str | None = (
        None  # set if it replaces its incident's earlier triage, which may have had none
    )

    awaits_logs: bool = False  # a source is slow, so what was read so far is shown
    following: list[str] = []  # the services that are still to be read, after the alerted one
    only_dependencies: bool = False  # had lines; the alerted service's own logs gave none
    awaits_metrics: bool = False
    metrics_read: int = 0
    metrics_missed: list[str] = []
    notes: list[str] = []  # what was chosen or left out, a sentence each

    # Added with no model
    shared: SharedAnalysis | None = None
    owner: str | None = None  # of the service at fault, or of the alerted one if none is
    suggestion: str = ""  # the lines of configuration that name the dependencies which its errors led to
    recognised: FailureMatch | None = None
    precedent: PastIncident | None = None
    changes: Annotated[list[Change], AfterValidator(numbered)] = []
    changes_missed: list[str] = []
    actions: list[Action] = []

    diagnosing: bool = False
    diagnosis: Diagnosis | None = None
    no_diagnosis: NoDiagnosis | None = None
    opinions: dict[str, Feedback] = {}  # by person

    def document(self) -> dict[str, Any]:
        """As `logs --json` prints it."""
        return self.evidence.model_dump(mode="json") | self.model_dump(mode="json", include=_DOCUMENT_FIELDS)

    @property
    def was_read(self) -> bool:
        coverage = self.evidence.coverage
        opened = any(source.status not in _FAILED_STATUSES for source in coverage.sources)
        return opened or coverage.lines > 0 or self.metrics_read > 0 or self.evidence.shows_trouble

    @property
    def is_reading(self) -> bool:
        return bool(self.following) or self.awaits_logs or self.awaits_metrics

    @property
    def has_lines(self) -> bool:
        """Of the alerted service. If not, a later firing may read its logs again."""
        if not self.evidence.coverage.sources and self.evidence.leading_metric:  # it has no logs
            return True
        return self.evidence.coverage.lines > 0 and not self.only_dependencies

    @property
    def needs_no_reading(self) -> bool:
        """So a job that runs again goes on from here."""
        return self.has_lines and not self.awaits_logs

    @property
    def suspect(self) -> str | None:
        """The service at fault, or else the alerted one. None for a file or a paste."""
        return self.service and (self.evidence.cause_service or self.service)

    @property
    def began_before_window(self) -> bool:
        """The trouble is there from the first lines, of a log that goes further back."""
        onset, coverage = self.evidence.onset, self.evidence.coverage
        if not (self.service and self.window and onset and coverage.start and coverage.end):
            return False
        is_at_start = onset - coverage.start <= (coverage.end - coverage.start) * _OPENING
        return is_at_start and self.evidence.shows_trouble and not self.operation_id

    def began_before(self, change: Change) -> bool:
        return self.evidence.onset is not None and self.evidence.onset < change.at

    @property
    def is_explained(self) -> bool:
        """By a known cause, and not merely a known symptom such as a crash loop."""
        return self.recognised is not None and not self.recognised.symptom

    @property
    def cause_pattern(self) -> str | None:
        if self.recognised and self.is_explained:
            return self.recognised.id
        if metric := self.evidence.leading_metric:
            return f"metric:{metric.name}"
        findings = self.evidence.findings
        return findings[0].pattern if findings and self.evidence.shows_trouble else None


class ThreadTopic(Record):
    """What a thread is about: its latest triage, and its incident."""

    KIND = "topic"

    triage_id: str | None = None
    incident_id: str | None = None
    alerted: list[str] = []  # the incidents that its alert fired for: a grouped post has several


def retention(ctx: Context) -> int:
    return round(ctx.settings.incidents.keep) or 1


def load_triage(reader: Transaction, triage_id: str) -> Triage:
    if triage := reader.get(Triage, triage_id):
        return triage
    raise Refused("That triage is no longer kept.", "Run `logs` for a new one.")


def set_topic(
    ctx: Context, thread: Place, *, triage_id: str | None, incident_id: str | None, alerted: bool = False
) -> None:
    def update(transaction: Transaction) -> None:
        for topic_id in _topic_ids(thread):
            topic = transaction.get(ThreadTopic, topic_id) or ThreadTopic(id=topic_id)
            topic.triage_id, topic.incident_id = (
                triage_id or topic.triage_id,
                incident_id or topic.incident_id,
            )
            if alerted and incident_id and incident_id not in topic.alerted:
                topic.alerted = [*topic.alerted, incident_id][-_MOST_ALERTED:]
            transaction.put(topic, retention(ctx))

    ctx.ui.store.transact(update)


def topic_of(store: Store, thread: Place) -> ThreadTopic:
    topics = (store.get(ThreadTopic, topic_id) for topic_id in _topic_ids(thread))
    return next(filter(None, topics), ThreadTopic(id=""))


def triage_in(store: Store, thread: Place) -> Triage | None:
    topic = topic_of(store, thread)
    triage_id = topic.triage_id or topic.incident_id  # a repeat may come before the analysis is claimed
    return store.get(Triage, triage_id) if triage_id else None


def is_an_aside(store: Store, thread: Place, triage: Triage) -> bool:
    """A paste, or another service's logs, does not change what a thread is about."""
    if triage.service is None and topic_of(store, thread).incident_id:
        return True
    topic = store.get(ThreadTopic, f"{thread.channel}/{thread.thread}")
    earlier = store.get(Triage, topic.triage_id or topic.incident_id or "") if topic else None
    return bool(earlier and earlier.service and earlier.service != triage.service)


def _topic_ids(place: Place) -> list[str]:
    in_thread = [f"{place.channel}/{place.thread}"] if place.thread else []
    # In a direct message people carry on without opening a thread.
    return [*in_thread, place.channel] if place.channel.startswith("D") else in_thread
