"""The sample incident that the terminal chat opens with: an invented log, for the real engine to read."""

import random
import time
from collections.abc import Iterator
from typing import Any

from infra.core.records import HOUR, MINUTE
from infra.core.times import utc_datetime
from infra.settings.base import ServiceSettings, Settings

SERVICE = "sample-checkout"
_LINES = 20_000

_ROUTINE = {
    "INFO  http: GET /cart/{n} 200 {ms}ms": 55,
    "INFO  http: POST /checkout 201 {ms}ms": 25,
    "INFO  http: GET /healthz 200 1ms": 10,
    "INFO  payments: authorised order {n} in {ms}ms": 8,
    "WARN  cache: miss for price list {n}": 1.5,
    "ERROR mail: receipt for order {n} bounced: no such mailbox": 0.5,
}
_CAUSE = "INFO  config: reloaded from revision 42: db.pool_size changed from 50 to 2"
_FLOOD = (
    "ERROR db: timed out after 5000ms waiting for a connection from the pool",
    "ERROR http: POST /checkout 503 50{ms}ms",
)


def with_sample(settings: Settings) -> Settings:
    path = settings.env.gemma_sre_home / "sample-checkout.log"
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    path.write_text("".join(_log(time.time())))
    sample = ServiceSettings(logs=(f"file:{path}",))
    return settings.model_copy(update={"services": {SERVICE: sample, **settings.services}})


def sample_event() -> dict[str, Any]:
    """As Alertmanager would post it."""
    title = f"[FIRING:1] HighErrorRate {SERVICE} (5xx above 5%)"
    attachment = {"color": "danger", "title": title, "fallback": title}
    return {"type": "message", "bot_id": "B0SAMPLE", "attachments": [attachment], "ts": f"{time.time():.6f}"}


def _log(end: float) -> Iterator[str]:
    rng = random.Random(0)
    cause_at, reloaded = end - 7 * MINUTE, False
    for index in range(_LINES):
        at = end - (HOUR - MINUTE) * (1 - index / _LINES)
        if at >= cause_at and not reloaded:
            template, reloaded = _CAUSE, True
        elif at >= cause_at + 3 and rng.random() < 0.3:
            template = rng.choice(_FLOOD)
        else:
            (template,) = rng.choices(list(_ROUTINE), list(_ROUTINE.values()))
        line = template.format(n=rng.randrange(1000, 9999), ms=rng.randrange(10, 99))
        yield f"{utc_datetime(at).isoformat(timespec='milliseconds').replace('+00:00', 'Z')} {line}\n"
