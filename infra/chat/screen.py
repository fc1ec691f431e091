"""Prints cards. A terminal cannot edit what it has shown, so an edit prints only what is new."""

import os
from typing import TextIO

from infra.chat.text import TextRenderer
from infra.core.card import Card


class Screen:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._shown: dict[str, list[str]] = {}
        self.renderer = TextRenderer(colour=stream.isatty() and not os.environ.get("NO_COLOR"))

    def show(self, key: str, card: Card) -> None:
        parts = self.renderer.parts(card)
        new = [part for part in parts if part not in self._shown.get(key, ())]
        gap = "\n" if self._shown and key not in self._shown else ""
        self._shown[key] = parts
        if new:
            print(gap + "\n".join(new), file=self._stream, flush=True)
