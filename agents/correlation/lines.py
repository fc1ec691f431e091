"""The lines to show: in the service at fault, the one that started it, and then its way to the alert."""

import math
from dataclasses import replace
from functools import partial

from agents.correlation.blame import Hop
from agents.correlation.requests import Requests
from agents.correlation.ties import COMMON_WORDS
from agents.correlation.trouble import ADVICE_WORDS, Sign, is_client_leaving, said
from agents.parsing.severity import Severity
from agents.parsing.tracebacks import Part
from agents.parsing.words import CHANGE_WORDS, LIMIT_WORDS, RELOAD_WORDS, STOP_WORDS, SUCCESS_WORDS, stems
from agents.ranking.alert import AlertText
from agents.ranking.detect.signal import Signal
from agents.ranking.engine import distinct
from agents.ranking.events import key_line, with_its_traceback
from agents.ranking.explain.candidate import Candidate, distance
from agents.ranking.explain.causes import Onset, suspects
from agents.ranking.explain.episode import explain
from agents.ranking.explain.floods import explains_itself, floods
from agents.ranking.group import LogLine
from agents.ranking.judge import Assessment
from agents.ranking.weights import Threshold
from infra.core.evidence import MAX_FINDINGS

_FROM_THE_CULPRIT = 3  # findings, at most, so that there is room to show the way


def chosen_lines(steps: list[Hop], requests: Requests) -> list[tuple[Hop, Candidate]]:
    """Those of the service at fault first, and always one of the alerted service's if it has any."""
    *callers, culprit = steps
    own = distinct(_at_fault(culprit, callers))
    if not callers:
        return [(culprit, each) for each in own[:MAX_FINDINGS]]
    passed_on = [
        distinct(_symptoms(step, callee, requests)) for step, callee in zip(callers, steps[1:], strict=True)
    ]
    rows = [[(culprit, each) for each in own[:_FROM_THE_CULPRIT]]]
    for step, found in reversed(list(zip(callers, passed_on, strict=True))):
        # With no line of the culprit's own, its caller's error is the closest trace of the cause.
        lead = [replace(each, role="symptom") if own and each.role == "cause" else each for each in found[:2]]
        rows.append([(step, each) for each in lead])
    first_of_each = [row[0] for row in (rows[0], rows[-1], *rows[1:-1]) if row]
    wanted = [
        *first_of_each[:2],
        *rows[0][1:2],
        *first_of_each[2:],
        *(each for row in rows for each in row[1:]),
    ]
    kept = list(dict.fromkeys(id(each) for each in wanted))[:MAX_FINDINGS]
    return [each for row in rows for each in row if id(each) in kept]


def _at_fault(step: Hop, callers: list[Hop]) -> list[Candidate]:
    service, sign = step.trouble.service, step.sign
    if sign is None:
        in_pods = {each.log for each in service.signals if each.kind == "pods" and each.ongoing}
        return [each for each in service.candidates if not callers or each.log in in_pods]
    found = _explained(step)
    if step.start is None or sign.kind in ("skipped", "metric") or sign.in_pods:
        return found
    words = frozenset().union(
        *(
            sign.words
            for each in (*callers, step)
            for sign in each.trouble.errors
            if sign.count >= Threshold.MINOR_SHARE * each.trouble.failures
        )
    )
    rare = [each for each in found if _is_rare(each)]
    rest = [each for each in found if each not in rare]
    explained = sign.kind == "errors" and any(map(explains_itself, rest[:1]))
    as_root = partial(_as_root, step.start, words - step.trouble.usual_words - COMMON_WORDS, explained)
    leads = [*(each for each in rare if each.role == "cause"), *_suspects(step, callers, rest)]
    roots = filter(None, map(as_root, leads))
    if sign.kind == "down" and not sign.signal:  # only a complaint says more than an orderly stop
        roots = filter(lambda each: each.key.pattern.severity or each.key in found[0].lines, roots)
    if root := next(roots, None):
        rest = [each for each in rest if each.key not in root.lines]
        return [root, *(replace(each, role="symptom") if each.role == "cause" else each for each in rest)]
    if rest and explains_itself(rest[0]) and rest[0].role == "symptom":
        rest[0] = replace(rest[0], role="cause")
    return rest or found


def _is_rare(candidate: Candidate) -> bool:
    """It was chosen for being unusual, and not for being the trouble itself."""
    return candidate.why.startswith(("new, ", "rare, ")) and not candidate.count


def _as_root(start: float, words: frozenset[str], explained: bool, candidate: Candidate) -> Candidate | None:
    """Headed by its first line that reports a change, a stop or a limit, or that the errors repeat."""

    def starts_it(line: LogLine) -> bool:
        own, lead = said(line.pattern), start - line.at
        if line.pattern.count > Threshold.RARE_MOST or line.pattern.status or own & ADVICE_WORDS:
            return False
        if is_client_leaving(line.pattern):
            return False
        if explained and not (line.pattern.severity >= Severity.ERROR and own & (STOP_WORDS | LIMIT_WORDS)):
            # Errors that say what is wrong give way only to a change that is plainly theirs.
            if own & CHANGE_WORDS:
                return lead <= (Threshold.ONE_EPISODE if own & words else Threshold.SKEW)
            return bool(own & (STOP_WORDS | LIMIT_WORDS) and own & words and not own & SUCCESS_WORDS)
        return bool(
            (own & CHANGE_WORDS and lead <= Threshold.ONE_EPISODE)
            or (
                own & (STOP_WORDS | LIMIT_WORDS)
                and lead <= (Threshold.ONE_EPISODE if line.pattern.severity else Threshold.SPREAD)
            )
            or (own & RELOAD_WORDS and lead <= Threshold.SKEW)
            or len(own & words) >= Threshold.ECHO_WORDS
        )

    key = candidate.key
    if key.pattern.part is Part.RAISED:
        return candidate if starts_it(key) else None
    lines = [line for line in candidate.lines if line.pattern.part is Part.MESSAGE and starts_it(line)]
    stops = [line for line in lines if said(line.pattern) & STOP_WORDS]  # the first says who asked for it
    if not lines or (key not in lines and lines[0].at > start + candidate.log.second):
        return None
    return replace(candidate, key=(stops or [key if key in lines else lines[0]])[0])


def _explained(step: Hop) -> list[Candidate]:
    """The service's findings for the trouble that it is blamed for, which may not be what it led with."""
    trouble, sign = step.trouble, step.sign
    assert sign
    if sign.step:
        return [*_main_error(step), _skipped(sign)]
    if sign.kind == "change" or (sign.kind == "down" and not sign.signal):
        assert sign.log
        assert sign.line
        lines = [sign.line]
        if sign.kind == "down":  # from the first line of the stop, which says who asked for it
            stops = (each.line for each in trouble.of("down", "change") if each.line and each.log is sign.log)
            recent = [line for line in stops if sign.log.end - line.at <= Threshold.SPREAD]
            first = min(
                [sign.line, *(line for line in recent if said(line.pattern) & STOP_WORDS)],
                key=sign.log.index_of,
            )
            lines = sign.log.lines[sign.log.index_of(first) :][: Threshold.LAST_LINES]
        why = (
            "it stopped, and has not started again" if sign.kind == "down" else "new, just before the errors"
        )
        return [Candidate(sign.log, lines, lines[0], why, "cause"), *_main_error(step)]
    if sign.in_pods or (
        sign.kind not in ("errors", "slow") and sign.signal in trouble.service.assessment.episode
    ):
        return trouble.service.candidates
    signals = _errors_of(step) if sign.kind == "errors" else [sign.signal] if sign.signal else []
    if not signals:
        return []
    logs = (
        [log for log in trouble.service.summaries if log.total and log.timed]
        if sign.start
        else [signals[0].log]
    )
    return explain(logs, Assessment("failing", signals), AlertText(""))[0]


def _main_error(step: Hop) -> list[Candidate]:
    errors = _errors_of(step)
    least = Threshold.MINOR_SHARE * max((each.count for each in errors), default=0)
    return floods([each for each in errors if each.count >= least], AlertText(""))[:1] if errors else []


def _errors_of(step: Hop) -> list[Signal]:
    """The errors that began with the step's sign, as signals that the ranking can explain."""
    start = step.start
    signs = [
        each
        for each in step.trouble.of("errors")
        if each is step.sign
        or (
            (each in step.trouble.errors or each.is_lasting)
            and (not (start and each.start) or each.start >= start - Threshold.SPREAD)
        )
    ]
    return list(dict.fromkeys(_signal(each) for each in signs))


def _signal(sign: Sign) -> Signal:
    assert sign.log
    assert sign.line
    if sign.signal and sign.signal.kind != "new_error":
        return sign.signal
    pattern = sign.line.pattern
    start = sign.start or pattern.first
    return Signal(
        "errors", sign.log, start, pattern.last, 0, True, False, (pattern,), sign.count, rise=math.inf
    )


def _skipped(sign: Sign) -> Candidate:
    assert sign.step
    step, seconds = sign.step, sign.step.log.end - sign.step.start
    lasted = distance(step.log, step.end - step.start)
    why = f"a usual step, which the last {step.count:,} requests like this went without, for {lasted}"
    return Candidate(step.log, [step.line], step.line, why, "other", silent_for=max(seconds, 1))


def _suspects(step: Hop, callers: list[Hop], found: list[Candidate]) -> list[Candidate]:
    """Rare lines, judged by when the trouble began anywhere and by the words of the callers' errors too."""
    trouble = step.trouble
    start = min(each.start for each in (*callers[-1:], step) if each.start)
    errors = [sign for each in (*callers, step) for sign in each.trouble.errors if sign.line]
    flooding = frozenset(
        sign.line.pattern for sign in trouble.errors if sign.line and sign.count > Threshold.RARE_MOST
    )
    stopped = bool(trouble.of("down"))
    onset = Onset(
        at=start,
        until=math.inf,
        early=Threshold.SKEW,
        late=Threshold.SKEW,
        words=frozenset().union(*(stems(sign.line.text) for sign in errors if sign.line)),
        flooding=flooding,
        name=f"the trouble began in {callers[-1].trouble.name}"
        if start != step.start
        else "the errors began",
        explained=not stopped and any(map(explains_itself, found)),
    )
    logs = [log for log in trouble.service.summaries if log.total and log.timed]
    return [
        replace(each.candidate, role="cause")
        for each in suspects(logs, onset)
        if each.tied and each.points >= Threshold.CAUSE_POINTS
    ]


def _symptoms(step: Hop, callee: Hop, requests: Requests) -> list[Candidate]:
    """A caller's best lines. If a request ties it to its callee, its line for that request comes first."""
    service = step.trouble.service
    found = _explained(step) if step.sign else service.candidates if service.evidence.shows_trouble else []
    found = [each for each in found if each.role != "other" and not _is_rare(each)] or found
    lines = requests.within(callee.request, service.name) if callee.request else []
    if not lines:
        return found
    why = f"request {callee.request}, which went wrong in {callee.trouble.name}"
    for index, candidate in enumerate(found):
        for _, log, line in lines:
            if line.pattern in {each.pattern for each in (candidate.key, candidate.lines[0])}:
                event = with_its_traceback(log, line)
                same = replace(
                    candidate, log=log, lines=event, key=key_line(event), why=f"{candidate.why}; {why}"
                )
                return [*found[:index], same, *found[index + 1 :]]
    shown = [each.line for each in lines if each.log is lines[-1].log][-Threshold.LINES_TO_CARRY_ON :]
    followed = Candidate(lines[-1].log, shown, key_line(shown[::-1]), why, "other", 1, shown[0].at)
    return [*found[:1], followed] if step.trouble.errors else [followed]
