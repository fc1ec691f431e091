"""Small logs for the engine's tests: an hour of a busy shop, and things that happen to it."""

import random
from datetime import UTC, datetime

from agents.ranking.engine import analyse
from infra.logsources.files import BytesLog

START = datetime(2026, 3, 9, 13, tzinfo=UTC).timestamp()
ROUTINE = [
    "INFO GET /items/{n} 200 {n}ms",
    "INFO GET /items/{n} 200 {n}ms",
    "INFO order {n} stored",
    "INFO receipt {n} sent",
    "DEBUG pool has {n} idle connections",
]
CHRONIC = "ERROR coupon {n} is not valid"
CAUSE = "INFO vault lease renewed, credentials replaced for role shop-rw"
FLOOD = "ERROR password authentication failed for request {n}"


def stream(template, start=0, end=3600, every=2.0):
    """(seconds into the hour, message) pairs at random moments; the first is at `start`."""
    rng, at = random.Random(f"{template}{start}"), start
    while at < end:
        yield (
            at,
            (rng.choice(template) if isinstance(template, list) else template).format(n=rng.randrange(999)),
        )
        at += rng.expovariate(1 / every)


def shop(*happenings, until=3600):
    """The routine and its chronic error, with other (seconds, message) pairs among them."""
    pairs = [*stream(ROUTINE, end=until), *stream(CHRONIC, end=until, every=40), *happenings]
    return [(round(START + at, 3), text) for at, text in sorted(pairs, key=lambda pair: pair[0])]


def outage():
    return shop((2400, CAUSE), *stream(FLOOD, start=2403, every=5))


def iso(at):
    return datetime.fromtimestamp(at, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def as_text(pairs):
    return "".join(f"{iso(at)} {text}\n" for at, text in pairs)


def triage(log, **options):
    log = as_text(log) if isinstance(log, list) else log
    return analyse([BytesLog("shop.log", log.encode() if isinstance(log, str) else log)], **options)
