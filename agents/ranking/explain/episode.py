"""Put the findings for each kind of signal in order."""

import math
from dataclasses import replace
from itertools import pairwise

from agents.parsing.severity import Severity
from agents.parsing.tracebacks import Part
from agents.parsing.words import stems
from agents.ranking.alert import AlertText
from agents.ranking.detect.exits import ended_the_run, gave_up
from agents.ranking.detect.signal import Signal
from agents.ranking.events import key_line, with_its_traceback
from agents.ranking.explain.candidate import Candidate, distance
from agents.ranking.explain.causes import Onset, Suspect, suspects
from agents.ranking.explain.failed_run import failures
from agents.ranking.explain.floods import explains_itself, floods, is_access_line
from agents.ranking.judge import Assessment
from agents.ranking.summary import LogSummary
from agents.ranking.weights import Threshold

_PASTE = 40  # lines, at most, of a log that is shown whole if nothing in it stands out
_LAST_LINES = 8  # shown of a log that stopped
_BLIP = 1 / 30  # of the log


def explain(
    logs: list[LogSummary], assessment: Assessment, alert: AlertText
) -> tuple[list[Candidate], float | None]:
    """The candidates in order, and when the trouble began."""
    if not assessment.episode:
        return [each for log in logs for each in _remarks(log, alert)], None

    def of(*kinds: str) -> list[Signal]:
        return [signal for signal in assessment.episode if signal.kind in kinds]

    errors = of("errors") or of("new_error") or of("steady_errors")
    builds = [signal for signal in of("exit") if signal.line and ended_the_run(signal.line)]
    endings = builds or of("crash_loop") or of("exit") or of("same_runs")
    ending = max(endings, key=lambda signal: signal.end, default=None)
    slow = [_slow(signal) for signal in _strongest(of("slowness") or of("steady_slowness"))]
    silent = list(map(_silent, of("silence")))
    if ending and _outranks(ending, of("errors")):
        found = _ended(ending)
        return [*found[:3], *silent, *found[3:]], min(found[0].key.at, ending.start)
    if errors:
        found, onset = _flooded(logs, errors, assessment.earlier, alert)
        crash = _ended(ending)[:1] if ending and ending.ongoing else []
        if slow and alert.about_latency and (is_access_line(found[0]) or not found[0].key.pattern.severity):
            found, slow = slow + found, []
        others = [replace(each, role="other") for each in crash] + _earlier(assessment.earlier, alert)
        return [*found[:2], *silent, *slow[:1], *others, *found[2:]], onset
    if not (signals := of("slowness", "silence")):
        return slow, min(each.start for each in of("steady_slowness"))
    start, name = min(each.start for each in signals), "it slowed down" if slow else "the usual lines stopped"
    until = math.inf if assessment.state == "failing" else max(each.end for each in signals)
    pace = logs[0].elapsed(start) / max(logs[0].traffic_until(start), 1)
    scored = suspects(logs, Onset(start, until, pace, 3 * pace, alert.words, frozenset(), name, bool(slow)))
    return _with_causes(scored, slow + silent) + _earlier(assessment.earlier, alert), start


def _strongest(signals: list[Signal]) -> list[Signal]:
    return sorted(signals, key=lambda signal: signal.strength, reverse=True)[:2]


def _outranks(ending: Signal, errors: list[Signal]) -> bool:
    """Errors in a build, a crash loop or a last gasp are part of the exit, and not a flood."""
    log = ending.log
    if not errors or ending.kind == "crash_loop" or (ending.line and ended_the_run(ending.line)):
        return True
    return all(
        each.log is log and log.end - each.start < Threshold.SHORTEST_SILENCE * log.second for each in errors
    )


def _ended(signal: Signal) -> list[Candidate]:
    assert signal.line
    log, line = signal.log, signal.line
    if signal.kind == "exit":
        found = failures(log, line)
        survived = [
            replace(each, role="other", why="an error that the log carried on after") for each in found
        ]
        return found if signal.ongoing else survived
    if line.pattern.severity >= Severity.ERROR or gave_up(line):
        first, *rest = failures(log, line)
    else:
        index = log.index_of(line)
        first, rest = Candidate(log, log.lines[max(index - 3, 0) : index + 1], line, "", "cause"), []
    runs = "in a crash loop of {:,} starts" if signal.kind == "crash_loop" else "{:,} times over"
    return [replace(first, why=f"how each run ends, {runs.format(signal.count)}"), *rest]


def _flooded(
    logs: list[LogSummary], signals: list[Signal], earlier: list[Signal], alert: AlertText
) -> tuple[list[Candidate], float]:
    major = _major(signals)
    found, start = floods(major, alert), _began(major)
    minor = [
        each for each in floods(signals, alert) if all(each.key.pattern is not f.key.pattern for f in found)
    ]
    lead = max(major, key=lambda signal: signal.count)
    if not found:
        return minor, start
    if lead.ongoing and not is_access_line(found[0]) and found[0].key.pattern.severity:
        found[0] = replace(found[0], role="cause")
    if lead.kind != "errors":
        return found, start
    pace = (lead.end - lead.start) / lead.count
    unsure = (
        2 * Threshold.ONSET_LINES * pace / min(major, key=lambda signal: signal.start).rise
    )  # 0 for a new line
    onset = Onset(
        at=start,
        until=math.inf if lead.ongoing else max(signal.end for signal in major),
        early=pace + unsure,
        late=unsure,
        words=alert.words.union(*(stems(each.key.text) for each in found)),
        flooding=frozenset(pattern for signal in major for pattern in signal.patterns),
        name="the errors began" if found[0].key.pattern.severity else "the change began",
        explained=explains_itself(found[0]),
        since=max((each.end for each in earlier if not each.ongoing and each.end < start), default=-math.inf),
        lines=lead.count,
    )
    blip = not lead.ongoing and lead.end - start < _BLIP * lead.log.elapsed(lead.log.end)
    return _with_causes(suspects(logs, onset), found, Threshold.BLIP_POINTS * blip) + minor, start


def _major(signals: list[Signal]) -> list[Signal]:
    """Without the errors that are rare or slow enough, and early enough, to be the cause of the rest."""
    troubled = [each for each in signals if any(pattern.severity for pattern in each.patterns)] or signals
    lead = max(troubled, key=lambda signal: signal.count)
    major = [
        each for each in troubled if each.count >= Threshold.MINOR_SHARE * lead.count and not _loops(each)
    ]
    if not major:
        return troubled
    start = min(each.start for each in major)
    later = [each for each in troubled if each not in major and each.start > start - each.log.second]
    return major + [each for each in later if not _loops(each)]


def _loops(signal: Signal) -> bool:
    """It comes at long, even intervals, as a crash does under a supervisor."""
    times = sorted({at for pattern in signal.patterns for at in pattern.times[-60:] if at >= signal.start})
    pauses = [later - earlier for earlier, later in pairwise(times) if later - earlier > signal.log.second]
    even = all(max(pair) < Threshold.LEAST_RISE * min(pair) for pair in pairwise(pauses))
    return len(pauses) > 1 and even and min(pauses) >= Threshold.SLOW_LOOP * signal.log.second


def _began(signals: list[Signal]) -> float:
    """A new line dates the onset exactly; a change of rate does so only to within a few of its lines."""
    new = min((each.start for each in signals if each.rise == math.inf), default=math.inf)
    earlier = [
        each.start
        for each in signals
        if each.start + Threshold.ONSET_LINES * (each.end - each.start) / each.count < new
    ]
    return min(earlier, default=new)


def _with_causes(scored: list[Suspect], symptoms: list[Candidate], handicap: float = 0) -> list[Candidate]:
    """The cause if one is good enough, the main symptom, then the runners-up."""
    best = scored[0].points if scored else 0
    least = max(Threshold.CAUSE_POINTS + handicap, best - Threshold.RUNNER_UP_POINTS)
    likely = [each for each in scored[:3] if each.points >= least]
    cause = next((each for each in likely if each.tied), None)
    others = [each.candidate for each in likely if each is not cause][:2]
    if cause is None:
        return [*symptoms[:1], *others, *symptoms[1:]]
    main = replace(symptoms[0], role="symptom") if symptoms[0].role == "cause" else symptoms[0]
    return [replace(cause.candidate, role="cause"), main, *others, *symptoms[1:]]


def _slow(signal: Signal) -> Candidate:
    assert signal.line
    assert signal.step
    log, line, (before, after) = signal.log, signal.line, signal.step
    if signal.kind == "steady_slowness":
        why = f"slow from the start, with a median of {after}, so the cause may be earlier"
        return Candidate(log, [line], line, why, "symptom", signal.count, slower_than=after.seconds / 2)
    until = "and still so" if signal.ongoing else f"for {distance(log, signal.end - signal.start)}"
    why = f"slower: from a median of {before} to {after}, {until}"
    between = math.sqrt(before.seconds * after.seconds) or after.seconds / Threshold.SLOWDOWN
    return Candidate(log, [line], line, why, "symptom", signal.count, signal.start, slower_than=between)


def _silent(signal: Signal) -> Candidate:
    log, seconds = signal.log, signal.end - signal.start
    if stopped := [log.lines_of[pattern][-1] for pattern in signal.patterns if pattern in log.lines_of]:
        why = f"routine, until it stopped {distance(log, seconds)} before the end"
        return Candidate(log, stopped[:1], stopped[0], why, "other", silent_for=seconds)
    why = "the program shut down" if signal.line else f"the log has been silent for {distance(log, seconds)}"
    last, seconds = log.lines[-_LAST_LINES:], max(seconds, log.second)
    return Candidate(
        log, last, last[-1], f"the last lines: {why}", "other", 1, signal.start, silent_for=seconds
    )


def _earlier(signals: list[Signal], alert: AlertText) -> list[Candidate]:
    errors = [each for each in signals if each.kind == "errors"]
    found = floods(errors, alert)[:1] if errors else list(map(_slow, _strongest(signals)[:1]))
    return [replace(each, role="other", why=f"earlier trouble: {each.why}") for each in found]


def _remarks(log: LogSummary, alert: AlertText) -> list[Candidate]:
    """What a reader might still ask about, in a log that is not failing. None is called a cause."""
    if not log.has_baseline and log.total <= _PASTE and any(line.text.strip() for line in log.lines):
        return [
            Candidate(
                log, log.lines, key_line(log.lines), "no line reports an error; this is all of it", "other"
            )
        ]
    troubled = [
        lines[-1] for each, lines in log.lines_of.items() if each.severity and each.part is not Part.FRAME
    ]
    errors = [
        line
        for line in troubled
        if line.pattern.severity >= Severity.ERROR and line.pattern.part is not Part.DETAIL
    ]
    only = sum(
        line.pattern.part is Part.MESSAGE for line in errors
    ) <= Threshold.CLEAN_LOG_ERRORS and not any(line.pattern in log.routine for line in errors)
    found: list[Candidate] = []
    for line in sorted(
        troubled, key=lambda line: (line.pattern.severity, line.pattern.count, line.at), reverse=True
    ):
        named = len(stems(line.text) & alert.words) > 1
        if line.pattern in log.routine:
            why = "matches the alert, but is no more frequent than before"
            wanted = named or (alert.about_errors and line in errors)
        else:
            why = "rare, and no rise in errors followed"
            wanted = named or (line in errors and (only or line.pattern.severity is Severity.FATAL))
        if wanted and len(found) < 3:
            lines = with_its_traceback(log, line)
            found.append(Candidate(log, lines, key_line(lines), why, "other"))
    return found
