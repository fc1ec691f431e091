"""Prompts of an exact size that no prefix cache has seen."""

import itertools
import random
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from infra.core.errors import ModelError
from infra.load.base import RequestTiming, Traffic

# Common words of one length, which nearly every tokenizer takes as one token each.
_WORDS = """
    able area army away baby back ball band bank base bill blue body book born call card care case city club
    cold come cost dark data date deal deep door down draw drop each east easy edge face fact fall farm fast
    feel file film find fine fire fish five food foot form four free full game girl give goal gold good grow
    hair half hand hard head hear heat help high hold home hope hour idea item join keep kind king know land
    last late lead left life line list live long look love main make mind move name near need news next note
    open page park part plan play rate read real rest road rock room rule safe ship show side
""".split()  # noqa: SIM905
_HEAD_WORDS = 4
_STEP = 165_901_891  # odd, so that counting by it visits every head once, and changes every word
_MIN_CHAT_TOKENS = 8
_SHARED = 0.9  # of each prompt, under --shared-prefix
_KEEP_WRITING = "\nWrite a very long story with all those words."  # for a server that ignores `ignore_eos`
_MIN_TOKENS_FOR_INSTRUCTION = 64
_WARM_UP_TOKENS = 4
_CORRECTIONS = 3


@dataclass(frozen=True)
class Prompts:
    next: Callable[[], str]
    raw: bool


class PromptWriter:
    """`count` is the server's tokenizer, or an estimate. `probe` sends a request, which is the warm-up."""

    def __init__(
        self, count: Callable[[str], int], probe: Callable[[Traffic], RequestTiming], shared: bool
    ) -> None:
        self._count, self._probe, self._shared = count, probe, shared
        self._random = random.Random()
        self._heads = itertools.count(self._random.getrandbits(32), _STEP)
        self._template: int | None = None

    def sized(self, tokens: int) -> Prompts:
        """Prompts that the server counts as `tokens`, with its chat template. Raises ModelError."""
        template = self._template_tokens()
        if tokens >= template + _MIN_CHAT_TOKENS:
            return self._fitted(tokens, template, raw=False)
        with suppress(ModelError):  # not every server has plain completions
            return self._fitted(tokens, 0, raw=True)
        return self._fitted(tokens, template, raw=False)

    def _template_tokens(self) -> int:
        if self._template is None:
            write = self._writer(_MIN_CHAT_TOKENS, "")
            counted = self._probe(Traffic(write, _WARM_UP_TOKENS)).input_tokens
            self._template = max(0, (counted or 0) - self._count(write()))
        return self._template

    def _fitted(self, tokens: int, template: int, raw: bool) -> Prompts:
        ending = _KEEP_WRITING if tokens - template >= _MIN_TOKENS_FOR_INSTRUCTION else ""

        def by_tokenizer(write: Callable[[], str]) -> int:
            return template + self._count(write())

        def by_usage(write: Callable[[], str]) -> int:
            return self._probe(Traffic(write, _WARM_UP_TOKENS, raw=raw)).input_tokens or tokens

        words = max(_HEAD_WORDS, tokens - template)
        for measure in (by_tokenizer, by_usage):
            for _ in range(_CORRECTIONS):
                write = self._writer(words, ending)
                found = measure(write)
                change = round((tokens - found) * words / max(1, found - template))
                if abs(tokens - found) <= tokens // 1000 or words == (
                    words := max(_HEAD_WORDS, words + change)
                ):
                    break
        return Prompts(write, raw)

    def _writer(self, words: int, ending: str) -> Callable[[], str]:
        filler = [f" {word}" for word in self._random.choices(_WORDS, k=words - _HEAD_WORDS)]
        common = int(len(filler) * _SHARED) if self._shared else 0
        return partial(self._write, "".join(filler[:common]), "".join(filler[common:]), ending)

    def _write(self, prefix: str, body: str, ending: str) -> str:
        """Turning the body varies it, and keeps its size, without a shuffle's cost."""
        number, base = next(self._heads), len(_WORDS)
        head = "".join(f" {_WORDS[number // base**place % base]}" for place in range(_HEAD_WORDS))
        turn = max(0, body.rfind(" ", 0, self._random.randint(0, len(body))))
        return f"{prefix}{head}{body[turn:]}{body[:turn]}{ending}".lstrip()
