"""Group lines that differ only in their variable parts.

Each step is slower than the last, and needed for fewer lines:
1. The line's skeleton was seen before. A whole batch is looked up in a few passes of C.
2. Its familiar words were seen before, several times, and always led to one pattern.
3. It is parsed. Where only a few words keep changing, as a user's name does, they are taken for variables.

A log that never repeats itself would still make a pattern of each line. So once very many patterns have
the same words of trouble or change, or none, further such lines share one pattern.
"""

import os
import re
import string
from array import array
from bisect import bisect_left, bisect_right, insort
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import NamedTuple

from agents.parsing import words as vocabulary
from agents.parsing.batch import Batch, own_text
from agents.parsing.durations import LoggedDuration, durations
from agents.parsing.severity import Severity, declared_level, http_status, severity_of
from agents.parsing.skeletons import OUTCOME_MARK, SkeletonMaker, SkeletonProcess, Skeletons
from agents.parsing.timestamps import MONTHS
from agents.parsing.tracebacks import CONTEXT_LINES, Part, part_of, parts_of, root_exception, unfolded
from infra.logsources.entries import split_fields

Words = tuple[bytes, ...]

_MOST_WORDS = 48
_VARIANTS = 6  # different words in one place, before the place is taken for a variable
_MOST_ALIKE = 1000  # patterns with the same notable words
_MOST_PATTERNS = 20_000
_CACHE_BYTES = 12 << 20
_BATCHES_ALONE = 6  # before a second process is worth its start

_SEPARATORS = string.punctuation.encode() + bytes(range(1, 32))
_TO_WORDS = bytes.maketrans(  # letters of other scripts become ASCII ones, to pass `isalpha`
    _SEPARATORS + bytes(range(128, 256)),
    b" " * len(_SEPARATORS) + (string.ascii_lowercase.encode() * 5)[:128],
)
_CALENDAR = {name.title().encode() for name in (*MONTHS, "mon", "tue", "wed", "thu", "fri", "sat", "sun")}
_CALENDAR |= {b"AM", b"PM"}
_RANDOM = re.compile(rb"[a-f]{6,}$|[A-F]{6,}$|(?:.*?[a-z][A-Z](?![a-z]{2})){2}")
# Who asked, and with what: an address, a query string, and an access line's referrer and user agent.
_CALLER = re.compile(
    r'(?<![\w.+-])[\w.+-]{1,64}@[\w-]+\.[\w.]+|\?[\w%.-]+=[^\s"]*|(?<=[\d-] )"[^"]*" "[^"]*"'
)
_FIELD = re.compile(r"""(?<![\w.@-])"?([\w.@-]{1,40})(?:": ?|=)("(?:[^"\\]|\\.)*"|[^\s,{}\[]*)""")
_HAS_MESSAGE = ('"msg":', '"message":', '"event":', "msg=")
_MESSAGE_FIELDS = vocabulary.word_set(
    """msg message event err error exception exc stack reason cause detail level levelname severity logger
    path url uri route method status state result outcome code type"""
)
_OUTCOME = re.compile(
    r"(?i)(?:code|status|err(?:ors?)?|fail[a-z]*(?: [a-z]+)?)[\"']?[:=]? {0,60}"
    r"(?<=[ :=])(\d\d?|1\d\d)\b(?![.:]| ?-)"
    r"|(?<![\w.:,])(\d{1,3}) (?:errors|fail)"
)
_NOTABLE = frozenset(
    spelling.encode()
    for word in (
        *(vocabulary.FATAL_WORDS | vocabulary.ERROR_WORDS | vocabulary.WARNING_WORDS),
        *(vocabulary.CHANGE_WORDS | vocabulary.RELOAD_WORDS | vocabulary.STOP_WORDS | vocabulary.LIMIT_WORDS),
        *("warn", "warning", "info", "debug", "critical", "not", "no", "file", "at"),
    )
    for spelling in (word, word.title(), word.upper())
)


@dataclass(slots=True, eq=False)
class Pattern:
    words: Words
    status: int  # of an HTTP request, if the line gives one; all successes are 200
    severity: Severity
    part: Part
    has_durations: bool = False
    has_outcome: bool = False  # an exit code or a count of errors, where 0 means something else
    count: int = 0
    first: float = float("inf")
    last: float = float("-inf")
    last_position: int = 0
    stride: int = 1  # `times` holds every occurrence at first, then every second one, and so on
    times: "array[float]" = field(default_factory=lambda: array("d"))
    durations: list[tuple[float, list[LoggedDuration]]] = field(
        default_factory=list
    )  # a sample, with its times

    def between(self, start: float, end: float) -> int:
        """Occurrences, to the nearest `stride`. `times` must be sorted."""
        return max(bisect_right(self.times, end) - bisect_left(self.times, start), 0) * self.stride

    def is_like(self, other: "Pattern") -> bool:
        mine, theirs = set(self.words), set(other.words)
        same_outcome = (self.status, self.severity) == (other.status, other.severity)
        return same_outcome and len(mine & theirs) >= 0.75 * len(mine | theirs)


class MatchedBatch(NamedTuple):
    batch: Batch
    patterns: list[Pattern]  # of each line
    indexes: dict[Pattern, list[int]]  # of each pattern's lines, in order


def pattern_of(text: str) -> bytes:
    """Equal for lines that differ only in numbers, ids and times; never for two HTTP error statuses."""
    return b" ".join((*_words(text), b"%d" % _outcome(text)))


class PatternTable:
    def __init__(self) -> None:
        self.patterns: list[Pattern] = []
        self._by_skeleton: dict[bytes, Pattern] = {}
        self._by_familiar: dict[object, tuple[Pattern, int]] = {}  # with how often in a row it was that one
        self._by_shape: dict[tuple[Words, int, Part], Pattern] = {}
        self._by_notable: dict[object, list[Pattern]] = {}
        self._cached_bytes = 0
        self._last_lines: list[bytes] = []  # of the batch before
        self._maker = SkeletonMaker()
        self._familiar = set(_NOTABLE)
        self._variants: Counter[tuple[Words, int, Part]] = Counter()

    def match_all(self, batches: Iterable[Batch]) -> Iterator[MatchedBatch]:
        """In a large log, another core works a batch ahead."""
        batches = iter(batches)
        yield from map(self._match, islice(batches, _BATCHES_ALONE if (os.cpu_count() or 1) > 1 else None))
        if (following := next(batches, None)) is None:
            return
        try:
            process = SkeletonProcess()
        except OSError:  # as at a container's limit on processes
            yield from map(self._match, chain([following], batches))
            return
        with closing(process):
            process.submit(following.joined())
            while batch := following:
                following = next(batches, None)
                skeletons = process.result()
                if following:
                    process.submit(following.joined())
                yield self._match(batch, skeletons)

    def _match(self, batch: Batch, skeletons: Skeletons | None = None) -> MatchedBatch:
        if self._cached_bytes > _CACHE_BYTES:
            self._by_skeleton, self._by_familiar, self._cached_bytes = {}, {}, 0
        skeletons = skeletons or self._maker.skeletons(batch.joined())
        patterns = self._patterns(batch, range(len(batch.lines)), skeletons)
        indexes = _indexes(patterns)
        # Looking for zeros is dear, so only these lines are searched.
        if doubtful := sorted(chain.from_iterable(indexes.pop(p) for p in list(indexes) if p.has_outcome)):
            keys, numbers = self._maker.skeletons(b"\n".join(map(batch.lines.__getitem__, doubtful)), True)
            exact = self._patterns(batch, doubtful, ([OUTCOME_MARK + key for key in keys], numbers))
            for index, pattern in zip(doubtful, exact, strict=True):
                patterns[index] = pattern
                insort(indexes[pattern], index)
        self._last_lines = batch.lines[-CONTEXT_LINES:]
        return MatchedBatch(batch, patterns, indexes)

    def _patterns(self, batch: Batch, indexes: Sequence[int], skeletons: Skeletons) -> list[Pattern]:
        keys, numbers = skeletons
        numbers = numbers[: len(indexes)]  # a last line break starts no line
        found, first = [], 0
        for number, key in enumerate(keys[: max(numbers) + 1]):
            if (pattern := self._by_skeleton.get(key)) is None:
                pattern = self._look_up(key, batch, indexes[first := numbers.index(number, first)])
            found.append(pattern)
        return [found[number] for number in numbers]

    def early_variants(self) -> dict[Pattern, Pattern]:
        """Lines from before a word was known to vary got patterns of their own. Gives where each belongs."""
        general = defaultdict(list)
        for pattern in self.patterns:
            if b"*" in pattern.words:
                general[len(pattern.words), pattern.status, pattern.severity, pattern.part].append(pattern)
        return {
            pattern: other
            for pattern in self.patterns
            if 0 < pattern.count <= 2 and b"*" not in pattern.words
            for other in general.get(
                (len(pattern.words), pattern.status, pattern.severity, pattern.part), ()
            )[:20]
            if all(theirs in (mine, b"*") for mine, theirs in zip(pattern.words, other.words, strict=True))
        }

    def _look_up(self, skeleton: bytes, batch: Batch, index: int) -> Pattern:
        line = batch.lines[index]
        tokens = line.translate(_TO_WORDS, b"-_").split()
        outcomes = OUTCOME_MARK in skeleton and tuple(rest[:3] for rest in skeleton.split(OUTCOME_MARK)[1:])
        form = outcomes, line[:1].isspace(), line.count(b"Error") + line.count(b"Exception")
        familiar = form, len(tokens), tuple(filter(self._familiar.__contains__, tokens))
        pattern, streak = self._by_familiar.get(familiar, (None, 0))
        if pattern is None or streak < _VARIANTS:
            notable = form, tuple(filter(_NOTABLE.__contains__, tokens))
            full = len(self.patterns) >= _MOST_PATTERNS
            alike = self._by_notable.setdefault((b"ERROR" in line,) if full else notable, [])
            if len(alike) >= (1 if full else _MOST_ALIKE):
                return alike[-1]
            found = self._parse(batch, index, alike)
            self._by_familiar[familiar] = found, streak + 1 if found is pattern else 1
            self._cached_bytes += 2 * len(line) + 300
            pattern = found
        self._by_skeleton[skeleton] = pattern
        self._cached_bytes += len(skeleton) + 100
        return pattern

    def _parse(self, batch: Batch, index: int, alike: list[Pattern]) -> Pattern:
        _, text, _, level = batch.event(index, None)
        before = self._last_lines + batch.lines[max(index - CONTEXT_LINES, 0) : index]
        above = list(map(own_text, before[-CONTEXT_LINES:]))
        words, outcome, part = _words(text), _outcome(text), part_of(text, above)
        shape = tuple(word if word in self._familiar else b"*" for word in words)
        if pattern := self._by_shape.get((shape, outcome, part)):
            return pattern
        if 0 < shape.count(b"*") <= len(shape) / 2 and part is not Part.RAISED:
            self._variants[shape, outcome, part] += 1
        if self._variants[shape, outcome, part] < _VARIANTS:
            self._familiar.update(shape := words)
        status = outcome if outcome > 0 else 200 * bool(http_status(text[:2000]))
        severity = severity_of(text, level)
        if part is Part.RAISED and declared_level(text.partition("Error")[0]) is None:
            severity = max(severity, Severity.ERROR)
        pattern = Pattern(
            shape, status, severity, part, bool(durations(text)), bool(_OUTCOME.search(text, 0, 2000))
        )
        self._by_shape[shape, outcome, part] = pattern
        self.patterns.append(pattern)
        alike.append(pattern)
        return pattern


def _indexes(patterns: list[Pattern]) -> dict[Pattern, list[int]]:
    indexes = defaultdict(list)
    for index, pattern in enumerate(patterns):
        indexes[pattern].append(index)
    return indexes


def _words(text: str) -> Words:
    """Without the names of days and months, and ids that happen to hold no digit."""
    tokens = (
        _CALLER.sub(" ", _message(text)[:2000]).encode(errors="replace").translate(_TO_WORDS, b"-_").split()
    )
    words = tuple(
        word
        for word in filter(bytes.isalpha, tokens)
        if word not in _CALENDAR and not _RANDOM.match(word, 0, 64)
    )
    return words if len(words) <= _MOST_WORDS else words[: _MOST_WORDS - 12] + words[-12:]


def _message(text: str) -> str:
    """Of JSON or logfmt, the fields that say what happened, in one order, and a traceback's root."""
    text, added = split_fields(text)
    if not any(mark in text for mark in _HAS_MESSAGE):
        telling = (pair for pair in _FIELD.findall(added) if _says_what_happened(pair[0]))
        return " ".join([text, *chain.from_iterable(telling)]) if added else text
    rows = unfolded(text)
    root = root_exception(rows, parts_of(rows)) if len(rows) > 1 else None
    fields = [
        f"{key} {value[:300]}"
        for key, value in sorted(_FIELD.findall(text) + _FIELD.findall(added))
        if _says_what_happened(key) and not (root and "\\n" in value)
    ]
    return " ".join(
        [text[: text.find("{")] if "{" in text else "", rows[root][:300] if root else "", *fields]
    )


def _says_what_happened(key: str) -> bool:
    return not _MESSAGE_FIELDS.isdisjoint(vocabulary.words_of(key))


def _outcome(text: str) -> int:
    """An HTTP error status; or -1 if each exit code or count of errors is zero; or 0."""
    if (status := http_status(text[:2000])) >= 400:
        return status
    return -({"".join(number) for number in _OUTCOME.findall(text, 0, 2000)} == {"0"})
