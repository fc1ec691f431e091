"""Measurements in Redis, since a job's own process is gone before anyone could scrape it.

They are one hash, whose fields all come from fixed lists, and one key that expires.
"""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from redis import Redis, RedisError

from infra.core import errors
from infra.platforms.base import Verb
from infra.store.base import Meter
from infra.store.redis_store import PREFIX, redis_errors

log = logging.getLogger(__name__)

EVIDENCE_BUCKETS = (0.5, 1, 2, 5, 10, 20, 40, 80, 160, 320, float("inf"))
MODEL_FAILURES = {
    errors.ModelDown: "down",
    errors.ModelCold: "cold",
    errors.ModelSlow: "slow",
    errors.ModelLooped: "looped",
    errors.ModelBadReply: "bad_reply",
    errors.ModelOverflow: "overflow",
    errors.ModelError: "other",
}
CLOCK_PRESUMED_DEAD_SECONDS = 15

_TOTALS = f"{PREFIX}:meter"
_CLOCK = f"{PREFIX}:clock"
_HEARTBEAT_SECONDS = 3


class RedisMeter(Meter):
    def __init__(self, redis: Redis) -> None:
        self._redis: Any = redis
        self._next_beat = 0.0

    def evidence_shown(self, seconds: float) -> None:
        seconds = max(seconds, 0)  # two machines' clocks are compared
        bucket = next(bound for bound in EVIDENCE_BUCKETS if seconds <= bound)
        with self._recording() as totals:
            totals.hincrby(_TOTALS, f"evidence {bucket}")
            totals.hincrbyfloat(_TOTALS, "evidence-seconds", seconds)

    def model_failed(self, error: errors.ModelError) -> None:
        kind = next(name for kind, name in MODEL_FAILURES.items() if isinstance(error, kind))
        with self._recording() as totals:
            totals.hincrby(_TOTALS, f"model {kind}")

    def operation_ended(self, verb: Verb, outcome: str) -> None:
        with self._recording() as totals:
            totals.hincrby(_TOTALS, f"operation {verb} {outcome}")

    def clock_ticked(self) -> None:
        if time.monotonic() >= self._next_beat:
            self._next_beat = time.monotonic() + _HEARTBEAT_SECONDS
            with self._recording() as beat:
                beat.set(_CLOCK, 1, ex=CLOCK_PRESUMED_DEAD_SECONDS)

    def clock_is_running(self) -> bool:
        with redis_errors():
            return bool(self._redis.exists(_CLOCK))

    def totals(self) -> "Totals":
        with redis_errors():
            return Totals(
                {name.decode(): float(value) for name, value in self._redis.hgetall(_TOTALS).items()}
            )

    @contextmanager
    def _recording(self) -> Iterator[Any]:
        try:
            with self._redis.pipeline() as pipe:
                yield pipe
                pipe.execute()
        except RedisError as error:
            log.warning("a measurement was lost: %s", error)


class Totals:
    def __init__(self, fields: dict[str, float]) -> None:
        self._fields = fields

    @property
    def evidence_seconds(self) -> float:
        return self._fields.get("evidence-seconds", 0)

    def evidence_within(self, seconds: float) -> float:
        return sum(self._fields.get(f"evidence {bound}", 0) for bound in EVIDENCE_BUCKETS if bound <= seconds)

    def model_failures(self, kind: str) -> float:
        return self._fields.get(f"model {kind}", 0)

    def operations(self, verb: str, outcome: str) -> float:
        return self._fields.get(f"operation {verb} {outcome}", 0)
