"""From logs to evidence, with no model. docs/evidence.md describes the method."""

import hashlib
from collections.abc import Sequence
from datetime import UTC, datetime

from agents.parsing.patterns import Pattern, pattern_of
from agents.parsing.sample import LogSample
from agents.ranking.episodes import Candidate
from agents.ranking.excerpt import excerpt
from agents.ranking.overview import chronic, timeline
from agents.ranking.summary import LogSummary, summarise
from agents.ranking.verdict import Assessment, judge
from infra.core.evidence import MAX_FINDING_CHARS, MAX_FINDINGS, Coverage, Evidence, Finding
from infra.core.redaction import redact
from infra.logsources.base import StreamedLog, Window

_ALL_FINDINGS_CHARS = 7900  # about 2,000 tokens
_LEAST_ROOM = 1100
_GRAVITY = ("quiet", "recovered", "failing")


def analyse(
    logs: Sequence[StreamedLog | LogSample], *, alert: str = "", window: Window | None = None, grep: str = ""
) -> Evidence:
    """Rank the logs of one service together. A log that cannot be read says so in the coverage."""
    surveys = [summarise(log, window, grep) for log in logs]
    timed = [log for log in surveys if log.total and log.timed]
    # Logs with no timestamps cannot be lined up with any other.
    groups = [timed] * bool(timed) + [[log] for log in surveys if log.total and not log.timed]
    verdicts = [(judge(group, alert), group) for group in groups]
    verdicts.sort(key=lambda pair: _GRAVITY.index(pair[0].state), reverse=True)
    verdict, group = verdicts[0] if verdicts else (Assessment("quiet"), [])
    return Evidence(
        state=verdict.state,
        findings=_findings([pick for each, _ in verdicts for pick in each.picks]),
        coverage=_coverage(surveys, timed),
        onset=_moment(verdict.onset) if group is timed else None,
        chronic=chronic(group, verdict),
        timeline=timeline(timed, verdict) if timed else None,
    )


def _findings(picks: list[Candidate]) -> list[Finding]:
    chosen: list[Candidate] = []
    shown: set[Pattern] = set()
    for pick in picks:
        twin = any(
            pick.key.pattern.is_like(other.key.pattern) for other in chosen if other.log is not pick.log
        )
        if len(chosen) < MAX_FINDINGS and pick.key.pattern not in shown and not twin:
            chosen.append(pick)
            shown.add(pick.key.pattern)
    findings, left = [], _ALL_FINDINGS_CHARS
    for number, pick in enumerate(chosen, 1):
        reserved = sum(min(_LEAST_ROOM, _size(later)) for later in chosen[number:])
        findings.append(
            _finding(f"E{number}", pick, min(MAX_FINDING_CHARS, max(left - reserved, _LEAST_ROOM)))
        )
        left -= len(findings[-1].text)
    return findings


def _size(pick: Candidate) -> int:
    return sum(len(line.text) + 1 for line in pick.lines)


def _finding(name: str, pick: Candidate, room: int) -> Finding:
    text, headline = excerpt(pick.lines, pick.key, room)
    pattern, timed = pick.key.pattern, pick.log.timed
    return Finding(
        id=name,
        text=text,
        headline=headline,
        count=pick.count or pattern.count,
        first_seen=_moment(pick.since or pattern.first) if timed else None,
        last_seen=_moment(pattern.last) if timed else None,
        why=pick.why,
        role=pick.role,
        pattern=hashlib.sha256(pattern_of(headline)).hexdigest()[:12],
        source=redact(pick.log.coverage.name),
    )


def _coverage(surveys: list[LogSummary], timed: list[LogSummary]) -> Coverage:
    sources = [log.coverage for log in surveys]
    return Coverage(
        lines=sum(source.lines for source in sources),
        complete=all(source.status in ("complete", "empty") for source in sources),
        start=_moment(min((log.spans[0].start for log in timed), default=None)),
        end=_moment(max((log.end for log in timed), default=None)),
        sources=[
            source.model_copy(update={"name": redact(source.name), "note": redact(source.note)})
            for source in sources
        ],
    )


def _moment(at: float | None) -> datetime | None:
    return None if at is None else datetime.fromtimestamp(round(at, 3), UTC)
