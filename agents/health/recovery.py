"""Whether trouble is over, judged from the newest lines. Without proof, the answer is "I can't tell"."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Literal, NamedTuple

from pydantic import BaseModel

from agents.metrics.recheck import MetricRecheck
from agents.parsing.durations import durations
from agents.parsing.patterns import pattern_of
from agents.parsing.severity import Severity, reports_trouble, severity_of
from agents.parsing.tracebacks import Part, part_of
from agents.sampling.lookups import latest
from infra.core.evidence import Evidence, Finding, LogState
from infra.core.redaction import unmasked_parts
from infra.logsources.base import LogEvent, LogSource, Window

FEWEST_LINES = 10  # with fewer, the absence of errors shows nothing
LINES_READ = 10_000
_GONE, _WORSE = 0.1, 1.5  # as multiples of the rate during the trouble
_STRAY_SHARE = 0.005  # of lines that may be errors in a service that is well
_MOST_CHRONIC = 0.4  # more than that is trouble, however long it has lasted
_SURE = 5  # errors that would have come by now, were it still happening; as a log of odds, 150 to 1
_SHORTEST_SILENCE = 60
_RECENT = 300  # seconds over which the present rate is given
_HEALTH_CHECK = re.compile(r"(?i)health|heartbeat|kube-probe|/(?:ready|live|ping\b|metrics\b)")
_WORDS = re.compile(r"[A-Za-z][A-Za-z ]{8,78}[A-Za-z]")

RecoveryVerdict = Literal[
    "recovered",
    "quiet",
    "better",
    "unchanged",
    "worse",
    "silent",
    "too_soon",
    "unseen",
    "unreadable",
    "no_metric",
]
STILL_FAILING = ("better", "unchanged", "worse")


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
    before: Rate = Rate()  # during the trouble
    after: Rate = Rate()  # since it stopped, if it has; or else of late
    last_error: float | None = None
    last_line: float | None = None
    note: str = ""  # why a log or a metric could not be read
    metrics: list[MetricRecheck] = []
    has_logs: bool = True


class _Line(NamedTuple):
    at: float
    pattern: bytes
    failed: bool  # it is an error, or is like the trouble's own lines
    symptom: bool  # it is like those, and was not there before the trouble
    normal: bool  # it shows work being done


def recheck(sources: Sequence[LogSource], evidence: Evidence, window: Window) -> Recheck:
    """Only lines in `window` count for a verdict. Earlier ones show how far apart the errors came."""
    usual, before = _rates(evidence)
    start = evidence.coverage.start.timestamp() if evidence.coverage.start else window.start
    read = latest(sources, Window(min(start, window.start) - 1, window.end), LINES_READ)
    timed = [line for line in read.lines if line.at is not None]  # a line with no time may be an old one
    untimed = "Its lines have no times, so I cannot tell new from old." * (len(timed) < len(read.lines))
    onset = evidence.onset.timestamp() if evidence.onset and evidence.shows_trouble else start
    lines = _judged(timed, evidence, onset)
    if read.more and lines:
        window = Window(max(window.start, lines[0].at), window.end)

    calm = _calm_since(lines, usual.share if usual else 0, before.share)
    errors = [index for index, line in enumerate(lines[:calm]) if line.failed and line.at >= onset]
    last_error = lines[errors[-1]].at if errors else None
    if last_error is None and evidence.shows_trouble:
        last_error = _last_symptom(sources if read.more else (), evidence, Window(onset, window.end))
    since = Window(max(window.start, last_error or start), window.end)
    tail = [line for line in lines[calm:] if line.at >= since.start]
    outcome = Recheck(
        verdict="recovered",
        before=before,
        after=_rate(tail, since),
        last_error=last_error,
        last_line=lines[-1].at if lines else None,
        note=" ".join(read.failures) or untimed,
    )

    # Errors come at random or in bursts, so a pause proves nothing until it is longer than any before it.
    work = list(accumulate(line.normal for line in lines))
    longest = max((work[later] - work[earlier] for earlier, later in pairwise(errors)), default=0)
    wait = max((lines[later].at - lines[earlier].at for earlier, later in pairwise(errors)), default=0)
    needed = max(FEWEST_LINES, 2 * longest, _SURE / before.share if before.share else 0)
    done, quiet_for = _work_done(tail), window.end - (last_error or 0)
    # Of a very busy log, the lines that were read may be only a moment's.
    enough = done >= min(needed, LINES_READ / 2) and not (read.more and quiet_for < _SHORTEST_SILENCE)
    erred_in_window = last_error is not None and last_error >= window.start
    if (
        erred_in_window
        and done <= max(longest, FEWEST_LINES - 1)
        and quiet_for <= max(2 * wait, _SHORTEST_SILENCE)
    ):
        outcome.after = _of_late(lines, window, onset)
        outcome.verdict = _trend(before, outcome.after, lines)
    elif outcome.note:
        outcome.verdict = "unreadable"
    elif _has_gone_silent(usual or before, tail, since):
        outcome.verdict = "silent"
    elif _has_too_many_errors(outcome.after, usual):
        outcome.last_error = max(line.at for line in tail if line.failed)
        outcome.verdict = _trend(before, outcome.after, lines)
    elif not enough:
        outcome.verdict = "too_soon"
    elif not (errors or read.more or _was_replaced(lines, evidence)) or not before.errors:
        # These lines never showed the trouble, so they cannot show its end.
        outcome.verdict = "recovered" if any(each.silent_for for each in evidence.findings) else "unseen"
    return outcome


def state_of(outcomes: Mapping[str, Recheck]) -> LogState:
    """The first is the alerted service's. It has recovered only if the service at fault looks well too."""
    alerted, *others = verdicts = [each.verdict for each in outcomes.values()]
    if any(each in STILL_FAILING for each in verdicts):
        return "failing"
    if all(each in ("recovered", "unseen") for each in others) and alerted in ("recovered", "quiet"):
        return alerted
    return "unknown"


def evidence_of_service(evidence: Evidence, name: str, *, alerted: bool) -> Evidence:
    """One service's part of evidence that may span several."""
    others = {each.service: each.timeline for each in evidence.dependencies}
    own = [each for each in evidence.findings if each.service == name or (alerted and not each.service)]
    began = next((each.at for each in evidence.chain if each.service == name), None)
    timeline = evidence.timeline if alerted else others.get(name)
    return evidence.model_copy(
        update={"findings": own, "onset": began or evidence.onset, "timeline": timeline}
    )


def _judged(events: list[LogEvent], evidence: Evidence, onset: float) -> list[_Line]:
    symptoms, chronic, lines = _symptoms(evidence), set(), []
    for at, text, _, level in events:
        assert at is not None
        pattern, severity = pattern_of(text), severity_of(text, level)
        recurs = _recurs(text, symptoms.get(pattern))
        if recurs and at < onset - _SHORTEST_SILENCE:
            chronic.add(pattern)
        # A service that does no work still answers its health checks, and may only warn that it retries.
        normal = not (recurs or severity or _HEALTH_CHECK.search(text) or part_of(text) is not Part.MESSAGE)
        failed = recurs or severity >= Severity.ERROR
        lines.append(_Line(at, pattern, failed, recurs and pattern not in chronic, normal))
    return lines


def _calm_since(lines: list[_Line], usual: float, during: float) -> int:
    """The index from which the lines are most like the usual ones, with their chronic errors."""
    usual = min(max(usual, _STRAY_SHARE), _MOST_CHRONIC)
    during = min(max(during or _MOST_CHRONIC, 2 * usual), 0.9)
    odds = best = 0.0
    start = len(lines)
    for index in reversed(range(len(lines))):
        odds += math.log(usual / during) if lines[index].failed else math.log((1 - usual) / (1 - during))
        if lines[index].symptom or odds < best - 3 * _SURE or odds < -2 * _SURE:
            break
        if odds > best:
            best, start = odds, index
    return start


def _last_symptom(sources: Sequence[LogSource], evidence: Evidence, window: Window) -> float | None:
    """For when it is older than the lines that were read."""
    symptoms = [each for each in _symptoms(evidence).values() if each.slower_than is None]
    times = [each.last_seen.timestamp() for each in symptoms if each.last_seen]
    if sources and symptoms:
        headline = max(symptoms, key=lambda each: each.count).headline
        words = max(_WORDS.findall("\n".join(unmasked_parts(headline))), key=len, default="")
        found = latest(sources, window, 50, words).lines if words else []
        times += [line.at for line in found if line.at and pattern_of(line.text) == pattern_of(headline)]
    return max(times, default=None)


def _work_done(lines: list[_Line]) -> int:
    """Lines of routine work. Those that a program writes once, as it starts, are not."""
    counts = Counter(line.pattern for line in lines if line.normal)
    return sum(count for count in counts.values() if count > 2)


def _was_replaced(lines: list[_Line], evidence: Evidence) -> bool:
    """As when a log is rotated, or its pod restarts."""
    return bool(lines and evidence.onset and lines[0].at > evidence.onset.timestamp())


def _rate(lines: list[_Line], window: Window) -> Rate:
    return Rate(
        errors=sum(line.failed for line in lines), lines=len(lines), seconds=window.end - window.start
    )


def _of_late(lines: list[_Line], window: Window, onset: float) -> Rate:
    last = lines[-1].at if lines else window.end
    start = max(window.start, min(last, window.end) - _RECENT, onset)
    return _rate([line for line in lines if line.at >= start], Window(start, window.end))


def _has_too_many_errors(now: Rate, usual: Rate | None) -> bool:
    chronic = min(usual.share if usual else 0, _MOST_CHRONIC) * now.lines
    return now.errors > chronic + 3 * math.sqrt(chronic) + _STRAY_SHARE * now.lines + 1


def _trend(before: Rate, after: Rate, lines: list[_Line]) -> RecoveryVerdict:
    if after.lines < FEWEST_LINES or not before.errors:
        return "unchanged"
    newest = lines[-3 * FEWEST_LINES :]
    if max(after.share, sum(line.failed for line in newest) / len(newest)) * 2 * _WORSE < before.share:
        return "better"
    more_of_them = after.share >= before.share and after.errors_a_minute > 2 * before.errors_a_minute
    # When nearly every line is an error the share cannot grow, so the count must tell.
    if before.share * _WORSE > 1:
        return "worse" if more_of_them else "unchanged"
    return "worse" if after.share > _WORSE * before.share else "unchanged"


def _has_gone_silent(usual: Rate, lines: list[_Line], window: Window) -> bool:
    pace = usual.lines / max(usual.seconds, 1)
    length = window.end - window.start
    since_last = window.end - lines[-1].at if lines else length
    stopped = since_last > _SHORTEST_SILENCE and (
        since_last * pace > FEWEST_LINES or since_last > 2 * _RECENT
    )
    dwindled = length > _SHORTEST_SILENCE and len(lines) < min(_GONE * pace * length, LINES_READ / 20)
    return not lines or stopped or dwindled


def _symptoms(evidence: Evidence) -> dict[bytes, Finding]:
    """A flood need not have an error word in it. A harmless cause, such as a reload, may well come again."""
    return {
        pattern_of(finding.headline): finding
        for finding in evidence.findings
        if evidence.shows_trouble
        and (finding.role == "symptom" or (finding.role == "cause" and reports_trouble(finding.headline)))
    }


def _recurs(text: str, finding: Finding | None) -> bool:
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
