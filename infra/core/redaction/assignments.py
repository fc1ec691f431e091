"""Secrets that are known by the name beside them, in text, JSON, YAML, a struct or a list of pairs."""

import re
from collections.abc import Iterator

from infra.core.redaction.names import STEM, Holds, holds
from infra.core.redaction.values import (
    MASK,
    QUOTE,
    RANDOM_WORD,
    Bounds,
    is_generated,
    is_mixed_case_random,
    is_placeholder,
    is_prose,
    is_resource,
)

_LONGEST_NAME = 60
_ENOUGH_TO_JUDGE = 120

_NAME_END = re.compile(r"ion (?i:id)\b|[\w-]{0,60}(?:\.[\w-]{1,30}){0,4}")
_NAME_BACKWARDS = re.compile(r":\d{12}:|[\w./-]*")  # in an ARN, the account comes before "secret:NAME"
_WORD_BACKWARDS = re.compile(r" [A-Za-z]+")

# What may stand between a name and its value. After the last three there is often no value at all.
_JOIN = re.compile(
    # an env list, where the name and the value are two fields
    rf"(?P<field>{QUOTE}?[,\s]\s{{0,40}}{QUOTE}?(?i:(?:parameter)?value){QUOTE}? ?[:=]>? ?+(?!ValueFrom:)"
    r"|:?\s[^\[\]]{0,200}\[type=\w{1,40}, input_value="  # pydantic
    r"|': rejected value \["  # Spring
    rf"|{QUOTE}?>(?=[^<\n]{{1,256}}</)"  # XML
    r"| (?=[^\s{}]{1,256} (?:nil|<nil>)\}))"  # a Go struct without its fields' names
    rf"|(?P<sign>{QUOTE}?[\]*]?[ \t]{{0,20}}(?:=>|->|:=|=(?!=)|:(?!:))(?:\*(?=\s))?[ \t]{{0,20}}+"
    r"(?:string\(\d{1,4}\) |'(?='\w))?(?!(?<=\s)[a-z_]{1,30}=[^=\s])|:?\*\n)"
    rf"|(?P<pair>{QUOTE}(?:>>)?,\s{{0,40}}(?:<<)?(?=b?{QUOTE}(?!-))|, ?(?=[\w+/=-]{{12,256}}+[)\]}}]))"
    r"|(?P<clause>(?: (?:is|for)(?: [\w@.-]{1,30}){1,7}?)(?: ?:| is) (?=\S{8,256}+[ \t\r]{0,8}(?:\n|$)))"
    rf"|(?P<space>\((?={QUOTE})|(?: is| was| provided| \d(?=:))?:?[ \t]{{1,4}}(?:'(?='\w))?(?!-))"
)
_VALUE = re.compile(
    r"(?P<list>\[\]string\{|\[ ?)?(?:[bENu]|[A-Z]\w{2,15}\()?(?:"
    r"(?P<escape>\\{1,7})\"(?P<escaped>(?:(?!(?<!\\)(?P=escape)\")[^\r\n])*+)"
    r"|(?P<quote>[\"'`])(?P<quoted>(?:\\.|(?!(?P=quote))[^\r\n])*+))"
    r"|(?P<bare>(?:[^\s\"'`,;&<\\]|\\(?![nrt\"\\]|u0026)"
    r"|[,;&'<](?![\s\"'/,)}\]]|$|(?:amp;)?[\w.\[\]%-]{1,30}(?: [A-Z]\w+)?[=:]))++)"
)
_NEXT_IN_LIST = re.compile(rf"{QUOTE}, ?(?={QUOTE})")
_NEXT_ARGUMENT = re.compile(r" (\w[\w+/=.-]{15,256}+)(?!\S)")
_MORE_WORDS = re.compile(r",? (?!(?!error)\w{1,20}: )[^\s=]{1,40}+(?!=)")  # and not the next field
_CAMEL_CASE = re.compile(r"[a-z]+(?:[A-Z][a-z]+)+\d")
_WORD_AND_DIGITS = re.compile(r"[A-Za-z]{4,}\d+\W?")
_WORDS = re.compile(r"[A-Za-z_/-]+[.,]?|\d{1,3}")
_AFTER_AN_OPTION = ("flag", "option", "argument", "requires", "instead")
_REDIS_DIRECTIVES = ("requirepass", "masterauth")
_NAME_OF_A_SECRET = re.compile(r"-(?:credentials|creds|tls|certs?)$")
_PASSPHRASE = re.compile(r"[a-z]{2,20}(?: [a-z]{2,20}){2,11}(?=[ \t]{0,8}(?:\r?\n|$))")
_FAILED_TO = re.compile(
    r"(?i)(?:fail(?:ed|ure)|unable|cannot|can't|could ?n[o']t|error|while|when)(?: [\w-]+){1,6} $|test\w*::$"
)
_ACTION = re.compile(r"(?:reset|forgot|change|update|validate|verify|check|hash|read|set)(?![a-z])")
_TOO_PLAIN = re.compile(r"[\d.,]{1,9}[a-z]{0,2}|\W{1,3}")  # a number, or a parser's token

_SOON_AFTER = re.compile(rf"(?P<gap>[^\n]{{1,48}}?)(?<![\w/.-])(?P<word>{RANDOM_WORD})(?![\w/@-]|\.\w)")
_ANOTHER_NAME = re.compile(
    r"(?i)[a-z]{2}(?<!args)[\\\"']{0,4}=|[a-z]{2}\\*[\"']:|[,;] ?[a-z_]{2,30}:|[)}\]],|REDACTED"
    r"|(?:id|request|trace|correlation|user|tenant|account|order|job|pod|name|for|by|from|in|of|at)\W*$"
)
_VALUE_THEN_NAME = re.compile(
    rf"{QUOTE}value{QUOTE}: ?{QUOTE}(?P<value>[^\"'\\\n]{{1,256}}){QUOTE}, ?"
    rf"{QUOTE}(?:name|key){QUOTE}: ?{QUOTE}(?P<name>[\w.-]{{1,60}})"
)
_INSERT = re.compile(r"\((?P<names>[\w\s,\"`]{1,600})\) ?(?i:values) ?\(")
_SQL_VALUE = re.compile(
    r"\s{0,8}(?:[EN]?'(?P<value>(?:[^'\n]|''){0,256}+)'|[\w.$?:%-]{1,40}(?:\(\))?)\s{0,8},?"
)


def assigned_secrets(text: str) -> Iterator[Bounds]:
    lowered, position = text.replace("İ", "I").lower(), 0  # the one letter that lower() makes longer
    while stem := STEM.search(lowered, position):
        start, position = _name_around(text, stem)
        name = text[start:position]
        if name.startswith(":") or not (kind := holds(name)):
            continue
        join = _JOIN.match(text, position)
        spans = list(_values(text, start, kind, join)) if join else []
        if spans := spans or _random_word_after(text, position):
            yield from spans
            position = spans[-1][1]
    for found in _VALUE_THEN_NAME.finditer(text) if "value" in text else ():
        if _is_assigned_secret(holds(found["name"]), found["value"]):
            yield found.span("value")
    if "insert " in lowered:
        yield from _inserted(text)


def _name_around(text: str, stem: re.Match[str]) -> Bounds:
    before = text[max(stem.start() - _LONGEST_NAME, 0) : stem.start()][::-1]
    head, tail = _NAME_BACKWARDS.match(before), _NAME_END.match(text, stem.end())
    assert head
    assert tail
    word = _WORD_BACKWARDS.match(before) if stem[0] == "key" else None
    if word and holds(f"{word[0][::-1]}key") is Holds.TOKEN:  # "API key", unlike "from key"
        head = word
    return stem.start() - head.end(), tail.end()


def _values(text: str, name_start: int, kind: Holds, join: re.Match[str]) -> Iterator[Bounds]:
    glimpse = _VALUE.match(text, join.end(), join.end() + _ENOUGH_TO_JUDGE)
    if not glimpse:
        return
    name, before = text[name_start : join.start()], text[max(name_start - 80, 0) : name_start]
    if kind is Holds.PASSWORD and (phrase := _passphrase(name, before, join)):
        yield phrase
        return
    if not _is_secret(name, kind, before, join, glimpse):
        return
    value = _VALUE.match(text, join.end()) or glimpse
    yield (span := _span(value))
    in_list = value["list"] or (name.startswith("-") and kind is Holds.TOKEN)
    while in_list and (following := _next_value(text, span[1], bool(value["list"]))):
        yield (span := following)


def _passphrase(name: str, before: str, join: re.Match[str]) -> Bounds | None:
    """Plain words up to the end of the line, unless they or the words before them read as a message."""
    phrase = _PASSPHRASE.match(join.string, join.end())
    if not phrase or not join[0].startswith((":", " = ")) or _FAILED_TO.search(before):
        return None
    words = [*before.split(" ")[-2:-1], *phrase[0].split()]
    is_message = any(is_prose(word) or word.endswith("ed") or _ACTION.match(word) for word in words)
    return None if is_message or _ACTION.match(name) or words[0].endswith("ing") else phrase.span()


def _random_word_after(text: str, position: int) -> list[Bounds]:
    """For every other way to print a value, such as `password set to …` or `s:8:"password";s:12:"…"`."""
    found = _SOON_AFTER.match(text, position)
    if found and is_mixed_case_random(found["word"]) and not _ANOTHER_NAME.search(found["gap"]):
        return [found.span("word")]
    return []


def _next_value(text: str, end: int, in_brackets: bool) -> Bounds | None:
    if in_brackets and (comma := _NEXT_IN_LIST.match(text, end)):
        value = _VALUE.match(text, comma.end())
        return _span(value) if value else None
    argument = _NEXT_ARGUMENT.match(text, end)
    return argument.span(1) if argument and is_generated(argument[1]) and "/" not in argument[1] else None


def _span(value: re.Match[str]) -> Bounds:
    if value["bare"] is None:
        return value.span("escaped" if value["escape"] else "quoted")
    bare = value["bare"].replace(MASK, "x" * len(MASK)).rstrip(")]}")
    return value.start(), value.start() + len(bare)


def _text(value: re.Match[str]) -> str:
    return value.string[slice(*_span(value))]


def _is_secret(name: str, kind: Holds, before: str, join: re.Match[str], found: re.Match[str]) -> bool:
    """The weaker the sign between a name and a value, the more the value must look like a secret."""
    value = _text(found)
    if is_placeholder(value) or _means_something_else(name, before, join, found):
        return False
    if kind is Holds.CARD_CODE:
        return _is_assigned_secret(kind, value)
    if (name.startswith("-") or name in _REDIS_DIRECTIVES) and (join["pair"] or join[0].isspace()):
        return not (is_prose(value) or value in _AFTER_AN_OPTION) and _is_assigned_secret(kind, value)
    if join["pair"] or join["space"] or join["clause"]:
        return _is_nearby_secret(name, kind, before, join, found)
    if found["bare"] is None or join["field"] or "=" in join[0]:
        return _is_assigned_secret(kind, value)
    return _is_secret_after_colon(name, kind, before, found)


def _means_something_else(name: str, before: str, join: re.Match[str], found: re.Match[str]) -> bool:
    value, after = _text(found), found.string[found.end() : found.end() + 80]
    return (
        value == name.rpartition(".")[2]  # source code
        or (name == "PASS" and "=" not in join[0])  # a test's result
        or (name == "PWD" and value.startswith("/"))
        # Kubernetes, docker and gcloud refer to a secret by its name.
        or (name == "secret" and "namespace" in before + after and not is_generated(value))
        or (name == "--secret" and (is_resource(value) or value.startswith("id=")))
    )


def _is_nearby_secret(name: str, kind: Holds, before: str, join: re.Match[str], found: re.Match[str]) -> bool:
    """With no sign between them, what follows a name is usually just the next word."""
    value = _text(found)
    if found["bare"] and re.match(r"[\w.-]+=[^=]|[(\[{<]", value):
        return False
    if kind is Holds.PASSWORD:
        as_in_sql = join["space"] in (" ", "(", " '") and found["quote"] == "'"
        was_used = join[0] == " " and before.endswith(("with ", "using "))
        return (
            _is_hard_to_guess(value)
            or (as_in_sql and not is_prose(value) and _is_assigned_secret(kind, value))
            or (was_used and bool(_WORD_AND_DIGITS.fullmatch(value)))
        )
    if join["pair"] and kind is Holds.TOKEN and name.lower().startswith("x-"):  # a header, or a list of them
        return bool(re.search(r"\d{3}", value)) or is_generated(value)
    is_named = join["pair"] or (join["space"] and (kind is Holds.TOKEN or name.isupper()))
    return bool(is_named) and is_generated(value, 12)


def _is_secret_after_colon(name: str, kind: Holds, before: str, found: re.Match[str]) -> bool:
    """A message may simply go on, as in "failed to get token: x509: certificate has expired"."""
    value = _text(found)
    if value.endswith(":") or name.startswith("/"):
        return is_generated(value.rstrip(":"), 12)
    goes_on, failed = _MORE_WORDS.match(found.string, found.end()), _FAILED_TO.search(before)
    if kind is not Holds.PASSWORD:
        if goes_on or failed or (name.isalpha() and name[1:].islower()):
            return is_generated(value)
    elif before.lower().endswith(("with ", "using ")):
        return not is_prose(value)
    elif (goes_on and failed) or ((goes_on or failed) and _WORDS.fullmatch(value)):
        return _is_hard_to_guess(value)
    return not is_prose(value) and _is_assigned_secret(kind, value)


def _is_assigned_secret(kind: Holds | None, value: str) -> bool:
    if kind is None or is_placeholder(value):
        return False
    if kind is Holds.CARD_CODE:
        return bool(re.fullmatch(r"\d{3,4}", value))
    if kind is Holds.MAYBE:
        return _is_hard_to_guess(value) and (len(value) >= 10 or not value.isalnum())
    words = value.split(" ")
    if len(words) > 1 and is_prose(words[0]) and (words[0] == "is" or any(map(is_prose, words[1:]))):
        return False  # what a form says about the field
    is_name = is_resource(value) and ("/" in value or _NAME_OF_A_SECRET.search(value))
    return kind is Holds.PASSWORD or not (is_name or _TOO_PLAIN.fullmatch(value) or is_prose(value))


def _is_hard_to_guess(value: str) -> bool:
    """Generated, or made to satisfy a password policy."""
    mixed = all(re.search(wanted, value) for wanted in ("[a-z]", "[A-Z]", r"\d", r"^[^\s/:]{8,}$"))
    return is_generated(value) or (mixed and not _CAMEL_CASE.fullmatch(value))


def _inserted(text: str) -> Iterator[Bounds]:
    """INSERT INTO users (name, password) VALUES ('ana', '…')"""
    for insert in _INSERT.finditer(text):
        position = insert.end()
        for name in insert["names"].split(","):
            if not (found := _SQL_VALUE.match(text, position)):
                break
            position = found.end()
            if found["value"] and _is_assigned_secret(holds(name), found["value"]):
                yield found.span("value")
