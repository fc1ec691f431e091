"""Keeps a deployment's deadline and overrides on its resource, and recovers them from there."""

import json
import logging
import math
import shlex
import time
from collections.abc import Mapping
from typing import Any

from infra.core.errors import UsageError
from infra.core.redaction import redact
from infra.core.request import SHELL, SYSTEM, TERMINAL_PREFIX, Place
from infra.platforms.annotations import MOST_BYTES, Annotations
from infra.platforms.base import Annotator
from infra.platforms.deployment import Deployment, Observed
from infra.store.base import Timer, Transaction
from jobs.deployments.inventory import as_configured, with_overrides
from jobs.deployments.state import WATCH, AutoStop, DeploymentState, is_off, load_state
from jobs.deployments.views.settings import settings_text
from jobs.runtime.audit import AuditEntry
from jobs.runtime.context import Context

log = logging.getLogger(__name__)

_OVERRIDE_BYTES = MOST_BYTES - 300  # the rest is for the other fields


def annotations_for(reader: Transaction, deployment: Deployment) -> Annotations:
    """What its resource should say while it runs."""
    state, watch = load_state(reader, deployment.name), reader.get(AutoStop, deployment.name)
    stop_at = watch.deadline(deployment) if watch else None
    in_slack = watch and watch.place.is_chat and not watch.place.channel.startswith(TERMINAL_PREFIX)
    return Annotations(
        stop_at=math.ceil(stop_at) if stop_at else None,
        ttl=deployment.ttl,
        overrides=writable(state.overrides),
        channel=watch.place.channel if watch and in_slack else None,
        users=watch.users if watch else (),
        updated_at=state.updated_at,
    )


def writable(overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Those that hold no secret, and of them as many as fit, shortest first."""
    kept: dict[str, Any] = {}
    for key, value in sorted(overrides.items(), key=lambda pair: len(json.dumps(pair))):
        text = shlex.join(value) if isinstance(value, list) else str(value)
        if redact(text) == text and len(json.dumps(kept | {key: value})) <= _OVERRIDE_BYTES:
            kept[key] = value
    return {key: value for key, value in overrides.items() if key in kept}


def write_annotations(ctx: Context, deployment: Deployment, observed: Observed, wanted: Annotations) -> None:
    """Unless the resource says so already. Raises GemmaError."""
    platform = ctx.adapters.platform(deployment.platform)
    if isinstance(platform, Annotator) and observed.state != "absent" and observed.annotations != wanted:
        platform.annotate(deployment, wanted)


def sync_annotations(ctx: Context, deployment: Deployment, observed: Observed) -> None:
    """Raises GemmaError."""
    wanted, found = annotations_for(ctx.store, deployment), observed.annotations
    if is_off(observed):
        # A deadline that has passed says why it is off. One to come would cut short the next run.
        passed = found.stop_at if found and found.stop_at and found.stop_at <= time.time() else None
        wanted = wanted.model_copy(update={"stop_at": passed})
    write_annotations(ctx, deployment, observed, wanted)


def restore(ctx: Context, name: str, observed: Observed) -> bool:
    """Takes over what the resource says, if Redis has lost it or never had it. True if so."""
    if (found := observed.annotations) is None:
        return False

    def adopt(transaction: Transaction) -> bool:
        state = load_state(transaction, name)
        configured = as_configured(ctx, state)
        if configured is None or (state.applied and found.updated_at <= state.updated_at):
            return False
        state.overrides, state.updated_at = _usable(configured, found), found.updated_at
        deployment = with_overrides(configured, state.overrides)
        remember(transaction, state, deployment, observed)
        if not is_off(observed):
            start_watching(transaction, deployment, observed)
        detail = settings_text(state.overrides)
        entry_id = f"{name}-{found.updated_at}-recovered"
        transaction.put(
            AuditEntry(id=entry_id, actor=SYSTEM, action="recovered", subject=name, detail=detail)
        )
        return True

    return ctx.store.transact(adopt)


def remember(
    transaction: Transaction, state: DeploymentState, deployment: Deployment, observed: Observed
) -> None:
    """For a server that no operation in this Redis deployed."""
    state.ledger.recovered |= state.applied is None
    state.applied = deployment
    if observed.state not in ("starting", "failed"):
        state.good = deployment
    state.ledger.update(time.time(), deployment, observed)
    transaction.put(state)


def start_watching(transaction: Transaction, deployment: Deployment, observed: Observed) -> None:
    """The resource's deadline holds, unless the server was started again after it."""
    found, now = observed.annotations or Annotations(), time.time()
    place = Place(channel=found.channel) if found.channel else SHELL
    watch = AutoStop(id=deployment.name, place=place, users=found.users, since=now, active_at=now)
    if (
        found.stop_at
        and deployment.ttl
        and not (observed.since and observed.since.timestamp() > found.stop_at)
    ):
        watch.since = found.stop_at - deployment.ttl
    transaction.put(watch)
    transaction.set_timer(Timer(WATCH, deployment.name), now)


def _usable(configured: Deployment, found: Annotations) -> dict[str, Any]:
    """Whoever may tag a resource can edit these, so they never move a deployment or set its price."""
    overrides = {key: value for key, value in found.overrides.items() if key not in ("name", "hourly_usd")}
    # A deadline that was approved under another file still holds.
    needs_ttl = found.stop_at and found.ttl and not configured.ttl
    ttl = {"ttl": found.ttl} if needs_ttl else {key: overrides[key] for key in overrides if key == "ttl"}
    for candidate in (overrides | ttl, ttl):
        try:
            if with_overrides(configured, candidate).location == configured.location:
                return candidate
        except UsageError as error:
            log.warning("the overrides written on %s do not suit its table: %s", configured.name, error)
    return {}
