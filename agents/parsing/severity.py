"""How much trouble one line reports, judged by its level, its HTTP status and its words."""

import re
from enum import IntEnum
from http import HTTPStatus

from agents.parsing.words import ERROR_WORDS, FATAL_WORDS, WARNING_WORDS


class Severity(IntEnum):
    NONE = 0
    WARNING = 1
    ERROR = 2
    FATAL = 3


_LEVELS = {
    **dict.fromkeys(
        ("trace", "trce", "debug", "dbug", "dbg", "info", "inf", "information", "notice"), Severity.NONE
    ),
    **dict.fromkeys(("note", "log", "normal", "v", "d", "i", "10", "20", "30"), Severity.NONE),
    **dict.fromkeys(("warn", "warning", "wrn", "w", "40"), Severity.WARNING),
    **dict.fromkeys(("error", "err", "eror", "severe", "fail", "e", "50"), Severity.ERROR),
    **dict.fromkeys(("fatal", "ftl", "critical", "crit", "panic", "alert", "f", "60"), Severity.FATAL),
    **dict.fromkeys(("emerg", "emergency"), Severity.FATAL),
}
_NAMES = "|".join(name for name in _LEVELS if name.isalpha() and len(name) > 1 and name != "fail")
_LEVEL_FIELD = re.compile(
    r"""(?-i:(?<![A-Z]_))(?:level(?:name)?|severity|lvl|@l|"s(?="))["']? ?[:=] ?["']?(\w+)""", re.IGNORECASE
)
_LEVEL_WORD = re.compile(
    rf"(?<![\w/.=-])({_NAMES.upper()}|Warning|Normal)(?![\w/.=-])"
    r"(?!.{0,60} [A-Z]{4,8} \d\d-\d\d )"  # a launcher logs all of its child's lines at one level
    rf"|[\[<\t](?:\w{{1,12}}[:.])?((?i:{_NAMES})) {{0,3}}[\]>\t]"
    r"|(?<![^\s\[])([IWEF])\d{3,4} \d\d:"
    r"|:\d\d[\d.,Z+:\]-]{0,16}[ |]{1,3}(?:\d{1,7} {1,5}){0,2}"
    r"((?i:info|debug|warn|error)(?=[ :] )|info|[VDIWEF])[ :/]"
    rf"|\] [\w-]{{1,40}}\.({_NAMES.upper()}): "  # Monolog's channel and level
    r"|(?<!\S)(trce|dbug|info|warn|fail|crit): \S+\[\d+\]"  # .NET's console
    r"|:\d{1,5}: [A-Za-z]{0,40}(Warning): "  # Python's warnings module
)
_STATUS = re.compile(
    r"""(?: HTTP(?:/[\d.]{1,3})?\\?"?
          | (?i:status|(?:\b|status_?|response_?|http_?)code|\bresponse|\breturned|\bresponded(?:\ with)?)
            \\?["']?\ ?[:=]?
          | (?<!\S)/\S{0,500}\ [-=]>
          | \b(?:GET|POST|PUT|PATCH|DELETE|HEAD|OPTIONS)(?:\ {1,9}\S{1,500})??(?:\ -|\ [-=]>)?(?=\ )
          | \[GIN\][^|]{0,40}\| | Completed | \b(?:TCP|NONE)[A-Z_]{0,30}/
        ) \ ?\\?["']? (?<=[ =:"'/]) (?!443)([1-5]\d\d) (?![\w./-]|\ ?(?:ms|bytes)\b(?![=:]))""",
    re.VERBOSE,
)
# Proxies and frameworks each put the status in a column of their own.
_REQUEST = re.compile(r"""\b(?:GET|POST|PUT|PATCH|DELETE|HEAD|OPTIONS)[ |"]{1,12}(?:/|https?://)""")
_BARE_NUMBER = re.compile(r"(?<!\S)[1-5]\d\d(?!\S| (?!in\b)[a-z]{1,12}\b(?![=:]))")
# PostgreSQL's ends one connection and Rails's one request, not the server.
_SESSION_FATAL = " FATAL:  ", " FATAL -- "
# What gRPC, DNS, mail and job queues write where HTTP has a 5xx.
_FAILED_OUTCOME = re.compile(
    r"""(?i:status|code|outcome|result)["']? ?[:=] ?["']?"""
    r"""(?i:failed|failure|error|unavailable|internal|deadline_?exceeded|resource_?exhausted|deferred)"""
    r"""(?![\w.-])| SERVFAIL """
)
_STATUSES = {str(status.value) for status in HTTPStatus}

_WORD = re.compile(r"(?<![\w/.\\-])[a-z']{3,12}(?![\w/\\-]|\.\w|'?\()")
_PHRASE = re.compile(
    r"(?P<error>could not|out of memory|no such |no space|timed out|core dumped|command not found"
    r"|: not found$|not permitted|exit(?:ed)?(?: with)?(?: exit)? (?:code|status)[ :=]{1,2}-?[1-9]|non-zero"
    r"|[✕✗✘✖❌]|^\s{0,20}×|^not ok |code=\w+, status=(?!15/)[1-9]"
    r"|address already in use|too many open files|: (?:is|not) a directory|bad file descriptor"
    r"|undefined reference|nothing provides|no match for argument|return code(?: was)?:? [1-9])"
    r"|\bnot (?:found|set|ready|allowed|responding|supported|provided|configured|defined|\w+able)"
    r"|too (?:many|large|long)|does not exist|is required|\bwarning:"
)
# "0 failed", "errors=0", "error: null", "no errors", "timeout=30", "fail-fast: true": mentions, not reports.
_ALL_CLEAR = re.compile(
    r"""\b(?:0|no|without|zero) (?:\w{1,12} )?(?:err|fail|warn|exception|timeout)\w*"""
    r"""|\b(?:err|fail|warn|exception|dropped|rejected)[a-z]{0,5}(?:[ _][a-z]{1,12})?"""
    r"""["']? ?[:=] {0,60}["']?"""
    r"""(?:0(?![\w.])|null|<?nil|none|false|\[\]|["'](?!\w))"""
    r"""|\b(?:timeout|retry)["']?(?: ?[:=] ?| )["']?\d"""
)
# A failed assertion in C or C++ aborts the program, and a shell names the signal that ended one.
_NATIVE_CRASH = re.compile(
    r"_ASSERT[:(] ?\S(?!.*;$)|Assertion [`'].{1,300} failed|terminate called |Bus error"
    r"|[Ii]llegal (?:hardware )?instruction"
)
EXCEPTION = re.compile(
    r"(?<![\w$/])(?:[A-Z][\w$]{0,80})?(?:Error|Exception)(?=:| \[|(?<!\bError) - |\]:|\(['\"])"
    r"|(?:^|(?<=[a-z]\.))[A-Z][\w$]{0,80}(?:Error|Exception)$"
)


def reports_trouble(text: str, level: str = "") -> bool:
    """True for an error or worse. `level` is the platform's, if it gave one."""
    return severity_of(text, level) >= Severity.ERROR


def severity_of(text: str, level: str = "") -> Severity:
    text = text[:2000]
    declared = declared_level(text)
    if declared is None and _LEVELS.get(level.lower()):
        declared = _LEVELS[level.lower()]
    status = http_status(text)
    if status >= 500:
        return max(Severity.ERROR, declared or Severity.NONE)
    if declared:
        return declared
    if not status and _FAILED_OUTCOME.search(text):
        return Severity.ERROR
    if status and "exit" not in text.lower():  # a path may hold any word
        return Severity.WARNING if status >= 400 else Severity.NONE
    spoken = severity_of_words(text)
    if declared is None:
        return spoken
    # The program calls the line routine, so it takes a plain word of failure to doubt that.
    return Severity.WARNING if spoken >= Severity.ERROR else Severity.NONE


def declared_level(text: str) -> Severity | None:
    if ("=" in text or "{" in text) and (field := _LEVEL_FIELD.search(text)) and field[1].lower() in _LEVELS:
        return _LEVELS[field[1].lower()]
    if any(map(text.__contains__, _SESSION_FATAL)):
        return Severity.ERROR
    word = _LEVEL_WORD.search(text, 0, 240 if "Warning: " in text else 120)
    return _LEVELS[word[word.lastindex or 0].lower()] if word else None


def http_status(text: str) -> int:
    if found := _STATUS.search(text):
        return int(found[1])
    numbers = _BARE_NUMBER.findall(text) if _REQUEST.search(text) else []
    status = next((int(number) for number in numbers if number in _STATUSES), 0)
    return status if status >= 400 else 0  # a mere guess does not clear a line that speaks of failure


def severity_of_words(text: str) -> Severity:
    for label in _SESSION_FATAL:
        text = text.replace(label, " error ")
    lowered = _ALL_CLEAR.sub(" ", text.lower())
    words = {word.strip("'") for word in _WORD.findall(lowered)}
    if words & FATAL_WORDS or _NATIVE_CRASH.search(text):
        return Severity.FATAL
    phrases = _PHRASE.findall(lowered)  # each is empty unless it is an error's
    if words & ERROR_WORDS or any(phrases) or EXCEPTION.search(text):
        return Severity.ERROR
    if words & WARNING_WORDS or phrases:
        return Severity.WARNING
    return Severity.NONE
