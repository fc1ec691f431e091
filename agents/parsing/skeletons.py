"""A line without its digits, hex letters and ids: the cheap key by which nearly every line finds its pattern.

Making skeletons is half the work of reading a log, so for a large one this file also runs as a second
process. It imports only the standard library, to start in a few milliseconds.
"""

import marshal
import re
import subprocess
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from typing import IO

OUTCOME_MARK = b"\0"  # in a skeleton, before a number that may say how something went

# The distinct skeletons of a text, in the order that they first occur, and each line's number among them.
Skeletons = tuple[list[bytes], list[int]]

# One expression for each first digit is five times as fast as one for all: `re` can skip ahead to a
# literal, but not to a set.
_MAYBE_STATUS = [
    re.compile(rb'%b(?:(?<=[ =:"\t\n].)|(?<=[A-Z]/.))\d\d(?![\w.:-])' % digit) for digit in (b"4", b"5")
]
_LONE_ZERO = re.compile(rb"0(?<=[ =:]0)(?![\w.:-])")
_NAMED_VALUE = re.compile(rb"([\w-]{0,40}+[^\w-]{1,40}+)(?=([\w-]+))")
_SPELT = {
    b"%d" % code: OUTCOME_MARK + bytes(ord("G") + int(digit) for digit in str(code))
    for code in range(400, 600)
}
_VARIABLE_BYTES = b"0123456789abcdef"
_VARIED = 500  # distinct skeletons in one text, at which it is searched for ids
_SAMPLE_BYTES = 1 << 15
_FEWEST_IDS = 30  # in such a sample
_MOST_ID_FIELDS = 6
_SIZE_BYTES = 8
_PIPE_BYTES = 1 << 20  # a whole text, so that the writer never waits


class SkeletonMaker:
    """Learns what stands before an id of any alphabet, such as `trace=`, and then leaves the id out."""

    def __init__(self) -> None:
        self._id_fields: list[tuple[re.Pattern[bytes], bytes]] = []
        self._searches_left = 2 * _MOST_ID_FIELDS

    def skeletons(self, text: bytes, zeros: bool = False) -> Skeletons:
        """Numbers that may be an HTTP error status stay in, and with `zeros` so does a lone 0."""
        for status in _MAYBE_STATUS:
            text = status.sub(lambda found: _SPELT[found[0]], text)
        if zeros:
            text = _LONE_ZERO.sub(OUTCOME_MARK, text)
        text = text.translate(None, _VARIABLE_BYTES)
        for field, name in self._id_fields:
            text = field.sub(name, text)
        return self._numbered(text)

    def _numbered(self, text: bytes) -> Skeletons:
        distinct: dict[bytes, int] = defaultdict(count().__next__)
        numbers = list(map(distinct.__getitem__, text.split(b"\n")))
        if len(distinct) > _VARIED and self._searches_left and len(self._id_fields) < _MOST_ID_FIELDS:
            self._searches_left -= 1
            if found := next(_id_fields(text), None):
                self._id_fields.append(found)
                return self._numbered(found[0].sub(found[1], text))
        return list(distinct), numbers


def _id_fields(text: bytes) -> Iterator[tuple[re.Pattern[bytes], bytes]]:
    """Hardly any of a field's values at the end of the text were seen at its start."""
    start, end = text[:_SAMPLE_BYTES], text[_SAMPLE_BYTES:][-_SAMPLE_BYTES:]
    names = Counter(name for name, _ in dict.fromkeys(_NAMED_VALUE.findall(end)))
    for name, values in names.most_common(_MOST_ID_FIELDS):
        field = re.compile(re.escape(name) + rb"[\w-]+")
        seen, later = set(field.findall(start)), field.findall(end)
        if values >= _FEWEST_IDS and 10 * sum(map(seen.__contains__, later)) < len(later):
            yield field, name.replace(b"\\", rb"\\")


class SkeletonProcess:
    """Works on one text at a time. It is not forked, since a worker has threads."""

    def __init__(self) -> None:
        command, pipe = [sys.executable, "-I", "-S", __file__], subprocess.PIPE
        # In a session of its own Ctrl-C does not reach it, and it ends when its input does.
        self._process = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, start_new_session=True, pipesize=_PIPE_BYTES
        )

    def submit(self, text: bytes) -> None:
        assert self._process.stdin
        with suppress(BrokenPipeError):
            _send(self._process.stdin, text or b"\n")  # nothing at all would mean the end

    def result(self) -> Skeletons | None:
        """None if the process has died, as when memory runs short. The caller then does the work."""
        assert self._process.stdout
        try:
            found: Skeletons = marshal.loads(_receive(self._process.stdout))
        except EOFError:
            return None
        return found

    def close(self) -> None:
        with suppress(BrokenPipeError), self._process:
            self._process.kill()


def _send(pipe: IO[bytes], data: bytes) -> None:
    pipe.writelines((len(data).to_bytes(_SIZE_BYTES), data))
    pipe.flush()


def _receive(pipe: IO[bytes]) -> bytes:
    return pipe.read(int.from_bytes(pipe.read(_SIZE_BYTES)))


if __name__ == "__main__":
    maker = SkeletonMaker()
    with suppress(BrokenPipeError):
        while received := _receive(sys.stdin.buffer):
            _send(sys.stdout.buffer, marshal.dumps(maker.skeletons(received)))
