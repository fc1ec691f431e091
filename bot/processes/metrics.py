"""Prometheus metrics of the whole system, read from Redis at each scrape, on a port of their own."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import product
from typing import get_args

from prometheus_client import CollectorRegistry, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from bot.wiring import JOB_FUNCTION, redis_url
from infra.core.errors import ConfigError, Unavailable
from infra.platforms.base import Verb
from infra.settings.base import Settings
from infra.store.redis_meter import EVIDENCE_BUCKETS, MODEL_FAILURES, RedisMeter, Totals
from infra.store.redis_queue import Backlog, RedisQueue
from infra.store.redis_store import connect
from jobs.operations.record import ACTIVE, OperationState

_OUTCOMES = [state for state in get_args(OperationState) if state not in ("proposed", *ACTIVE)]


@contextmanager
def metrics_server(settings: Settings, port: int) -> Iterator[None]:
    registry = CollectorRegistry()
    registry.register(_FromRedis(settings))
    try:
        server, _ = start_http_server(port, settings.env.gemma_sre_metrics_host, registry)
    except (OSError, UnicodeError) as error:
        raise ConfigError(
            f"Metrics cannot be served on port {port}: {error}.",
            "Check GEMMA_SRE_METRICS_PORT and GEMMA_SRE_METRICS_HOST.",
        ) from error
    with server:
        try:
            yield
        finally:
            server.shutdown()


class _FromRedis(Collector):
    def __init__(self, settings: Settings) -> None:
        redis = connect(redis_url(settings), timeout=2)
        self._queue, self._meter = RedisQueue(redis, JOB_FUNCTION), RedisMeter(redis)

    def collect(self) -> list[Metric]:
        try:
            metrics = [*_queues(self._queue.backlogs()), *_totals(self._meter.totals())]
        except Unavailable:
            metrics = []  # zeros would look like a reset, and then like a burst
        return [GaugeMetricFamily("gemma_sre_redis_up", "Whether Redis answers.", bool(metrics)), *metrics]


def _queues(backlogs: list[Backlog]) -> Iterator[Metric]:
    for name, meaning, field in (
        ("depth", "Jobs that are waiting.", "waiting"),
        ("age_seconds", "How long the oldest waiting job has waited.", "oldest_seconds"),
        ("workers", "Workers that serve the queue.", "workers"),
    ):
        gauge = GaugeMetricFamily(f"gemma_sre_queue_{name}", meaning, labels=["queue"])
        for backlog in backlogs:
            gauge.add_metric([backlog.queue], getattr(backlog, field))
        yield gauge


def _totals(totals: Totals) -> Iterator[Metric]:
    """Every series is there from the start, or `increase` would miss its first event."""
    yield HistogramMetricFamily(
        "gemma_sre_time_to_evidence_seconds",
        "From an alert reaching the bot to its evidence being posted.",
        [
            (str(float(bound)).replace("inf", "+Inf"), totals.evidence_within(bound))
            for bound in EVIDENCE_BUCKETS
        ],
        totals.evidence_seconds,
    )
    failures = CounterMetricFamily("gemma_sre_model_failures", "Times a model failed.", labels=["kind"])
    for kind in MODEL_FAILURES.values():
        failures.add_metric([kind], totals.model_failures(kind))
    yield failures
    ended = CounterMetricFamily("gemma_sre_operations", "Changes that ended.", labels=["verb", "outcome"])
    for verb, outcome in product(get_args(Verb), _OUTCOMES):
        ended.add_metric([verb, outcome], totals.operations(verb, outcome))
    yield ended
