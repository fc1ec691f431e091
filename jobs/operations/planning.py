"""From a change to what it would do. Reads the platform, and changes nothing there."""

import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from infra.catalog.offers import Quote
from infra.catalog.serving import serving_for
from infra.core.errors import Refused, UsageError
from infra.core.times import format_duration
from infra.platforms.base import AccessChecker, Plan, Platform, Reviewer, Verb
from infra.platforms.deployment import Deployment, Observed
from jobs.deployments.annotations import restore, writable
from jobs.deployments.failover import model_deployments
from jobs.deployments.inventory import as_configured, find_deployment, with_overrides
from jobs.deployments.state import (
    HARDWARE_KEYS,
    AutoStop,
    DeploymentState,
    hardware_of,
    is_off,
    load_state,
    on_saved_hardware,
    release,
)
from jobs.deployments.views.settings import settings_text
from jobs.operations.quota_check import quota_warnings
from jobs.operations.record import STOP_VERBS, ChangeRequest, Draft
from jobs.runtime.approval import Policy
from jobs.runtime.context import Context


def draft_for(ctx: Context, change: ChangeRequest, *, check_quotas: bool = False) -> Draft:
    """Raises Refused for what the platform cannot do. Check quotas only for a plan that a person reads."""
    current = find_deployment(ctx, change.deployment)
    state = load_state(ctx.store, current.name)
    if change.verb in STOP_VERBS:
        platform = ctx.adapters.platform(current.platform)
        observed = platform.observe(current)
        if restore(ctx, current.name, observed):
            return draft_for(ctx, change)
        draft = _ending(platform.plan(change.verb, current, observed), state)
    else:
        if change.verb == "deploy" and _can_move(ctx, state):
            state.forget_server()  # in this copy; the stored one forgets when the deploy begins
        configured = _configured(ctx, state)
        platform = ctx.adapters.platform(configured.platform)
        overrides = _overrides(change, state, configured)
        asked = with_overrides(configured, overrides)
        if change.verb == "scale" and state.applied:
            asked = _as_deployed(asked, state.applied, change)
        observed = platform.observe(asked)
        if restore(ctx, current.name, observed):
            return draft_for(ctx, change, check_quotas=check_quotas)
        plan = _plan(platform, change.verb, change.reset, state, asked, observed)
        if plan.serves and plan.steps and isinstance(platform, AccessChecker):
            platform.check_access(plan.target)
        plan, warnings = platform.review(plan) if isinstance(platform, Reviewer) else (plan, [])
        draft = _verified(_serving(plan, state, asked, overrides), state)
        draft.scales_down = _scales_down(platform, state.applied or current, plan, observed)
        draft.warnings += warnings + _limit_warnings(ctx, plan.target, observed) + _override_warnings(draft)
        draft.changes += _limit_changes(ctx, change, plan, observed)
        over_quota = quota_warnings(ctx, plan, observed) if check_quotas else []
        draft.warnings += over_quota
        draft.likely_to_fail = bool(over_quota)
        if plan.target.HARDWARE:
            with suppress(Refused, UsageError):  # `start` keeps a server that the file may no longer suit
                serving = serving_for(plan.target, current=observed.hardware)
                draft.disk_usd = Quote(serving.hardware, None, serving.disk_gib, sleeps=False).storage_usd
                draft.likely_to_fail |= bool(plan.steps) and not serving.fits
    draft.absent, draft.was_off = observed.state == "absent", is_off(observed)
    draft.warnings += _triage_warnings(ctx, change, observed)
    return draft


def check_price(ctx: Context, draft: Draft, policy: Policy | None = None) -> None:
    plan, name = draft.plan, draft.plan.target.name
    if plan.verb in STOP_VERBS or draft.scales_down:
        return
    cap = ctx.settings.access.max_hourly_usd
    if policy and policy.max_hourly_usd is not None:
        cap = min(cap, policy.max_hourly_usd)
    if plan.hourly_usd is None:
        raise Refused(
            f"The price of {name} is unknown, so it cannot be held to max_hourly_usd (${cap:.2f}).",
            plan.price_note,
        )
    if plan.hourly_usd > cap:
        raise Refused(
            f"{name} would cost up to ${plan.hourly_usd:.2f} an hour, above max_hourly_usd (${cap:.2f}).",
            "Choose cheaper hardware or fewer instances, or raise max_hourly_usd under [access] in "
            "gemma-sre.toml.",
        )


def _scales_down(platform: Platform, current: Deployment, plan: Plan, observed: Observed) -> bool:
    """Whether it leaves less billing than there is now. The cap must not stand in the way of that."""
    if is_off(observed) or plan.verb in ("start", "restart"):
        return False
    if (plan.target.min or 0) > max(observed.instances, current.min or 0):
        return False  # a lower maximum does not pay for more instances that always run
    after = plan.hourly_usd
    try:
        if after is None and set(hardware_of(plan.target).values()) <= {observed.hardware}:
            # The same hardware, at an unknown price: a dollar each counts its instances.
            flat = {"hourly_usd": {each.name: 1.0 for each in current.HARDWARE}}
            current = current.model_copy(update=flat)
            after = platform.plan(plan.verb, plan.target.model_copy(update=flat), observed).hourly_usd
        before = platform.plan("start", current, observed).hourly_usd  # `start` keeps what is deployed
    except Refused:
        return False
    if after is None or before is None:
        return False
    lowers_min = plan.target.min is not None and plan.target.min < observed.instances
    return after < before or (after == before and lowers_min)


def _can_move(ctx: Context, state: DeploymentState) -> bool:
    """Whether the file puts it somewhere new, and nothing of it is left in the old place."""
    old = state.applied
    if old is None or state.id not in ctx.settings.deployments or as_configured(ctx, state):
        return False
    platform = ctx.adapters.platform(old.platform)
    observed = platform.observe(old)
    return observed.state == "absent" and not platform.plan("destroy", old, observed).steps


def _as_deployed(asked: Deployment, applied: Deployment, change: ChangeRequest) -> Deployment:
    """The file's edits to the server wait for a deploy."""
    resized = any(key in change.overrides for key in HARDWARE_KEYS)
    free = {"tunnel", *(HARDWARE_KEYS if resized else ())}
    return with_overrides(asked, {key: value for key, value in release(applied).items() if key not in free})


def _verified(draft: Draft, state: DeploymentState) -> Draft:
    """A server that is as asked, but has never answered, is not deployed yet."""
    if draft.plan.verb == "deploy" and not draft.plan.steps and state.applied != state.good:
        draft.plan.serves = True
        draft.changes.append("Wait for a real completion, which the last change never got.")
    return draft


def _configured(ctx: Context, state: DeploymentState) -> Deployment:
    if configured := as_configured(ctx, state):
        return configured
    raise Refused(
        f"gemma-sre.toml no longer describes {state.id} where it was deployed, so it can only be ended.",
        f"Put it back as it was, or run `destroy {state.id}` first.",
    )


def _overrides(change: ChangeRequest, state: DeploymentState, configured: Deployment) -> dict[str, Any]:
    if change.verb == "rollback" and (earlier := state.rollback_target):
        plain = release(configured.model_copy(update={} if hardware_of(configured) else state.hardware))
        untouched = {key: value for key, value in state.overrides.items() if key not in plain}
        return untouched | {key: value for key, value in release(earlier).items() if value != plain[key]}
    return ({} if change.reset else state.overrides) | change.overrides


def _plan(
    platform: Platform,
    verb: Verb,
    reset: bool,
    state: DeploymentState,
    asked: Deployment,
    observed: Observed,
) -> Plan:
    hardware = state.hardware
    if reset and not hardware:  # or the platform would keep what an override chose
        hardware = hardware_of(platform.plan("deploy", asked, Observed(state="absent")).target)
    plan = on_saved_hardware(hardware, asked, lambda each: platform.plan(verb, each, observed))
    if verb == "rollback" and not state.rollback_target:
        # A platform that keeps no revisions of its own would merely deploy the present settings.
        deploy = on_saved_hardware(hardware, asked, lambda each: platform.plan("deploy", each, observed))
        if plan.changes == deploy.changes:
            raise Refused(
                f"{asked.name} has no earlier version to go back to.",
                f"Change its settings, and run `deploy {asked.name}`.",
            )
    return plan


def _ending(plan: Plan, state: DeploymentState) -> Draft:
    forgets = plan.verb == "destroy" and state.applied and not plan.steps
    changes = ["Forget it: nothing of it is left on the platform."] if forgets else []
    return Draft(plan=plan, overrides=state.overrides, hardware=state.hardware, changes=changes, warnings=[])


def _serving(plan: Plan, state: DeploymentState, asked: Deployment, overrides: Mapping[str, Any]) -> Draft:
    target = plan.target.document()
    # As the platform resolved them, so that a relative path means the same to every worker.
    resolved = {key: target[key] for key in overrides} if plan.verb == "deploy" else dict(overrides)
    changes = []
    if added := {
        key: value for key, value in resolved.items() if (key, value) not in state.overrides.items()
    }:
        changes.append(f"Keep {settings_text(added)} over the file's values, until `deploy --reset`.")
    if dropped := {key: value for key, value in state.overrides.items() if key not in resolved}:
        changes.append(f"Drop the override of {settings_text(dropped)}.")
    chose = plan.verb == "deploy" and not hardware_of(asked)
    hardware = hardware_of(plan.target) if chose else state.hardware
    return Draft(plan=plan, overrides=resolved, hardware=hardware, changes=changes, warnings=[])


def _limit_changes(ctx: Context, change: ChangeRequest, plan: Plan, observed: Observed) -> list[str]:
    target, watched = plan.target, ctx.store.get(AutoStop, plan.target.name)
    changes = []
    if target.ttl and (not watched or restarts_ttl(change, plan, watched)):
        changes.append(f"Stop it {format_duration(target.ttl)} later, after a warning.")
    elif observed.annotations and observed.annotations.ttl != target.ttl and not is_off(observed):
        changes.append("Move its deadline, to suit its `ttl`." if target.ttl else "Remove its deadline.")
    if target.idle_stop and not watched:
        changes.append(
            f"Stop it once it has been idle for {format_duration(target.idle_stop)}, after a warning."
        )
    return changes


def _limit_warnings(ctx: Context, target: Deployment, observed: Observed) -> list[str]:
    """A request from Slack shows that a `serve` is running. A shell or a terminal chat cannot tell."""
    stops_itself = observed.has_shutdown_timer or (target.STOPS_ITSELF and observed.state == "absent")
    limits = ["`ttl`"] * bool(target.ttl and not stops_itself) + ["`idle_stop`"] * bool(target.idle_stop)
    if not limits or ctx.request.actor.is_slack_user:
        return []
    return [f"Nothing enforces its {' or '.join(limits)} unless `gemma-sre serve` is running at the time."]


def _override_warnings(draft: Draft) -> list[str]:
    return [
        f"`{key}` is too long for a tag, or holds a secret, so only Redis keeps it. Put it in the file."
        for key in sorted(draft.overrides.keys() - writable(draft.overrides).keys())
    ]


def restarts_ttl(change: ChangeRequest, plan: Plan, watch: AutoStop) -> bool:
    ttl = plan.target.ttl
    if ttl and plan.target.STOPS_ITSELF and watch.since + ttl <= time.time():
        return True  # given a past deadline, its timer powers it off unwarned, or after a reboot never does
    return "ttl" in change.overrides or (change.verb in ("deploy", "start") and bool(plan.steps))


def _triage_warnings(ctx: Context, change: ChangeRequest, observed: Observed) -> list[str]:
    models = [each.name for each in model_deployments(ctx)]
    if change.verb not in (*STOP_VERBS, "restart") or is_off(observed) or change.deployment not in models:
        return []
    others = [name for name in models if name != change.deployment]
    without = f"it will ask {', '.join(others)}" if others else "it will show evidence, but no diagnosis"
    return [f"Triage uses this model. Without it, {without}."]
