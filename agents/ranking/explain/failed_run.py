"""The errors that led to a failed exit, in a start-up, a deploy, a build or a paste."""

import math
import re
from bisect import bisect_right
from dataclasses import replace
from typing import Literal

from agents.parsing.severity import Severity
from agents.parsing.tracebacks import Part, body, opens_traceback
from agents.parsing.words import START_WORDS, stems, words_of
from agents.ranking.detect.exits import ended_the_run, gave_up, is_error, is_labelled, reports_an_exit_code
from agents.ranking.events import key_line
from agents.ranking.explain.candidate import Candidate
from agents.ranking.group import LogLine
from agents.ranking.summary import LogSummary
from agents.ranking.weights import Threshold, Weight
from infra.core.evidence import MAX_FINDINGS

_BEFORE, _AFTER = 5, 20  # lines shown around an error
_BEFORE_EXIT = 80  # an exit code says nothing itself, but what led to it does
_MERGED_CHARS = 1600
_SAME_STEP = 20  # lines after the exit that may still explain it
_OPENS_A_STEP = ("$ ", "##[group]Run ", "Executing(%")  # as CI runners and rpmbuild announce a command

_EXPLANATION = re.compile(r"(?i)\b(?:expected|received|actual|assert\w*|got|want)\b|^[\s|]{1,200}[~^]|--> ")
_SUMMARY = re.compile(
    r"(?i)\b\d+ (?:\w+ )?(?:errors?|fail\w*|problems?)\b|^\W*[=*-]{3} .* [=*-]{3}"
    r"|\b(?:see|errors?) .{0,30}above"
)


def failures(log: LogSummary, final: LogLine) -> list[Candidate]:
    """The likeliest cause first. The exit itself is always among them."""
    errors = [line for line in log.lines if is_error(line) or _is_reason_to_give_up(log, line)]
    if log.has_baseline and not ended_the_run(final):
        errors = [line for line in errors if line.pattern is final.pattern or not _outlived(log, line, final)]
    errors = _in_failed_steps(log, errors, final)
    points = {line: _points(log, line, final) for line in errors or [final]}
    least = max(points.values()) - Threshold.RUNNER_UP_POINTS / 2
    likely = sorted((line for line in points if points[line] >= least), key=points.__getitem__, reverse=True)
    chosen: list[Candidate] = []
    shown: set[LogLine] = set()

    def show(lines: list[LogLine], anchor: LogLine, role: Literal["symptom", "other"]) -> None:
        shown.update(lines)
        if lines and not _extend_neighbour(chosen, lines):
            chosen.append(Candidate(log, lines, _key(lines, anchor), _why(log, anchor, final), role))

    for line in likely:
        if len(chosen) >= MAX_FINDINGS - bool(_ending(log, final, shown)):
            break
        if line not in shown and all(line.pattern is not each.key.pattern for each in chosen):
            show(_around(log, line, shown), line, "other")
    # A build may go on to further steps, and one of those may be what failed it.
    later = [line for line in errors if ended_the_run(line) and line.position > final.position]
    for last in (final, *later[-1:]):
        if ending := _ending(log, last, shown):
            show(ending, ending[-1], "symptom")
    first = chosen[0]
    return [replace(first, key=_before_the_exit_code(first), role="cause"), *chosen[1:]]


def _before_the_exit_code(candidate: Candidate) -> LogLine:
    """A supervisor reports the exit. The reason is the program's last line, in whatever words."""
    log, key, lines = candidate.log, candidate.key, candidate.lines
    above = lines[: lines.index(key) + 1][-Threshold.LINES_TO_CARRY_ON - 1 :]
    reported = next((each for each in above if reports_an_exit_code(each)), None)
    if not reported or is_labelled(key) or is_labelled(reported) or reported is lines[0]:
        return key
    last = lines[lines.index(reported) - 1]
    routine = last.pattern.status or (
        last.pattern in log.routine and last.pattern.count > 2 * key.pattern.count
    )
    recent = log.timed and reported.at - last.at <= Threshold.NEAR_SECONDS
    telling = last.pattern.part is Part.MESSAGE and words_of(last.text).isdisjoint(START_WORDS)
    return last if telling and not routine and (recent or last.pattern.count > 1) else key


def _in_failed_steps(log: LogSummary, errors: list[LogLine], final: LogLine) -> list[LogLine]:
    """Set-up prints errors that stop nothing: the runner goes on to its next command with no verdict."""
    steps = [line.position for line in log.lines if line.text.startswith(_OPENS_A_STEP)]
    failed = {bisect_right(steps, line.position) for line in (final, *filter(gave_up, errors))} | {len(steps)}
    return [
        line
        for line in errors
        if line.pattern.part is Part.RAISED or bisect_right(steps, line.position) in failed
    ]


def _outlived(log: LogSummary, line: LogLine, final: LogLine) -> bool:
    """An error that a service has long lived with, or went on working after, did not end it."""
    chronic = line.pattern.between(-math.inf, final.pattern.first - log.second) >= Threshold.ROUTINE_COUNT
    return chronic or log.traffic_until(final.at) - log.traffic_until(line.at) > Threshold.BUSY_LINES


def _key(lines: list[LogLine], anchor: LogLine) -> LogLine:
    """The root exception, if the anchor is in a traceback or heads one."""
    from_anchor = lines[lines.index(anchor) :][:2]
    traced = any(
        line.pattern.part in (Part.FRAME, Part.RAISED) or opens_traceback(line.text) for line in from_anchor
    )
    raised = any(line.pattern.part is Part.RAISED for line in lines)
    return key_line(lines) if raised and (traced or anchor.pattern.part is Part.DETAIL) else anchor


def _is_reason_to_give_up(log: LogSummary, line: LogLine) -> bool:
    """A program's reason for exiting need not be worded as an error."""
    if line.pattern.severity is not Severity.WARNING:
        return False
    index = log.index_of(line)
    return any(map(gave_up, log.lines[index : index + _BEFORE]))


def _opens_a_chain(log: LogSummary, line: LogLine) -> bool:
    index = log.index_of(line)
    above, below = log.lines[max(index - 1, 0) : index], log.lines[index + 1 : index + 2]
    return all(not each.pattern.severity for each in above) and any(each.pattern.severity for each in below)


def _points(log: LogSummary, line: LogLine, final: LogLine) -> float:
    apart, index = final.position - line.position, log.index_of(line)
    return (
        Weight.LABELLED * is_labelled(line)
        + Weight.RAISED * (line.pattern.part is Part.RAISED)
        + Weight.OPENS_A_CHAIN * _opens_a_chain(log, line)
        + Weight.SAYS_SOMETHING * min(len(stems(body(line.text))), 8)
        + Weight.EXPLAINED
        * any(_EXPLANATION.search(near.text, 0, 200) for near in log.lines[index : index + 5])
        - Weight.ONLY_GIVES_UP * (gave_up(line) + bool(_SUMMARY.search(line.head)) / 2)
        - Weight.FAR_FROM_THE_END * math.log1p(abs(apart) / _BEFORE_EXIT)
        - Weight.AFTER_THE_END * (apart < -_SAME_STEP)
        + Weight.FIRST_OF_ITS_KIND * (line.at <= line.pattern.first)
    )


def _ending(log: LogSummary, final: LogLine, shown: set[LogLine]) -> list[LogLine]:
    """The exit, and what a build printed before it that is not shown yet."""
    if not ended_the_run(final):
        return [] if final in shown else _around(log, final, shown)
    index = log.index_of(final)
    return [line for line in log.lines[max(index - _BEFORE_EXIT, 0) : index + 1] if line not in shown]


def _extend_neighbour(chosen: list[Candidate], lines: list[LogLine]) -> bool:
    """Lines that touch an earlier finding go into it, while it has room."""
    for each in chosen:
        gap = max(lines[0].position - each.lines[-1].position, each.lines[0].position - lines[-1].position)
        if gap <= 2 and sum(len(line.text) + 1 for line in (*each.lines, *lines)) <= _MERGED_CHARS:
            each.lines[:] = sorted((*each.lines, *lines), key=lambda line: line.position)
            return True
    return False


def _around(log: LogSummary, anchor: LogLine, shown: set[LogLine]) -> list[LogLine]:
    index, exits = log.index_of(anchor), gave_up(anchor)
    above, below = log.lines[max(index - 300, 0) : index][::-1], log.lines[index + 1 : index + 300]
    before = _run(above, anchor, _BEFORE_EXIT if exits else _BEFORE, shown)
    return [*reversed(before), anchor, *_run(below, anchor, _AFTER, shown)]


def _run(lines: list[LogLine], anchor: LogLine, patience: int, shown: set[LogLine]) -> list[LogLine]:
    """Neighbours in one direction; a traceback is followed to its end."""
    run, last = [], anchor
    for line in lines:
        if line in shown or abs(line.position - last.position) > Threshold.LAST_LINES:
            break
        if line.stream != anchor.stream:
            continue
        if line.pattern.part is Part.FRAME:
            patience = max(patience, 6)
        elif (patience := patience - 1) < 0:
            break
        run.append(last := line)
    return run


def _why(log: LogSummary, line: LogLine, final: LogLine) -> str:
    apart = final.position - line.position
    if apart == 0:
        return (
            "the failure that the log ends on"
            if log.total - line.position <= _BEFORE_EXIT
            else "the last failure"
        )
    if line.pattern is final.pattern:
        return "repeated, up to the last failure"
    lines = (
        f"{abs(apart):,} line{'s' * (abs(apart) > 1)} {'before' if apart > 0 else 'after'} the last failure"
    )
    return f"error, {lines}" if is_error(line) else lines
