"""RQ, set up so that a repeated request runs once and a dead worker's job soon runs again."""

import re
from contextlib import suppress
from typing import Any, NamedTuple, get_args

import rq
from redis import Redis
from rq.exceptions import DuplicateJobError
from rq.job import Job
from rq.serializers import JSONSerializer
from rq.utils import now, utcparse
from rq.worker_registration import get_keys

from infra.core.errors import QueueFull
from infra.core.records import DAY
from infra.core.request import QueueName, Request
from infra.store.redis_store import PREFIX, redis_errors

QUEUES: tuple[QueueName, ...] = get_args(QueueName)
_RETRIES = 6
_HEARTBEAT_SECONDS = 2
_PRESUMED_DEAD_SECONDS = 10


def _rq_queue(redis: Redis, name: QueueName) -> rq.Queue:
    return rq.Queue(f"{PREFIX}-{name}", connection=redis, serializer=JSONSerializer)


def _job_id(request_id: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", request_id)


class Backlog(NamedTuple):
    queue: QueueName
    waiting: int
    oldest_seconds: float
    workers: int


class RedisQueue:
    def __init__(self, redis: Redis, function: str) -> None:
        """`function` is the import path of the one function that workers call, with a request's JSON."""
        self._redis: Any = redis
        self._function = function
        self._queues = {name: _rq_queue(redis, name) for name in QUEUES}

    def put(
        self,
        request: Request,
        queue: QueueName,
        timeout: int,
        *,
        remember: bool = True,
        limit: int | None = None,
        at_front: bool = False,
    ) -> None:
        job_id = _job_id(f"{request.id}-try-{request.attempt}" if request.attempt else request.id)
        with redis_errors(), suppress(DuplicateJobError):
            if limit and self._queues[queue].count >= limit and not Job.exists(job_id, self._redis):
                raise QueueFull(
                    f"The {queue} queue is full, with {limit:,} jobs waiting.",
                    "Try again in a few minutes. If it stays full, check on the workers, or add some.",
                )
            self._queues[queue].enqueue_call(
                self._function,
                args=[request.dumps()],
                job_id=job_id,
                description=request.command,
                unique=True,
                at_front=at_front,
                timeout=timeout,
                retry=rq.Retry(max=_RETRIES),
                result_ttl=DAY if remember else 0,  # Slack may redeliver an event for 24 hours
                failure_ttl=7 * DAY,
            )

    def backlogs(self) -> list[Backlog]:
        with redis_errors():
            return [self._backlog(name, queue) for name, queue in self._queues.items()]

    def _backlog(self, name: QueueName, queue: rq.Queue) -> Backlog:
        first = self._redis.lindex(queue.key, 0)
        queued = first and self._redis.hget(Job.key_for(first.decode()), "enqueued_at")
        age = (now() - utcparse(queued.decode())).total_seconds() if queued else 0
        registered = get_keys(queue)  # the dead stay in this set until a living worker cleans it
        return Backlog(name, queue.count, max(age, 0), self._redis.exists(*registered) if registered else 0)

    def unfinished(self, prefix: str) -> bool:
        with redis_errors(), self._redis.pipeline() as snapshot:
            for queue in self._queues.values():
                snapshot.lrange(queue.key, 0, -1)
                snapshot.lrange(queue.intermediate_queue_key, 0, -1)
                snapshot.zrange(queue.started_job_registry.key, 0, -1)
            wanted = _job_id(prefix).encode()
            return any(job_id.startswith(wanted) for ids in snapshot.execute() for job_id in ids)


class _Worker(rq.Worker):
    """With RQ's defaults, a killed worker's job is noticed after 807 s."""

    def get_heartbeat_ttl(self, job: Job, working_time: float = 0.0) -> int:
        return _PRESUMED_DEAD_SECONDS

    def unsubscribe(self) -> None:
        """Left to the end of the process: RQ's own way can lose a race with its thread, and wait 60 s."""

    def clean_registries(self) -> None:
        # A worker killed while cleaning would otherwise hold these locks for up to 15 minutes.
        for queue in self.queues:
            for lock in (queue.registry_cleaning_key, queue.started_job_registry.cleanup_lock_key):
                if self.connection.ttl(lock) > _PRESUMED_DEAD_SECONDS:
                    self.connection.expire(lock, _PRESUMED_DEAD_SECONDS)
        super().clean_registries()  # type: ignore[no-untyped-call]


def is_last_try() -> bool:
    """Within a job: whether each run before this one died, and there will be no other."""
    job = rq.get_current_job()
    return job is not None and job.retries_left == 0


def work(redis: Redis, queue: QueueName) -> None:
    """Run jobs, each in a fork of this process, until SIGTERM."""
    _Worker(
        [_rq_queue(redis, queue)],
        connection=redis,
        serializer=JSONSerializer,
        job_monitoring_interval=_HEARTBEAT_SECONDS,
        maintenance_interval=4,
        worker_ttl=20,
    ).work(logging_level="WARNING")
