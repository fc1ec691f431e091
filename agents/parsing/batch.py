"""A few thousand lines at a time. They stay bytes, and only those that matter are parsed."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import compress, pairwise

from agents.parsing import entries as fields
from agents.parsing.entries import Entry
from agents.parsing.timestamps import TimestampParser
from infra.core.redaction import SearchText
from infra.logsources.base import LogEvent

LONGEST_LINE = 16_384

_COLOUR = re.compile(rb"\x1b(?:\[[0-9;?]{0,40}[A-Za-z]|\][^\a\x1b\n]{0,500}(?:\a|\x1b\\)|\([A-Z])?")
_SPELT_OUT_COLOUR = re.compile(rb"\^\[\[[0-9;]{0,40}[mK]")
_CRI_PART = re.compile(rb"(\S{20,40} std(?:out|err) )([FP]) ?")
_HEADER = re.compile(rb"(?<!\S)(?:trce|dbug|info|warn|fail|crit): \S+\[\d+\]$")
_HEADER_SEARCH = 100  # lines at the start of a batch
# What kubectl, Compose, Docker, a container runtime or a CI runner puts before the program's own line.
_CARRIER = re.compile(
    rb"(?:\[(pod/[^\] ]{1,300})\] |([a-z][\w.-]{0,80}[-_]\d{1,3}) {1,40}\| )?"
    rb"(?:\d{4}-\d\d-\d\dT[\d:]{8}(?:\.\d{7,9}Z(?: |$)|[\d.Z:+-]{1,16} (?=std(?:out|err) F))"
    rb"(?:std(?:out|err) F ?)?)?"
)


@dataclass
class Batch:
    lines: list[bytes]
    timestamps: TimestampParser
    records: list[Entry] | None = None  # for an export, the entry that each line came from
    times: list[float] = field(default_factory=list)  # of each line, to a second or two; see reader.py
    chunk: bytes = b""  # the lines as they were read, if none needed changing

    @classmethod
    def of_text(cls, chunk: bytes, timestamps: TimestampParser) -> "Batch":
        if b"\r" in chunk and b"\n" not in chunk:
            chunk = chunk.replace(b"\r", b"\n")
        if _is_clean(chunk) and not _CRI_PART.match(chunk):
            return cls(chunk.split(b"\n")[: -1 if chunk.endswith(b"\n") else None], timestamps, chunk=chunk)
        lines = _clean_lines(chunk.removesuffix(b"\n"))
        if _CRI_PART.match(lines[0]) and b" P " in chunk:
            lines = _join_partial(lines)
        return cls(_shortened(lines), timestamps)

    @classmethod
    def of_records(cls, records: list[Entry], timestamps: TimestampParser) -> "Batch":
        texts = fields.texts_of(records)
        lines = _clean_lines("\n".join(texts).encode(errors="replace"))
        if len(lines) != len(records):
            texts = [text.rstrip("\n") for text in texts]
            lines = _clean_lines("\n".join(texts).encode(errors="replace"))
        if len(lines) != len(records):
            pairs = zip(records, texts, strict=True)
            records = [record for record, text in pairs for _ in range(text.count("\n") + 1)]
        return cls(_shortened(lines), timestamps, records)

    def joined(self) -> bytes:
        """The lines as one text, which may end in a line break."""
        return self.chunk or b"\n".join(self.lines)

    def stamp(self, index: int) -> float | None:
        """The time that this very line gives, if any."""
        if self.records and (at := self.timestamps.read_value(fields.stamp_of(self.records[index]))):
            return at
        return self.timestamps.read(self.lines[index])

    def event(self, index: int, at: float | None) -> LogEvent:
        line = self.lines[index]
        carrier = _CARRIER.match(line)
        assert carrier
        text = line[carrier.end() :].decode(errors="replace")
        if self.records:
            record = self.records[index]
            return LogEvent(at, text, fields.stream_of(record), fields.level_of(record))
        return LogEvent(at, text, (carrier[1] or carrier[2] or b"").decode(errors="replace"))

    def with_headers_joined(self) -> "Batch":
        """.NET's console puts an entry's level on one line, and its message on the next."""
        if not any(map(_is_header, self.lines[:_HEADER_SEARCH])):
            return self
        wanted = [True] * len(self.lines)
        for index, (line, following) in enumerate(pairwise(self.lines)):
            if _is_header(line) and (text := own_text(following)).startswith(" " * 6):
                self.lines[index] = line + text[5:].encode()
                wanted[index + 1] = False
        return self.only(wanted)

    def containing(self, folded: str) -> "Batch":
        """The lines that hold the text, in any case, and those indented under them."""
        wanted, text = [False], SearchText(folded)
        for above, line in pairwise(["", *(each.decode(errors="replace") for each in self.lines)]):
            wanted.append((wanted[-1] and line[:1].isspace()) or text.is_in(line, above))
        return self.only(wanted[1:])

    def only(self, wanted: Sequence[bool]) -> "Batch":
        records = self.records and list(compress(self.records, wanted))
        return Batch(
            list(compress(self.lines, wanted)), self.timestamps, records, list(compress(self.times, wanted))
        )


def _is_header(line: bytes) -> bool:
    return line.endswith(b"]") and bool(_HEADER.search(line))


def own_text(line: bytes) -> str:
    """As the program wrote it."""
    return _CARRIER.sub(b"", line, count=1).decode(errors="replace")


def _is_clean(chunk: bytes) -> bool:
    """Nothing to take out and no line too long, as in nearly every chunk, which is then not copied."""
    step = LONGEST_LINE // 2
    short = all(chunk.find(b"\n", start, start + step) >= 0 for start in range(0, len(chunk) - step, step))
    return short and not any(mark in chunk for mark in (b"\x1b", b"^", b"\0", b"\r"))


def _clean_lines(text: bytes) -> list[bytes]:
    """What a terminal would be left showing: no colours, and the last state of a progress bar."""
    if b"\x1b" in text:
        text = _COLOUR.sub(b"", text)
    if b"^" in text:
        text = _SPELT_OUT_COLOUR.sub(b"", text)
    if b"\0" in text:
        text = text.replace(b"\0", b"")
    if b"\r" in text:
        text = text.replace(b"\r\n", b"\n").removesuffix(b"\r")
    if b"\r" in text:
        return [line.rstrip(b"\r ").rpartition(b"\r")[2] for line in text.split(b"\n")]
    return text.split(b"\n")


def _shortened(lines: list[bytes]) -> list[bytes]:
    if max(map(len, lines)) <= LONGEST_LINE:
        return lines
    return [_without_middle(line) if len(line) > LONGEST_LINE else line for line in lines]


def _without_middle(line: bytes) -> bytes:
    """Cuts between words, so that no half of a secret is left for redaction to miss."""
    head, tail = line[: LONGEST_LINE - 2048], line[-2000:]
    return head[: head.rfind(b" ") + 1 or 200] + "… ".encode() + b" ".join(tail.split(b" ")[3:])


def whole_entries(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Holds back a header or a split line that ends a chunk, for the chunk that has the rest."""
    held = b""
    for chunk in chunks:
        chunk = held + chunk
        end = len(chunk)
        while start := chunk.rfind(b"\n", 0, end - 1) + 1:
            part = _CRI_PART.match(chunk, start)
            if not (part and part[2] == b"P") and not _is_header(chunk[start:end].rstrip()):
                break
            end = start
        yield chunk[:end]
        held = chunk[end:]
    if held:
        yield held


def _join_partial(lines: list[bytes]) -> list[bytes]:
    """A container runtime splits a long line into parts marked P, and a last one marked F."""
    joined, parts = [], []
    for line in lines:
        prefix = _CRI_PART.match(line)
        if prefix and prefix[2] == b"P":
            parts.append(line[prefix.end() :])
        elif prefix and parts:
            joined.append(prefix[1] + b"F " + b"".join(parts) + line[prefix.end() :])
            parts = []
        else:
            joined.append(line)
    return [*joined, b"".join(parts)] if parts else joined
