"""What `grep` found: how many, when, by which values, and the first of them."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from agents.sampling.grep import Match, Matches
from infra.core.card import Block, Card, Code, Note, Paragraph, Preformatted, Span, Table, Time
from infra.core.suggest import listed
from infra.core.times import format_duration, utc_datetime
from infra.logsources.base import Window
from jobs.runtime.views.text import counted

_BIN_SECONDS = (1, 5, 15, 60, 300, 900, 1800, 3600, 10_800, 21_600, 86_400)
_MOST_BINS = 25  # as many as fit a phone
_BARS = "▁▂▃▄▅▆▇█"
_MOST_VALUES = 10
_MOST_REASONS = 2
_VALUE_CHARS = 80
_EVENT_CHARS = 300  # in a chat
_ALL_EVENTS_CHARS = 6000


class Histogram(NamedTuple):
    start: int
    seconds: int
    counts: list[int | None]  # None where the search did not reach


def histogram(found: Matches, window: Window | None) -> Histogram | None:
    if not found.by_time:
        return None
    first, last = window or (min(found.by_time), max(found.by_time))
    fitting = (
        each for each in _BIN_SECONDS if each >= found.bin_seconds and last - first < each * (_MOST_BINS - 1)
    )
    seconds = next(fitting, 86_400 * int((last - first) / 86_400 / (_MOST_BINS - 1) + 1))
    start = int(first // seconds * seconds)
    counts = [0] * (int((last - start) // seconds) + 1)
    for at, count in found.by_time.items():
        counts[min(max((at - start) // seconds, 0), len(counts) - 1)] += count
    reached = (found.counted_until - start) / seconds
    return Histogram(start, seconds, [None if not n and i + 1 > reached else n for i, n in enumerate(counts)])


def matches_card(found: Matches, text: str, by: str, window: Window | None, *, roomy: bool) -> Card:
    names = list(found.by_service)
    where = ", ".join(names) if len(names) <= 3 else counted(len(names), "service")
    if not found.searched:
        return Card(f"I could not search {where}.", _left_out(found.left_out, roomy=roomy), "warning")
    blocks: list[Block] = []
    if found.total:
        blocks += _over_time(found, window)
        if len(names) > 1 and by.lower() != "service":
            each = ", ".join(f"{name} {count:,}" for name, count in (+found.by_service).most_common())
            blocks.append(Paragraph(f"By service: {each}"))
        blocks += _by_value(found, by) if by else []
        blocks += _events(found, text, shown=3 if by and not roomy else None, roomy=roomy)
    blocks += _left_out(found.left_out, roomy=roomy)
    if window:
        blocks.append(Note(["Searched from ", _time(window.start), " to ", _time(window.end), "."]))
    blocks += [Note(each) for each in found.notes]
    return Card(_title(found, text, where), blocks, "plain" if found.is_exact else "warning")


def _left_out(reasons: Sequence[str], *, roomy: bool) -> list[Block]:
    shown = reasons if roomy or len(reasons) <= _MOST_REASONS + 1 else reasons[:_MOST_REASONS]
    rest = [f"{len(reasons) - len(shown)} more logs could not be searched whole."] * (shown != reasons)
    return [Paragraph(each) for each in (*shown, *rest)]


def _title(found: Matches, text: str, where: str) -> list[Span]:
    if not found.total:
        return [
            "No match for ",
            Code(text),
            f" in {where}" + ("" if found.is_exact else ", in the part that I read"),
        ]
    matches = f"{found.total:,} match{'' if found.total == 1 else 'es'}"
    hedge = "About " if found.loose else "" if found.is_exact else "At least "
    return [f"{hedge}{matches} for ", Code(text), f" in {where}"]


def _over_time(found: Matches, window: Window | None) -> list[Block]:
    if found.total < 2 or not (bins := histogram(found, window)):
        return []
    peak = max(count or 0 for count in bins.counts)
    bars = "".join(
        "?" if count is None else _BARS[(count * len(_BARS) - 1) // peak] if count else "·"
        for count in bins.counts
    )
    when: list[Span] = []
    if found.is_exact and found.bin_seconds == 1:
        when = ["First at ", _time(min(found.by_time)), ", last at ", _time(max(found.by_time)), ". "]
    scale = f"Each bar is {format_duration(bins.seconds)}; the tallest is {peak:,}."
    return [Paragraph([Code(bars)]), Note([*when, scale, " ? was not read." if None in bins.counts else ""])]


def _by_value(found: Matches, by: str) -> list[Block]:
    if not found.by_value:
        others = f" They have {listed(found.fields)}." if found.fields else " They have no fields."
        return [Paragraph(["No match has the field ", Code(by), f".{others}"])]
    rows = [(value or '""', count) for value, count in found.by_value.most_common(_MOST_VALUES)]
    if (rest := len(found.by_value) - len(rows)) > 0:
        rows.append((f"({rest:,} more)", found.by_value.total() - sum(count for _, count in rows)))
    if without := found.read - found.by_value.total():
        rows.append((f"(no {by})", without))
    cells = [
        (_cut(value, 0, _VALUE_CHARS), f"{count:,}", f"{count / found.read:.0%}") for value, count in rows
    ]
    table: list[Block] = [Table((by, "count", "share"), cells)]
    if found.read < found.total or found.counted_until < math.inf:
        table.append(Note(f"These counts are from a sample: the first {found.read:,} matches."))
    return table


def _events(found: Matches, text: str, *, shown: int | None, roomy: bool) -> list[Block]:
    lines, room = [], _ALL_EVENTS_CHARS
    for event in found.events[:shown]:
        line = _line(event, text, named=len(found.by_service) > 1, roomy=roomy)
        if not roomy and (room := room - len(line)) < 0:
            break
        lines.append(line)
    if not lines:
        return []
    more = (
        "Use --limit for more." if len(lines) == len(found.events) else "Use --since and --until for others."
    )
    rest = [Note(f"These are the first {len(lines):,}. {more}")] if len(lines) < found.total else []
    return [Preformatted("\n".join(lines)), *rest]


def _line(event: Match, text: str, *, named: bool, roomy: bool) -> str:
    """A cloud keeps an event's time apart from its text, which then may have none."""
    shown = event.text if roomy else _shortened(event.text, text)
    if event.at is not None and f":{utc_datetime(event.at):%S}" not in shown:
        shown = f"{utc_datetime(event.at):%H:%M:%S}Z {shown}"
    return f"{event.service}: {shown}" if named else shown


def _shortened(event: str, text: str) -> str:
    """Of a traceback: its first line, the one that matches, and its last."""
    lines = event.splitlines() or [""]
    match = next((line for line in lines if text.casefold() in line.casefold()), lines[0])
    kept = list(dict.fromkeys([lines[0], match, lines[-1]]))
    gap = "\n… " if len(kept) < len(lines) else "\n"
    return gap.join(_cut(line, line.casefold().find(text.casefold()), _EVENT_CHARS) for line in kept)


def _cut(line: str, keep: int, room: int) -> str:
    if len(line) <= room:
        return line
    if keep < room * 2 // 3:
        return line[:room] + "…"
    end = keep + room // 2
    return f"{line[: room // 3]}…{line[keep - room // 6 : end]}{'…' * (end < len(line))}"


def _time(at: float) -> Time:
    return Time(utc_datetime(at))
