"""Join unusual lines that belong together: a traceback, or the few lines of one event."""

import re
from collections.abc import Callable
from dataclasses import replace

from agents.parsing.severity import Severity, declared_level, severity_of_words
from agents.parsing.tracebacks import Part, body, opens_traceback, root_exception
from agents.ranking.group import LogLine
from agents.ranking.summary import LogSummary

_LONGEST = 400  # lines
_MESSAGE_LINES = 8  # of one exception
# How far apart two lines of one event may be, in lines and seconds, as other threads write between them.
_TO_EXCEPTION = 3, 2
_TO_MESSAGE = 2, 5
_TO_TRACEBACK, _WITHIN_TRACEBACK, _INTERRUPTION = 4, 20, 6  # lines
_TIME_OF_DAY = re.compile(r"\d\d:\d\d:\d\d")


def events(log: LogSummary, wanted: Callable[[LogLine], bool]) -> list[list[LogLine]]:
    """Runs of wanted lines, and tracebacks. Each stream is followed on its own, past the lines in between."""
    found: list[list[LogLine]] = []
    latest: dict[str, list[LogLine]] = {}
    previous: dict[str, LogLine] = {}
    for line in log.lines:
        before, previous[line.stream] = previous.get(line.stream), line
        event = latest.get(line.stream)
        if event and event[-1] is before and _finishes_exception(event, line):
            event.append(line)
            continue
        continues = line.pattern.part is not Part.MESSAGE
        if not continues and not wanted(line):
            continue
        if continues and before and _introduces(before, line, event):
            event = latest[line.stream] = [before]
            found.append(event)
        if event and _follows(log, event, line):
            event.append(line)
        else:
            latest[line.stream] = [line]
            found.append(latest[line.stream])
    return found


def with_its_traceback(log: LogSummary, line: LogLine) -> list[LogLine]:
    """The line with whatever traceback it heads or ends, and nothing else."""
    index = log.index_of(line)
    nearby = replace(log, lines=log.lines[max(index - _LONGEST, 0) : index + _LONGEST])
    lines = next(lines for lines in events(nearby, lambda other: other is line) if line in lines)
    index = lines.index(line)
    ends_one = line.pattern.part is not Part.MESSAGE and lines[index - 1].pattern.part is not Part.RAISED
    return lines if ends_one else lines[index:]


def key_line(lines: list[LogLine]) -> LogLine:
    """The one that stands for them all: the root exception, or else the first of the gravest."""
    raised = [line for line in lines if line.pattern.part is Part.RAISED]
    # One that was logged as a warning was caught, and the program went on.
    raised = [line for line in raised if line.pattern.severity >= Severity.ERROR] or raised
    root = root_exception([line.text for line in raised], [Part.RAISED] * len(raised))
    if root is not None and "SystemExit" not in raised[root].text:
        return raised[root]
    messages = [line for line in lines if line.pattern.part is Part.MESSAGE] or lines
    worst = max(line.pattern.severity for line in messages)
    gravest = [line for line in messages if line.pattern.severity is worst]
    return max(gravest, key=lambda line: severity_of_words(line.head)) if gravest[1:] else gravest[0]


def _finishes_exception(event: list[LogLine], line: LogLine) -> bool:
    """An exception's message may run over several lines, which have no header of their own."""
    parts = [each.pattern.part for each in event[-_MESSAGE_LINES:]]
    if Part.RAISED not in parts or Part.FRAME in parts[parts.index(Part.RAISED) :]:
        return False
    said = body(line.text)
    headed = line.pattern.status or declared_level(said) is not None or _TIME_OF_DAY.search(said, 0, 60)
    stamped_anew = said != line.text and line.text[: len(line.text) - len(said)] not in event[-1].text
    return (
        line.pattern.part is Part.MESSAGE
        and line.position == event[-1].position + 1
        and not (headed or stamped_anew)
    )


def _follows(log: LogSummary, event: list[LogLine], line: LogLine) -> bool:
    last = event[-1]
    lines_apart, seconds_apart = line.position - last.position, abs(line.at - last.at) if log.timed else 0
    at_once = log.timed and seconds_apart <= 1

    def within(lines: int, seconds: float) -> bool:
        return lines_apart <= lines and seconds_apart <= seconds

    if len(event) >= _LONGEST:
        return False
    if line.pattern.part is Part.RAISED and last.pattern.part is Part.MESSAGE:
        return within(*_TO_EXCEPTION)
    if line.pattern.part is not Part.MESSAGE:
        under_way = last.pattern.part is not Part.MESSAGE and not opens_traceback(line.text)
        return lines_apart <= (_WITHIN_TRACEBACK if under_way or at_once else _TO_TRACEBACK)
    return within(*_TO_MESSAGE) or at_once


def _introduces(header: LogLine, line: LogLine, event: list[LogLine] | None) -> bool:
    """An ordinary error heads the traceback under it, unless it only interrupted another one."""
    if header.pattern.part is not Part.MESSAGE or not header.pattern.severity:
        return False
    if event and (event[-1] is header or _interrupted(event[-1], line)):
        return False
    return line.position - header.position == 1


def _interrupted(last: LogLine, line: LogLine) -> bool:
    ongoing = (
        last.pattern.part in (Part.FRAME, Part.DETAIL) and line.position - last.position <= _INTERRUPTION
    )
    return ongoing and not opens_traceback(line.text)
