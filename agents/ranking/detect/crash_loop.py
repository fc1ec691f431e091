"""A program that keeps starting and never gets to its work, whatever its last words are."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise

from agents.parsing.patterns import Pattern
from agents.parsing.severity import Severity, severity_of_words
from agents.parsing.tracebacks import Part, body
from agents.parsing.words import START_WORDS, STOP_WORDS, SUCCESS_WORDS, word_set, words_of
from agents.ranking.detect.exits import gave_up, is_deadly
from agents.ranking.detect.signal import Signal, SignalKind
from agents.ranking.events import key_line
from agents.ranking.group import TAIL, LogLine
from agents.ranking.summary import LogSummary
from agents.ranking.weights import Threshold

_DONE = SUCCESS_WORDS | {"nothing", "idle"}
_FAREWELL = STOP_WORDS | word_set("bye goodbye down level info msg time")
_IN_A_REQUEST = re.compile(r"(?i)(?:trace|req(?:uest)?|correlation)[-_. ]?id\W{1,5}[\w-]*[1-9]")
_QUITS = r"(?:exiting|aborting|quitting|terminating|stopping|shutting down)"
_QUITS_OVER = re.compile(
    rf"(?i)[a-z\d)]\w?[,;.] (?:so )?{_QUITS}\W*$|[,;] {_QUITS}\"|{_QUITS}(?:: \w| because| due to)"
)


def crash_loop(log: LogSummary) -> Iterator[Signal]:
    lines = [line for line in log.lines if line.position >= log.total - TAIL and line.text.strip()]
    counts = Counter(line.pattern for line in lines)
    repeated = [
        line
        for line in lines
        if line.pattern.part is Part.MESSAGE and counts[line.pattern] >= Threshold.FEWEST_STARTS
    ]
    announced = list(filter(_announces_a_start, repeated))
    # A program that dies at once may have no banner, so that its runs are all that the log holds.
    if not (openings := announced or [line for line in repeated[:1] if line.position == 0]):
        return
    banner = min(openings, key=lambda line: (counts[line.pattern], line.position)).pattern
    starts = [index for index, line in enumerate(lines) if line.pattern is banner]
    runs = [lines[start:end] for start, end in pairwise([*starts[-Threshold.FEWEST_STARTS :], len(lines)])]
    if any(map(_did_work, runs)) or len(runs[-1]) > 2 * len(runs[-2]):
        return
    last_words = [_last_words(run, following[0]) for run, following in pairwise(runs)]
    line = last_words[-1]
    finished = words_of(line.text) & _DONE and line.pattern.severity < Severity.ERROR
    # Or else it starts requests or jobs, and only some of them fail.
    harmless_starts = max(
        banner.between(-math.inf, line.pattern.first), banner.count - 2 * line.pattern.count
    )
    always = harmless_starts <= Threshold.FEWEST_STARTS
    if finished or not always or any(other.pattern is not line.pattern for other in last_words):
        return
    # A job on a timer also starts again and again, so a loop is certain only if it reports some trouble.
    banners = len({each.pattern for each in announced if counts[each.pattern] <= len(starts) + 1})
    quits = bool(_QUITS_OVER.search(line.head)) or any(map(gave_up, runs[-2]))
    complains = bool(line.pattern.severity or severity_of_words(line.head))
    backs_off = log.timed and _backs_off(banner)
    if announced and (banners > 1 or quits or backs_off or is_deadly(log, line)):
        yield _signal("crash_loop", log, banner, line, quits or complains or backs_off)
    elif len(runs[-2]) > 1 and (announced or complains) and _are_alike(runs[0], runs[1]):
        yield _signal("same_runs", log, banner, line, backs_off)


def _signal(kind: SignalKind, log: LogSummary, banner: Pattern, line: LogLine, conclusive: bool) -> Signal:
    start, end = line.pattern.first, line.pattern.last
    return Signal(kind, log, start, end, Threshold.CERTAIN, True, conclusive, count=banner.count, line=line)


def _announces_a_start(line: LogLine) -> bool:
    said = line.text.partition(" pid=")[2].partition(") ")[2] or line.text
    plain = not (line.pattern.status or line.pattern.severity)
    return plain and bool(words_of(said) & START_WORDS) and not _IN_A_REQUEST.search(said)


def _backs_off(banner: Pattern) -> bool:
    """From the first start on, since the pause is soon at its cap."""
    pauses = [later - earlier for earlier, later in pairwise(banner.times[: 2 * Threshold.FEWEST_STARTS])]
    growing = (0 < Threshold.BACKOFF * a <= b <= 2 * Threshold.BACKOFF * a for a, b in pairwise(pauses))
    return sum(growing) >= Threshold.FEWEST_STARTS


def _are_alike(run: list[LogLine], other: list[LogLine]) -> bool:
    return [line.pattern for line in run] == [line.pattern for line in other]


def _did_work(run: list[LogLine]) -> bool:
    served = sum(line.pattern.status == 200 for line in run)
    repeats = Counter(line.pattern for line in run if line.pattern.part is Part.MESSAGE)
    return served >= Threshold.LINES_TO_CARRY_ON or max(repeats.values()) >= Threshold.ROUTINE_LINES


def _last_words(run: list[LogLine], next_start: LogLine) -> LogLine:
    """Its error, its reason for stopping, or else the last that it said before the supervisor's pause."""
    key = key_line(run)
    if key.pattern.severity >= Severity.ERROR or (key.pattern.severity and key is run[0]):
        return key
    if reason := next((line for line in run if _QUITS_OVER.search(line.head)), None):
        return reason
    said = [
        line for line in run if line.pattern.part is Part.MESSAGE and words_of(body(line.text)) - _FAREWELL
    ]
    pauses = reversed(list(pairwise([*(said or run), next_start])))
    return max(pauses, key=lambda pair: pair[1].at - pair[0].at)[0]
