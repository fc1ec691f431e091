"""An incident's record as the draft of a post-mortem, in Markdown. No model writes it."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime

from agents.metrics.units import describe_change
from infra.core.card import Card, Note, Paragraph
from infra.core.evidence import Evidence, Finding, Timeline
from infra.core.request import Actor
from infra.core.times import format_duration, utc_datetime
from jobs.incidents.views.follow_ups import follow_ups
from jobs.runtime.views.evidence import excerpt, is_counted_whole, kind_of, one_line
from jobs.runtime.views.fitting import shortened
from jobs.runtime.views.text import counted, share_of
from jobs.triage.incident import Incident
from jobs.triage.record import Triage
from jobs.triage.views.incident import duration_of

_LINE_CHARS = 140
_EXCERPT_CHARS = 900
_MARKUP = re.compile(r"([\\`*\[\]<>|~#@$]|(?<![^\W_])_|_(?![^\W_])|:(?=//))")


@dataclass(frozen=True)
class PostMortem:
    incident: Incident
    triage: Triage | None
    names: Mapping[str, str]  # of people, by id

    def markdown(self) -> str:
        incident = self.incident
        sections = {
            "Summary": [_text(self._summary()), *([f"Thread: <{incident.link}>"] if incident.link else [])],
            "Impact": [_bullets(self._impact())],
            "Cause": list(self._cause()),
            "Timeline (UTC)": [self._timeline()],
            "What fixed it": [_text(line) for line in self._fixes()] or ["Nothing was recorded."],
            "Follow-ups": [_bullets(follow_ups(incident, self.triage), "- [ ]") or "None was found."],
            "Evidence": list(self._evidence()),
            "The alert": [_fenced(incident.alert)],
        }
        parts = (part for title, body in sections.items() if body for part in (f"## {title}", *body))
        return "\n\n".join([f"# Incident {incident.id}: {_text(incident.name)}", *parts]) + "\n"

    def card(self) -> Card:
        still_open = counted(len(list(follow_ups(self.incident, self.triage))), "open follow-up")
        note = Note(f"The draft has the impact, the cause, the timeline and {still_open}.")
        return Card(f"Report on incident {self.incident.id}", [Paragraph(self._summary()), note])

    def _summary(self) -> str:
        incident = self.incident
        opened = utc_datetime(incident.opened_at)
        where = f" for {incident.service}" if incident.service else ""
        sentences = [f"{incident.name} fired{where} on {opened:%Y-%m-%d} at {opened:%H:%M} UTC."]
        if incident.cause:
            whose = f" {incident.cause_service}" if incident.cause_service else ""
            sentences.append(f"The logs point to{whose}: “{incident.cause}”.")
        if closed := incident.resolution:
            sentences.append(f"{self._name(closed.actor)} resolved it by hand after {duration_of(incident)}.")
        elif incident.resolved_at is not None:
            sentences.append(f"It resolved after {duration_of(incident)}.")
        else:
            sentences.append("It is still open." if incident.state == "open" else "It was never resolved.")
        if incident.resolved_at is not None and (fix := incident.remedy):
            sentences.append(f"What was done: “{fix}”.")
        return " ".join(sentences)

    def _impact(self) -> Iterator[str]:
        incident, triage = self.incident, self.triage
        onset = triage.evidence.onset.timestamp() if triage and triage.evidence.onset else None
        if triage and onset and onset <= incident.opened_at:
            least = "at least " if triage.began_before_window else ""
            yield f"The trouble began {least}{format_duration(incident.opened_at - onset)} before the alert."
            if incident.resolved_at is not None:
                yield f"It lasted {least}{format_duration(incident.resolved_at - onset)}, until the resolve."
        if triage:
            yield from _figures(triage.subject, triage.evidence)
        if taken := incident.acknowledgement:
            wait = format_duration(max(0, taken.at - incident.opened_at))
            yield f"{self._name(taken.actor)} acknowledged it {wait} after the alert."
        again = f", {counted(incident.reopenings, 'time')} after resolving" if incident.reopenings else ""
        yield f"The alert fired {_times(incident.firings)}{again}."

    def _cause(self) -> Iterator[str]:
        triage = self.triage
        if triage is None or not (triage.evidence.findings or triage.recognised):
            known = self.incident.recognised
            yield _text(f"Known failure: {known.title}. {known.explanation}" if known else "It is not known.")
            return
        evidence = triage.evidence
        if evidence.cause_service:
            owner = f", owned by {triage.owner}" if triage.owner else ""
            yield f"**Service at fault:** {_text(evidence.cause_service + owner)}."
        if evidence.chain:
            links = (each.service + (f" ({_clock(each.at)})" if each.at else "") for each in evidence.chain)
            yield _text(f"It spread from {' to '.join(links)}.")
        for first in evidence.findings[:1]:
            yield f"**{kind_of(first, evidence)}** ({first.id}; {_text(first.why)}):"
            yield _fenced(first.summary or first.headline)
        if known := triage.recognised:
            yield _text(f"Known failure: {known.title}. {known.explanation}")
        if triage.earlier_cause:
            yield _text(f"Earlier in this incident, the logs pointed to: “{triage.earlier_cause}”.")
        if (diagnosis := triage.diagnosis) and (
            claims := [*filter(None, (diagnosis.cause, diagnosis.happening))]
        ):
            yield f"Written by the model {_text(diagnosis.model)}. Its reasoning has not been checked:"
            yield _bullets(f"{claim.text} ({', '.join(claim.cites)})" for claim in claims)

    def _timeline(self) -> str:
        incident, triage = self.incident, self.triage
        rows = [
            (each.at, f"{self._name(each.actor)} {each.text}" if each.actor else each.text)
            for each in incident.timeline
        ]
        if incident.firings > 1:
            rows.append((incident.fired_at, f"The last of {incident.firings:,} firings"))
        if triage:
            rows += [(at.timestamp(), what) for at, what in _moments(triage) if at]
        lines = [
            f"| {utc_datetime(at):%Y-%m-%d %H:%M:%S} | {_text(what.replace('`', ''))} |"
            for at, what in sorted(rows, key=lambda row: row[0])
        ]
        return "\n".join(["| Time | What |", "|---|---|", *lines])

    def _fixes(self) -> Iterator[str]:
        incident = self.incident
        if noted := incident.noted:
            again = " The alert fired again after that." if incident.fired_at > noted.at else ""
            yield f"{self._name(noted.actor)} wrote: “{noted.note}”.{again}"
        if fix := incident.fix:
            yield f"The bot ran: {fix.text} ({'verified' if fix.verified else 'not verified'})."
        if incident.has_recovered and incident.recovered_at:
            yield f"A check at {_clock(utc_datetime(incident.recovered_at))} showed that the logs recovered."
        elif incident.resolved_at is not None:
            how = "It was resolved by hand." if incident.resolution else "The alert resolved."
            yield f"{how} No check has shown that the logs recovered."

    def _evidence(self) -> Iterator[str]:
        if self.triage is None:
            return
        for finding in self.triage.evidence.findings:
            whose = f" in {_text(finding.service)}" if finding.service else ""
            yield f"**{finding.id}**{whose}: {_text(finding.why)} ({_times(finding.count)})"
            yield _fenced(excerpt(finding, _EXCERPT_CHARS))
        sources = self.triage.evidence.coverage.sources
        yield from (_text(f"{each.name}: {each.note}") for each in sources if each.note)

    def _name(self, actor: Actor) -> str:
        if name := self.names.get(actor.id):
            return f"{name} ({actor.id})"
        return f"An MCP client of {actor.id}" if actor.is_agent else actor.id


def _figures(subject: str, evidence: Evidence) -> Iterator[str]:
    if not evidence.shows_trouble:
        yield "The logs that were read show no failure, so they give no figures."
        return
    until = (
        f"Up to {_clock(evidence.coverage.end)}, when the logs were read"
        if evidence.coverage.end
        else "In all"
    )
    if evidence.timeline and evidence.onset:
        before, after = _error_shares(evidence.timeline, evidence.onset)
        if after:
            was = "" if before is None else f", against {share_of(before)} before"
            yield f"Errors were about {share_of(after)} of {subject}'s log lines{was}."
    for name, finding in _floods(subject, evidence).items():
        count = f"{'' if is_counted_whole(finding, evidence) else 'at least '}{finding.count:,} times"
        yield f"{until}, {name} logged {finding.id} {count}: “{_line(finding)}”."
    for each in evidence.affected:
        shares = f"{share_of(each.share_of_failing)} of errors, and {share_of(each.share_of_all)} of traffic"
        yield f"{each.field}={each.value} had {shares}."
    for metric in evidence.metrics:
        yield f"{describe_change(metric)}."
    if failing := [each.service for each in evidence.dependencies if each.state == "failing"]:
        yield f"Other services that were failing: {', '.join(failing)}."


def _floods(subject: str, evidence: Evidence) -> dict[str, Finding]:
    """The first of each service. One failed request leaves several lines, and each would count it again."""
    first: dict[str, Finding] = {}
    for finding in evidence.findings:
        if finding.count > 1 and finding.role != "other" and not finding.silent_for:
            first.setdefault(finding.service or subject, finding)
    return first


def _line(finding: Finding) -> str:
    return shortened(one_line(finding), _LINE_CHARS)


def _times(count: int) -> str:
    return "once" if count == 1 else f"{count:,} times"


def _error_shares(timeline: Timeline, onset: datetime) -> tuple[float | None, float | None]:
    """Before and after. The bucket that holds the onset is a mixture, and counts only if it is the last."""
    buckets = list(zip(timeline.errors, timeline.lines, strict=True))
    mixed = max(0, int((onset - timeline.start).total_seconds() // timeline.bucket_seconds))

    def share(some: list[tuple[int | None, int | None]]) -> float | None:
        lines = sum(lines or 0 for _, lines in some)
        return sum(errors or 0 for errors, _ in some) / lines if lines else None

    return share(buckets[:mixed]), share(buckets[mixed + 1 :] or buckets[mixed:])


def _moments(triage: Triage) -> Iterator[tuple[datetime | None, str]]:
    for change in triage.changes:
        by = f", by {change.who}" if change.who else ""
        yield change.at, f"Change {change.id}: {change.in_words(commits=5)}{by} ({change.source})"
    yield triage.evidence.onset, f"The trouble began in {triage.subject}"
    floods = _floods(triage.subject, triage.evidence).values()
    for rank, finding in enumerate(triage.evidence.findings):
        if rank == 0 or finding in floods:
            whose = f" in {finding.service}" if finding.service else ""
            yield finding.first_seen, f"{finding.id} first seen{whose}: {_line(finding)}"
    for metric in triage.evidence.metrics:
        yield metric.at, f"{metric.id}: {describe_change(metric)}"


def _clock(at: datetime) -> str:
    return f"{utc_datetime(at.timestamp()):%H:%M:%S} UTC"


def _bullets(lines: Iterator[str], mark: str = "-") -> str:
    return "\n".join(f"{mark} {_text(line)}" for line in lines)


def _text(text: str) -> str:
    """On one line, and unable to link, mention or end a table's cell."""
    return _MARKUP.sub(r"\\\1", " ".join(text.split()))


def _fenced(text: str) -> str:
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}\n{text}\n{fence}"
