"""Files an approved quota request with its cloud, and keeps its message up to date."""

import logging
import time
from contextlib import suppress
from functools import partial

from infra.core.errors import GemmaError, Refused, Unavailable
from infra.core.records import DAY, MINUTE, short_id
from infra.core.redaction import redact
from infra.core.request import SYSTEM
from infra.store.base import Timer, Transaction
from jobs.capacity.quota_record import FILE_QUOTA_REQUEST, QuotaRequest
from jobs.capacity.views.quota import request_card
from jobs.runtime.command import Command, IdArgs, Result
from jobs.runtime.context import Context
from jobs.runtime.lease import Lease, LeaseLost

log = logging.getLogger(__name__)

RETRY_SECONDS = 5

_GIVE_UP_SECONDS = 15 * MINUTE


def file_when_due(ctx: Context, args: IdArgs) -> Result:
    """Its timer stays until the request has ended and its message says so."""
    with suppress(LeaseLost), Lease(ctx.store, args.id) as lease:
        if (before := ctx.store.get(QuotaRequest, args.id)) is None:
            ctx.store.clear_timer(Timer(FILE_QUOTA_REQUEST, args.id))
            return Result()
        request = lease.transact(partial(_save, before, _advance(ctx, before.model_copy(deep=True))))
        lease.transact(partial(_reschedule, request, show_request(ctx, request)))
    return Result()


def show_request(ctx: Context, request: QuotaRequest) -> bool:
    """False if the chat failed, so that it is worth another try."""
    try:
        if request.place.is_chat:
            ctx.ui.show(request_card(request, buttons=True), request.id, request.place)
    except (Unavailable, Refused) as error:
        log.warning("quota request %s was not shown: %s", request.id, error)
        return False
    return True


def _advance(ctx: Context, request: QuotaRequest) -> QuotaRequest:
    if request.state == "proposed" and time.time() >= request.expires_at:
        request.state = "expired"
        request.cause, request.fix = "Nobody approved it in time.", "Ask for it again."
    elif request.state == "approved":
        try:
            _file(ctx, request)
            request.state = "succeeded"
        except GemmaError as error:
            if (
                not isinstance(error, Unavailable)
                or time.time() > (request.decided_at or 0) + _GIVE_UP_SECONDS
            ):
                request.state, request.cause, request.fix = "failed", redact(error.cause), redact(error.fix)
        except Exception:  # or its timer would repeat it for good
            log.exception("quota request crashed; reference %s", request.id)
            request.state, request.cause = "failed", f"I hit a bug; my log has it under {request.id}."
    return request


def _file(ctx: Context, request: QuotaRequest) -> None:
    quotas = ctx.adapters.quotas(request.platform)
    for increase in (each.increase for each in request.increases):
        if (quota_id := increase.quota.id) not in request.filed:
            key = short_id(request.id, quota_id)
            request.filed[quota_id] = quotas.request(increase, key, request.decided_at or 0)


def _save(before: QuotaRequest, after: QuotaRequest, transaction: Transaction) -> QuotaRequest:
    stored = transaction.get(QuotaRequest, before.id) or before
    if stored.state != before.state:  # someone decided meanwhile, but what was filed stays filed
        after = stored.model_copy(update={"filed": after.filed})
    elif after.state != before.state:
        after.ended_at = time.time()
        transaction.put(after.entry(SYSTEM, after.state, after.cause))
    transaction.put(after)
    return after


def _reschedule(request: QuotaRequest, shown: bool, transaction: Transaction) -> None:
    now = time.time()
    if request.state == "approved" or transaction.get(QuotaRequest, request.id) != request:
        transaction.set_timer(request.timer, now + RETRY_SECONDS)
    elif not shown and now < request.proposed_at + DAY:
        transaction.set_timer(request.timer, now + MINUTE)
    elif request.state == "proposed":
        transaction.set_timer(request.timer, request.expires_at)
    else:
        transaction.clear_timer(request.timer)


FILE_WHEN_DUE = Command(FILE_QUOTA_REQUEST, file_when_due, IdArgs, "ops", role="system")
