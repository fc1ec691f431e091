"""A line without its digits and hex letters: the cheap key by which nearly every line finds its pattern.

Making skeletons is half the work of reading a log, so for a large one this file also runs as a second
process. It imports only the standard library, to start in a few milliseconds.
"""

import marshal
import re
import subprocess
import sys
from contextlib import suppress
from typing import IO

OUTCOME_MARK = b"\0"  # in a skeleton, before a number that may say how something went

# One expression for each first digit is five times as fast as one for all: `re` can skip ahead to a
# literal, but not to a set.
_MAYBE_STATUS = [re.compile(rb'%b(?<=[ =:"\t\n].)\d\d(?![\w.:-])' % digit) for digit in (b"4", b"5")]
_LONE_ZERO = re.compile(rb"0(?<=[ =:]0)(?![\w.:-])")
_SPELT = {
    b"%d" % code: OUTCOME_MARK + bytes(ord("G") + int(digit) for digit in str(code))
    for code in range(400, 600)
}
_VARIABLE_BYTES = b"0123456789abcdef"
_SIZE_BYTES = 8


def skeletons(text: bytes, zeros: bool) -> list[bytes]:
    """Of each line. Numbers that may be an HTTP error status stay in, and with `zeros` so does a lone 0."""
    for status in _MAYBE_STATUS:
        text = status.sub(lambda found: _SPELT[found[0]], text)
    if zeros:
        text = _LONE_ZERO.sub(OUTCOME_MARK, text)
    return text.translate(None, _VARIABLE_BYTES).split(b"\n")


class SkeletonProcess:
    """Works on one text at a time. It is not forked, since a worker has threads."""

    def __init__(self) -> None:
        command, pipe = [sys.executable, "-I", "-S", __file__], subprocess.PIPE
        # In a session of its own Ctrl-C does not reach it, and it ends when its input does.
        self._process = subprocess.Popen(command, stdin=pipe, stdout=pipe, start_new_session=True)

    def submit(self, text: bytes, zeros: bool) -> None:
        assert self._process.stdin
        with suppress(BrokenPipeError):
            self._process.stdin.write(bytes([zeros]))
            _send(self._process.stdin, text)

    def result(self) -> list[bytes] | None:
        """None if the process has died, as when memory runs short. The caller then does the work."""
        assert self._process.stdout
        try:
            found: list[bytes] = marshal.loads(_receive(self._process.stdout))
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
    with suppress(BrokenPipeError):
        while flag := sys.stdin.buffer.read(1):
            keys = skeletons(_receive(sys.stdin.buffer), any(flag))
            distinct: dict[bytes, bytes] = {}  # marshal sends an object once, however often it occurs
            _send(sys.stdout.buffer, marshal.dumps(list(map(distinct.setdefault, keys, keys))))
