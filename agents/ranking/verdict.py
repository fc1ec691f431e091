"""Decide what kind of trouble the logs show, if any, and choose the lines that tell its story."""

import math
from dataclasses import dataclass, field, replace

from agents.parsing.patterns import Pattern
from agents.parsing.severity import Severity
from agents.parsing.tracebacks import Part
from agents.parsing.words import stems
from agents.ranking import ending
from agents.ranking.causes import BEYOND_DOUBT, LIKELY, PLAUSIBLE, Onset, suspects
from agents.ranking.episodes import Candidate, episodes, with_its_traceback
from agents.ranking.excerpt import key_line
from agents.ranking.grouping import LogLine
from agents.ranking.summary import LogSummary
from agents.ranking.surges import Flood, Surge, find_flood, find_surges
from infra.core.evidence import MAX_FINDINGS, LogState
from infra.core.times import format_duration

_PASTE = 40  # lines, at most, of a log that is shown whole if nothing in it stands out


@dataclass(frozen=True)
class Assessment:
    state: LogState
    picks: list[Candidate] = field(default_factory=list)
    onset: float | None = None


def judge(logs: list[LogSummary], alert: str) -> Assessment:
    """`logs` share one time axis."""
    words = stems(alert)
    running = [log for log in logs if log.has_baseline]
    surges = [surge for log in running for surge in find_surges(log)]
    flood = find_flood(surges)
    ended = [log for log in logs if not log.has_baseline or ending.stopped_at_failure(log)]
    if flood and flood.lead.ongoing and not (flood.lead.log in ended and _is_brief(flood)):
        return _flooded(logs, flood, words)
    if failed := [log for log in ended if ending.state_at_end(log) == "failing"]:
        picks = ending.failures(max(failed, key=lambda log: log.end), words)
        return Assessment("failing", picks, picks[0].key.at)
    if verdict := _mostly_errors(running) or _fell_silent(running, words):
        return verdict
    if alert and (chatter := find_flood(surges, trouble=False)) and chatter.lead.ongoing:
        return _flooded(logs, chatter, words)
    if flood:
        return _flooded(logs, flood, words)
    picks = [pick for log in logs for pick in _remarks(log, words)]
    return Assessment("recovered" if any(map(ending.final_failure, ended)) else "quiet", picks)


def _flooded(logs: list[LogSummary], flood: Flood, alert: frozenset[str]) -> Assessment:
    lead, symptoms = flood.lead, _symptoms(flood, alert)
    gap = 1 / sum(1 / max(surge.gap, 1e-3) for surge in flood.surges)
    unsure = 20 * lead.gap / min(flood.surges, key=lambda surge: surge.start).rise  # 0 for a new line
    onset = Onset(
        at=flood.onset,
        until=math.inf if lead.ongoing else max(surge.end for surge in flood.surges),
        early=gap + unsure,
        late=unsure,
        words=alert.union(*(stems(pick.key.text) for pick in symptoms)),
        flooding=frozenset(surge.pattern for surge in flood.surges if not surge.looping),
        event="the errors began" if lead.pattern.severity else "the change began",
    )
    if lead.ongoing:
        return Assessment("failing", _story(suspects(logs, onset), symptoms, PLAUSIBLE), flood.onset)
    # Something odd can always be found near a passing blip, so it takes more to blame it.
    blip = lead.end - flood.onset < lead.log.duration / 30
    scored = suspects(logs, onset)
    picks = _story(scored, symptoms, BEYOND_DOUBT if blip else LIKELY)
    return Assessment(
        "recovered", picks + [pick for score, pick in scored[:1] if score >= LIKELY + 2], flood.onset
    )


def _story(scored: list[tuple[float, Candidate]], symptoms: list[Candidate], bar: float) -> list[Candidate]:
    """The cause, the flood, then the runners-up."""
    likely = [pick for score, pick in scored if score >= max(bar, scored[0][0] - 6)]
    if not likely:
        return symptoms
    return [replace(likely[0], role="cause"), *symptoms[:1], *likely[1:4], *symptoms[1:]]


def _symptoms(flood: Flood, alert: frozenset[str]) -> list[Candidate]:
    """One for each kind of line in the flood; first the one that the alert speaks of."""
    kinds: list[list[Surge]] = []
    for surge in flood.surges[:40]:
        kind = next((kind for kind in kinds if surge.pattern.is_like(kind[0].pattern)), None)
        kind.append(surge) if kind else kinds.append([surge])
    picks = []
    for surge, *alike in kinds:
        samples = surge.log.lines_of.get(surge.pattern, [])
        samples = [line for line in samples if line.at >= surge.start - 2][:2] or samples[-1:]
        if samples:
            line = samples[-1]  # the very first may be part of the cause's traceback
            count = surge.count + sum(other.count for other in alike)
            lines = with_its_traceback(surge.log, line)
            key = key_line(lines)
            picks.append(Candidate(surge.log, lines, key, _why_flood(surge), "symptom", count, surge.start))
    return sorted(
        picks,
        key=lambda pick: math.log(pick.count) + pick.key.pattern.severity + len(stems(pick.key.text) & alert),
        reverse=True,
    )


def _why_flood(surge: Surge) -> str:
    kind = "new" if surge.rise == math.inf else f"{surge.rise:,.0f} times its earlier rate"
    if surge.ongoing:
        return f"{kind}, and still going"
    if not surge.log.timed:
        return f"{kind}, and since stopped"
    return f"{kind}, and stopped after {format_duration(max(surge.end - surge.start, 1))}"


def _is_brief(flood: Flood) -> bool:
    log = flood.lead.log
    return log.duration - log.elapsed(flood.onset) < log.duration / 10


def _mostly_errors(logs: list[LogSummary]) -> Assessment | None:
    """The flood is older than the log."""
    for log in logs:
        start = log.end - (log.end - log.spans[0].start) / 10
        errors = [p for p in log.commonest if p.severity >= Severity.ERROR and p.part is Part.MESSAGE]
        if sum(log.count(pattern, start, log.end) for pattern in errors) > max(
            0.4 * log.traffic(start, log.end), 5
        ):
            why = "there from the start of the log, so the cause may be earlier"
            return Assessment(
                "failing", [replace(pick, role="symptom") for pick in _samples(log, errors, why)]
            )
    return None


def _fell_silent(logs: list[LogSummary], alert: frozenset[str]) -> Assessment | None:
    """Most of the routine stopped, while some other line shows that time went on."""
    for log in logs:
        stopped = [pattern for pattern in log.routine if _is_overdue(log, pattern)]
        if sum(pattern.count for pattern in stopped) < log.total / 2:
            continue
        at = max(stopped, key=lambda pattern: pattern.count).last
        blur = log.elapsed(at) / sum(pattern.count for pattern in stopped)
        onset = Onset(at, math.inf, blur, 3 * blur, alert, frozenset(), "the usual lines stopped")
        scored = suspects(logs, onset)
        if alert or (scored and scored[0][0] >= LIKELY and scored[0][1].key.pattern.severity):
            silence = f"{format_duration(log.end - at)} before the end" if log.timed else "before the end"
            missed = _samples(log, stopped[:20], f"routine, until it stopped {silence}")[:1]
            missed = [replace(pick, role="symptom") for pick in missed]
            return Assessment("failing", _story(scored, missed, PLAUSIBLE), at)
    return None


def _is_overdue(log: LogSummary, pattern: Pattern) -> bool:
    silence = log.duration - log.elapsed(pattern.last)
    longest = max(
        log.elapsed(b) - log.elapsed(a) for a, b in zip(pattern.times, pattern.times[1:], strict=False)
    )
    return silence > max(4 * longest, log.duration / 50)


def _remarks(log: LogSummary, alert: frozenset[str]) -> list[Candidate]:
    """What a reader might still ask about, in a log that is not failing. None is called a cause."""
    if not log.has_baseline:
        picks = [replace(pick, role="other") for pick in ending.failures(log, alert)]
        if picks or log.total > _PASTE or not any(line.text.strip() for line in log.lines):
            return picks
        return [
            Candidate(
                log, log.lines, key_line(log.lines), "no line reports an error; this is all of it", "other"
            )
        ]
    picks = []
    for lines in reversed(episodes(log, lambda line: line.pattern.count <= 3)):
        key = key_line(lines)
        if key.pattern.count <= 3 and (key.pattern.severity is Severity.FATAL or _matches(key, alert)):
            picks.append(Candidate(log, lines, key, "rare, but no rise in errors followed", "other"))
    alerted = [p for p in log.routine if p in log.lines_of and _matches(log.lines_of[p][0], alert)]
    return _samples(log, alerted, "matches the alert, but is no more frequent than before")[:2] + picks[:3]


def _matches(line: LogLine, alert: frozenset[str]) -> bool:
    return line.pattern.severity > Severity.NONE and len(stems(line.text) & alert) > 1


def _samples(log: LogSummary, patterns: list[Pattern], why: str) -> list[Candidate]:
    commonest = sorted(patterns, key=lambda pattern: pattern.count, reverse=True)
    firsts = [log.lines_of[pattern][0] for pattern in commonest if pattern in log.lines_of]
    return [
        Candidate(log, with_its_traceback(log, line), line, why, "other") for line in firsts[:MAX_FINDINGS]
    ]
