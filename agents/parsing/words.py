"""The words of a line, reduced so that lines and alerts can be compared."""

import re
from functools import lru_cache

_WORD = re.compile(r"[A-Z]?[a-z]{3,}|[A-Z]{3,}(?![a-z])|[^\W\d_a-zA-Z]{2,}|\b[45](?:\d\d|xx)\b")
_ID = re.compile(r"\b[0-9a-f]{4,64}\b")


def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


_FILLER = word_set(
    """the and for with from not was were has have had are this that than then after before into over above
    below while when all any its will been may can but out new info warn warni error debug faile"""
)


@lru_cache(maxsize=4096)
def stems(text: str) -> frozenset[str]:
    """`ConnectionRefused` and `connect() refused` share theirs, and so do `503` and `5xx`."""
    words = _WORD.findall(_ID.sub(" ", text[:600]))
    return frozenset(f"{word[0]}xx" if word[0].isdigit() else word[:5].lower() for word in words) - _FILLER
