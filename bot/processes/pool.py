"""`gemma-sre worker`: loads the SDKs once, then forks and supervises a worker for each queue."""

import logging
import multiprocessing
import os
import time
from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial
from multiprocessing.process import BaseProcess
from pathlib import Path

from bot.processes.connections import RedisConnection, redis_for
from bot.processes.logs import set_up_logging
from bot.processes.startup import frozen_imports
from bot.processes.supervisor import StopSignal, Supervisor, reset_sigterm
from bot.wiring import preload, preload_model
from bot.worker import run_worker
from infra.core.errors import UsageError
from infra.core.request import QueueName
from infra.core.suggest import suggest
from infra.settings.base import Settings
from infra.store.private_redis import PrivateRedis
from infra.store.redis_queue import QUEUES

log = logging.getLogger(__name__)

# Triage and the model mostly wait on others, so one slow alert must not hold up the next.
DEFAULT_WORKERS: tuple[QueueName, ...] = ("ops", "ops", "triage", "triage", "model", "model", "bench")
DRAIN_SECONDS = 24  # platforms allow 30 between SIGTERM and SIGKILL


def run_workers(settings: Settings, names: Sequence[str]) -> int:
    for name in names:
        if name not in QUEUES:
            raise UsageError(f"There is no queue {name!r}.", suggest(name, QUEUES))
    set_up_logging()
    with redis_for(settings) as connection:
        _supervise(
            connection.settings,
            [queue for name in names for queue in QUEUES if queue == name] or DEFAULT_WORKERS,
        )
    return 0


def pool_process(connection: RedisConnection, log_file: Path | None, drain_seconds: float) -> BaseProcess:
    """The pool as a child of `serve`. It is spawned, since forking is unsafe once Slack's threads run."""
    arguments = (connection.settings, connection.private is not None, log_file, drain_seconds)
    return multiprocessing.get_context("spawn").Process(
        target=_run_under_serve, args=arguments, name="worker pool"
    )


def _run_under_serve(
    settings: Settings, private_redis: bool, log_file: Path | None, drain_seconds: float
) -> None:
    os.setpgrp()
    reset_sigterm()
    set_up_logging(file=log_file)
    # As one of its users, so that it is shut down even if `serve` is killed.
    with PrivateRedis(settings.env.gemma_sre_home) if private_redis else nullcontext():
        _supervise(settings, DEFAULT_WORKERS, drain_seconds)


def _supervise(settings: Settings, queues: Sequence[QueueName], drain_seconds: float = DRAIN_SECONDS) -> None:
    with frozen_imports():
        preload(settings)
    # Triage first: evidence need not wait for LangChain to load.
    queues = sorted(queues, key=lambda queue: queue != "triage")
    stop, parent = StopSignal(), multiprocessing.parent_process()
    with Supervisor(
        [partial(_worker_process, settings, queue) for queue in queues], drain_seconds, stop
    ) as workers:
        log.info("workers started: %s", ", ".join(queues))
        while not stop and (parent is None or parent.is_alive()):
            workers.restart_dead()
            time.sleep(0.1)


def _worker_process(settings: Settings, queue: QueueName) -> BaseProcess:
    if queue != "triage":
        with frozen_imports():
            preload_model(settings)
    return multiprocessing.get_context("fork").Process(
        target=_worker_main, args=(settings, queue), name=f"{queue} worker"
    )


def _worker_main(settings: Settings, queue: QueueName) -> None:
    # Out of the terminal's group: Ctrl-C plus our SIGTERM would be the two signals that make RQ kill its job.
    os.setpgrp()
    reset_sigterm()
    run_worker(settings, queue)
