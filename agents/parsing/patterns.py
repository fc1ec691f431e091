"""Group lines that differ only in their variable parts.

Three steps, each slower and rarer than the last:
1. The skeleton is the line without its digits and hex letters. A whole batch is done in a few passes
   of C, and nearly every line has a skeleton that was seen before.
2. The words are what is left without ids, numbers and dates.
3. Where only a word or two keep changing, as a user's name does, they are taken for variables.
"""

import re
import string
from array import array
from bisect import bisect_left, bisect_right
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field

from agents.parsing import severity
from agents.parsing.batch import Batch
from agents.parsing.severity import Severity, http_status, severity_of
from agents.parsing.timestamps import MONTHS
from agents.parsing.tracebacks import Part, part_of

Words = tuple[bytes, ...]

_MOST_WORDS = 48
_VARIANTS = 6  # different words in one place, before the place is taken for a variable
_CACHE_BYTES = 12 << 20

# Numbers that may change a line's meaning stay in its skeleton. One expression for each first digit
# is five times as fast as one for all: `re` can skip ahead to a literal, but not to a set.
_MAYBE_STATUS = [re.compile(rb'%b(?<=[ =:"\t\n].)\d\d(?![\w.:-])' % digit) for digit in (b"4", b"5")]
_LONE_ZERO = re.compile(rb"0(?<=[ =:]0)(?![\w.:-])")
_SPELT = {
    b"%d" % code: b"\0" + bytes(ord("G") + int(digit) for digit in str(code)) for code in range(400, 600)
}
_VARIABLE_BYTES = b"0123456789abcdef"

_SEPARATORS = string.punctuation.encode() + bytes(range(32))
_TO_WORDS = bytes.maketrans(  # letters of other scripts become ASCII ones, to pass `isalpha`
    _SEPARATORS + bytes(range(128, 256)),
    b" " * len(_SEPARATORS) + (string.ascii_lowercase.encode() * 5)[:128],
)
_CALENDAR = {name.title().encode() for name in (*MONTHS, "mon", "tue", "wed", "thu", "fri", "sat", "sun")}
_CALENDAR |= {b"AM", b"PM"}
_RANDOM = re.compile(rb"[a-f]{6,}$|[A-F]{6,}$|(?:.*?[a-z][A-Z](?![a-z]{2})){2}")
_COUNTED = (
    r"(?i)(?:code|status|err(?:ors?)?|fail[a-z]*)[\"']?[ :=]{1,2}%s\b(?![.:-])|(?<![\w.:,])%s (?:errors|fail)"
)
_OUTCOME, _ZERO_OUTCOME = (re.compile(_COUNTED % (number, number)) for number in (r"(?:\d\d?|1\d\d)", "0"))
_NEVER_VARIABLE = {
    spelling.encode()
    for word in (
        *severity.FATAL_WORDS,
        *severity.ERROR_WORDS,
        *severity.WARNING_WORDS,
        "info",
        "debug",
        "critical",
    )
    for spelling in (word, word.title(), word.upper())
}


@dataclass(slots=True, eq=False)
class Pattern:
    words: Words
    status: int
    severity: Severity
    part: Part
    count: int = 0
    first: float = float("inf")
    last: float = float("-inf")
    last_position: int = 0
    stride: int = 1  # `times` holds every occurrence at first, then every second one, and so on
    times: "array[float]" = field(default_factory=lambda: array("d"))

    def between(self, start: float, end: float) -> int:
        """Occurrences, to the nearest `stride`. `times` must be sorted."""
        return max(bisect_right(self.times, end) - bisect_left(self.times, start), 0) * self.stride

    def is_like(self, other: "Pattern") -> bool:
        mine, theirs = set(self.words), set(other.words)
        same_outcome = (self.status, self.severity) == (other.status, other.severity)
        return same_outcome and len(mine & theirs) >= 0.75 * len(mine | theirs)


def pattern_of(text: str) -> bytes:
    """Equal for lines that differ only in numbers, ids and times; never for two HTTP error statuses."""
    return b" ".join((*_steady(_words(text)), b"%d" % _outcome(text)))


class PatternTable:
    def __init__(self) -> None:
        self.patterns: list[Pattern] = []
        self._by_skeleton: dict[bytes, Pattern] = {}
        self._cached_bytes = 0
        self._zeros_matter = False  # looking for them is dear, so it waits for an exit code or an error count
        self._by_words: dict[tuple[Words, int], Pattern] = {}
        self._vocabulary = {word: word for word in _NEVER_VARIABLE}
        self._variants: Counter[tuple[Words, int]] = Counter()

    def match(self, batch: Batch) -> list[Pattern]:
        """The pattern of each line."""
        if self._cached_bytes > _CACHE_BYTES:
            self._by_skeleton, self._cached_bytes = {}, 0
        zeros = self._zeros_matter
        skeletons = _skeletons(batch.lines, zeros)
        with suppress(KeyError):
            return list(map(self._by_skeleton.__getitem__, skeletons))
        known = self._by_skeleton.get
        patterns = [known(bones) or self._learn(bones, batch, index) for index, bones in enumerate(skeletons)]
        if self._zeros_matter == zeros:
            return patterns
        self._by_skeleton = {}
        return self.match(batch)

    def forget(self, patterns: set[Pattern]) -> None:
        self.patterns = [pattern for pattern in self.patterns if pattern not in patterns]
        self._by_words = {key: pattern for key, pattern in self._by_words.items() if pattern not in patterns}
        self._vocabulary = {word: word for words, _ in self._by_words for word in words if word != b"*"}
        self._vocabulary.update((word, word) for word in _NEVER_VARIABLE)
        self._by_skeleton, self._cached_bytes = {}, 0
        self._variants.clear()

    def _learn(self, skeleton: bytes, batch: Batch, index: int) -> Pattern:
        _, text, _, level = batch.event(index, None)
        words, outcome = _words(text), _outcome(text) if b"\0" in skeleton else 0
        pattern = self._by_words.get((words, outcome)) or self._generalise(
            _steady(words), outcome, text, level
        )
        self._by_skeleton[skeleton] = pattern
        self._cached_bytes += len(skeleton) + 100
        return pattern

    def _generalise(self, words: Words, outcome: int, text: str, level: str) -> Pattern:
        shape = tuple(self._vocabulary.get(word, b"*") for word in words)
        if pattern := self._by_words.get((shape, outcome)):
            return pattern
        if 0 < shape.count(b"*") <= len(shape) / 3:
            self._variants[shape, outcome] += 1
        if self._variants[shape, outcome] < _VARIANTS:
            shape = tuple(self._vocabulary.setdefault(word, word) for word in words)
        if not self._zeros_matter and _OUTCOME.search(text, 0, 2000):
            self._zeros_matter, outcome = True, _outcome(text)
        pattern = Pattern(shape, max(outcome, 0), severity_of(text, level), part_of(text))
        self._by_words[shape, outcome] = pattern
        self.patterns.append(pattern)
        return pattern


def _skeletons(lines: list[bytes], zeros: bool) -> list[bytes]:
    text = b"\n".join(lines)
    for status in _MAYBE_STATUS:
        text = status.sub(lambda found: _SPELT[found[0]], text)
    if zeros:
        text = _LONE_ZERO.sub(b"\0", text)
    return text.translate(None, _VARIABLE_BYTES).split(b"\n")


def _words(text: str) -> Words:
    tokens = text[:2000].encode(errors="replace").translate(_TO_WORDS, b"-_").split()
    words = tuple(filter(bytes.isalpha, tokens))
    return words if len(words) <= _MOST_WORDS else words[: _MOST_WORDS - 12] + words[-12:]


def _steady(words: Words) -> Words:
    """Without the names of days and months, and ids that happen to hold no digit."""
    return tuple(word for word in words if word not in _CALENDAR and not _RANDOM.match(word, 0, 64))


def _outcome(text: str) -> int:
    """An HTTP error status; or -1 for an exit code or a count of errors that is zero; or 0."""
    status = http_status(text[:2000])
    return status if status >= 400 else -bool(_ZERO_OUTCOME.search(text, 0, 2000))
