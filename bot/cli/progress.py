"""A progress bar that appears only on a terminal, and only once the wait is noticeable."""

import time
from typing import Self, TextIO

_WIDTH = 30
_FIRST_AFTER_SECONDS = 0.5
_REDRAW_SECONDS = 0.1


class ProgressBar:
    def __init__(self, label: str, stream: TextIO) -> None:
        self._label = label
        self._stream = stream
        self._next_draw = time.monotonic() + _FIRST_AFTER_SECONDS
        self._drawn = False
        self._doing = ""

    def update(self, done_bytes: int, total_bytes: int | None) -> None:
        if done_bytes == total_bytes:
            self.erase()
        elif self._stream.isatty() and time.monotonic() >= self._next_draw:
            self._next_draw, self._drawn = time.monotonic() + _REDRAW_SECONDS, True
            amount = f"{done_bytes / 1e6:,.0f} MB"
            if total_bytes:
                share = min(done_bytes / total_bytes, 1)
                amount = f"{'█' * int(share * _WIDTH):░<{_WIDTH}} {share:.0%} of {total_bytes / 1e6:,.0f} MB"
            print(f"\r{self._label} {amount}\x1b[K", end="", file=self._stream, flush=True)

    def step(self, share: float, doing: str) -> None:
        """For work in stages, which a share of 1 ends. Off a terminal, each stage gets a line."""
        if share >= 1:
            self.erase()
        elif self._stream.isatty():
            self._drawn = True
            bar = f"{'█' * int(share * _WIDTH / 2):░<{_WIDTH // 2}} {share:.0%}"
            print(f"\r{bar} {doing}\x1b[K", end="", file=self._stream, flush=True)
        elif doing != self._doing:
            print(f"{share:4.0%} {doing}", file=self._stream, flush=True)
        self._doing = doing

    def wait(self, doing: str) -> None:
        """For work of unknown length. Off a terminal it is a line of its own."""
        if not self._stream.isatty():
            print(doing, file=self._stream, flush=True)
        elif not self._drawn:
            self._drawn = True
            print(f"\r{doing}\x1b[K", end="", file=self._stream, flush=True)

    def erase(self) -> None:
        if self._drawn:
            self._drawn = False
            print("\r\x1b[K", end="", file=self._stream, flush=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.erase()
