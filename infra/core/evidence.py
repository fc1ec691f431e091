"""What a triage found. These models are stored, and are the output of `logs --json`."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel

MAX_FINDINGS = 5
MAX_FINDING_CHARS = 2500

LogState = Literal["failing", "recovered", "quiet", "unknown"]
MetricUnit = Literal["number", "percent", "ratio", "bytes", "seconds", "milliseconds", "microseconds"]


class Finding(BaseModel):
    id: str  # E1, E2, … in order of rank
    text: str  # redacted, and otherwise as written
    headline: str  # the one line of `text` to show where there is room for only one
    summary: str = ""  # of a JSON or logfmt event: its message, its exception and the fields that matter
    count: int
    first_seen: datetime | None
    last_seen: datetime | None = None
    why: str
    role: Literal["cause", "symptom", "other"] = "other"
    pattern: str = ""  # a digest of the headline without its variable parts; stable between runs
    service: str = ""  # whose log it is from
    source: str = ""
    link: str | None = None
    slower_than: float | None = None  # if it reports slowness: the seconds past which such a line is slow
    silent_for: float | None = None  # if it reports silence: the seconds


class SourceCoverage(BaseModel):
    name: str
    status: Literal["complete", "empty", "sampled", "cut_short", "missing", "denied", "throttled", "failed"]
    lines: int = 0
    note: str = ""  # what was skipped and why, or the failure and its fix


class Coverage(BaseModel):
    lines: int
    complete: bool
    start: datetime | None = None
    end: datetime | None = None
    sources: list[SourceCoverage] = []


class Timeline(BaseModel):
    """Lines, and those of them that report trouble, in equal buckets. None marks a bucket not read."""

    start: datetime
    bucket_seconds: float
    lines: list[int | None]
    errors: list[int | None]


class ChainLink(BaseModel):
    """A service on the way from the fault to the alert, and when its trouble began."""

    service: str
    at: datetime | None = None
    why: str = ""  # what ties it to the trouble in the next one


class Dependency(BaseModel):
    """How a service other than the alerted one looked, while that was in trouble."""

    service: str
    state: Literal["failing", "normal", "unknown", "unreadable"]
    note: str = ""  # why it could not be read or judged, in one line
    timeline: Timeline | None = None


class AffectedValue(BaseModel):
    """A field's value that sets the failing events apart. Shares run from 0 to 1."""

    field: str
    value: str
    share_of_failing: float
    share_of_all: float


class MetricChange(BaseModel):
    """A metric that stepped, climbed or fell."""

    name: str
    service: str
    before: float
    after: float
    at: datetime
    id: str = ""  # M1, M2, … within one triage, so that the model can cite it
    unit: MetricUnit = "number"
    series: str = ""  # which of a query's series moved most, if it has several
    ended: datetime | None = None  # when it came back, or its series stopped
    gradual: bool = False
    is_trouble: bool = True  # or else it only moved, as traffic does
    is_symptom: bool = False  # it measures what callers see, such as errors or latency, and not why
    points: list[tuple[int, float]] = []  # epoch seconds and a value, enough to draw it


class Evidence(BaseModel):
    state: LogState
    findings: list[Finding]
    coverage: Coverage
    onset: datetime | None = None
    chronic: str = ""  # one line on the errors that were there all along, and were put aside
    timeline: Timeline | None = None
    cause_service: str | None = None  # None unless something is failing
    also_suspected: list[str] = []  # services that the evidence fits about as well as `cause_service`
    chain: list[ChainLink] = []  # from the service at fault to the alerted one, if they differ
    dependencies: list[Dependency] = []
    affected: list[AffectedValue] = []
    metrics: list[MetricChange] = []

    @property
    def shows_trouble(self) -> bool:
        """Now or earlier. If not, its findings are only remarks."""
        return self.state in ("failing", "recovered")

    @property
    def leading_metric(self) -> MetricChange | None:
        """One that says more about the cause than any line of its service does."""
        first = next((each for each in self.metrics if each.is_trouble), None)
        if first is None or not self.shows_trouble or self.cause_service not in (None, first.service):
            return None
        roles = {each.role for each in self.findings if each.service in ("", first.service)}
        return None if "cause" in roles or (first.is_symptom and "symptom" in roles) else first

    @property
    def has_something_to_explain(self) -> bool:
        return bool(self.findings or self.leading_metric)


class Claim(BaseModel):
    text: str
    cites: list[str]  # ids of findings, checked by code


class Diagnosis(BaseModel):
    """A model's reading of the evidence. With no `cause`, the answer is "not enough evidence"."""

    happening: Claim | None
    cause: Claim | None
    steps: list[Claim]
    action: str | None = None  # the key of one of the fixes that it was offered
    dropped: int = 0  # claims removed because the findings did not support them
    model: str
