"""One RQ worker, and the one function that it calls for every job."""

import logging
import os
import signal
import threading
import time
from contextvars import ContextVar

from bot.processes.logs import set_job_request_id
from bot.wiring import Wiring, redis_url
from infra.core.request import QueueName, Request
from infra.settings.base import Settings
from infra.store.redis_queue import is_last_try, work
from infra.store.redis_store import connect
from jobs.runtime.dispatch import give_up, handle_request

log = logging.getLogger(__name__)

_JOB_NICENESS = 5  # on a busy machine, acknowledging Slack and the workers' heartbeats come first

_settings: ContextVar[Settings] = ContextVar("settings")  # RQ passes a job nothing but its payload


def run_worker(settings: Settings, queue: QueueName) -> None:
    _settings.set(settings)
    _exit_with_parent(signal.SIGTERM)
    work(connect(redis_url(settings), retry_seconds=60), queue)


def run_job(payload: str) -> None:
    # A job that outlived its worker would be presumed dead, and run twice at once.
    _exit_with_parent(signal.SIGKILL)
    os.nice(_JOB_NICENESS)
    request, started = Request.loads(payload), time.time()
    set_job_request_id(request.id)
    (give_up if is_last_try() else handle_request)(Wiring(_settings.get()).context(request))
    log.info(
        "%s %s: waited %.2f s, took %.2f s",
        request.command,
        request.id,
        started - request.at,
        time.time() - started,
    )


def _exit_with_parent(signal_number: signal.Signals) -> None:
    """Send this process `signal_number` when its parent is gone."""
    parent = os.getppid()

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os.kill(os.getpid(), signal_number)

    threading.Thread(target=watch, daemon=True).start()
