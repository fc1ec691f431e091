"""Mask secrets.

A secret is known by its own shape (a vendor's prefix, a PEM block), by its place (in a URL) or by its name
(after `password=`). Looking random is not enough, because request ids and hashes do, and they are evidence.
Every pattern either bounds its repeats or consumes what it scans, so the time is linear.
"""

import re
from collections.abc import Iterator

from infra.core.redaction.assignments import assigned_secrets
from infra.core.redaction.places import placed_secrets
from infra.core.redaction.private_keys import without_private_keys
from infra.core.redaction.tokens import TOKEN
from infra.core.redaction.values import MASK, Bounds

_ENCODED_WORD = re.compile(r"(?<![^\s\"'&])[^\s\"'&%]*+%[^\s\"'&]*+")
_ENCODED_SIGN = re.compile(r"%(?:25){0,2}(?:3[ADad]|20|5[Dd])")
_CHARACTER = re.compile(r"%(?:25){0,2}([2-7][0-9A-Fa-f])|.")  # it may have been encoded more than once


def without_secrets(text: str) -> str:
    text = TOKEN.sub(MASK, without_private_keys(text))
    kept, position = [], 0
    for start, end in sorted([*_secrets(text), *_url_encoded_secrets(text)]):
        if start >= position:
            kept.append(text[position:start])
        position = max(position, end)
    return MASK.join([*kept, text[position:]])


def _secrets(text: str) -> list[Bounds]:
    return [*placed_secrets(text), *assigned_secrets(text)]


def _url_encoded_secrets(text: str) -> Iterator[Bounds]:
    for word in _ENCODED_WORD.finditer(text) if "%" in text else ():
        if _ENCODED_SIGN.search(word[0]):
            characters = list(_CHARACTER.finditer(text, *word.span()))
            decoded = "".join(chr(int(each[1], 16)) if each[1] else each[0] for each in characters)
            for start, end in _secrets(decoded):
                if start < end:
                    yield characters[start].start(), characters[end - 1].end()
