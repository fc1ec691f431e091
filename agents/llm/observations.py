"""All that the model may cite is an Observation with an id: a finding, a change or a look-up's result."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from agents.llm.quoting import one_line
from infra.changes.base import Change
from infra.core.evidence import Evidence, Finding
from infra.core.times import format_duration

OBSERVATION_ID = re.compile(r"\b[ECR]\d{1,2}\b")  # of a finding, a change and a result

_ROLES = {"cause": "possible cause; ", "symptom": "symptom; ", "other": ""}


@dataclass(frozen=True)
class Observation:
    id: str
    heading: str  # what it is, in our own words
    text: str  # untrusted
    key_line: str = ""  # of `text`, to keep where there is room for little

    def __str__(self) -> str:
        return f"{self.heading}\n{self.text}"


def observations(evidence: Evidence, changes: Sequence[Change], *, clock: bool = True) -> list[Observation]:
    """Findings by rank, then changes. Given times on the clock, a small model recites them as a cause."""
    return [
        *(_of_finding(finding, clock) for finding in evidence.findings),
        *(_of_change(change, evidence.onset, clock) for change in changes),
    ]


def of_lookup(number: int, name: str, argument: str, result: str, *, failed: bool) -> Observation:
    outcome = "failed" if failed else "gave"
    return Observation(
        f"R{number}", f'R{number}. Your look-up {name} "{one_line(argument, 200)}" {outcome}:', result
    )


def utc_clock(at: datetime) -> str:
    return f"{at.astimezone(UTC):%H:%M:%S} UTC"


def _of_finding(finding: Finding, clock: bool) -> Observation:
    times = "once" if finding.count == 1 else f"{finding.count} times"
    first = f", first at {utc_clock(finding.first_seen)}" if clock and finding.first_seen else ""
    heading = (
        f"Finding {finding.id} ({_ROLES[finding.role]}{one_line(finding.why, 160)}; seen {times}{first}):"
    )
    return Observation(finding.id, heading, finding.text, finding.headline)


def _of_change(change: Change, onset: datetime | None, clock: bool) -> Observation:
    about = ["to this service" if change.related else "not to this service"]
    if onset:
        lead = (onset - change.at).total_seconds()
        about.append(f"{format_duration(abs(lead))} {'before' if lead >= 0 else 'after'} the errors began")
    if clock:
        about.append(f"at {utc_clock(change.at)}")
    text = f"{change.what}, by {change.who_in_words}" if change.who else change.what
    return Observation(change.id, f"Change {change.id} ({'; '.join(about)}):", text)
