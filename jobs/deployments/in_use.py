"""Marks a deployment while a diagnosis or an answer needs it, so that a benchmark gets out of the way."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from infra.core.errors import Unavailable
from infra.core.records import HOUR, MINUTE, Record
from infra.store.base import Store, Transaction
from jobs.runtime.context import Context

_LONGEST_USE = 5 * MINUTE  # the mark of a job that died lapses after this
_LINGER_SECONDS = 2  # so that even the briefest use is noticed


class InUse(Record):
    """`id` is the deployment's name."""

    KIND = "in-use"
    KEEP_SECONDS = HOUR

    until: dict[str, float] = {}  # by request


def is_in_use(store: Store, name: str) -> bool:
    mark = store.get(InUse, name)
    return mark is not None and any(end > time.time() for end in mark.until.values())


@contextmanager
def using(ctx: Context, name: str) -> Iterator[None]:
    _mark(ctx, name, _LONGEST_USE)
    try:
        yield
    finally:
        _mark(ctx, name, _LINGER_SECONDS)


def _mark(ctx: Context, name: str, seconds: float) -> None:
    def write(transaction: Transaction) -> None:
        now, before = time.time(), transaction.get(InUse, name) or InUse(id=name)
        others = {request: end for request, end in before.until.items() if end > now}
        transaction.put(InUse(id=name, until=others | {ctx.request.id: now + seconds}))

    with suppress(Unavailable):  # never worth losing an answer
        ctx.store.transact(write)
