"""Rank the failures of a log that has no baseline: a start-up, a deploy, a build or a paste."""

import math
import re
from bisect import bisect_left
from dataclasses import replace

from agents.parsing.severity import Severity, declared_level
from agents.parsing.tracebacks import Part, body
from agents.parsing.words import stems
from agents.ranking.episodes import Candidate, times_before
from agents.ranking.excerpt import key_line
from agents.ranking.grouping import LogLine
from agents.ranking.summary import LogSummary
from infra.core.evidence import MAX_FINDINGS, LogState

_BEFORE, _AFTER = 3, 10  # lines shown around a failure
_MERGED_CHARS = 1600
_BEFORE_EXIT = 25  # an exit code says nothing itself, but what led to it does

_EXIT = re.compile(
    r"(?i)exit(?:ed|ing)?(?: with)?(?: exit| error)? ?(?:code|status|(?<=ed ))[ :=(]{0,3}-?[1-9]\d{0,9}\b"
    r"|non-zero|\*\*\* .{0,200}Error \d|\bbuild fail|core dumped"
)
_ANNOTATION = re.compile(r"##\[error\]|::error[ :]")  # how CI runners mark the failure of a step
# A tool that means it puts the word first, shouts it, or follows it with a colon.
_LABELLED = re.compile(
    r"(?i:\b(?:error|fatal|panic|failure)(?:\[\w{1,12}\]| [A-Z]{1,4}\d{2,6})?[:\]])"
    r"|\b(?:FAIL(?:ED|URE)?|ERR!|^not ok)(?!\w)|^\W{0,12}(?i:error|failed)\b"
    r"|[✕✗✘✖×❌●]|^E {2,}|panicked at| {2}error {2}"
)
_PASSED = re.compile(
    r"^\W{0,12}(?:[✓✔√]|(?:ok|PASS(?:ED)?|SKIP(?:PED)?|XFAIL|RUN)\b)"
    r"|\b(?:ok|PASSED|SKIPPED|XFAIL)\b[\s\[\]\d%]{0,40}$"
)
_SOURCE_CODE = re.compile(
    r"\$[{(A-Za-z]|\b(?:echo|console\.\w+|throw|raise|catch|except|return)\b[ (]|; then|\|\||&&|[{;]$"
    r"|^\s{0,40}(?:#[ !]|//)"
)
_EXPLANATION = re.compile(r"(?i)\b(?:expected|received|actual|assert\w*|got|want)\b|^[\s|]{1,200}[~^]|--> ")
_SUMMARY = re.compile(r"(?i)\b\d+ (?:\w+ )?(?:errors?|fail\w*|problems?)\b|^\W*[=*-]{3} .* [=*-]{3}")
_TEST_PASSED = re.compile(r"^\s{0,20}(?:ok \d|--- PASS|[✓✔])|\bPASSED\b|\.\.\. ok$")
_OWN_STAMP = re.compile(r"\d\d:\d\d:\d\d")
_WENT_WELL = re.compile(
    r"(?i)\b(?:succe(?:ss|eded)|start-?up complete"
    r"|started \w+ in|listening on|running on|ready to|is ready)|\" 200\b"
)


def failures(log: LogSummary, alert: frozenset[str]) -> list[Candidate]:
    """The likeliest cause first."""
    final = final_failure(log)
    if final is None:
        return []
    scores = {line: _score(log, line, final, alert) for line in log.lines if _weight(line) > 0}
    best = max(scores.values())
    picks: list[Candidate] = []
    shown: set[LogLine] = set()
    for line in sorted(scores, key=scores.__getitem__, reverse=True):
        if scores[line] < best - 3.5:
            break
        if line in shown or any(line.pattern is pick.key.pattern for pick in picks):
            continue
        lines = _around(log, line, shown)
        shown.update(lines)
        if not _extend_neighbour(picks, lines):
            picks.append(Candidate(log, lines, key_line(lines, anchor=line), _why(log, line, final), "other"))
        if len(picks) >= MAX_FINDINGS - (final not in shown):
            break
    if final not in shown and len(picks) < MAX_FINDINGS:
        picks.append(Candidate(log, _around(log, final, shown), final, _why(log, final, final), "symptom"))
    return [replace(picks[0], role="cause"), *picks[1:]]


def _extend_neighbour(picks: list[Candidate], lines: list[LogLine]) -> bool:
    """Lines that touch an earlier finding go into it, while it has room."""
    for pick in picks:
        gap = max(lines[0].position - pick.lines[-1].position, pick.lines[0].position - lines[-1].position)
        if gap <= 2 and sum(len(line.text) + 1 for line in (*pick.lines, *lines)) <= _MERGED_CHARS:
            pick.lines[:] = sorted((*pick.lines, *lines), key=lambda line: line.position)
            return True
    return False


def final_failure(log: LogSummary) -> LogLine | None:
    """Where the run gave up. What follows a failed exit is mostly tidying up, with errors of its own."""
    errors = [line for line in log.lines if _weight(line) >= 1.5]
    exits = [line for line in errors if _EXIT.search(line.text, 0, 600)]
    if annotated := [line for line in errors if _ANNOTATION.match(line.text)]:
        return next((line for line in annotated if line in exits), annotated[0])
    labelled = [line for line in errors if _weight(line) >= 3]
    if exits and not (labelled and labelled[-1].position - exits[-1].position > log.total / 4):
        return exits[-1]
    return next(reversed(labelled or errors), None)


def state_at_end(log: LogSummary) -> LogState:
    final = final_failure(log)
    if final is None:
        return "quiet"
    if _weight(final) >= 3 and _is_test_run(log):
        return "failing"
    last = next(line for line in reversed(log.lines) if _weight(line) >= 1.5)
    after = [line for line in log.lines if line.position > last.position]
    if any(_WENT_WELL.search(line.text, 0, 600) for line in after) and not _ANNOTATION.match(final.text):
        return "recovered"
    carried_on = sum(declared_level(line.text) is Severity.NONE for line in after) >= 3
    if carried_on and not _gave_up(final) and final.pattern.part is Part.MESSAGE:
        return "recovered"
    said_since = log.total - last.position - sum(line.pattern.part is not Part.MESSAGE for line in after)
    return "failing" if _gave_up(final) or said_since <= max(40, log.total / 4) else "recovered"


def stopped_at_failure(log: LogSummary) -> bool:
    """For a log that has a routine: a failure put an end to it, or keeps doing so."""
    routine = set(log.routine)
    final = final_failure(log)
    if final is None:
        return False
    if _is_test_run(log):
        return True
    if final.pattern in routine or times_before(log, final) > 3:
        # In a crash loop, nothing gets to be said much more often than the crash.
        busiest = max((pattern.count for pattern in routine), default=0)
        if _is_deadly(final) and busiest <= 3 * final.pattern.count:
            return True
    elif _gave_up(final) and sum(p.between(final.at + 1e-3, math.inf) for p in routine) <= log.total / 100:
        return True
    routine_ended = max((pattern.last_position for pattern in routine), default=0)
    errors = [line for line in log.lines if line.position > routine_ended and _weight(line) >= 1.5]
    errors = [line for line in errors if times_before(log, line) <= 3]
    return bool(errors) and (log.total - routine_ended > 3 or not log.timed or any(map(_is_deadly, errors)))


def _is_test_run(log: LogSummary) -> bool:
    passes = {line.pattern for line in log.lines if _TEST_PASSED.search(line.text, 0, 600)}
    return sum(pattern.count for pattern in passes) > max(log.total / 20, 5)


def _gave_up(line: LogLine) -> bool:
    exits = _EXIT.search(line.text, 0, 600) or _ANNOTATION.match(line.text)
    return bool(exits) or line.pattern.severity is Severity.FATAL


def _is_deadly(line: LogLine) -> bool:
    return _gave_up(line) or line.pattern.part is Part.RAISED


def _weight(line: LogLine) -> float:
    """How plainly the line says that something failed."""
    pattern = line.pattern
    if pattern.part is Part.FRAME or not (
        pattern.severity or pattern.part is Part.RAISED or "●" in line.text
    ):
        return 0
    said = body(line.text)[:600]
    if _PASSED.search(said):
        return 0
    if pattern.severity is Severity.WARNING and pattern.part is not Part.RAISED:
        return 0.5
    plain = pattern.part is Part.RAISED or _LABELLED.search(said) or declared_level(said)
    weight = (3.5 if plain else 2.0) + 0.5 * (pattern.severity is Severity.FATAL)
    return weight - (0.7 if plain else 1.2) * bool(_SOURCE_CODE.search(said))


def _score(log: LogSummary, line: LogLine, final: LogLine, alert: frozenset[str]) -> float:
    distance = final.position - line.position
    score = _weight(line) - 0.25 * math.log1p(abs(distance) / 40) - 1.5 * (distance < -20)
    score += min(len(stems(body(line.text))), 6) / 4  # it says something
    if _OWN_STAMP.search(line.text, 0, 60) and not _OWN_STAMP.search(final.text, 0, 60):
        score -= 1.5  # from the log of some server that the run only quotes
    score += min(len(stems(line.text) & alert), 3) / 2
    score += 0.5 * (line.pattern.part is Part.RAISED) - 1.5 * bool(_EXIT.search(line.text, 0, 600))
    score += 0.7 * _is_explained(log, line)
    score -= 0.8 * bool(_SUMMARY.search(line.text, 0, 600))
    score += 0.3 * (line.at <= line.pattern.first)
    if log.has_baseline and line.pattern in log.routine and times_before(log, line) > 3:
        score -= 3
    return score


def _is_explained(log: LogSummary, line: LogLine) -> bool:
    """What was expected, or the code at fault, is shown under it."""
    index = bisect_left(log.lines, line.position, key=lambda line: line.position)
    return any(_EXPLANATION.search(near.text, 0, 200) for near in log.lines[index : index + 5])


def _around(log: LogSummary, anchor: LogLine, shown: set[LogLine]) -> list[LogLine]:
    index = bisect_left(log.lines, anchor.position, key=lambda line: line.position)
    exits = _EXIT.search(anchor.text, 0, 600)
    before = _run(
        log.lines[max(index - 300, 0) : index][::-1], anchor, _BEFORE_EXIT if exits else _BEFORE, shown
    )
    after = _run(log.lines[index + 1 : index + 300], anchor, 1 if exits else _AFTER, shown)
    return [*reversed(before), anchor, *after]


def _run(lines: list[LogLine], anchor: LogLine, patience: int, shown: set[LogLine]) -> list[LogLine]:
    """Neighbours in one direction; a traceback is followed to its end."""
    run, last = [], anchor
    for line in lines:
        if line in shown or abs(line.position - last.position) > 12:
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
    distance = final.position - line.position
    if distance == 0:
        return "the failure that the log ends on" if log.total - line.position <= 40 else "the last failure"
    if line.pattern is final.pattern:
        return "repeated, up to the last failure"
    kind = (
        "error" if line.pattern.severity >= Severity.ERROR or line.pattern.part is Part.RAISED else "warning"
    )
    lines = f"{abs(distance):,} line{'s' * (abs(distance) > 1)}"
    return f"{kind}, {lines} {'before' if distance > 0 else 'after'} the last failure"
