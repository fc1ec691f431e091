"""From logs to evidence, with no model: group, detect, judge, explain. docs/evidence.md has the method."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

from agents.parsing.patterns import Pattern, pattern_of
from agents.parsing.sample import LogSample
from agents.parsing.structured import readable
from agents.ranking.affected import affected
from agents.ranking.alert import AlertText
from agents.ranking.detect.crash_loop import crash_loop
from agents.ranking.detect.errors import new_error, risen_errors, steady_errors
from agents.ranking.detect.exits import failed_exit, run_passed
from agents.ranking.detect.signal import Signal
from agents.ranking.detect.silence import silence
from agents.ranking.detect.slowness import slowness
from agents.ranking.explain.candidate import Candidate
from agents.ranking.explain.episode import explain
from agents.ranking.explain.excerpt import excerpt
from agents.ranking.judge import Assessment, judge
from agents.ranking.overview import chronic, timeline
from agents.ranking.pods import Verdict, with_pod_state
from agents.ranking.summary import LogSummary, summarise
from infra.core.evidence import MAX_FINDING_CHARS, MAX_FINDINGS, Coverage, Evidence, Finding, MetricChange
from infra.core.redaction import redact
from infra.logsources.base import PodState, StreamedLog, Window

_ALL_FINDINGS_CHARS = 7900  # about 2,000 tokens
_LEAST_ROOM = 1100
GRAVITY = ("unknown", "quiet", "recovered", "failing")
_DETECTORS = (risen_errors, steady_errors, new_error, slowness, silence, crash_loop, failed_exit)

Linker = Callable[[Finding], str | None]  # gives the address of a finding's lines in a cloud's console


@dataclass(eq=False)
class ServiceAnalysis:
    """One service, ranked by itself, with all that is needed to compare it with others."""

    name: str
    summaries: list[LogSummary]
    signals: list[Signal]
    assessment: Assessment
    candidates: list[Candidate]  # best first
    evidence: Evidence
    link: Linker
    metrics: list[MetricChange] = field(default_factory=list)


def analyse(
    logs: Sequence[StreamedLog | LogSample], *, alert: str = "", window: Window | None = None, grep: str = ""
) -> Evidence:
    """Rank the logs of one service together. A log that cannot be read says so in the coverage."""
    summaries = [summarise(log, window, grep) for log in logs]
    return evidence_of(summaries, AlertText(alert))


def detect(logs: list[LogSummary]) -> list[Signal]:
    signals = [
        signal for log in logs if not run_passed(log) for detector in _DETECTORS for signal in detector(log)
    ]
    # One of a service's logs may stop because it was rotated, or its instance replaced.
    latest = max((log.end for log in logs), default=0)
    return [
        each
        for each in signals
        if each.kind != "silence" or latest - each.log.end <= (each.end - each.start) / 2
    ]


def evidence_of(summaries: list[LogSummary], alert: AlertText) -> Evidence:
    return analyse_service("", summaries, alert).evidence


def analyse_service(
    name: str,
    summaries: list[LogSummary],
    alert: AlertText,
    link: Linker = lambda finding: None,
    pods: Sequence[tuple[str, PodState]] = (),
) -> ServiceAnalysis:
    timed = [log for log in summaries if log.total and log.timed]
    # Logs with no timestamps cannot be lined up with any other.
    groups = [timed] * bool(timed) + [[log] for log in summaries if log.total and not log.timed] or [[]]
    detected = [(group, detect(group)) for group in groups]
    judged = [(judge(group, signals, alert), group) for group, signals in detected]
    judged.sort(key=lambda pair: GRAVITY.index(pair[0].state), reverse=True)
    explained = [explain(group, assessment, alert) for assessment, group in judged]
    (assessment, group), (candidates, onset) = judged[0], explained[0]
    ranked = [candidate for each, _ in explained for candidate in each]
    signals = [signal for _, each in detected for signal in each]
    from_logs = Verdict(assessment, ranked, onset if group is timed else None, signals)
    assessment, ranked, began, signals = with_pod_state(from_logs, pods, alert)
    evidence = Evidence(
        state=assessment.state,
        findings=findings_of([(name, link, candidate) for candidate in distinct(ranked)[:MAX_FINDINGS]]),
        coverage=coverage_of(summaries),
        onset=moment(began),
        chronic=chronic(group, candidates, onset),
        timeline=timeline(timed, candidates) if timed else None,
        affected=affected(from_logs.assessment.episode),
        cause_service=name if name and assessment.state == "failing" else None,
    )
    return ServiceAnalysis(name, summaries, signals, assessment, ranked, evidence, link)


def distinct(candidates: list[Candidate]) -> list[Candidate]:
    """Each pattern once, even if several of a service's logs hold it."""
    chosen: list[Candidate] = []
    shown: set[Pattern] = set()
    for candidate in candidates:
        twin = any(
            candidate.key.pattern.is_like(other.key.pattern)
            for other in chosen
            if other.log is not candidate.log
        )
        if candidate.silent_for or (candidate.key.pattern not in shown and not twin):
            chosen.append(candidate)
            shown.add(candidate.key.pattern)
    return chosen


def findings_of(chosen: Sequence[tuple[str, Linker, Candidate]]) -> list[Finding]:
    """Numbered in this order, and cut to share the room. Each comes with its service's name and linker."""
    findings, left = [], _ALL_FINDINGS_CHARS
    for number, (service, link, candidate) in enumerate(chosen, 1):
        reserved = sum(min(_LEAST_ROOM, _size(later)) for _, _, later in chosen[number:])
        finding = _finding(f"E{number}", candidate, min(MAX_FINDING_CHARS, max(left - reserved, _LEAST_ROOM)))
        finding.service, finding.link = service, link(finding)
        findings.append(finding)
        left -= len(finding.text)
    return findings


def _size(candidate: Candidate) -> int:
    return sum(len(line.text) + 1 for line in candidate.lines)


def _finding(name: str, candidate: Candidate, room: int) -> Finding:
    text, headline = excerpt(candidate.lines, candidate.key, room)
    pattern, timed = candidate.key.pattern, candidate.log.timed
    return Finding(
        id=name,
        text=text,
        headline=headline,
        summary=redact("\n".join(readable(redact(candidate.key.text)))),
        count=candidate.count or pattern.count,
        first_seen=moment(candidate.since or pattern.first) if timed else None,
        last_seen=moment(pattern.last) if timed else None,
        why=candidate.why,
        role=candidate.role,
        pattern=hashlib.sha256(pattern_of(headline)).hexdigest()[:12],
        source=redact(candidate.log.coverage.name),
        slower_than=candidate.slower_than,
        silent_for=candidate.silent_for,
    )


def coverage_of(summaries: list[LogSummary]) -> Coverage:
    timed = [log for log in summaries if log.total and log.timed]
    sources = [log.coverage for log in summaries]
    return Coverage(
        lines=sum(source.lines for source in sources),
        complete=all(source.status in ("complete", "empty") for source in sources),
        start=moment(min((log.start for log in timed), default=None)),
        end=moment(max((log.end for log in timed), default=None)),
        sources=[
            source.model_copy(update={"name": redact(source.name), "note": redact(source.note)})
            for source in sources
        ],
    )


def moment(at: float | None) -> datetime | None:
    return None if at is None else datetime.fromtimestamp(round(at, 3), UTC)
