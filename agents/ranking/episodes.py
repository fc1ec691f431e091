"""Join unusual lines that belong together: a traceback, or the few lines of one happening."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

from agents.parsing.tracebacks import Part, opens_traceback
from agents.ranking.grouping import LogLine
from agents.ranking.summary import LogSummary

_LONGEST = 400  # lines


@dataclass(frozen=True)
class Candidate:
    """Lines chosen for a finding."""

    log: LogSummary
    lines: list[LogLine]
    key: LogLine  # the one that is counted, and that stands for them all
    why: str
    role: Literal["cause", "symptom", "other"]
    count: int = 0  # if not that of the key's pattern
    since: float | None = None  # likewise


def episodes(log: LogSummary, wanted: Callable[[LogLine], bool]) -> list[list[LogLine]]:
    """Runs of wanted lines, and tracebacks. Each stream is followed on its own, past the lines in between."""
    found: list[list[LogLine]] = []
    latest: dict[str, list[LogLine]] = {}
    previous: dict[str, LogLine] = {}
    for line in log.lines:
        before, previous[line.stream] = previous.get(line.stream), line
        continues = line.pattern.part is not Part.MESSAGE
        if not continues and not wanted(line):
            continue
        episode = latest.get(line.stream)
        if continues and before and _introduces(before, line, episode):
            episode = latest[line.stream] = [before]
            found.append(episode)
        if episode and _follows(log, episode, line):
            episode.append(line)
        else:
            latest[line.stream] = [line]
            found.append(latest[line.stream])
    return found


def with_its_traceback(log: LogSummary, line: LogLine) -> list[LogLine]:
    """The line with whatever traceback it heads or ends, and nothing else."""
    index = bisect_left(log.lines, line.position, key=lambda other: other.position)
    nearby = replace(log, lines=log.lines[max(index - _LONGEST, 0) : index + _LONGEST])
    lines = next(lines for lines in episodes(nearby, lambda other: other is line) if line in lines)
    index = lines.index(line)
    ends_one = line.pattern.part is not Part.MESSAGE and lines[index - 1].pattern.part is not Part.RAISED
    return lines if ends_one else lines[index:]


def times_before(log: LogSummary, line: LogLine) -> int:
    return line.pattern.between(float("-inf"), line.at - 2 * log.second)


def _follows(log: LogSummary, episode: list[LogLine], line: LogLine) -> bool:
    last = episode[-1]
    lines_apart, seconds_apart = line.position - last.position, abs(line.at - last.at) if log.timed else 0
    if len(episode) >= _LONGEST:
        return False
    if line.pattern.part is Part.RAISED and last.pattern.part is Part.MESSAGE:
        return lines_apart <= 3 and seconds_apart <= 2
    if line.pattern.part is not Part.MESSAGE:
        under_way = last.pattern.part is not Part.MESSAGE and not opens_traceback(line.text)
        return lines_apart <= (20 if under_way or (log.timed and seconds_apart <= 1) else 4)
    return (lines_apart <= 2 and seconds_apart <= 5) or (log.timed and seconds_apart <= 1)


def _introduces(header: LogLine, line: LogLine, episode: list[LogLine] | None) -> bool:
    """An ordinary error heads the traceback under it, unless it only interrupted another one."""
    if header.pattern.part is not Part.MESSAGE or not header.pattern.severity:
        return False
    if episode and (episode[-1] is header or _interrupted(episode[-1], line)):
        return False
    return line.position - header.position == 1


def _interrupted(last: LogLine, line: LogLine) -> bool:
    ongoing = last.pattern.part in (Part.FRAME, Part.DETAIL) and line.position - last.position <= 6
    return ongoing and not opens_traceback(line.text)
