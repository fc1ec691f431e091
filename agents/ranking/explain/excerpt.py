"""The text of a finding: redacted first, then fitted to its room, keeping the lines that explain most."""

from itertools import groupby

from agents.parsing.severity import Severity, severity_of, severity_of_words
from agents.parsing.tracebacks import (
    Part,
    body,
    is_library_frame,
    opens_traceback,
    part_of,
    parts_of,
    root_exception,
    speaker,
    unfolded,
)
from agents.ranking.group import LogLine
from infra.core.redaction import redact

_LONGEST_LINE = 900
_BANNER_LINES = 10
_GAP = "…"


def headline_of(text: str) -> str:
    """The line itself, or the root exception of a traceback that is folded into it."""
    rows = unfolded(text)
    return rows[root_exception(rows, parts_of(rows)) or 0] if len(rows) > 1 else rows[0]


def excerpt(lines: list[LogLine], key: LogLine, room: int) -> tuple[str, str]:
    """The text and its headline."""
    texts, key_index = _redacted(_untangled(lines), key)
    texts = [_shortened(text, _LONGEST_LINE if len(texts) > 2 else room // len(texts) - 2) for text in texts]
    texts[key_index] = _shortened(texts[key_index], room - 4)
    chosen: set[int] = set()
    used = len(_GAP)
    for index in _by_importance(texts, key_index):
        cost = len(texts[index]) + 1 + (0 if {index - 1, index + 1} & chosen else len(_GAP) + 1)
        if used + cost <= room:
            chosen.add(index)
            used += cost
    shown = []
    for kept, run in groupby(range(min(chosen), max(chosen) + 1), chosen.__contains__):
        shown += [texts[index] for index in run] if kept else [_GAP]
    return "\n".join(shown).strip("\n"), texts[key_index].strip()


def _untangled(lines: list[LogLine]) -> list[LogLine]:
    """Where two processes wrote at once, each one's lines are put together."""
    speakers = [speaker(line.text) for line in lines]
    order = list(dict.fromkeys(speakers))
    if "" in order or len(list(groupby(speakers))) <= len(order) + 1:
        return lines
    return sorted(lines, key=lambda line: order.index(speaker(line.text)))


def _redacted(lines: list[LogLine], key: LogLine) -> tuple[list[str], int]:
    """As one text, since a secret may span lines. Also gives the index of the headline."""
    rows = [row for line in lines for row in unfolded(line.text)]
    texts = [text for text in redact("\n".join(rows)).split("\n") if not _is_underlining(text)] or [""]
    headline = redact(headline_of(key.text))
    index = texts.index(headline) if headline in texts else 0
    return texts, _stating_the_cause(texts, index) if key.pattern.severity >= Severity.ERROR else index


def _is_underlining(text: str) -> bool:
    """Python's rows of ^^^^ fill a finding, and mean nothing in a proportional font or once code is cut."""
    marks = text.rpartition("  ")[2].strip()
    return "^" in marks and len(marks) > 1 and not marks.strip("^~")


def _stating_the_cause(texts: list[str], index: int) -> int:
    """An exception may have no message, and an error may only announce the next line."""
    said = texts[index].rstrip()
    if (said.endswith(":") and not opens_traceback(said)) or " validation error" in said:
        below = range(index + 1, min(index + _BANNER_LINES, len(texts)))
        following = next((each for each in below if not _is_heading(texts[each])), index)
        return index if part_of(texts[following]) is Part.FRAME else following
    bare = index and f"raise {said.rpartition(' ')[2]}" in texts[index - 1]
    return index - 1 if bare else index


def _is_heading(text: str) -> bool:
    said = body(text).strip()
    return said.endswith(":") or said == said.upper()


def _shortened(text: str, room: int) -> str:
    if len(text) <= room:
        return text
    return f"{text[: room * 3 // 4]} {_GAP} {text[len(text) - room // 4 + 3 :]}"


def _by_importance(texts: list[str], key: int) -> list[int]:
    parts = parts_of(texts)
    raised = [index for index, part in enumerate(parts) if part is Part.RAISED]
    seen: set[str] = set()

    def cost(index: int) -> float:
        text, part = texts[index], parts[index]
        repeated = body(text) in seen
        seen.add(body(text))
        distance = abs(index - key) / (abs(index - key) + 10)
        if index == key:
            return -1
        if part is Part.RAISED:
            return distance + 3 * repeated
        if part is Part.FRAME or (part is Part.DETAIL and index and parts[index - 1] is Part.FRAME):
            frame = text if part is Part.FRAME else texts[index - 1]
            innermost = any(abs(index - other) <= 2 for other in raised)
            return distance + (1.2 if innermost else 3 if is_library_frame(frame) else 1.5) + 2 * repeated
        grave = max(severity_of(body(text)), severity_of_words(text[:600])) >= Severity.WARNING
        return distance + (0.3 if grave or 0 < index - key <= 3 else 1.3) + 3 * repeated + len(text) / 1000

    return sorted(range(len(texts)), key=cost)
