"""The server that a run loads: reaching it, and what is known about it."""

import hashlib
import shlex
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from agents.benchmarks.results import ServerDetails
from agents.health.server_metrics import prefix_cache_counts
from infra.catalog.prices import price_of
from infra.core.errors import GemmaError, ModelCold, ModelError, ModelSlow
from infra.core.redaction import redact
from infra.load.base import LoadGenerator
from infra.model.base import Model
from infra.platforms.deployment import Deployment
from jobs.runtime.context import Context

_METRICS_SECONDS = 3
_WAKE_POLL_SECONDS = 2


@dataclass(frozen=True)
class Target:
    server: ServerDetails
    model: Model
    load: LoadGenerator
    cache_counts: Callable[[], tuple[float, float] | None]  # hits and queries so far


def connect(ctx: Context, deployment: Deployment, waiting: Callable[[], None]) -> Target:
    """Wakes a sleeping server, calling `waiting` meanwhile, so that no cell holds a cold start."""
    endpoint = ctx.adapters.platform(deployment.platform).endpoint(deployment)
    model, metered = ctx.adapters.model(endpoint), ctx.adapters.model(endpoint, _METRICS_SECONDS)
    while True:
        try:
            info = model.describe()
            break
        except (ModelCold, ModelSlow):
            if not deployment.SCALES_TO_ZERO:
                raise
        waiting()
        time.sleep(_WAKE_POLL_SECONDS)

    def cache_counts() -> tuple[float, float] | None:
        with suppress(ModelError):
            return prefix_cache_counts(metered.metrics())
        return None

    server = ServerDetails(model=redact(info.model), context=None if info.assumed else info.context)
    url = deployment.configured_url
    server.address = url and hashlib.sha256(url.encode()).hexdigest()[:12]
    with suppress(GemmaError):  # the figures are worth having without the hardware or its price
        _note_hardware(ctx, deployment, server)
    return Target(server, model, ctx.adapters.load_generator(endpoint, info.model), cache_counts)


def _note_hardware(ctx: Context, deployment: Deployment, server: ServerDetails) -> None:
    observed = ctx.adapters.platform(deployment.platform).observe(deployment)
    server.image, server.arguments = observed.image, redact(shlex.join(observed.arguments)) or None
    if observed.hardware:
        woken = deployment.max if deployment.SCALES_TO_ZERO else None  # load may wake all of them
        instances = max(1, observed.instances, woken or 0)
        server.hardware = observed.hardware + (f" x {instances}" if instances > 1 else "")
        if hourly_usd := price_of(deployment, observed.hardware).hourly_usd:
            server.hourly_usd = hourly_usd * instances
