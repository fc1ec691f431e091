"""A quota request as an operation: its plan, and its steps."""

from infra.capacity.base import Increase
from infra.catalog.serving import serving_for
from infra.core.errors import Refused, UsageError
from infra.core.records import short_id
from infra.platforms.base import Done, Plan, Step
from jobs.capacity.views.quota import increase_label, increase_text
from jobs.deployments.inventory import find_deployment, with_overrides
from jobs.deployments.state import load_state
from jobs.operations.quota_check import instances_of, shortfalls
from jobs.operations.record import ChangeRequest, Draft, Operation
from jobs.runtime.context import Context


def draft_request(ctx: Context, change: ChangeRequest) -> Draft:
    current, asked = find_deployment(ctx, change.deployment), dict(change.overrides)
    if not current.QUOTAS:
        raise Refused(f"I know of no quota on {current.platform}.", "`quota --region R` reads a cloud's.")
    instances, email = asked.pop("instances", None) or instances_of(current), asked.pop("email", None)
    target = with_overrides(current, asked)
    observed = ctx.adapters.platform(target.platform).observe(target)
    kept = next(iter(load_state(ctx.store, target.name).hardware.values()), observed.hardware)
    hardware = serving_for(target, kept).hardware
    short = shortfalls(ctx, target, hardware, instances, observed)
    if short and not email and target.CLOUD == "gcp":
        raise UsageError("Google Cloud wants someone to write to about an increase.", "Add --email ADDRESS.")
    plan = Plan(
        verb=change.verb,
        target=target,
        changes=[increase_text(each, hardware, instances) for each in short],
        steps=[Step(name=each.quota.id, label=increase_label(each)) for each in short],
        serves=False,
        hourly_usd=0,
        wait_seconds=0,
        facts={
            each.quota.id: Increase(quota=each.quota, to=each.needed, email=email).model_dump_json()
            for each in short
        },
    )
    return Draft(plan=plan, overrides=change.overrides, hardware={}, changes=[], warnings=[])


def file_request(ctx: Context, operation: Operation, step: Step) -> Done:
    increase = Increase.model_validate_json(operation.plan.facts[step.name])
    key = short_id(operation.id, step.name)
    reference = ctx.adapters.quotas(increase.quota.platform).request(increase, key, operation.began_at or 0)
    return Done({step.name: reference})
