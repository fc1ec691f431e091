"""What each change to a service takes, and what it costs."""

from typing import Literal

from pydantic import BaseModel

from infra.catalog.prices import price_of
from infra.catalog.serving import Serving, serving_for
from infra.core.errors import Refused
from infra.platforms.base import Plan, Step, Verb
from infra.platforms.cloud_run.advice import FIRST_GRANT, REGIONS
from infra.platforms.cloud_run.config import GPU_QUOTAS, CloudRunDeployment
from infra.platforms.cloud_run.spec import Limits, service_id, template_for
from infra.platforms.cloud_run.status import ServiceStatus, settings_of
from infra.platforms.deployment import Observed
from infra.platforms.differences import differences

SEND, AWAIT = "send", "await"
REVISION_SECONDS, WAKE_SECONDS, ADMIN_SECONDS = 600, 420, 30
STOPPED = ("stopped", "stopping")


class ServiceUpdate(BaseModel):
    """What the steps are to send. Whatever is None is left as it is."""

    revision: Literal["configured", "serving"] | None = None  # make a new one, like this
    limits: Limits | None = None
    traffic_to: str | None = None
    require_iam: bool = False

    @classmethod
    def of(cls, plan: Plan) -> "ServiceUpdate":
        return cls.model_validate_json(plan.facts["change"])


def plan_change(verb: Verb, deployment: CloudRunDeployment, observed: Observed) -> Plan:
    facts = ServiceStatus.of(observed)
    if verb in ("stop", "destroy"):
        return _plan_ending(verb, deployment, observed, facts)
    if verb == "deploy":
        return _plan_deploy(deployment, observed, facts)
    if observed.state == "absent":
        raise Refused(f"{deployment.name} has not been deployed.", f"Run `deploy {deployment.name}`.")
    if verb == "rollback":
        return _plan_rollback(deployment, observed, facts)
    return _plan_same_server(verb, deployment, observed, facts)


def _plan_deploy(deployment: CloudRunDeployment, observed: Observed, facts: ServiceStatus) -> Plan:
    limits = Limits().asked_by(deployment)

    def exists(serving: Serving) -> bool:
        is_usable = limits.max <= facts.revision_max and observed.state != "failed"
        return is_usable and settings_of(template_for(deployment, serving, limits)) == facts.settings

    serving = serving_for(deployment, observed.hardware, exists)
    target = deployment.model_copy(update={"gpu": serving.hardware.name})
    wanted = settings_of(template_for(target, serving, limits))
    change, changes = ServiceUpdate(require_iam=facts.iam_disabled), []
    if observed.state == "absent":
        changes.append(f"Create the service {service_id(target)} in {target.project}, {target.region}")
    if not exists(serving):
        change.revision = "configured"
        changes.append(f"Serve {serving.model.source} on {serving.hardware}, with {serving.image}")
        changes += differences(facts.settings, wanted)
    if facts.iam_disabled:
        changes.append("Turn the IAM check on callers back on")
    plan = _serving_plan("deploy", target, observed, change, changes, limits)
    if change.revision:
        plan.warnings += [*serving.warnings, *_revision_warnings(target, serving)]
    return plan


def _plan_rollback(deployment: CloudRunDeployment, observed: Observed, facts: ServiceStatus) -> Plan:
    if (earlier := facts.earlier) is None:
        raise Refused(
            f"{deployment.name} has no earlier revision that was ready.",
            f"Change its settings, and run `deploy {deployment.name}`.",
        )
    model = earlier.model or "model unknown"
    return _serving_plan(
        "rollback",
        deployment.model_copy(update={"gpu": earlier.gpu}),
        observed,
        ServiceUpdate(traffic_to=earlier.revision),
        [f"Send all traffic to {earlier.revision} ({model}) until the next deploy"],
        facts.limits or Limits().asked_by(deployment),
    )


def _plan_same_server(
    verb: Verb, deployment: CloudRunDeployment, observed: Observed, facts: ServiceStatus
) -> Plan:
    """start, restart and scale keep the server that is deployed, whatever the file now says."""
    limits = facts.limits or Limits().asked_by(deployment)
    target = deployment.model_copy(update={"gpu": observed.hardware})
    if verb == "scale":
        if observed.state in STOPPED:
            raise Refused(f"{deployment.name} is stopped.", f"Run `start {deployment.name}` first.")
        limits = limits.asked_by(deployment)
    change, changes = ServiceUpdate(), []
    never_ready = observed.state == "failed" or (observed.state == "stopped" and not observed.revision)
    if verb == "restart" or never_ready:
        change.revision = "serving"
        changes.append("Replace its instances, through a new revision with the same settings")
    elif limits.max > facts.revision_max:
        change.revision = "serving"
        changes.append(f"Make a new revision, as this one is capped at {facts.revision_max}")
    return _serving_plan(verb, target, observed, change, changes, limits)


def _serving_plan(
    verb: Verb,
    target: CloudRunDeployment,
    observed: Observed,
    change: ServiceUpdate,
    changes: list[str],
    limits: Limits,
) -> Plan:
    facts = ServiceStatus.of(observed)
    if observed.state in STOPPED:
        changes.append(f"Start it again, with {limits} instances")
    elif limits != facts.limits:
        changes.append(f"Run {limits} instances" + (f" (now {facts.limits})" if facts.limits else ""))
    if change.revision or observed.state in STOPPED or limits != facts.limits:
        change.limits = limits
    steps = [Step(name=SEND, label="Send the change to Cloud Run")] if changes else []
    if changes or facts.changing:
        label = "Start the revision and load the model" if change.revision else "Wait for Cloud Run"
        steps.append(Step(name=AWAIT, label=label))
    # Lowering limits on a sleeping service is no reason to wake a GPU.
    stays_asleep = verb == "scale" and not (limits.min or change.revision)
    serves = bool(steps) and not stays_asleep
    hourly_usd, price_note = _price(target, limits)
    is_open = facts.admits_everyone or (facts.iam_disabled and not change.require_iam)
    return Plan(
        verb=verb,
        target=target,
        changes=changes or (["Wait for the change that is already rolling out"] if steps else []),
        steps=steps,
        serves=serves,
        hourly_usd=hourly_usd,
        price_note=price_note,
        wait_seconds=REVISION_SECONDS if change.revision else WAKE_SECONDS if serves else ADMIN_SECONDS,
        reach="Anyone on the internet" if is_open else "Over HTTPS, only callers with roles/run.invoker",
        warnings=_service_warnings(target, limits, is_open),
        facts={"change": change.model_dump_json()},
    )


def _plan_ending(
    verb: Verb, deployment: CloudRunDeployment, observed: Observed, facts: ServiceStatus
) -> Plan:
    name, changes = service_id(deployment), []
    if verb == "destroy" and observed.state != "absent":
        changes.append(f"Delete the service {name} and all its revisions")
    elif observed.state not in ("absent", "stopped") or facts.tagged:
        changes.append(f"Hold {name} at 0 instances, so that no request can wake it")
        changes += ["Remove its traffic tags, whose revisions could still run"] if facts.tagged else []
    steps = [
        Step(name=SEND, label="Send the change to Cloud Run"),
        Step(name=AWAIT, label="Wait for Cloud Run to confirm"),
    ]
    still_bills = []
    if (deployment.model or "").startswith("gs://"):
        still_bills.append(f"Storage of the weights in {deployment.model}")
    if deployment.hf_token_secret:
        still_bills.append(f"The secret {deployment.hf_token_secret}")
    return Plan(
        verb=verb,
        target=deployment,
        changes=changes,
        steps=steps if changes else [],
        serves=False,
        hourly_usd=0,
        wait_seconds=ADMIN_SECONDS,
        still_bills=still_bills,
        facts={"change": ServiceUpdate(limits=facts.limits).model_dump_json()},
    )


def _price(target: CloudRunDeployment, limits: Limits) -> tuple[float | None, str]:
    each, basis = price_of(target, target.gpu)
    if each is None:
        return None, basis
    idle = f"{limits.min} always running" if limits.min else "nothing while scaled to zero"
    return round(each * limits.max, 4), f"At most {limits.max} × ${each:.2f}; {idle}. {basis}"


def _service_warnings(target: CloudRunDeployment, limits: Limits, is_open: bool) -> list[str]:
    found = []
    if is_open:
        found.append(
            f"Someone has opened {service_id(target)} to the public, and anyone can wake its GPU. "
            "Remove allUsers and allAuthenticatedUsers from its IAM policy, and keep the IAM check on."
        )
    if limits.max > FIRST_GRANT and target.gpu in GPU_QUOTAS:
        quota, units = GPU_QUOTAS[target.gpu]
        found.append(
            f"A region starts with quota for {FIRST_GRANT} GPUs; this needs {limits.max * units} of {quota}."
        )
    if not limits.min and not target.wake_for_triage:
        found.append(
            "It sleeps when idle, and triage will not wake it. Set `min = 1` or `wake_for_triage = true`."
        )
    return found


def _revision_warnings(target: CloudRunDeployment, serving: Serving) -> list[str]:
    found, hardware, weights = [], serving.hardware, serving.model.weights
    if target.region not in (regions := REGIONS[hardware.name]):
        found.append(f"Google lists the {hardware.gpu.label} only in {', '.join(regions)}.")
    if not serving.model.bucket_scheme and weights and weights.gib > hardware.memory_gib / 2:
        found.append(
            f"Each cold start downloads {weights.gib:.0f} GiB from the hub into its "
            f"{hardware.memory_gib} GiB of memory, which may run out. Copy the weights to a gs:// bucket."
        )
    return found
