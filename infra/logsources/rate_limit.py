"""Requests to a log service: rate-limited to its quota, retried a little, and charged to a budget."""

import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from tenacity import RetryCallState, Retrying, retry_if_exception_type, wait_exponential

from infra.core.errors import SourceThrottled, SourceUnreadable, Unavailable
from infra.logsources.base import Budget, SharedRateLimit

T = TypeVar("T")

THROTTLED_BACKOFF = wait_exponential(1)
UNAVAILABLE_BACKOFF = wait_exponential(0.2, exp_base=3)


class RateLimiter:
    """`limit` requests in any `seconds`: across all workers through `shared`, else within this reading."""

    def __init__(self, name: str, limit: int, seconds: float, shared: SharedRateLimit | None) -> None:
        self._name = name
        self._limit = limit
        self._seconds = seconds
        self._shared = shared
        self._sent_at: deque[float] = deque(maxlen=limit)

    def send(self, request: Callable[[], T], budget: Budget) -> T:
        """`request` raises SourceThrottled or Unavailable where another try may work."""
        if_throttled = _retrying(SourceThrottled, THROTTLED_BACKOFF, 4, budget)
        if_throttled.before = lambda _: self._acquire(budget)
        if_unavailable = _retrying(Unavailable, UNAVAILABLE_BACKOFF, 3, budget)
        try:
            return if_unavailable(lambda: if_throttled(request))
        except Unavailable as error:
            raise SourceUnreadable(error.cause, error.fix) from error

    def _acquire(self, budget: Budget) -> None:
        budget.require()
        while wait := self._try_acquire():
            if wait >= budget.seconds_left:
                budget.require(self._seconds / self._limit)  # out of time anyway: the quota is not to blame
                raise SourceThrottled(
                    f"Other readings have used up the quota of {self._name}.",
                    f"Try again in {wait + 1:.0f} s.",
                )
            time.sleep(wait)
        budget.charge()

    def _try_acquire(self) -> float:
        if self._shared:
            with suppress(Unavailable):  # Redis being down is no reason to withhold evidence
                return self._shared(self._name, self._limit, self._seconds)
        now = time.monotonic()
        if len(self._sent_at) == self._limit and now < self._sent_at[0] + self._seconds:
            return self._sent_at[0] + self._seconds - now
        self._sent_at.append(now)
        return 0


def _retrying(error: type[Exception], backoff: wait_exponential, attempts: int, budget: Budget) -> Retrying:
    def stop(state: RetryCallState) -> bool:
        out_of_budget = not budget.left or state.upcoming_sleep >= budget.seconds_left
        return state.attempt_number >= attempts or out_of_budget

    return Retrying(retry=retry_if_exception_type(error), wait=backoff, stop=stop, reraise=True)
