"""Carries an approved operation forward, one step call at a time: load, work, then save under the lease."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress

from infra.core.errors import GemmaError, NewerFormat, Unavailable
from infra.core.records import MINUTE, short_id
from infra.core.redaction import redact
from infra.core.request import SYSTEM
from infra.core.times import format_duration
from infra.platforms.annotations import Annotations
from infra.platforms.base import Done, Failed, StepCall, Wait
from infra.platforms.deployment import Observed
from infra.store.base import Timer, Transaction
from jobs.deployments.annotations import annotations_for, write_annotations
from jobs.operations import transitions
from jobs.operations.planning import check_price, draft_for
from jobs.operations.record import ADVANCE, STOP_VERBS, Draft, Operation, OperationState, load, publish
from jobs.operations.verify import Verified, verify
from jobs.operations.views.operations import stage_label
from jobs.runtime.command import Command, IdArgs, Result
from jobs.runtime.context import Context
from jobs.runtime.lease import Lease, LeaseLost

log = logging.getLogger(__name__)

_RETRY_SECONDS = 5
_REPLAN_SECONDS = 5 * MINUTE
_LEAST_STAGE_SECONDS = 15 * MINUTE
_PATIENCE = 3  # a stage may take this many times the whole plan's expected wait
_DEADLINE_MOVED = "deadline moved"  # in an operation's memo
_JOB_SECONDS = 5  # after this, other jobs get the worker


class Driver:
    """Every write raises LeaseLost if another process has taken over meanwhile."""

    def __init__(self, ctx: Context, operation_id: str, lease: Lease) -> None:
        self._ctx, self._id, self._lease = ctx, operation_id, lease

    def advance(self) -> Operation:
        """The operation afterwards; its `due` says when to call again."""
        operation = self._lease.transact(lambda transaction: load(transaction, self._id))
        if not operation.active:
            return operation
        if operation.canceller:
            return self._end(operation, "cancelled")
        match self._attempt(operation):
            case Draft() as draft:
                return self._write(
                    lambda transaction, stored: _begin_or_ask_again(transaction, stored, draft)
                )
            case Verified() as verified:
                return self._write(lambda transaction, stored: _succeed(transaction, stored, verified))
            case Failed(cause, fix):
                return self._end(operation, "failed", cause, fix, refused=True)
            case Wait(note=note) if time.time() > operation.stage_began_at + _deadline(operation):
                waited = format_duration(time.time() - operation.stage_began_at)
                return self._end(
                    operation, "failed", f"Gave up after {waited}: {stage_label(operation)}.", note
                )
            case progress:
                return self._write(lambda transaction, stored: _progress(transaction, stored, progress))

    def _attempt(self, operation: Operation) -> Draft | Verified | Done | Wait | Failed:
        try:
            return self._work(operation)
        except Unavailable as error:
            return Wait(_RETRY_SECONDS, f"{error.cause} Trying again.")
        except NewerFormat:
            raise
        except GemmaError as error:
            return Failed(error.cause, error.fix)
        except Exception:
            # Repeating it would hold the deployment for good, and prevent a stop.
            log.exception("operation crashed; reference %s", operation.id)
            return Failed("I hit a bug.", f"The bot's own log has the details under {operation.id}.")

    def _work(self, operation: Operation) -> Draft | Verified | Done | Wait | Failed:
        plan, ctx = operation.plan, self._ctx
        if operation.state == "approved":
            draft = draft_for(ctx, operation.change)
            draft.interrupts = operation.draft.interrupts
            check_price(ctx, draft)
            return draft
        if operation.state == "verifying":
            return verify(ctx, operation)
        step = plan.steps[len(operation.step_seconds)]
        annotations = _annotations(ctx, operation)
        has_a_timer = plan.target.STOPS_ITSELF and not operation.draft.absent
        if plan.serves and has_a_timer and _DEADLINE_MOVED not in operation.memo:
            return _move_deadline(ctx, operation, annotations)
        return ctx.adapters.platform(plan.target.platform).advance(
            StepCall(operation.id, plan, step.name, operation.memo, annotations)
        )

    def _end(
        self,
        operation: Operation,
        state: OperationState,
        cause: str = "",
        fix: str = "",
        *,
        refused: bool = False,
    ) -> Operation:
        found = self._observe(operation)

        def end(transaction: Transaction, stored: Operation) -> Operation:
            stored.found = found
            stored.launched_nothing = _launched_nothing(stored, refused)
            by = stored.canceller if state == "cancelled" else None
            return transitions.end(transaction, stored, state, cause, fix, by=by or SYSTEM)

        return self._write(end)

    def _observe(self, operation: Operation) -> Observed | None:
        target = operation.plan.target
        try:
            return (
                self._ctx.adapters.platform(target.platform).observe(target) if operation.began_at else None
            )
        except Exception as error:  # whatever ended the operation may well fail this too
            log.info("%s could not be observed: %s", target.name, error)
            return None

    def _write(self, change: Callable[[Transaction, Operation], Operation]) -> Operation:
        return self._lease.transact(lambda transaction: change(transaction, load(transaction, self._id)))


def _annotations(ctx: Context, operation: Operation) -> Annotations:
    """The same at every call, because a repeated request must be identical."""
    target = operation.plan.target
    wanted = annotations_for(ctx.store, target)
    if operation.change.verb in STOP_VERBS:
        return wanted.model_copy(update={"stop_at": None})
    if wanted.stop_at and target.STOPS_ITSELF:  # a short ttl must not cut the change itself short
        overdue_at = int((operation.began_at or 0) + _deadline(operation))
        return wanted.model_copy(update={"stop_at": max(wanted.stop_at, overdue_at)})
    return wanted


def _move_deadline(ctx: Context, operation: Operation, annotations: Annotations) -> Wait:
    """Before the server starts, so that its own timer neither obeys an old deadline nor lacks one."""
    target = operation.plan.target
    try:
        write_annotations(ctx, target, ctx.adapters.platform(target.platform).observe(target), annotations)
    except Unavailable:
        raise
    except GemmaError as error:  # it is tried again at the end, and the outcome says so if that fails
        log.warning("the deadline of %s was not written: %s", target.name, error)
    return Wait(0, save={_DEADLINE_MOVED: "yes"})


def _launched_nothing(operation: Operation, refused: bool) -> bool:
    """A step that was interrupted, rather than refused, may have had its effect."""
    if operation.change.verb != "deploy" or operation.state != "running" or not operation.draft.absent:
        return False
    taken = operation.plan.steps[: len(operation.step_seconds) + (0 if refused else 1)]
    is_absent = operation.found is not None and operation.found.state == "absent"
    return is_absent and all(step.prepares for step in taken)


def _deadline(operation: Operation) -> float:
    if operation.state == "approved":
        return _REPLAN_SECONDS
    return max(_LEAST_STAGE_SECONDS, _PATIENCE * operation.plan.wait_seconds)


def _begin_or_ask_again(transaction: Transaction, operation: Operation, draft: Draft) -> Operation:
    if draft.changes_nothing:
        return transitions.end(transaction, operation, "expired", "Things are already as it asked.")
    if operation.automatic or draft.does_the_same_as(operation.draft):
        operation.draft = draft
        return _progress(transaction, transitions.begin(transaction, operation), Wait(0))
    # Under a new id, so that a late click on the old plan cannot approve one that nobody has read.
    successor = Operation(
        id=short_id(operation.id),
        draft=draft,
        proposed_at=time.time(),
        **operation.model_dump(include={"change", "origin", "proposer", "place", "policy"}),
    )
    operation.successor = successor.id
    cause, fix = "Things have changed since it was made.", f"Review the new plan, {successor.id}."
    ended = transitions.end(transaction, operation, "expired", cause, fix)
    transitions.save_proposal(transaction, successor)
    return ended


def _progress(transaction: Transaction, operation: Operation, outcome: Done | Wait) -> Operation:
    now, before = time.time(), (operation.state, len(operation.step_seconds), operation.note)
    operation.memo |= outcome.save
    if isinstance(outcome, Done):
        operation.step_seconds.append(now - operation.stage_began_at)
        operation.stage_began_at, operation.note, operation.due = now, "", now
    else:
        operation.note, operation.due = redact(outcome.note), now + outcome.seconds
    if operation.state == "running" and len(operation.step_seconds) == len(operation.plan.steps):
        operation.state = "verifying"
    if operation.canceller:
        operation.due = now
    transaction.set_timer(Timer(ADVANCE, operation.id), operation.due)
    if before != (operation.state, len(operation.step_seconds), operation.note):
        return publish(transaction, operation)
    transaction.put(operation)
    return operation


def _succeed(transaction: Transaction, operation: Operation, verified: Verified) -> Operation:
    operation.found, operation.answer_seconds = verified.found, verified.answer_seconds
    return transitions.end(transaction, operation, "succeeded")


def advance(ctx: Context, args: IdArgs) -> Result:
    """Makes the step calls that are due. If this job is lost, the operation's timer sends another."""
    if ctx.store.transact(lambda transaction: _is_active(transaction, args.id)):
        with suppress(LeaseLost), Lease(ctx.store, args.id) as lease:
            driver, stop_at = Driver(ctx, args.id, lease), time.time() + _JOB_SECONDS
            while (operation := driver.advance()).active and operation.due <= time.time() < stop_at:
                pass
    return Result()


def _is_active(transaction: Transaction, operation_id: str) -> bool:
    timer, stored = Timer(ADVANCE, operation_id), transaction.get(Operation, operation_id)
    operation = stored and transitions.expire_if_due(transaction, stored)
    if operation and operation.state == "proposed":
        transaction.set_timer(timer, operation.expires_at)
    elif not (operation and operation.active):
        transaction.clear_timer(timer)
    return bool(operation and operation.active)


ADVANCE_WHEN_DUE = Command(ADVANCE, advance, IdArgs, "ops", role="system", timeout=10 * MINUTE, urgent=True)
