"""Untrusted text, made short enough and safe enough to stand in a prompt."""

import re
from collections.abc import Sequence

from infra.core.redaction import redact

MAX_LINE_CHARS = 500

TIMESTAMP = re.compile(
    r"(?:\d{4}[-/]\d\d[-/]\d\d[T ]|\b\d\d-\d\d )\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z| UTC|[+-]\d\d:?\d\d)?"
)
# Servers read these as the end of a turn, wherever they stand.
_CONTROL_TOKEN = re.compile(r"<(?=\||\w+\|>|/?s>|(?:start|end)_of_\w+>|[be]os>)")


def safe(text: str) -> str:
    return _CONTROL_TOKEN.sub("< ", redact(text))


def clip(text: str, room: int) -> str:
    """Both ends of the text: a message starts with its subject and often ends in its reason."""
    if len(text) <= room:
        return text
    tail = room // 3
    return f"{text[: max(room - tail - 1, 0)]}…{text[len(text) - tail :]}"


def one_line(text: str, room: int) -> str:
    return clip(" ".join(safe(text).split()), room)


def quoted(text: str, room: int, *, keep: str = "") -> str:
    """About `room` characters of whole lines: the one that holds `keep`, then from both ends inwards.

    Each line is marked, so that no log can pass for the prompt's own words.
    """
    width = min(room, MAX_LINE_CHARS)
    lines = [line for raw in safe(text).splitlines() if (line := " ".join(raw.split()))]
    keep = " ".join(safe(keep).split())
    order = sorted(
        range(len(lines)), key=lambda at: (not (keep and keep in lines[at]), min(at, len(lines) - 1 - at))
    )
    chosen: dict[int, str] = {}
    for at in order:
        line = clip(lines[at], width)
        if chosen and len(line) > room:
            break
        chosen[at] = line
        room -= len(line) + 3
    shown = [chosen.get(at, "…") for at in range(len(lines)) if at in chosen or at == 0 or at - 1 in chosen]
    return "\n".join(f"> {line}" for line in shown)


def share(room: int, needs: Sequence[int], weights: Sequence[float]) -> list[int]:
    """Divide `room` by weight. What one part does not need goes to the others."""
    shares = [0] * len(needs)
    weight_left = sum(weights)
    for at in sorted(range(len(needs)), key=lambda at: needs[at] / weights[at]):
        shares[at] = min(needs[at], int(room * weights[at] / weight_left))
        room -= shares[at]
        weight_left -= weights[at]
    return shares
