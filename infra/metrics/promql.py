"""As much of PromQL's grammar as it takes to check a query's brackets, and to find an alert's threshold."""

import re

_TEXT = re.compile(r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|`[^`]*`|#.*""")  # strings and comments
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_SET_OPERATOR = re.compile(r"(?i)(?<![\w:])(?:and|or|unless)(?![\w:])")
_COMPARISON = re.compile(r"(?:[<>]=?|[=!]=)(?:\s*bool\b)?")
_JOIN = re.compile(r"(?i)\*\s*(?:on|ignoring)\b")
_CONSTANT = re.compile(r"[\d\s.eE()*/^+-]+")


def check_query(query: str) -> None:
    """Raises ValueError. Only the server can check the rest, and `doctor` asks it."""
    _top_level(query)


def without_threshold(rule: str) -> str:
    """What an alerting rule measures. The rule itself has no value until it fires. Raises ValueError."""
    rule = rule.strip()
    outline = _top_level(rule)
    if re.fullmatch(r"\( *\)", outline):
        return without_threshold(rule[1:-1])
    if found := _SET_OPERATOR.search(outline):  # the rest are conditions, or the same over another range
        return without_threshold(rule[: found.start()])
    if found := _COMPARISON.search(outline):
        left, right = rule[: found.start()], rule[found.end() :]
        return without_threshold(right if _CONSTANT.fullmatch(left) else left)
    if found := _JOIN.search(outline):  # (x > 1) * on (pod) group_left info, which only adds labels
        left = rule[: found.start()].strip()
        if (measured := without_threshold(left)) != left:
            return f"({measured}) {rule[found.start() :]}"
    return rule


def _top_level(query: str) -> str:
    """The query with spaces for all that is in brackets or quotes, so that positions stay the same."""
    expected: list[str] = []
    outline = []
    for character in _TEXT.sub(lambda text: " " * len(text[0]), query):
        if character in "\"'`":
            raise ValueError(f"the query has a {character} that is never closed")
        if character in _CLOSERS.values() and (not expected or expected.pop() != character):
            raise ValueError(f"the query has a {character} that closes nothing")
        outline.append(" " if expected else character)
        if character in _CLOSERS:
            expected.append(_CLOSERS[character])
    if expected:
        raise ValueError(f"the query lacks a closing {expected[-1]}")
    return "".join(outline)
