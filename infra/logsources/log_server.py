"""What reading a search engine and reading Loki share: charged requests, and the bins of a count."""

from collections.abc import Callable
from typing import Any

import httpx

from infra.core.errors import SourceDenied, SourceError, SourceUnreadable
from infra.http.client import HttpClient, ServerDown
from infra.logsources.base import Budget, LogEvent, Window
from infra.logsources.rate_limit import RateLimiter

PAGE_EVENTS = 5000  # Loki's default limit, and half of a search engine's
REQUEST_SECONDS = 25

_REQUESTS_A_SECOND = 50
_BIN_SECONDS = (1, 5, 15, 60, 300, 1800, 10_800, 86_400)
_MOST_BINS = 1000


class LogServer:
    def __init__(self, client: HttpClient, error_of: Callable[[httpx.Response], SourceError]) -> None:
        self.client = client
        self._error_of = error_of
        self._limiter = RateLimiter(client.name, _REQUESTS_A_SECOND, 1, None)

    def ask(self, method: str, path: str, budget: Budget, **request: Any) -> dict[str, Any]:
        """A server that says it is busy or failing is asked again. One that cannot be reached is not."""

        def send() -> Any:
            try:
                reply = self.client.send(method, path, seconds=request_seconds(budget), **request)
            except ServerDown as error:
                raise SourceUnreadable(error.cause, error.fix) from None
            if not reply.is_success:
                raise self._error_of(reply)
            return self.client.decode(reply)

        if not isinstance(body := self._limiter.send(send, budget), dict):
            raise self.client.not_understood()
        return body


def not_set(variable: str, example: str) -> SourceDenied:
    return SourceDenied(f"{variable} is not set.", f"Set it, in the environment or .env, like {example}.")


def request_seconds(budget: Budget) -> float:
    return max(1.0, min(REQUEST_SECONDS, budget.seconds_left))


def bin_seconds(window: Window) -> int:
    return next((each for each in _BIN_SECONDS if each * _MOST_BINS >= window.end - window.start), 86_400)


def holding(text: str, events: list[LogEvent]) -> list[LogEvent]:
    folded = text.casefold()
    return [event for event in events if folded in event.text.casefold()] if text else events
