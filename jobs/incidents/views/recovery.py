"""The outcome of reading the logs again: whether it is still happening, and since when not."""

import time
from collections.abc import Mapping

from agents.health.recovery import STILL_FAILING, Rate, Recheck, RecoveryVerdict, state_of
from agents.metrics.recheck import MetricRecheck
from agents.metrics.units import format_value
from infra.core.card import Block, Bold, Button, Buttons, Card, Facts, Line, Note, Paragraph, Span, Time, Tone
from infra.core.evidence import LogState
from infra.core.times import format_duration, utc_datetime
from jobs.triage.record import Triage

_WORDS: dict[RecoveryVerdict, str] = {
    "recovered": "recovered",
    "quiet": "no new trouble in the logs",
    "better": "still failing, but less often",
    "unchanged": "still failing",
    "worse": "still failing, and worse",
    "silent": "I can't tell. The log is silent, which may mean that it is down",
    "too_soon": "I can't tell yet. There are too few lines of normal traffic",
    "unseen": "I can't tell. The logs show no trouble, but they showed none before either",
    "unreadable": "I can't tell. I could not read all of the logs",
    "no_metric": "I can't tell. I could not read all of the metrics",
}
_TONES: dict[LogState, Tone] = {"failing": "bad", "recovered": "good", "quiet": "plain", "unknown": "warning"}


def recheck_card(
    triage: Triage, outcomes: Mapping[str, Recheck], *, again: bool = False, button: bool = True
) -> Card:
    blocks: list[Block] = []
    for name, outcome in outcomes.items():
        if len(outcomes) > 1:
            role = "" if name == triage.subject else ", where it began"
            blocks.append(Paragraph([Bold(name), f"{role}: {_words(outcome, at_fault=bool(role))}"]))
        blocks += [Facts(facts)] if (facts := _facts(outcome)) else []
        blocks += [Note(outcome.note)] if outcome.note else []
    blocks += [Note("I will look again shortly.")] if again else []
    state = state_of(outcomes)
    if button and state != "recovered":
        blocks.append(Buttons([Button("Check again", "check-again", triage.id)]))
    since: list[Span] = []
    if state == "recovered" and (last := max(each.last_error or 0 for each in outcomes.values())):
        since = [". The last error was at ", Time(utc_datetime(last))]
    return Card([f"{triage.subject}: {_verdict(outcomes)}", *since], blocks, _TONES[state])


def recheck_summary(outcomes: Mapping[str, Recheck]) -> str:
    own = next(iter(outcomes.values()))
    rates = f" Before: {_rate(own.before)}. Now: {_rate(own.after)}." if own.has_logs else ""
    levels = (f" {each.change.name} is {_level(each)}." for one in outcomes.values() for each in one.metrics)
    return f"{_verdict(outcomes)}.{rates}{''.join(levels)}"


def _verdict(outcomes: Mapping[str, Recheck]) -> str:
    own, (name, other) = next(iter(outcomes.values())), list(outcomes.items())[-1]
    if own.verdict not in STILL_FAILING and other.verdict in STILL_FAILING:
        return f"not over. {name} is {_WORDS[other.verdict]}"
    if own.verdict == "recovered" and state_of(outcomes) == "unknown":
        return f"I can't tell. Its errors have stopped, but the logs do not show that {name} is well"
    return _WORDS[own.verdict] if own.has_logs else _WORDS[own.verdict].replace("the logs", "its metrics")


def _words(outcome: Recheck, *, at_fault: bool) -> str:
    return "working, with no errors" if at_fault and outcome.verdict == "unseen" else _WORDS[outcome.verdict]


def _facts(outcome: Recheck) -> list[tuple[str, Line]]:
    rows: list[tuple[str, Line]] = [(each.change.name, _level(each)) for each in outcome.metrics]
    if not outcome.has_logs:
        return rows
    if outcome.last_error:
        rows.append(("Last error", _when(outcome.last_error)))
    if outcome.last_line and outcome.verdict == "silent":
        rows.append(("Last line", _when(outcome.last_line)))
    if outcome.verdict != "unreadable" or outcome.after.lines:
        rows.append(("Now", _rate(outcome.after)))
    if outcome.before.lines and outcome.verdict != "quiet":
        rows.append(("Before", _rate(outcome.before)))
    return rows


def _level(metric: MetricRecheck) -> str:
    change = metric.change
    now, usual, worst = (
        format_value(each, change.unit) for each in (metric.now, change.before, change.after)
    )
    return f"back at {now}, from {worst}" if metric.is_back else f"still {now}, and was {usual} before"


def _when(at: float) -> Line:
    return [Time(utc_datetime(at)), f", {format_duration(max(time.time() - at, 0))} ago"]


def _rate(rate: Rate) -> str:
    period = f" in {format_duration(rate.seconds)}" if rate.seconds >= 1 else ""
    if not rate.lines:
        return f"no log lines{period}"
    lines = f"{rate.lines:,.0f} line{'' if round(rate.lines) == 1 else 's'}{period}"
    if not rate.errors:
        return f"no errors in {lines}"
    decimals = 1 if rate.errors_a_minute < 10 else 0
    pace = f"{rate.errors_a_minute:,.{decimals}f} errors a minute, " if rate.seconds else ""
    return f"{pace}{rate.share:.{0 if rate.share >= 0.01 else 1}%} of {lines}"
