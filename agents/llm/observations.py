"""All that the model may cite is an Observation with an id, such as a finding, a metric or a change."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from agents.llm.quoting import one_line
from agents.metrics.units import describe_change
from infra.changes.base import Change
from infra.core.evidence import Evidence, Finding, MetricChange
from infra.core.times import format_duration

OBSERVATION_ID = re.compile(r"\b(?:[EMCR]\d{1,2}|CHAIN)\b")  # finding, metric, change, result, chain

_MOST_METRICS = 4
_ROLES = {"cause": "possible cause; ", "symptom": "symptom; ", "other": ""}
_DEPENDENCY_STATES = {
    "failing": "Also in trouble",
    "normal": "Looked normal",
    "unknown": "Logged too little to tell",
    "unreadable": "Could not be read",
}
_MOST_NAMES = 6
_NAME_CHARS = 60


@dataclass(frozen=True)
class Observation:
    id: str
    heading: str  # what it is, in our own words
    text: str  # untrusted
    key_line: str = ""  # of `text`, to keep where there is room for little

    def __str__(self) -> str:
        return f"{self.heading}\n{self.text}"


def observations(evidence: Evidence, changes: Sequence[Change], *, clock: bool = True) -> list[Observation]:
    """Findings, metrics, then changes. Given times on the clock, a small model recites them as a cause."""
    return [
        *(_of_finding(finding, clock, bool(evidence.dependencies)) for finding in evidence.findings),
        *(of_metric(metric, clock) for metric in evidence.metrics[:_MOST_METRICS]),
        *([_of_chain(evidence)] if evidence.dependencies else []),
        *(_of_change(change, evidence.onset, clock) for change in changes),
    ]


def of_lookup(number: int, name: str, argument: str, result: str, *, failed: bool) -> Observation:
    outcome = "failed" if failed else "gave"
    return Observation(
        f"R{number}", f'R{number}. Your look-up {name} "{one_line(argument, 200)}" {outcome}:', result
    )


def of_metric(metric: MetricChange, clock: bool = False) -> Observation:
    about = [
        _ROLES["symptom" if metric.is_symptom else "cause"] if metric.is_trouble else "no sign of trouble; "
    ]
    about += ["it is over" if metric.ended else "it goes on", f"; began at {utc_clock(metric.at)}" * clock]
    return Observation(metric.id, f"Metric {metric.id} ({''.join(about)}):", describe_change(metric))


def utc_clock(at: datetime) -> str:
    return f"{at.astimezone(UTC):%H:%M:%S} UTC"


def _of_finding(finding: Finding, clock: bool, among_services: bool) -> Observation:
    times = "once" if finding.count == 1 else f"{finding.count} times"
    first = f", first at {utc_clock(finding.first_seen)}" if clock and finding.first_seen else ""
    where = f"in {one_line(finding.service, _NAME_CHARS)}; " if among_services and finding.service else ""
    about = f"{where}{_ROLES[finding.role]}{one_line(finding.why, 160)}; seen {times}{first}"
    return Observation(finding.id, f"Finding {finding.id} ({about}):", finding.text, finding.headline)


def _of_chain(evidence: Evidence) -> Observation:
    """How the trouble spread, and how the other services looked. One that was not read is not called well."""
    lines = []
    if evidence.chain:
        first, *later = (link.service for link in evidence.chain)
        lines.append(f"The trouble began in {_names([first])} and spread to {_names(later, ', then ')}.")
    elif evidence.cause_service:
        lines.append(
            f"No other log that was read explains the trouble in {_names([evidence.cause_service])}."
        )
    on_chain = {link.service for link in evidence.chain}
    for state, words in _DEPENDENCY_STATES.items():
        names = [each.service for each in evidence.dependencies if each.state == state]
        if names := [name for name in names if name not in on_chain]:
            lines.append(f"{words}: {_names(names)}.")
    return Observation("CHAIN", "CHAIN (across services):", "\n".join(lines), "".join(lines[:1]))


def _names(names: Sequence[str], between: str = ", ") -> str:
    more = f" and {len(names) - _MOST_NAMES} more" if len(names) > _MOST_NAMES else ""
    return between.join(one_line(name, _NAME_CHARS) for name in names[:_MOST_NAMES]) + more


def _of_change(change: Change, onset: datetime | None, clock: bool) -> Observation:
    about = [f"to {change.service or 'this service'}" if change.related else "not to this service"]
    if onset:
        lead = (onset - change.at).total_seconds()
        about.append(f"{format_duration(abs(lead))} {'before' if lead >= 0 else 'after'} the errors began")
    if clock:
        about.append(f"at {utc_clock(change.at)}")
    text = change.in_words(commits=4) + f", by {change.who_in_words}" * bool(change.who)
    return Observation(change.id, f"Change {change.id} ({'; '.join(about)}):", text)
