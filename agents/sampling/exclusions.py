"""Phrases by which a service can leave out lines that are already known, and as few others as possible."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from infra.core.redaction import redact
from infra.logsources.base import QUOTABLE

_PHRASE_CHARS = 40  # CloudWatch has room for 1,024 in all
_SHORTEST = 8
_RUN_WORDS = 3
_EDGES = " .:/=-"
_STATUS = r"(?<![\w.:=/-])[1-5]\d\d\b"
# Padding varies from line to line, and so do words with a digit, except statuses and short names such as v1.
_VARIABLE = re.compile(rf"\b(?!{_STATUS}|[A-Za-z]{{1,2}}\d\b)(?=[A-Za-z_]*\d)\w+| {{2,}}")


class Example(NamedTuple):
    text: str
    trouble: bool


def exclusion_for(alike: Sequence[str], trouble: bool, signatures: Sequence[Example]) -> str | None:
    """A phrase that is in all of `alike`, chosen to hide the fewest other `kinds` of line."""
    ranked = []
    for place, phrase in enumerate(_ends(alike[0])):
        if all(phrase in text for text in alike):
            hidden = [signature for signature in signatures if phrase in signature.text]
            troubles = 0 if trouble else sum(signature.trouble for signature in hidden)
            words = sum(map(str.isalpha, phrase.split()))
            # What many kinds share, or a single word, may be a logger's name, and so hide lines not yet seen.
            if len(hidden) <= max(6, len(signatures) // 5):
                ranked.append((troubles, " " not in phrase, len(hidden), -words, -place, phrase))
    return min(ranked)[-1] if ranked else None


def shared_phrases(lines: Sequence[str], fewest: int, signatures: Sequence[Example]) -> list[str]:
    """For lines that never repeat, as when each names a user: runs of words that `fewest` of them share."""
    runs = [_runs(line) for line in lines]
    counts = Counter(run for each in runs for run in each)
    shared = {
        run
        for run, count in counts.items()
        if count >= fewest and not any(run in signature.text for signature in signatures)
    }
    phrases: list[str] = []
    for each in runs:
        if (choices := shared.intersection(each)) and choices.isdisjoint(phrases):
            phrases.append(min(choices, key=lambda run: (counts[run], -each.index(run))))
    return sorted(phrases, key=counts.__getitem__, reverse=True)


def _constant_parts(line: str) -> list[str]:
    # Queries are kept in the cloud's audit log, so a phrase must not hold a secret.
    return [part.strip(_EDGES) for part in QUOTABLE.findall(_VARIABLE.sub("\0", redact(line)))]


def _ends(line: str) -> list[str]:
    parts = _constant_parts(line)
    parts += [piece for part in parts for piece in re.split(_STATUS, part)]  # it may be any number after all
    ends = (end for part in parts for end in (_clipped(part), _clipped(part[::-1])[::-1]))
    return [
        end
        for end in dict.fromkeys(ends)
        if len(end) >= _SHORTEST or (re.search(_STATUS, end) and not end.isdigit())
    ]


def _clipped(text: str) -> str:
    whole_words = text[: _PHRASE_CHARS + 1].rpartition(" ")[0] if len(text) > _PHRASE_CHARS else ""
    return (whole_words if " " in whole_words else text[:_PHRASE_CHARS]).strip(_EDGES)


def _runs(line: str) -> list[str]:
    runs = (
        " ".join(words[start : start + _RUN_WORDS])
        for words in map(str.split, _constant_parts(line))
        for start in range(max(1, len(words) - _RUN_WORDS + 1))
    )
    return [run for run in dict.fromkeys(runs) if " " in run and _SHORTEST <= len(run) <= _PHRASE_CHARS]
