"""Finds a model that answers: each deployment in order, behind a breaker."""

import re
import time
from collections.abc import Callable
from typing import TypeVar

from infra.core.errors import GemmaError, ModelCold, ModelDown, ModelError, ModelSlow
from infra.core.records import HOUR, MINUTE, Record
from infra.model.base import Model, Prompt
from infra.platforms.deployment import Deployment
from infra.platforms.registry import BUILT_IN
from infra.store.base import Transaction
from jobs.deployments.in_use import using
from jobs.deployments.inventory import all_deployments, find_deployment, is_orphaned
from jobs.runtime.context import Context

T = TypeVar("T")

MODEL_JOB_TIMEOUT = 20 * MINUTE  # a backstop: each call has the much shorter model.timeout
_FAILURES_TO_OPEN = 2
_OPEN_SECONDS = MINUTE


class NoModel(ModelDown):
    def __init__(self) -> None:
        super().__init__(
            "No model is connected.",
            "Set VLLM_BASE_URL to an OpenAI-compatible server, or run `deploy local` to start one here.",
        )


class CircuitBreaker(Record):
    """A deployment's failures in a row."""

    KIND = "breaker"
    KEEP_SECONDS = HOUR

    failures: int = 0
    last_failure: float = 0
    timed_out: bool = False

    @property
    def open(self) -> bool:
        return self.failures >= _FAILURES_TO_OPEN and time.time() < self.last_failure + _OPEN_SECONDS


def model_deployments(ctx: Context) -> list[Deployment]:
    known, order = all_deployments(ctx), ctx.settings.model.deployments
    names = known if order is None else order
    return [known[name] for name in names if name in known and not is_orphaned(ctx, name)]


def with_model(ctx: Context, work: Callable[[Model], T], *, on: str | None = None) -> T:
    """Raises ModelError, which gives every deployment's reason, if none could do the work."""
    if on is not None:
        return _work_on(ctx, find_deployment(ctx, on), work)
    candidates = [
        (each, ctx.store.get(CircuitBreaker, each.name) or CircuitBreaker(id=each.name))
        for each in model_deployments(ctx) or _running_built_in(ctx)
    ]
    failures: dict[str, GemmaError] = {}
    # One that has just been failing goes last, and is left alone if failing took a whole time-out.
    for deployment, breaker in sorted(candidates, key=lambda pair: pair[1].open):
        if breaker.open and breaker.timed_out:
            failures[deployment.name] = ModelSlow(
                "The model keeps timing out, so it is left alone for a minute."
            )
            continue
        try:
            return _attempt(ctx, deployment, breaker, work)
        except GemmaError as error:
            failures[deployment.name] = error
    raise _summed_up(failures)


def _running_built_in(ctx: Context) -> list[Deployment]:
    """No file describes it, so without Redis only `observe` can find it."""
    order, deployment = ctx.settings.model.deployments, find_deployment(ctx, BUILT_IN)
    if order is not None and BUILT_IN not in order:
        return []
    return [deployment] if ctx.adapters.platform(BUILT_IN).observe(deployment).state == "running" else []


def _attempt(ctx: Context, deployment: Deployment, breaker: CircuitBreaker, work: Callable[[Model], T]) -> T:
    platform = ctx.adapters.platform(deployment.platform)
    if deployment.must_not_wake and platform.observe(deployment).state == "sleeping":
        raise ModelCold(
            f"{deployment.name} is asleep, and waking it would start a billed GPU.",
            f"Wake it with `ask hello --on {deployment.name}`, or set wake_for_triage = true.",
        )
    try:
        result = _work_on(ctx, deployment, work)
    except (ModelDown, ModelCold, ModelSlow) as error:
        timed_out = isinstance(error, ModelSlow)
        ctx.store.transact(lambda transaction: _count_failure(transaction, deployment.name, timed_out))
        raise
    if breaker.failures:
        ctx.store.delete(CircuitBreaker, deployment.name)
    return result


def _work_on(ctx: Context, deployment: Deployment, work: Callable[[Model], T]) -> T:
    try:
        with using(ctx, deployment.name):
            return work(ctx.adapters.model(ctx.adapters.platform(deployment.platform).endpoint(deployment)))
    except ModelError as error:
        ctx.adapters.meter.model_failed(error)
        # In a service's thread, these commands are about that service unless they have a name.
        error.fix = re.sub(r"`(status|logs|start)`", lambda verb: f"`{verb[1]} {deployment.name}`", error.fix)
        error.args = (f"{error.cause} {error.fix}".strip(),)
        raise


def _count_failure(transaction: Transaction, name: str, timed_out: bool) -> None:
    before = transaction.get(CircuitBreaker, name) or CircuitBreaker(id=name)
    transaction.put(
        CircuitBreaker(id=name, failures=before.failures + 1, last_failure=time.time(), timed_out=timed_out)
    )


def _summed_up(failures: dict[str, GemmaError]) -> ModelError:
    if not failures:
        return NoModel()
    first, *others = failures.values()
    if not others:
        return first if isinstance(first, ModelError) else ModelDown(first.cause, first.fix)
    return ModelDown(" ".join(f"{name}: {error.cause}" for name, error in failures.items()), first.fix)


PROBE = Prompt("Reply with one word: ready", max_tokens=8)
