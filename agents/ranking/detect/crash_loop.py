"""A program that keeps starting and never gets to its work, whatever its last words are."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise

from agents.parsing.severity import Severity, severity_of_words
from agents.parsing.tracebacks import Part
from agents.parsing.words import START_WORDS, SUCCESS_WORDS, words_of
from agents.ranking.detect.exits import is_deadly
from agents.ranking.detect.signal import Signal
from agents.ranking.events import key_line
from agents.ranking.group import TAIL, LogLine
from agents.ranking.summary import LogSummary
from agents.ranking.weights import Threshold

_DONE = SUCCESS_WORDS | {"nothing", "idle"}
_QUITS = r"(?:exiting|aborting|quitting|terminating|stopping|shutting down)"
_QUITS_OVER = re.compile(
    rf"(?i)[a-z\d)]\w?[,;.] (?:so )?{_QUITS}\W*$|[,;] {_QUITS}\"|{_QUITS}(?:: \w| because| due to)"
)


def crash_loop(log: LogSummary) -> Iterator[Signal]:
    lines = [line for line in log.lines if line.position >= log.total - TAIL and line.text.strip()]
    counts = Counter(line.pattern for line in lines)
    announced = [
        line
        for line in lines
        if line.pattern.part is Part.MESSAGE
        and counts[line.pattern] >= Threshold.FEWEST_STARTS
        and not (line.pattern.status or line.pattern.severity)
        and words_of(line.text.partition(" pid=")[2].partition(") ")[2] or line.text) & START_WORDS
    ]
    if not announced:
        return
    banner = min(announced, key=lambda line: (counts[line.pattern], line.position)).pattern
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
    quits = _QUITS_OVER.search(line.head)
    conclusive = bool(line.pattern.severity or quits or severity_of_words(line.head))
    if banners > 1 or quits or is_deadly(log, line):
        start, end = line.pattern.first, line.pattern.last
        yield Signal(
            "crash_loop", log, start, end, Threshold.CERTAIN, True, conclusive, count=banner.count, line=line
        )


def _did_work(run: list[LogLine]) -> bool:
    served = sum(line.pattern.status == 200 for line in run)
    repeats = Counter(line.pattern for line in run if line.pattern.part is Part.MESSAGE)
    return served >= Threshold.LINES_TO_CARRY_ON or max(repeats.values()) >= Threshold.ROUTINE_LINES


def _last_words(run: list[LogLine], next_start: LogLine) -> LogLine:
    """Its error, its reason for stopping, or else the line before the supervisor's pause."""
    if (key := key_line(run)).pattern.severity >= Severity.ERROR:
        return key
    if reason := next((line for line in run if _QUITS_OVER.search(line.head)), None):
        return reason
    pauses = reversed(list(pairwise([*run, next_start])))
    return max(pauses, key=lambda pair: pair[1].at - pair[0].at)[0]
