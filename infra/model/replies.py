"""A reply as it arrives, whole or in pieces, in the OpenAI format."""

import json
import re
import time
from typing import Any

import httpx

from infra.model import failures
from infra.model.base import Completion, Prompt

# Thinking is asked to be off, but a server with no reasoning parser leaves its markers in the text.
_THOUGHT = re.compile(r"\A\s*(?:<think>.*?</think>|<\|channel>thought.*?<channel\|>)\s*", re.DOTALL)


class CompletionBuilder:
    """Make one just before the request is sent: it holds the clock."""

    def __init__(self, prompt: Prompt) -> None:
        self._prompt = prompt
        self._started = time.monotonic()
        self._first_token_seconds: float | None = None
        self._pieces: list[str] = []
        self._finish: str | None = None
        self._prompt_tokens = self._output_tokens = 0

    def add(self, text: str, finish: str | None, *, streamed: bool) -> None:
        if text and streamed and self._first_token_seconds is None:
            self._first_token_seconds = time.monotonic() - self._started
        self._pieces.append(text)
        self._finish = finish or self._finish

    def count(self, prompt_tokens: int | None, output_tokens: int | None) -> None:
        self._prompt_tokens = int(prompt_tokens or self._prompt_tokens)
        self._output_tokens = int(output_tokens or self._output_tokens)

    def read(self, response: httpx.Response) -> None:
        if not is_stream(response):
            self._add_json(json.loads(response.read()), streamed=False)
            return
        for line in response.iter_lines():
            if line.startswith("data:") and (data := line[5:].strip()) != "[DONE]":
                self._add_json(json.loads(data), streamed=True)

    def completion(self) -> Completion:
        prompt, text = self._prompt, "".join(self._pieces)
        truncated = self._finish == "length"
        if not self._pieces:
            raise failures.not_understood()
        if truncated and prompt.schema is not None:
            raise failures.cut_off(text)
        return Completion(
            text=text if prompt.raw else _THOUGHT.sub("", text),
            truncated=truncated,
            prompt_tokens=self._prompt_tokens or estimate_tokens(prompt.system + prompt.user),
            output_tokens=self._output_tokens or min(estimate_tokens(text), prompt.max_tokens),
            seconds=time.monotonic() - self._started,
            first_token_seconds=self._first_token_seconds,
        )

    def _add_json(self, body: dict[str, Any], *, streamed: bool) -> None:
        if error := body.get("error"):
            raise failures.broke_off(str(error.get("message") if isinstance(error, dict) else error))
        for choice in (body.get("choices") or [])[:1]:
            text = choice.get("text") or (choice.get("message") or {}).get("content") or ""
            self.add(text, choice.get("finish_reason"), streamed=streamed)
        usage = body.get("usage") or {}
        self.count(usage.get("prompt_tokens"), usage.get("completion_tokens"))


def is_stream(response: httpx.Response) -> bool:
    return "json" not in response.headers.get("Content-Type", "")


# Gemma spends a token on every digit, and logs are mostly digits and punctuation.
_PIECE = re.compile(r" ?[A-Z]?[a-z]{1,4}| ?[A-Z]{1,2}|.", re.DOTALL)


def estimate_tokens(text: str) -> int:
    """Errs high. A character outside ASCII may cost a token for each of its bytes."""
    size = len(text.encode(errors="replace"))
    return max(len(_PIECE.findall(text)) + size - len(text), -(-size // 3))
