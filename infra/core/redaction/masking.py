"""Secrets first, then personal data, until nothing is left to mask."""

from collections.abc import Callable

from infra.core.redaction.pseudonyms import with_pseudonyms
from infra.core.redaction.values import MASK, PSEUDONYM

_MOST_PASSES = 4


def redact(text: str) -> str:
    """The same text, line for line, with MASK for each secret and a pseudonym for personal data."""
    return _until_stable(lambda each: with_pseudonyms(_without_secrets(each)), text)


def redact_secrets(text: str) -> str:
    """For text that is meant to name a person, such as who made a change."""
    return _until_stable(_without_secrets, text)


def unmasked_parts(masked: str) -> list[str]:
    """The stretches that are still as they were written."""
    return PSEUDONYM.sub(MASK, masked).split(MASK)


def _without_secrets(text: str) -> str:
    from infra.core.redaction.secrets import without_secrets  # `help` need not compile its patterns

    return without_secrets(text)


def _until_stable(mask: Callable[[str], str], text: str) -> str:
    for _ in range(_MOST_PASSES):  # a mask can complete the context of its neighbour
        masked = mask(text)
        if masked == text:
            break
        text = masked
    return text
