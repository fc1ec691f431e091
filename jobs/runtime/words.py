"""Splits a chat message into words as a shell would, but forgivingly: an apostrophe is not a quote."""

import re
from dataclasses import dataclass

_WORD = re.compile(
    r"""(?P<gap>\s*)(?P<raw>(?P<option>(?:--|[—–])[a-z-]+=)?(?:
        ```\n?(?P<fenced>.*?)\n?```
      | (?:`(?P<ticked>[^`]*)` | ["“„](?P<double>[^"“”„]*)["”“] | ['‘](?P<single>[^'‘’]*)['’])(?!\S)
      | (?P<bare>\S+)
    ))""",
    re.VERBOSE | re.DOTALL,
)
_SMART_DASH = re.compile(r"^[—–](?=[a-z])")  # phones turn -- into a dash


@dataclass(frozen=True)
class Word:
    value: str
    raw: str  # as typed, with the white space before it, so that a phrase can be put together again
    quoted: bool = False

    @property
    def is_option(self) -> bool:
        return not self.quoted and self.value.startswith("--")


def split_message(text: str) -> list[Word]:
    return [_word(match) for match in _WORD.finditer(text.strip())]


def from_argv(argv: list[str]) -> list[Word]:
    return [Word(each, f" {each}", quoted=" " in each.partition("=")[0]) for each in argv]


def phrase(words: list[Word]) -> str:
    return words[0].value if len(words) == 1 else "".join(word.raw for word in words).strip()


def _word(match: re.Match[str]) -> Word:
    inner = next(
        text for name in ("fenced", "ticked", "double", "single", "bare") if (text := match[name]) is not None
    )
    quoted = match["bare"] is None and not match["option"]
    value = inner if quoted else _SMART_DASH.sub("--", (match["option"] or "") + inner)
    return Word(value, match[0], quoted)
