"""What each verb would do to what exists. Pure."""

from dataclasses import dataclass, field

from infra.catalog.prices import price_of
from infra.catalog.serving import Serving, serving_for
from infra.core.errors import Refused
from infra.platforms.base import Plan, Step, Verb
from infra.platforms.deployment import Observed
from infra.platforms.sagemaker.config import SagemakerDeployment
from infra.platforms.sagemaker.spec import (
    DEFAULT_ROLE,
    SagemakerModel,
    Variant,
    endpoint_name,
    host_for,
    log_group,
)

MODEL = Step(name="model", label="Register the model")
CONFIGURE = Step(name="configure", label="Write the endpoint's configuration")
DELETE = Step(name="delete", label="Delete the endpoint")
CREATE = Step(name="create", label="Create the endpoint")
UPDATE = Step(name="update", label="Move the endpoint to new instances")
COUNT = Step(name="count", label="Change the number of instances")
TIDY = Step(name="tidy", label="Remove earlier configurations and models")
REMOVE = Step(name="remove", label="Remove its configurations and models")

SECONDS = {CREATE.name: 900, UPDATE.name: 1200, COUNT.name: 900, DELETE.name: 120}
REACH = "No open port. Only callers whom IAM allows sagemaker:InvokeEndpoint on it."
MAY_LACK_CAPACITY = "A deleted endpoint gives up its GPUs, and the region may have none free when it starts."
STOCK_REGIONS = (  # newer regions each have a registry account of their own
    *("us-east-1", "us-east-2", "us-west-1", "us-west-2", "ca-central-1", "sa-east-1"),
    *("eu-central-1", "eu-north-1", "eu-west-1", "eu-west-2", "eu-west-3"),
    *("ap-northeast-1", "ap-northeast-2", "ap-south-1", "ap-southeast-1", "ap-southeast-2"),
)
BROKEN = ("Failed", "OutOfService", "UpdateRollbackFailed", "Deleting")  # only deleting it helps


@dataclass
class _Work:
    steps: list[Step] = field(default_factory=list)
    changes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def plan_for(verb: Verb, deployment: SagemakerDeployment, observed: Observed) -> Plan:
    if verb in ("stop", "destroy"):
        return _end(verb, deployment, observed)
    kept = _kept(observed)
    if verb in ("start", "restart", "scale") and kept is None:
        raise Refused(f"{deployment.name} has no endpoint to {verb}.", f"Run `deploy {deployment.name}`.")
    if kept and verb in ("start", "restart"):
        return _start(verb, deployment, observed, kept)
    return _converge(verb, deployment, observed, kept)


def wanted(deployment: SagemakerDeployment, kept: Variant | None = None) -> tuple[SagemakerModel, Variant]:
    if not deployment.image and deployment.region not in STOCK_REGIONS:
        raise Refused(
            f"The registry of AWS's vLLM container in {deployment.region} is not known.",
            "Set `image` to its address there, from AWS's list of Deep Learning Containers.",
        )
    serving = serving_of(deployment, kept)
    target = deployment.model_copy(update={"instance_type": serving.hardware.name})
    model = SagemakerModel(target, serving)
    pools, host = _pools(target, serving, kept), host_for(target, serving)
    return model, Variant(model_name=model.name, instance_types=pools, count=_count(target), host=host)


def serving_of(deployment: SagemakerDeployment, kept: Variant | None) -> Serving:
    if kept is None:
        return serving_for(deployment)
    return serving_for(
        deployment,
        kept.instance_types[0],
        lambda each: SagemakerModel(deployment, each).name == kept.model_name,
    )


def _pools(deployment: SagemakerDeployment, serving: Serving, kept: Variant | None) -> tuple[str, ...]:
    names = [serving.hardware.name]
    for name in deployment.fallback_instance_types:
        other = serving_of(deployment.model_copy(update={"instance_type": name}), kept)
        if other.flags != serving.flags:
            raise Refused(
                f"{other.hardware} needs other vLLM settings than {serving.hardware}, so it cannot stand in.",
                "Choose `fallback_instance_types` with as many GPUs, and do not mix a T4 with others.",
            )
        names.append(other.hardware.name)
    return tuple(dict.fromkeys(names))


def _count(deployment: SagemakerDeployment) -> int:
    if deployment.min == 0:
        raise Refused("A SageMaker endpoint cannot scale to zero.", f"Run `stop {deployment.name}` instead.")
    count = deployment.min or 1
    if deployment.max not in (None, count):
        raise Refused(
            "A SageMaker endpoint runs a fixed number of instances, which is `min`.",
            "Give `max` the same value, or leave it out.",
        )
    return count


def _converge(verb: Verb, deployment: SagemakerDeployment, observed: Observed, kept: Variant | None) -> Plan:
    model, variant = wanted(deployment, kept)
    if kept and _is_up(observed) and not deployment.inference_ami_version:
        as_it_is = variant.model_copy(update={"host": kept.host})
        if as_it_is.model_copy(update={"count": kept.count}) == kept:
            variant = as_it_is  # another default is no reason to move a server that works
    name, serving, fleet = endpoint_name(deployment), model.serving, _described(variant)
    up, work = _is_up(observed), _Work(warnings=serving.warnings)
    serves = up or verb != "scale"
    if kept == variant and (up or not serves):
        pass
    elif up and kept and kept.model_copy(update={"count": variant.count}) == variant:
        work.steps, work.changes = [COUNT], [f"Run {name} on {fleet}, from {kept.count} now."]
    elif up:
        work.steps = [MODEL, CONFIGURE, UPDATE, TIDY]
        work.changes = [f"Move {name} to {fleet}. The present instances answer until the new ones are ready."]
        work.warnings.append("Both fleets run for a while, and need quota together.")
    elif serves:
        work = _creation(name, observed, variant, work.warnings)
        work.steps.insert(0, MODEL)
    else:
        work.steps = [MODEL, CONFIGURE, *([DELETE] if "status" in observed.facts else []), TIDY]
        work.changes = [f"Configure {name} for {fleet}. It stays stopped until `start`."]
    if work.steps and (kept is None or kept.model_name != variant.model_name):
        role = deployment.execution_role_arn or DEFAULT_ROLE
        work.changes.append(
            f"Serve {serving.model.source} on {serving.image}, as the role {role}, "
            f"with a context of {deployment.context:,} tokens."
        )
    return _serving_plan(verb, model.deployment, observed, variant, work, serves)


def _start(verb: Verb, deployment: SagemakerDeployment, observed: Observed, kept: Variant) -> Plan:
    """What was deployed comes back, whatever the file now says, at the count that was last asked for."""
    if _is_up(observed) and verb == "start":
        return _serving_plan(verb, deployment, observed, kept, _Work(), True)
    variant = kept if _is_up(observed) else kept.model_copy(update={"count": _count(deployment)})
    warnings = ["The model does not answer meanwhile.", MAY_LACK_CAPACITY] if _is_up(observed) else []
    work = _creation(endpoint_name(deployment), observed, variant, warnings)
    return _serving_plan(verb, deployment, observed, variant, work, True)


def _creation(name: str, observed: Observed, variant: Variant, warnings: list[str]) -> _Work:
    create = f"Create the endpoint {name} on {_described(variant)}."
    if "status" not in observed.facts:
        return _Work([CONFIGURE, CREATE, TIDY], [create], warnings)
    return _Work([CONFIGURE, DELETE, CREATE, TIDY], [f"Delete the endpoint {name}.", create], warnings)


def _serving_plan(
    verb: Verb, target: SagemakerDeployment, observed: Observed, variant: Variant, work: _Work, serves: bool
) -> Plan:
    prices = [price_of(target, name) for name in variant.instance_types]
    hourly, note = max(prices, key=lambda each: each.hourly_usd or float("inf"))
    if hourly and not (target.region or "").startswith(("us-east-", "us-west-2")):
        note += f" {target.region} may cost more."
    return Plan(
        verb=verb,
        target=target,
        changes=work.changes,
        steps=work.steps,
        serves=serves,
        hourly_usd=hourly and round(hourly * variant.count, 4),
        price_note=note,
        wait_seconds=_wait(work.steps, observed),
        reach=REACH if serves else "",
        warnings=work.warnings,
        facts={
            "variant": variant.model_dump_json(exclude_defaults=True),
            "config": variant.config_name(target),
        },
    )


def _end(verb: Verb, deployment: SagemakerDeployment, observed: Observed) -> Plan:
    name, facts, work = endpoint_name(deployment), observed.facts, _Work()
    if "status" in facts:
        work.changes.append(f"Delete the endpoint {name}.")
        if observed.state == "starting":
            work.warnings.append("SageMaker cannot delete an endpoint until it has finished starting.")
    if verb == "stop" and work.changes:
        work.steps = [DELETE, TIDY]
        work.changes.append("Keep its configuration and model, which cost nothing, for `start`.")
        work.warnings.append(MAY_LACK_CAPACITY)
    elif verb == "destroy" and (work.changes or "parts" in facts):
        work.steps = [DELETE, REMOVE]
        work.changes.append("Delete its endpoint configurations and models.")
    return Plan(
        verb=verb,
        target=deployment,
        changes=work.changes,
        steps=work.steps,
        serves=False,
        hourly_usd=0,
        wait_seconds=_wait(work.steps, observed),
        still_bills=[f"The log group {log_group(deployment)}, until you delete it."] if work.steps else [],
        warnings=work.warnings,
        facts={"config": facts.get("config", "")},
    )


def _wait(steps: list[Step], observed: Observed) -> int:
    unsettled = observed.facts.get("status") in ("Creating", "Updating", "SystemUpdating", "RollingBack")
    return sum(SECONDS.get(step.name, 0) for step in steps) + (
        SECONDS["update"] if steps and unsettled else 0
    )


def _kept(observed: Observed) -> Variant | None:
    return Variant.model_validate_json(observed.facts["variant"]) if "variant" in observed.facts else None


def _is_up(observed: Observed) -> bool:
    return observed.facts.get("status", BROKEN[0]) not in BROKEN and "crashing" not in observed.facts


def _described(variant: Variant) -> str:
    first, *others = variant.instance_types
    return f"{variant.count} × {first}" + (
        f" (or, without capacity, {' or '.join(others)})" if others else ""
    )
