"""The sample incident that the terminal chat opens with: invented logs, for the real engine to read.

The alert is on the storefront, which calls checkout, which calls orders. The fault is in orders.
"""

import random
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

from infra.core.records import HOUR, MINUTE
from infra.core.times import utc_datetime
from infra.settings.base import ServiceSettings, Settings

SERVICE = "sample-storefront"
_LINES = 6_000  # of each service
_FAILING_SHARE = 0.25


class _SampleService(NamedTuple):
    name: str
    owner: str
    routine: dict[str, float]  # each line, with how often it comes
    error: str
    delay: float  # seconds from the cause to its first error
    cause: str = ""


# Each depends on the next.
_SERVICES = (
    _SampleService(
        SERVICE,
        "web team",
        {"INFO  GET /products/{n} 200 {ms}ms": 70, "INFO  POST /checkout 201 {ms}ms": 30},
        "ERROR POST /checkout 502 {ms}ms: upstream sample-checkout answered 500",
        3.3,
    ),
    _SampleService(
        "sample-checkout",
        "payments team",
        {
            "INFO  cart: priced cart {n} in {ms}ms": 68,
            "INFO  checkout: placed order {n} in {ms}ms": 30,
            "WARN  cache: miss for price list {n}": 1.5,
            "ERROR mail: receipt for order {n} bounced: no such mailbox": 0.5,
        },
        "ERROR checkout: order {n} was not placed: sample-orders:8080 answered 503",
        3.2,
    ),
    _SampleService(
        "sample-orders",
        "orders team",
        {"INFO  http: GET /orders/{n} 200 {ms}ms": 60, "INFO  db: committed order {n} in {ms}ms": 40},
        "ERROR db: timed out after 5000ms waiting for a connection from the pool",
        3,
        "INFO  config: reloaded from revision 42: db.pool_size changed from 50 to 2",
    ),
)


def with_sample(settings: Settings) -> Settings:
    folder, now, services = settings.env.gemma_sre_home, time.time(), {}
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    for index, service in enumerate(_SERVICES):
        path = folder / f"{service.name}.log"
        path.write_text("".join(_log(service, now)))
        callees = tuple(each.name for each in _SERVICES[index + 1 : index + 2])
        services[service.name] = ServiceSettings(
            logs=(f"file:{path}",), depends_on=callees, owner=service.owner
        )
    return settings.model_copy(update={"services": services | settings.services})


def sample_event() -> dict[str, Any]:
    """As Alertmanager would post it."""
    title = f"[FIRING:1] HighErrorRate {SERVICE} (5xx above 5%)"
    attachment = {"color": "danger", "title": title, "fallback": title}
    return {"type": "message", "bot_id": "B0SAMPLE", "attachments": [attachment], "ts": f"{time.time():.6f}"}


def _log(service: _SampleService, end: float) -> Iterator[str]:
    rng = random.Random(service.name)
    cause_at = end - 7 * MINUTE
    onset = cause_at + service.delay
    events = [(onset, service.error), *([(cause_at, service.cause)] if service.cause else [])]
    for index in range(_LINES):
        at = end - (HOUR - MINUTE) * (1 - index / _LINES)
        (routine,) = rng.choices(list(service.routine), list(service.routine.values()))
        events.append((at, service.error if at > onset and rng.random() < _FAILING_SHARE else routine))
    for at, template in sorted(events):
        line = template.format(n=rng.randrange(1000, 9999), ms=rng.randrange(10, 99))
        yield f"{utc_datetime(at).isoformat(timespec='milliseconds').replace('+00:00', 'Z')} {line}\n"
