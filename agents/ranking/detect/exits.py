"""A log that ends in failure: a crash, a start-up that gave up, or a failed build."""

import re
from collections.abc import Iterator

from agents.parsing.severity import Severity, declared_level, severity_of_words
from agents.parsing.tracebacks import Part, body
from agents.parsing.words import STOP_WORDS, word_set, words_of
from agents.ranking.detect.signal import Signal
from agents.ranking.events import with_its_traceback
from agents.ranking.group import LogLine
from agents.ranking.summary import LogSummary
from agents.ranking.weights import Threshold

# A CI runner's or a build tool's verdict stands, whatever tidying up follows it.
_RUN_FAILED = re.compile(
    r'(?P<runner>^##\[error\]|^::error[ :]|(?:"|failed and|Your build) exited with [1-9]|^Finished: FAILURE'
    r"|^No output has been received|^The job exceeded the maximum)"
    r"|Bad exit status from|^RPM build errors:|^ERROR: Exception\(.*\) Config\("
    r"|(?i:\b(?:build|job) (?:has )?(?:fail(?:ed|ure)|errored)\b)|\*\*\* .{0,200}Error \d"
)
_VERDICT_HINTS = (
    "build",
    "job",
    "exited with",
    "***",
    "##[",
    "::error",
    "finished:",
    "no output",
    "exit status",
    "config(",
)
_GAVE_UP = re.compile(
    r"(?i)exit(?:ed|ing)?(?: with)?(?: exit| error)? ?(?:code|status|(?<=ed )|(?<=with))"
    r"[ :=(\[]{0,3}-?[1-9]\d{0,9}\b|code=\w+, status=[1-9]"
    r"|non-zero|returned [1-9]\d* exit"
    r"|core dumped|\b(?:exiting|aborting|quitting|giving up|terminating)\W{0,3}$|^Killed$"
    r'|[,.;:] (?:exiting|aborting|quitting|giving up|terminating)[.!]{0,3}"'  # the end of a message's field
    r'|in thread "main"|^Node\.js v\d'
)
_LABELLED = re.compile(
    r"(?i:\b(?:error|fatal|panic|failure)(?:\[\w{1,12}\]| [A-Z]{1,4}\d{2,6})?[:\]])"
    r"|\b(?:FAIL(?:ED|URE)?|ERR!|^not ok)(?!\w)|^\W{0,12}(?i:error|failed)\b"
    r"|[✕✗✘✖❌●]|^\s{0,20}×|^E {2,}|panicked at| {2}error {2}"
)
_PASSED = re.compile(
    r"^\W{0,12}(?:[✓✔√]|(?:ok|PASS(?:ED)?|SKIP(?:PED)?|XFAIL|RUN)\b)"
    r"|\b(?:ok|PASSED|SKIPPED|XFAIL)\b[\s\[\]\d%]{0,40}$"
)
_READY = re.compile(
    r"(?i)\b(?:start-?up complete|started \w+ in|listening (?:on|at)|running on|ready to|is ready"
    r"|build succe)"
)
_RUN_PASSED = ("Finished: SUCCESS", "Your build exited with 0", "Job succeeded", "BUILD SUCCESS")
_ECHOES = ("echo ", "${", "|| ", "&& ", "console.", "; then", "throw ", "raise ")
_WINDING_DOWN = STOP_WORDS | word_set("finished closing closed waiting")


def is_error(line: LogLine) -> bool:
    pattern = line.pattern
    if pattern.part is Part.FRAME or pattern.severity < Severity.ERROR:
        return "●" in line.text or (pattern.part is Part.MESSAGE and ended_the_run(line))
    return not _PASSED.search(body(line.head))


def is_labelled(line: LogLine) -> bool:
    said = body(line.head)
    return line.pattern.part is Part.RAISED or bool(
        _LABELLED.search(said) or (declared_level(line.text) or 0) >= Severity.ERROR
    )


def _is_source_code(line: LogLine) -> bool:
    said = body(line.text).strip()
    return (
        said.startswith(("# ", "// ", "$ ", "+ "))
        or said.endswith(("{", ";"))
        or any(map(said.__contains__, _ECHOES))
    )


def ended_the_run(line: LogLine) -> bool:
    worded = line.pattern.severity or "exited with" in line.text or line.text.startswith("No output")
    hinted = worded and any(map(line.head.lower().__contains__, _VERDICT_HINTS))  # which spares the search
    verdict = _RUN_FAILED.search(line.head) if hinted else None
    return bool(verdict and (verdict["runner"] or not _is_source_code(line)))


def gave_up(line: LogLine) -> bool:
    return bool(_GAVE_UP.search(line.head)) or ended_the_run(line)


def reports_an_exit_code(line: LogLine) -> bool:
    found = _GAVE_UP.search(line.head)
    return bool(found and found[0][-1].isdigit()) and not ended_the_run(line)


def run_passed(log: LogSummary) -> bool:
    """The runner's last word settles it, whatever errors the tests printed on the way."""
    last = [
        line
        for line in log.lines[-Threshold.LAST_LINES :]
        if ended_the_run(line) or any(map(line.text.__contains__, _RUN_PASSED))
    ]
    return bool(last) and not ended_the_run(last[-1])


def failed_exit(log: LogSummary) -> Iterator[Signal]:
    errors = [line for line in log.lines if is_error(line) or _quits_over_trouble(log, line)]
    errors = [line for line in errors if not _is_only_a_mention(line)]
    verdicts = [line for line in errors if ended_the_run(line)]
    if verdicts and not _went_on_working(log, verdicts[-1]):
        yield _signal(log, verdicts[0], ongoing=True)
        return
    if log.has_baseline:
        errors = [
            line for line in errors if log.times_before(line) < Threshold.ROUTINE_COUNT or gave_up(line)
        ]
    deadly = next((line for line in reversed(errors) if is_deadly(log, line)), None)
    if deadly and not _survived(log, deadly):
        yield _signal(log, deadly, ongoing=True)
    elif errors and _ends_on(log, errors):
        yield _signal(log, errors[-1], ongoing=True)
    elif errors and not log.has_baseline:
        yield _signal(log, last := deadly or errors[-1], ongoing=False, conclusive=is_labelled(last))
    elif (
        not log.has_baseline and log.lines[-1].pattern.severity and declared_level(log.lines[-1].text) is None
    ):
        yield _signal(log, log.lines[-1], ongoing=True, conclusive=False)


def _is_only_a_mention(line: LogLine) -> bool:
    indented = line.pattern.part is Part.DETAIL and "core dumped" not in line.text
    quoted = indented or _is_source_code(line)
    return quoted and not (ended_the_run(line) or is_labelled(line))


def _signal(log: LogSummary, line: LogLine, ongoing: bool, conclusive: bool = True) -> Signal:
    return Signal("exit", log, line.at, line.at, Threshold.CERTAIN, ongoing, conclusive, line=line)


def _quits_over_trouble(log: LogSummary, line: LogLine) -> bool:
    """ "Exiting" is routine by itself, but not next to a complaint."""
    if log.total - line.position > Threshold.LAST_LINES or not _GAVE_UP.search(line.head):
        return False
    index = log.index_of(line)
    near = [
        each
        for each in log.lines[max(index - Threshold.LAST_LINES, 0) : index + 1]
        if each.pattern not in log.routine
    ]
    return any(
        each.pattern.severity or each.pattern.part is Part.FRAME
        for each in near[-Threshold.LINES_TO_SURVIVE :]
    )


def is_deadly(log: LogSummary, line: LogLine) -> bool:
    if gave_up(line) or Severity.FATAL in (line.pattern.severity, severity_of_words(line.head)):
        return True
    if line.pattern.part is not Part.RAISED:
        return False
    # A server logs the exceptions of single requests, and lives; one that reached the main module ended it.
    return not log.has_baseline or any(
        each.text.endswith("in <module>") for each in with_its_traceback(log, line)
    )


def _messages_after(log: LogSummary, line: LogLine) -> list[LogLine]:
    after = log.lines[log.index_of(line) + 1 :]
    return [each for each in after if each.pattern.part is Part.MESSAGE]


def _normal_after(log: LogSummary, line: LogLine) -> list[LogLine]:
    after = [each for each in _messages_after(log, line) if each.pattern.severity < Severity.ERROR]
    if log.has_baseline:
        far = line.position + Threshold.BUSY_LINES
        return [each for each in after if each.pattern in log.routine or each.position > far]
    served = [each for each in after if each.pattern.status == 200]
    earlier = {each.pattern for each in log.lines[: log.index_of(line)]}
    if is_deadly(log, line) and sum(each.pattern in earlier for each in after) > len(after) / 2:
        return served  # it is starting again, which proves nothing yet
    logged = [each for each in after if not each.pattern.status and declared_level(each.text) is not None]
    return served + [each for each in logged if not words_of(each.text) & _WINDING_DOWN]


def _became_ready(log: LogSummary, line: LogLine) -> bool:
    return any(_READY.search(each.head) for each in _messages_after(log, line) if not each.pattern.severity)


def _went_on_working(log: LogSummary, line: LogLine) -> bool:
    """A service that runs builds or jobs outlives those that fail."""
    verdict = _RUN_FAILED.search(line.head)
    by_runner = verdict and verdict["runner"]
    return log.has_baseline and not by_runner and _survived(log, line)


def _survived(log: LogSummary, line: LogLine) -> bool:
    return _became_ready(log, line) or len(_normal_after(log, line)) >= Threshold.LINES_TO_SURVIVE


def _ends_on(log: LogSummary, errors: list[LogLine]) -> bool:
    last = errors[-1]
    if _became_ready(log, last) or len(_normal_after(log, last)) >= Threshold.LINES_TO_CARRY_ON:
        return False
    if len(_messages_after(log, last)) > (
        Threshold.LAST_LINES if is_labelled(last) else Threshold.LINES_TO_CARRY_ON
    ):
        return False
    if not log.has_baseline:
        return True
    routine_ended = max((each.last_position for each in log.routine if not each.severity), default=0)
    trailing = [
        line for line in errors if line.position > routine_ended and line.pattern.part is Part.MESSAGE
    ]
    busy = sum(pattern.count for pattern in log.routine) >= Threshold.BUSY_LINES
    # A command prints this as it exits; a server's stray error has a time or a level like its other lines.
    parting = last is log.lines[-1] and last.text.lower().startswith(("error: ", "fatal: "))
    return (
        len(trailing) >= Threshold.LINES_TO_CARRY_ON
        if busy and not parting
        else last.position > routine_ended
    )
