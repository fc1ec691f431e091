"""Log text made plain for matching, and whether a line reports a message or merely mentions it."""

import re

from agents.parsing.severity import Severity, declared_level

_LONGEST_LINE = 4000
_COLOUR = re.compile(r"(?:\x1b|\\u001b|\\x1b|#033)\[[\d;]{0,20}m")
_ESCAPE = re.compile(r"""\\{1,8}(?:u[0-9a-fA-F]{4}|[nrt"'/])""")
_CONTROLS = {"n": "\n", "r": "", "t": " "}
_TYPOGRAPHY = str.maketrans("‘’“”", "''\"\"")
# A program that passes on another's output, under a level of its own that says nothing about it.
_RELAY = re.compile(r"""W-\d{1,9}-\S{1,80}-std(?:out|err): |"(?:textPayload|log)": ?\"""")
_RECORD_LEVEL = re.compile(r'(?:"(?:level|levelname|severity)": ?"?|(?<!\S)level=)\w{1,12}', re.IGNORECASE)
# Kubernetes has no level above Warning.
_KUBERNETES_FAILURE = re.compile(r"\bWarning (?:Failed\w{0,30}|BackOff|Unhealthy|Evicted|OOMKilling) (?!to )")
_MILD_WORD = re.compile(
    r"\b[A-Z][A-Za-z]{1,30}Warning: |(?:^|\) |\] )(?i:warn(?:ing)?|info|note|hint|tip): "
    r"|\d\.\d\d\.\d{3}\.\d{3} [IWD] "  # llama.cpp's levels
)
_HEDGE = re.compile(
    r"\bIf |(?i:\b(?:if|when|should) you\b|\bin case\b|\b(?:avoid|prevent|risk)(?:s|ing)?\b"
    r"|\b(?:errors|messages|failures) (?:like|such as)\b|\bfor example\b|\be\.g\b"
    r"|\b(?:may|might|can|could|would) (?:also )?(?:cause|lead|result|see|fail|hit|get|raise|run)\b"
    r"|\brecovered from\b)|\braise [A-Z]"
)
_ASKER = re.compile(r"\b(?:I|[Ww]e)\b")  # "How do I avoid this: …" leads into a real error
_SENTENCE_END = re.compile(r"(?<!e\.g)[.?!] ")
_USERS_WORDS = re.compile(r"""\b(?:prompt|content|query)["']? ?[:=] ?["']|[?&]q=""")


def plain(text: str) -> str:
    """Without colours, JSON's escapes, curly quotes or runs of spaces."""
    return "\n".join(row for line in text.splitlines() for row in _rows(line))


def is_mild(before: str) -> bool:
    """Whether the text before a message, on its line, marks it as a warning or less."""
    if _KUBERNETES_FAILURE.search(before):
        return False
    level = declared_level(before)
    return bool(_MILD_WORD.search(before)) or (level is not None and level < Severity.ERROR)


def is_quoting(before: str) -> bool:
    """Whether that text leads into advice, source code or a user's request, and not into a report."""
    sentence = _SENTENCE_END.split(before[-160:])[-1]
    return bool((_HEDGE.search(sentence) and not _ASKER.search(sentence)) or _USERS_WORDS.search(before))


def _rows(line: str) -> list[str]:
    line = _COLOUR.sub("", line)
    if relay := _RELAY.search(line):
        line = line[relay.end() :]
    # A record's level may follow its message, and holds for every line of it.
    field = None if relay else _RECORD_LEVEL.search(line)
    mark = "INFO " if field and is_mild(f"{{{field[0]}") else ""
    rows = _ESCAPE.sub(_unescaped, line).translate(_TYPOGRAPHY).split("\n")
    return [mark + " ".join(row[:_LONGEST_LINE].split()) for row in rows]


def _unescaped(escape: re.Match[str]) -> str:
    code = escape[0].lstrip("\\")
    return chr(int(code[1:], 16)) if code[0] == "u" else _CONTROLS.get(code, code)
