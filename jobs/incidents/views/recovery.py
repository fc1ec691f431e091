"""The outcome of reading the logs again."""

from agents.health.recovery import Rate, Recheck, RecoveryVerdict
from infra.core.card import Block, Button, Buttons, Card, Facts, Note, Tone
from infra.core.times import format_duration
from jobs.triage.record import Triage

_WORDS: dict[RecoveryVerdict, tuple[str, Tone]] = {
    "recovered": ("recovered", "good"),
    "unchanged": ("unchanged", "warning"),
    "worse": ("worse", "bad"),
    "silent": ("silent, and silence is not recovery", "warning"),
    "too_soon": ("too few new lines to tell", "warning"),
    "unseen": ("the logs show no trouble, but they showed none before either", "plain"),
    "unreadable": ("I could not read enough of the logs to tell", "warning"),
}


def recheck_card(triage: Triage, outcome: Recheck, *, again: bool = False) -> Card:
    words, tone = _WORDS[outcome.verdict]
    blocks: list[Block] = [Facts([("Before", _rate(outcome.before)), ("After", _rate(outcome.after))])]
    if note := " ".join(filter(None, [outcome.note, "I will look again shortly." if again else ""])):
        blocks.append(Note(note))
    if outcome.verdict != "recovered":
        blocks.append(Buttons([Button("Check again", "check-again", triage.id)]))
    return Card(f"{triage.subject}: {words}", blocks, tone)


def recheck_summary(outcome: Recheck) -> str:
    return f"{_WORDS[outcome.verdict][0]}. Before: {_rate(outcome.before)}. After: {_rate(outcome.after)}."


def _rate(rate: Rate) -> str:
    period = f" in {format_duration(rate.seconds)}" if rate.seconds else ""
    if not rate.lines:
        return f"no log lines{period}"
    decimals = 1 if 0 < rate.errors_a_minute < 10 else 0
    pace = f"{rate.errors_a_minute:,.{decimals}f} errors a minute, " if rate.seconds else ""
    return f"{pace}{rate.share:.0%} of {rate.lines:,.0f} lines{period}"
