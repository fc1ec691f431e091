"""Plurals, names and numbers, as every view writes them."""

import re

from infra.core.card import Code, Person, Span
from infra.core.request import Actor

_COMMAND = re.compile(r"`([^`\n]+)`")


def with_code(text: str) -> list[Span]:
    """Text in which `commands` stand out."""
    return [Code(part) if index % 2 else part for index, part in enumerate(_COMMAND.split(text)) if part]


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


MISSING = "–"


def amount(value: float | None) -> str:
    if value is None:
        return MISSING
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}" if value >= 1 else f"{value:.2g}"


def dollars(value: float | None) -> str:
    if value is None:
        return MISSING
    decimals = 0 if value >= 100 else 2 if value >= 0.1 or not value else 3
    return f"${value:,.{decimals}f}"


def milliseconds(value: float | None) -> str:
    if value is None:
        return MISSING
    return f"{value / 1000:,.1f} s" if value >= 1000 else f"{amount(value)} ms"


def percent(share: float | None) -> str:
    return MISSING if share is None else f"{share:.0%}"


def share_of(share: float) -> str:
    """Rounding never makes some into none, or most into all."""
    return "under 1%" if 0 < share < 0.005 else "99%" if 0.99 < share < 1 else f"{share:.0%}"


def who(actor: Actor) -> Span:
    return Person(actor.id) if actor.is_slack_user else str(actor)
