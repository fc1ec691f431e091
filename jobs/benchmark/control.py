"""Which runs are under way, and asking one to stop."""

import time

from agents.benchmarks.results import Run
from infra.core.errors import Refused
from infra.core.records import DAY, Record
from infra.store.base import Store, Transaction
from jobs.benchmark.views.report import cancelling_card
from jobs.operations.commands import CancelArgs, id_to_cancel
from jobs.runtime.audit import audit
from jobs.runtime.command import Result
from jobs.runtime.context import Context

_LOCK_SECONDS = 15


class BenchmarkLock(Record):
    """Two runs on one server would measure each other. `id` is the deployment's name."""

    KIND = "benchmark-claim"
    KEEP_SECONDS = DAY
    LISTED = 100

    run: str
    until: float


class Cancellation(Record):
    """`id` is the run's. It is a record of its own, so that only the run ever writes the run."""

    KIND = "benchmark-cancellation"
    KEEP_SECONDS = DAY


def acquire(store: Store, run: Run) -> None:
    """Take or renew it. Raises Refused."""

    def take(transaction: Transaction) -> None:
        now, held = time.time(), transaction.get(BenchmarkLock, run.deployment)
        if held and held.run != run.id and held.until > now:
            raise Refused(
                f"Benchmark {held.run} is already loading {run.deployment}.",
                f"Wait for it, or stop it with `cancel {held.run}`.",
            )
        transaction.put(BenchmarkLock(id=run.deployment, run=run.id, until=now + _LOCK_SECONDS))

    store.transact(take)


def release(store: Store, run: Run) -> None:
    def drop(transaction: Transaction) -> None:
        if (held := transaction.get(BenchmarkLock, run.deployment)) and held.run == run.id:
            transaction.put(held.model_copy(update={"until": 0}))

    store.transact(drop)


def runs_in_progress(store: Store) -> dict[str, str]:
    """Each run's id, by its deployment."""
    return {
        held.id: held.run
        for held in store.recent(BenchmarkLock, BenchmarkLock.LISTED)
        if held.until > time.time()
    }


def cancel_run(ctx: Context, args: CancelArgs) -> Result | None:
    """None if what is to be cancelled is no run."""
    run_id = id_to_cancel(ctx, args.id, runs_in_progress(ctx.store))
    if (run := ctx.store.get(Run, run_id.lower())) is None:
        return None
    if run.state != "running":
        raise Refused(f"Benchmark {run.id} has already ended.")
    ctx.store.put(Cancellation(id=run.id))
    audit(ctx, "cancelled", f"benchmark {run.deployment}", run.id)
    return Result(cancelling_card(run), {"id": run.id, "state": "cancelling"}, private=True)
