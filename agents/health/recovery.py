"""Whether a service has recovered, judged from its error rate during the trouble and now."""

import math
import re
from collections.abc import Sequence
from typing import Literal

from pydantic import BaseModel

from agents.parsing.durations import durations
from agents.parsing.patterns import pattern_of
from agents.parsing.severity import reports_trouble, severity_of
from agents.sampling.lookups import latest
from infra.core.evidence import Evidence, Finding
from infra.logsources.base import LogEvent, LogSource, Window

FEWEST_LINES = 10  # with fewer, the absence of errors shows nothing
_LINES_READ = 1000
_GONE, _WORSE = 0.1, 1.5  # as multiples of the rate during the trouble
_NOTICEABLE_SHARE = 0.05
_SHORTEST_SILENCE = 60
_HEALTH_CHECK = re.compile(r"(?i)health|heartbeat|kube-probe|/(?:ready|live|ping\b|metrics\b)")

RecoveryVerdict = Literal["recovered", "unchanged", "worse", "silent", "too_soon", "unseen", "unreadable"]


class Rate(BaseModel):
    errors: float = 0
    lines: float = 0
    seconds: float = 0

    @property
    def share(self) -> float:
        return self.errors / self.lines if self.lines else 0

    @property
    def errors_a_minute(self) -> float:
        return 60 * self.errors / max(self.seconds, 1)


class Recheck(BaseModel):
    verdict: RecoveryVerdict
    before: Rate
    after: Rate
    note: str = ""  # why a log could not be read


def recheck(sources: Sequence[LogSource], evidence: Evidence, window: Window) -> Recheck:
    usual, before = _rates(evidence)
    read = latest(sources, window, _LINES_READ)
    lines = [line for line in read.lines if line.at is not None]  # a line with no time may be an old one
    start = (lines[0].at or window.start) if read.more and lines else window.start
    symptoms = _symptoms(evidence)
    recurring = [_recurs(line.text, symptoms) for line in lines]
    errors = sum(
        again or reports_trouble(line.text, line.level) for line, again in zip(lines, recurring, strict=True)
    )
    after = Rate(errors=errors, lines=len(lines), seconds=window.end - start)

    verdict = _compared(usual, before, after, sum(recurring))
    if verdict == "recovered":
        if sum(recurring[-FEWEST_LINES:]) * 2 >= FEWEST_LINES:  # it is back, too lately to move the average
            verdict = "unchanged"
        elif read.failures or len(lines) < len(read.lines):
            verdict = "unreadable"
        elif _has_gone_silent(usual or before, lines, window):
            verdict = "silent"
        elif sum(map(_is_normal_traffic, lines)) < FEWEST_LINES:
            verdict = "too_soon"
        elif not before.errors and not any(finding.silent_for for finding in evidence.findings):
            verdict = "unseen"  # the logs never showed the trouble, so they cannot show its end
    untimed = (
        "Its lines have no times, so I cannot tell new from old." if len(lines) < len(read.lines) else ""
    )
    return Recheck(verdict=verdict, before=before, after=after, note=" ".join(read.failures) or untimed)


def _is_normal_traffic(line: LogEvent) -> bool:
    """A service that does no work still answers its health checks, and may only warn that it retries."""
    return not (severity_of(line.text, line.level) or _HEALTH_CHECK.search(line.text))


def _compared(usual: Rate | None, before: Rate, after: Rate, recurring: int) -> RecoveryVerdict:
    chronic = (usual.share if usual else 0) * after.lines
    left_over = _GONE * max(before.share, _NOTICEABLE_SHARE) * after.lines
    if recurring <= left_over and after.errors <= chronic + 3 * math.sqrt(chronic) + left_over:
        return "recovered"
    if after.lines < FEWEST_LINES:
        return "unchanged"
    more_of_them = after.share >= before.share and after.errors_a_minute > 2 * before.errors_a_minute
    # When nearly every line is an error the share cannot grow, so the count must tell.
    if before.share * _WORSE > 1:
        return "worse" if more_of_them else "unchanged"
    return "worse" if after.share > _WORSE * before.share else "unchanged"


def _has_gone_silent(usual: Rate, lines: list[LogEvent], window: Window) -> bool:
    pace = usual.lines / max(usual.seconds, 1)
    length = window.end - window.start
    since_last = window.end - (lines[-1].at or window.start) if lines else length
    stopped = since_last > _SHORTEST_SILENCE and since_last * pace > FEWEST_LINES
    dwindled = length > _SHORTEST_SILENCE and len(lines) < min(_GONE * pace * length, _LINES_READ / 2)
    return not lines or stopped or dwindled


def _symptoms(evidence: Evidence) -> dict[bytes, Finding]:
    """A flood need not have an error word in it. A harmless cause, such as a reload, may well come again."""
    return {
        pattern_of(finding.headline): finding
        for finding in evidence.findings
        if evidence.shows_trouble
        and (finding.role == "symptom" or (finding.role == "cause" and reports_trouble(finding.headline)))
    }


def _recurs(text: str, symptoms: dict[bytes, Finding]) -> bool:
    finding = symptoms.get(pattern_of(text))
    if finding is None or finding.slower_than is None:
        return finding is not None
    return any(each.seconds > finding.slower_than for each in durations(text))


def _rates(evidence: Evidence) -> tuple[Rate | None, Rate]:
    """Before the onset, if the log goes back that far, and from it on."""
    floods = max((finding.count for finding in evidence.findings if finding.role != "other"), default=0)
    if (timeline := evidence.timeline) is None:
        return None, Rate(errors=sum(each.count for each in evidence.findings), lines=evidence.coverage.lines)
    width = timeline.bucket_seconds or 1
    onset = (evidence.onset - timeline.start).total_seconds() / width if evidence.onset else 0
    usual, during = Rate(), Rate()
    for index, (lines, errors) in enumerate(zip(timeline.lines, timeline.errors, strict=True)):
        if lines is None or errors is None:
            continue
        part = min(max(index + 1 - onset, 0), 1)  # of this bucket, after the onset
        rate, weight = (during, part) if part else (usual, 1)
        rate.errors += errors
        rate.lines += max(lines * weight, errors)
        rate.seconds += width * weight
    during.errors = min(max(during.errors, floods), during.lines)
    if not evidence.shows_trouble:
        return during, Rate(lines=during.lines, seconds=during.seconds)
    return usual if usual.lines else None, during
