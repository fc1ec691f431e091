"""Requests to a log service: paced to its quota, retried a little, and charged to a budget."""

import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from infra.core.errors import SourceThrottled, SourceUnreadable, Unavailable
from infra.logsources.base import Budget

T = TypeVar("T")

Reserve = Callable[[str, int, float], float]  # Store.reserve

THROTTLED_PAUSES = (1.0, 2.0, 4.0)
UNAVAILABLE_PAUSES = (0.2, 0.6)


class Quota:
    """`turns` in any `seconds`: between all workers through `reserve`, else within this reading."""

    def __init__(self, name: str, turns: int, seconds: float, reserve: Reserve | None) -> None:
        self._name = name
        self._turns = turns
        self._seconds = seconds
        self._reserve = reserve
        self._taken: deque[float] = deque(maxlen=turns)

    def send(self, request: Callable[[], T], budget: Budget) -> T:
        """`request` raises SourceThrottled or Unavailable where another try may work."""
        throttled, unavailable = list(THROTTLED_PAUSES), list(UNAVAILABLE_PAUSES)
        while True:
            budget.require()
            self._wait_for_turn(budget)
            budget.charge()
            try:
                return request()
            except SourceThrottled:
                if not _paused(throttled, budget):
                    raise
            except Unavailable as error:
                if not _paused(unavailable, budget):
                    raise SourceUnreadable(error.cause, error.fix) from error

    def _wait_for_turn(self, budget: Budget) -> None:
        while wait := self._take_turn():
            if wait >= budget.seconds_left:
                budget.require(self._seconds / self._turns)  # out of time anyway: the quota is not to blame
                raise SourceThrottled(
                    f"Other readings have used up the quota of {self._name}.",
                    f"Try again in {wait + 1:.0f} s.",
                )
            time.sleep(wait)

    def _take_turn(self) -> float:
        if self._reserve:
            with suppress(Unavailable):  # Redis being down is no reason to withhold evidence
                return self._reserve(self._name, self._turns, self._seconds)
        now = time.monotonic()
        if len(self._taken) == self._turns and now < self._taken[0] + self._seconds:
            return self._taken[0] + self._seconds - now
        self._taken.append(now)
        return 0


def _paused(pauses: list[float], budget: Budget) -> bool:
    if not pauses or not budget.left or pauses[0] >= budget.seconds_left:
        return False
    time.sleep(pauses.pop(0))
    return True
