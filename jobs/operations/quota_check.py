"""Which quotas a deployment would exceed, and a plan's warning of that."""

import logging
import threading
from dataclasses import dataclass

from infra.capacity.base import UNLIMITED, Quota, QuotaLimit
from infra.catalog.hardware import Hardware, hardware_named
from infra.platforms.base import Plan
from infra.platforms.deployment import Deployment, Observed
from jobs.deployments.views.settings import command_text
from jobs.runtime.context import Context


@dataclass(frozen=True)
class Shortfall:
    quota: Quota
    allowance: QuotaLimit
    needed: int  # the limit that would do


def instances_of(deployment: Deployment) -> int:
    return deployment.max or deployment.min or 1


def shortfalls(
    ctx: Context, target: Deployment, hardware: Hardware, instances: int, observed: Observed
) -> list[Shortfall]:
    """What the deployment holds now is not counted twice."""
    place = (target.cloud_region, target.project)
    wanted = target.quota_demands(hardware, *place, spot=target.spot)
    held = {}
    if observed.hardware and observed.instances:
        held = target.quota_demands(
            hardware_named(target.platform, observed.hardware), *place, spot=observed.spot
        )
    found = []
    for quota, allowance in zip(wanted, ctx.adapters.quotas(target.platform).read(list(wanted)), strict=True):
        others = max(0, (allowance.used or 0) - held.get(quota, 0) * observed.instances)
        needed = others + wanted[quota] * instances
        if allowance.limit != UNLIMITED and needed > (allowance.limit or 0):
            found.append(Shortfall(quota, allowance, needed))
    return found


log = logging.getLogger(__name__)

PATIENCE_SECONDS = 3


def quota_warnings(ctx: Context, plan: Plan, observed: Observed) -> list[str]:
    if not plan.target.QUOTAS or not plan.steps:
        return []
    found: list[str] = []

    def check() -> None:
        try:
            found.extend(_warnings(ctx, plan, observed))
        except Exception as error:
            log.info("the quotas of %s were not checked: %s", plan.target.name, error)

    thread = threading.Thread(target=check, daemon=True)
    thread.start()
    thread.join(PATIENCE_SECONDS)
    return list(found)


def _warnings(ctx: Context, plan: Plan, observed: Observed) -> list[str]:
    target = plan.target
    hardware = hardware_named(target.platform, target.instance_type or target.gpu or observed.hardware or "")
    instances = instances_of(target)
    if any(step.name == target.BLUE_GREEN_STEP for step in plan.steps) and observed.hardware == hardware.name:
        instances += observed.instances  # an update runs the old beside the new
    return [
        shortfall_warning(each, target, hardware, instances)
        for each in shortfalls(ctx, target, hardware, instances, observed)
        if each.allowance.limit is not None  # Cloud Run grants the first GPUs as they are asked for
    ]


def shortfall_warning(short: Shortfall, target: Deployment, hardware: Hardware, instances: int) -> str:
    quota, allowance = short.quota, short.allowance
    options = {
        "instance_type" if target.instance_type else "gpu": hardware.name,
        "instances": instances if instances > 1 else None,
        "spot": target.spot or None,
    }
    in_use = f", with {quota_amount(quota, allowance.used)} in use" if allowance.used else ""
    return (
        f"{instances} × {hardware.name} would exceed the quota for {quota_name(quota)}: it needs a limit of "
        f"{quota_amount(quota, short.needed)}, and has {quota_amount(quota, allowance.limit or 0)}{in_use}. "
        f"`{command_text('quota request', target.name, options)}` asks for more."
    )


def quota_name(quota: Quota) -> str:
    return f"{quota.label} in {quota.project if quota.region == 'global' else quota.region}"


def quota_amount(quota: Quota, amount: int) -> str:
    number = f"{amount / quota.scale:,.2f}".rstrip("0").rstrip(".")
    return f"{number} {quota.unit}{'' if number == '1' or quota.unit == 'GiB' else 's'}"
