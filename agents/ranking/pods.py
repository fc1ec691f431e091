"""Weigh the state of a service's pods against what its logs say."""

from array import array
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from agents.parsing.patterns import Pattern, pattern_of
from agents.parsing.severity import Severity
from agents.parsing.tracebacks import Part
from agents.parsing.words import stems
from agents.ranking.alert import AlertText
from agents.ranking.detect.signal import Signal
from agents.ranking.explain.candidate import Candidate
from agents.ranking.group import LogLine
from agents.ranking.judge import Assessment
from agents.ranking.summary import LogSummary
from agents.ranking.weights import Threshold
from infra.core.evidence import LogState, SourceCoverage
from infra.logsources.base import PodProblem, PodState, Window

_NEAR = 180  # seconds between trouble in the pods and in the logs, for the two to be one incident
_POD_WORDS = stems(
    "pod pods replica replicas container ready pending rollout deployment kube scheduled image"
)


class Verdict(NamedTuple):
    assessment: Assessment
    candidates: list[Candidate]  # best first
    onset: float | None
    signals: list[Signal]


class _Sighting(NamedTuple):
    problem: PodProblem
    is_outage: bool  # no pod is ready
    signal: Signal
    candidate: Candidate


def with_pod_state(logs: Verdict, states: Sequence[tuple[str, PodState]], alert: AlertText) -> Verdict:
    """Each state comes with the name of its source."""
    seen = [_sighting(name, state, problem) for name, state in states for problem in state.problems]
    if not seen:
        return logs
    seen.sort(
        key=lambda each: (
            not each.problem.ongoing,
            each.problem.role != "cause",
            -each.problem.end,
            each.problem.start,
        )
    )
    assessment = _after_restarts(logs.assessment, seen)
    current = [each for each in seen if each.problem.ongoing and _is_trouble(each, alert)]
    in_logs = bool(assessment.episode) and logs.onset is not None
    state: LogState = assessment.state
    end = max((each.end for each in assessment.episode), default=0)
    if state == "failing":
        related = [each for each in seen if _goes_with(each, logs.onset)]
    elif current:
        state, related = "failing", current
        in_logs = in_logs and end >= min(each.problem.start for each in current) - _NEAR
    elif in_logs:
        over = (each for each in seen if not each.problem.ongoing and each.problem.start <= end + _NEAR)
        related = [each for each in over if _goes_with(each, logs.onset)]
    else:
        related = [each for each in seen if each.problem.conclusive and not each.is_outage][:1]
        state = "recovered" if related else state
    episode = [each.signal for each in related] + assessment.episode * (
        in_logs or assessment.state == "failing"
    )
    onsets = [each.problem.start for each in related] + [logs.onset or 0] * in_logs
    remarks = [replace(each.candidate, role="other") for each in seen if each not in related][:1]
    from_logs = (
        logs.candidates
        if in_logs or not related
        else [replace(each, role="other") for each in logs.candidates]
    )
    return Verdict(
        Assessment(state, episode, assessment.earlier),
        _in_order([each.candidate for each in related], from_logs, remarks),
        min(onsets, default=None),
        logs.signals + [each.signal for each in seen if each.problem.role != "other"],
    )


def _after_restarts(assessment: Assessment, seen: list[_Sighting]) -> Assessment:
    """A log that ends in a crash is no outage once the container is back, even if it logs nothing."""
    back = [each.problem.end for each in seen if each.problem.pods and not each.problem.ongoing]
    if (
        assessment.state != "failing"
        or not back
        or any(each.problem.ongoing or each.is_outage for each in seen)
    ):
        return assessment
    if all(each.kind in ("exit", "crash_loop") and each.end <= max(back) + 1 for each in assessment.episode):
        return replace(
            assessment,
            state="recovered",
            episode=[replace(each, ongoing=False) for each in assessment.episode],
        )
    return assessment


def _is_trouble(seen: _Sighting, alert: AlertText) -> bool:
    about_pods = alert.about_restarts or bool(alert.words & _POD_WORDS)
    return seen.problem.conclusive or (bool(alert) and seen.is_outage) or about_pods


def _goes_with(seen: _Sighting, onset: float | None) -> bool:
    """A rollout that has been stuck for days, while the old pods serve, does not explain today's errors."""
    problem = seen.problem
    if problem.ongoing and seen.is_outage:
        return True
    if onset is None or problem.role == "other" or not (problem.conclusive or problem.start <= onset + _NEAR):
        return False
    return problem.start >= onset - _NEAR and (problem.ongoing or problem.start <= onset + _NEAR)


def _in_order(pods: list[Candidate], logs: list[Candidate], remarks: list[Candidate]) -> list[Candidate]:
    """Only the pod's status can say that it was killed or never ran. Why it exited, its log says better."""
    leading = [each for each in pods if each.role == "cause"][:2]
    if leading:
        logs = [replace(each, role="symptom") if each.role == "cause" else each for each in logs]
    elif not logs or logs[0].role != "cause":
        leading = pods[:1]
    following = [each for each in pods if each not in leading][:1]
    found = [*leading, *logs[:1], *following, *logs[1:]]
    return [*found[:4], *remarks, *found[4:]]


def _sighting(source: str, state: PodState, problem: PodProblem) -> _Sighting:
    """As a short log of its own, so that findings and other services' comparisons treat it like any other."""
    start, end = problem.start, max(problem.end, problem.start)
    lines = [
        LogLine(number, start, text, "", _pattern(text, start, end))
        for number, text in enumerate(problem.lines)
    ]
    coverage = SourceCoverage(name=source, status="complete")
    log = LogSummary(
        coverage, True, [Window(start, end)], len(lines), [each.pattern for each in lines], lines
    )
    count = max(len(problem.pods), 1)
    signal = Signal(
        "pods",
        log,
        start,
        end,
        Threshold.CERTAIN,
        problem.ongoing,
        problem.conclusive,
        (lines[0].pattern,),
        count,
        line=lines[0],
    )
    ready = f"{state.ready} of {state.total} ready" if state.total else "none is running"
    why = f"the pods' state: {ready}" if problem.ongoing else f"earlier in the pods; now {ready}"
    return _Sighting(
        problem, not state.ready, signal, Candidate(log, lines, lines[0], why, problem.role, count, start)
    )


def _pattern(text: str, start: float, end: float) -> Pattern:
    words = tuple(pattern_of(text).split())
    return Pattern(
        words, 0, Severity.ERROR, Part.MESSAGE, count=1, first=start, last=end, times=array("d", [start])
    )
