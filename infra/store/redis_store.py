"""Records, timers and rate limits in Redis."""

import math
import os
import re
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from redis import Redis, RedisError, ResponseError, WatchError
from redis.backoff import ConstantBackoff
from redis.client import Pipeline
from redis.exceptions import ClusterCrossSlotError, ClusterDownError, MovedError
from redis.retry import Retry

from infra.core.errors import ConfigError, Interrupted
from infra.core.records import Record
from infra.core.redaction import redact
from infra.store.base import R, T, Timer, Transaction

PREFIX = "gemma-sre"
_TIMERS = f"{PREFIX}:timers"
_RETRY_PAUSE = 0.25
_IS_A_CLUSTER = (
    "REDIS_URL leads to a Redis Cluster, which cannot run the queues' transactions.",
    "Use a Redis with cluster mode disabled. It may have replicas.",
)
_TLS_FIXES = {  # by what the connection's error says
    r"Hostname mismatch|IP address mismatch": (
        "Put the name that is on its certificate in REDIS_URL, "
        "or add `&ssl_check_hostname=false` to REDIS_TLS_OPTIONS."
    ),
    r"CERTIFICATE_VERIFY_FAILED": (
        "For a private authority, as on Memorystore, set `REDIS_TLS_OPTIONS=ssl_ca_certs=/path/to/ca.pem`. "
        "Where none is published, as on Heroku, `REDIS_TLS_OPTIONS=ssl_cert_reqs=none` encrypts, "
        "but does not verify the server."
    ),
    r"CERTIFICATE_REQUIRED": "Add `ssl_certfile=FILE&ssl_keyfile=FILE` to REDIS_TLS_OPTIONS.",
    r"WRONG_VERSION_NUMBER": "That port does not speak TLS: use its TLS port, or redis://.",
}

# KEYS: the timers. ARGV: now, when a claimed timer is next due.
_CLAIM_DUE = """
local due = redis.call('ZRANGEBYSCORE', KEYS[1], '-inf', ARGV[1], 'LIMIT', 0, 100)
for _, timer in ipairs(due) do redis.call('ZADD', KEYS[1], ARGV[2], timer) end
return due
"""

# KEYS: the calls allowed. ARGV: limit, the period in ms, an id for this call. Returns the wait in ms.
_RATE_LIMIT = """
local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)
redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', now - ARGV[2])
if redis.call('ZCARD', KEYS[1]) >= tonumber(ARGV[1]) then
    return redis.call('ZRANGE', KEYS[1], 0, 0, 'WITHSCORES')[2] + ARGV[2] - now
end
redis.call('ZADD', KEYS[1], now, ARGV[3])
redis.call('PEXPIRE', KEYS[1], ARGV[2])
return 0
"""


def connect(url: str, retry_seconds: float = 0.25, timeout: float = 5) -> Redis:
    """A client that keeps trying for about `retry_seconds` seconds while Redis refuses connections."""
    try:
        redis = Redis.from_url(
            url,
            socket_connect_timeout=min(timeout, 2),
            socket_timeout=timeout,
            retry=Retry(ConstantBackoff(_RETRY_PAUSE), int(retry_seconds / _RETRY_PAUSE)),
        )
        pool = redis.connection_pool
        pool.connection_class(**pool.connection_kwargs)  # or a wrong option fails only at the first command
    except (ValueError, TypeError, RedisError) as error:
        raise ConfigError(
            "REDIS_URL is not a Redis address, or one of its options is wrong.",
            "Write it like redis://localhost:6379/0, and REDIS_TLS_OPTIONS like ssl_ca_certs=/etc/ca.pem.",
        ) from error
    for option in ("ssl_ca_certs", "ssl_certfile", "ssl_keyfile"):
        if (path := pool.connection_kwargs.get(option)) and not os.access(path, os.R_OK):
            raise ConfigError(f"Redis's {option}, {path}, cannot be read.", "Correct its path or its mode.")
    return redis


def check_server(redis: Redis) -> None:
    """Raises ConfigError for a Redis that will never do, and Interrupted for one that is not there yet."""
    with redis_errors():
        try:
            redis.ping()
        except RedisError as error:
            if advice := _misconfiguration(error):
                raise ConfigError(*advice) from error
            raise
        with suppress(ResponseError):  # a hosted one may forbid INFO
            if redis.info("cluster").get("cluster_enabled"):
                raise ConfigError(*_IS_A_CLUSTER)


@contextmanager
def redis_errors() -> Iterator[None]:
    try:
        yield
    except RedisError as error:
        cause, fix = _misconfiguration(error) or (
            f"Redis did not answer ({redact(str(error)).rstrip('.')}).",
            "Check that it is running and that REDIS_URL is right, then try again.",
        )
        raise Interrupted(cause, fix) from error


def _misconfiguration(error: RedisError) -> tuple[str, str] | None:
    said = redact(str(error)).rstrip(".")
    if isinstance(error, ClusterCrossSlotError | ClusterDownError | MovedError) or "in cluster mode" in said:
        return _IS_A_CLUSTER
    fix = next((fix for sign, fix in _TLS_FIXES.items() if re.search(sign, said)), None)
    return (f"The TLS connection to Redis failed ({said}).", fix) if fix else None


def _key(kind: type[Record], record_id: str) -> str:
    return f"{PREFIX}:{kind.KIND}:{record_id}"


def _index(kind: type[Record]) -> str:
    return f"{PREFIX}:index:{kind.KIND}"


def _timer(member: bytes) -> Timer:
    return Timer(*member.decode().split(" ", 1))


class RedisStore:
    def __init__(self, redis: Redis) -> None:
        self._redis: Any = redis  # redis-py types every reply as "a value or an awaitable"

    def get(self, kind: type[R], record_id: str) -> R | None:
        with redis_errors():
            stored = self._redis.get(_key(kind, record_id))
        return kind.read(stored)

    def put(self, record: Record, keep_seconds: int | None = None) -> None:
        self.transact(lambda transaction: transaction.put(record, keep_seconds))

    def delete(self, kind: type[Record], record_id: str) -> None:
        self.transact(lambda transaction: transaction.delete(kind, record_id))

    def set_timer(self, timer: Timer, due: float) -> None:
        self.transact(lambda transaction: transaction.set_timer(timer, due))

    def clear_timer(self, timer: Timer) -> None:
        self.transact(lambda transaction: transaction.clear_timer(timer))

    def transact(self, work: Callable[[Transaction], T]) -> T:
        with redis_errors():
            while True:
                with self._redis.pipeline() as pipe:
                    transaction = _RedisTransaction(pipe)
                    try:
                        result = work(transaction)
                        transaction.commit()
                    except WatchError:
                        continue
                    return result

    def recent(self, kind: type[R], limit: int) -> list[R]:
        with redis_errors():
            ids = self._redis.zrevrange(_index(kind), 0, limit - 1)
            stored = self._redis.mget([_key(kind, each.decode()) for each in ids]) if ids else []
        return [record for each in stored if (record := kind.read(each))]

    def timers_due(self, command: str, by: float) -> list[Timer]:
        with redis_errors():
            due = self._redis.zrangebyscore(_TIMERS, "-inf", by)
        return [timer for timer in map(_timer, due) if timer.command == command]

    def claim_due(self, now: float, again_after: float) -> list[Timer]:
        with redis_errors():
            due = self._redis.eval(_CLAIM_DUE, 1, _TIMERS, now, now + again_after)
        return [_timer(each) for each in due]

    def rate_limit(self, name: str, limit: int, seconds: float) -> float:
        key, period = f"{PREFIX}:turns:{name}", math.ceil(seconds * 1000)
        with redis_errors():
            return float(self._redis.eval(_RATE_LIMIT, 1, key, limit, period, uuid.uuid4().hex)) / 1000


class _RedisTransaction:
    """Watches each key that it reads, and holds its writes back for one MULTI."""

    def __init__(self, pipe: Pipeline) -> None:
        self._pipe: Any = pipe
        self._seen: dict[str, str | bytes | None] = {}
        self._writes: list[tuple[str | float, ...]] = []

    def get(self, kind: type[R], record_id: str) -> R | None:
        stored = self._read(_key(kind, record_id))
        return kind.read(stored)

    def put(self, record: Record, keep_seconds: int | None = None) -> None:
        kind, text = type(record), record.dumps()
        key = self._replace(kind, record.id, text)
        keep = keep_seconds or kind.KEEP_SECONDS
        self._writes.append(("SET", key, text, "EX", keep) if keep else ("SET", key, text))
        if kind.LISTED:
            self._writes.append(("ZADD", _index(kind), "NX", time.time(), record.id))
            self._writes.append(("ZREMRANGEBYRANK", _index(kind), 0, -kind.LISTED - 1))

    def delete(self, kind: type[Record], record_id: str) -> None:
        self._writes.append(("DEL", self._replace(kind, record_id, None)))
        self._writes.append(("ZREM", _index(kind), record_id))

    def set_timer(self, timer: Timer, due: float) -> None:
        self._writes.append(("ZADD", _TIMERS, due, " ".join(timer)))

    def clear_timer(self, timer: Timer) -> None:
        self._writes.append(("ZREM", _TIMERS, " ".join(timer)))

    def commit(self) -> None:
        self._pipe.multi()
        for write in self._writes:
            self._pipe.execute_command(*write)
        self._pipe.execute()

    def _read(self, key: str) -> str | bytes | None:
        if key not in self._seen:
            self._pipe.watch(key)
            self._seen[key] = self._pipe.get(key)
        return self._seen[key]

    def _replace(self, kind: type[Record], record_id: str, text: str | None) -> str:
        key = _key(kind, record_id)
        if stored := self._read(key):
            kind.readable(stored)  # never overwrite what a newer release wrote
        self._seen[key] = text
        return key
