"""The port to a language model."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol


@dataclass(frozen=True)
class Endpoint:
    """An OpenAI-compatible server. Resolve one for each job: addresses change and tokens expire."""

    url: str  # without /v1
    headers: Callable[[], Mapping[str, str]] = field(default=dict, repr=False)  # asked for each request
    model: str | None = None  # asked of the server when None


@dataclass(frozen=True)
class ModelInfo:
    model: str
    context: int
    assumed: bool = field(default=False, compare=False)  # the server does not say its context


@dataclass(frozen=True)
class Prompt:
    user: str
    system: str = ""
    max_tokens: int = 512
    schema: Mapping[str, Any] | None = None  # a JSON schema that binds the reply
    raw: bool = False  # a plain completion, with no chat template
    temperature: float | None = None  # None: the adapter's own


@dataclass(frozen=True)
class Completion:
    text: str
    truncated: bool
    prompt_tokens: int
    output_tokens: int
    seconds: float
    first_token_seconds: float | None = None


class Model(Protocol):
    """Every method has a deadline, and raises only ModelError."""

    def describe(self) -> ModelInfo: ...

    def count_tokens(self, text: str) -> int:
        """By the server's own tokenizer, or else an estimate that errs high."""

    def complete(self, prompt: Prompt) -> Completion:
        """A reply bound to a schema comes whole or not at all; any other may be `truncated`."""

    def check_health(self) -> None:
        """Raises unless the engine is alive. Runs no inference, so it does not count as use."""

    def metrics(self) -> str:
        """The server's Prometheus text, as it is."""
