"""What each change to a Deployment takes, and what it costs."""

from typing import Literal

from pydantic import BaseModel

from infra.catalog.hardware import RTX_PRO_6000
from infra.catalog.prices import Price, price_of
from infra.catalog.serving import Serving
from infra.core.errors import Refused
from infra.platforms.base import Plan, Step, Verb
from infra.platforms.deployment import Observed
from infra.platforms.differences import differences
from infra.platforms.kubernetes import nodes
from infra.platforms.kubernetes.config import KubernetesDeployment
from infra.platforms.kubernetes.manifests import pod_template
from infra.platforms.kubernetes.names import object_name, pool_name
from infra.platforms.kubernetes.rollout import not_ours
from infra.platforms.kubernetes.status import Release, WorkloadStatus, part_name, settings_of

APPLY = Step(name="apply", label="Apply the manifests")
AWAIT = Step(name="await", label="Start the pods and load the model")
HALT = Step(name="halt", label="Scale to zero")
DELETE = Step(name="delete", label="Delete its objects")
DRAIN = Step(name="drain", label="Wait for the pods to end")
COLD_SECONDS, ENDING_SECONDS = 600, 45
REACH = "Pods in the cluster, and whoever may port-forward there. /v1 needs the key in its Secret"


class WorkloadUpdate(BaseModel):
    """What the steps are to send."""

    replicas: int
    pods: Literal["kept", "renewed", "configured", "earlier"] = "kept"
    replica_set: str = ""  # the one that has the earlier pods
    hardware: str | None = None
    make_namespace: bool = False

    @classmethod
    def of(cls, plan: Plan) -> "WorkloadUpdate":
        return cls.model_validate_json(plan.facts["change"])


def plan_change(verb: Verb, deployment: KubernetesDeployment, observed: Observed) -> Plan:
    facts, name = WorkloadStatus.of(observed), deployment.name
    if verb in ("stop", "destroy"):
        return _plan_ending(verb, deployment, observed, facts)
    for kind, taken in facts.strangers.items():
        raise not_ours(kind, taken)
    if deployment.min == 0:
        raise Refused("Nothing would wake a Deployment that has no pods.", f"Run `stop {name}` instead.")
    if verb == "deploy":
        return _plan_configured(verb, deployment, facts, deployment.min or 1)
    if facts.current is None:
        raise Refused(f"{name} has not been deployed.", f"Run `deploy {name}`.")
    if verb == "rollback":
        return _plan_rollback(deployment, facts, facts.current)
    if verb != "scale":
        return _plan_same_server(verb, deployment, facts, facts.current, facts.replicas)
    if not facts.wanted:
        raise Refused(f"{name} is stopped.", f"Run `start {name}` first.")
    replicas = deployment.min or min(facts.replicas, deployment.max or facts.replicas)
    if (deployment.instance_type or deployment.gpu) not in (None, observed.hardware):
        return _plan_configured(verb, deployment, facts, replicas)
    return _plan_same_server(verb, deployment, facts, facts.current, replicas)


def _plan_configured(
    verb: Verb, deployment: KubernetesDeployment, facts: WorkloadStatus, replicas: int
) -> Plan:
    current = facts.current or Release()

    def exists(target: KubernetesDeployment, serving: Serving) -> bool:
        is_same = settings_of(pod_template(target, serving)) == current.settings
        return is_same and not _needs_retry(facts, replicas)

    target, serving = nodes.placed(deployment, current.hardware, exists)
    wanted = settings_of(pod_template(target, serving))
    change = WorkloadUpdate(
        replicas=replicas, hardware=serving.hardware.name, make_namespace=facts.lacks_namespace
    )
    changes = [f"Create the namespace {target.namespace}"] if facts.lacks_namespace else []
    if facts.current is None:
        changes.append(f"Create the Deployment {object_name(target)} in {target.namespace}")
    if not exists(target, serving):
        change.pods = "configured"
        on = serving.hardware if nodes.is_pinned(target) else "any node with an NVIDIA GPU"
        changes.append(f"Serve {serving.model.source} on {on}, with {serving.image}")
        changes += differences(current.settings, wanted)
    plan = _serving_plan(verb, target, facts, change, changes)
    if change.pods == "configured":
        plan.warnings += [*serving.warnings, *_release_warnings(target, serving, replicas)]
    return plan


def _plan_rollback(deployment: KubernetesDeployment, facts: WorkloadStatus, current: Release) -> Plan:
    if (earlier := facts.earlier) is None:
        raise Refused(
            f"{deployment.name} has no earlier revision that was ready.",
            f"Change its settings, and run `deploy {deployment.name}`.",
        )
    change = WorkloadUpdate(
        replicas=facts.replicas, pods="earlier", replica_set=earlier.replica_set, hardware=earlier.hardware
    )
    changes = [
        f"Go back to the pods of {earlier.replica_set}",
        *differences(current.settings, earlier.settings),
    ]
    return _serving_plan("rollback", _running(deployment, earlier), facts, change, changes)


def _plan_same_server(
    verb: Verb, deployment: KubernetesDeployment, facts: WorkloadStatus, current: Release, replicas: int
) -> Plan:
    """Keeps the server that is deployed, whatever the file now says."""
    change, changes = WorkloadUpdate(replicas=replicas, hardware=current.hardware), []
    if verb == "restart" or _needs_retry(facts, replicas):
        change.pods = "renewed"
        changes.append("Replace its pods, with the same settings")
    return _serving_plan(verb, _running(deployment, current), facts, change, changes)


def _needs_retry(facts: WorkloadStatus, replicas: int) -> bool:
    """Undoing a scale that failed must not cost the pods that work."""
    return facts.broken and replicas >= facts.replicas


def _running(deployment: KubernetesDeployment, release: Release) -> KubernetesDeployment:
    return nodes.on_hardware(deployment, release.hardware if release.pinned else None)


def _serving_plan(
    verb: Verb,
    target: KubernetesDeployment,
    facts: WorkloadStatus,
    change: WorkloadUpdate,
    changes: list[str],
) -> Plan:
    if "Secret" not in facts.parts and facts.wanted and change.pods == "kept":
        change.pods = "renewed"
        changes.append("Replace its pods, which hold an API key that is lost")
    changes += _part_changes(target, facts)
    if not facts.wanted or change.replicas != facts.replicas:
        now = f" (now {facts.replicas})" if facts.wanted else ""
        changes.append(f"Run {change.replicas} pod{'s' * (change.replicas > 1)}{now}")
    steps = [APPLY, AWAIT] if changes else [] if facts.complete else [AWAIT]
    hourly_usd, price_note = _price(target, change)
    return Plan(
        verb=verb,
        target=target,
        changes=changes or (["Wait for the pods that are already starting"] if steps else []),
        steps=steps,
        serves=bool(steps),
        hourly_usd=hourly_usd,
        price_note=price_note,
        wait_seconds=COLD_SECONDS * (change.replicas if facts.wanted and change.pods != "kept" else 1),
        reach=REACH,
        warnings=_scale_warnings(target, facts, change),
        facts={"change": change.model_dump_json()},
    )


def _part_changes(target: KubernetesDeployment, facts: WorkloadStatus) -> list[str]:
    name, changes = object_name(target), []
    if target.nodes == "karpenter" and not {"NodePool", "EC2NodeClass"} <= set(facts.parts):
        capacity = "spot, or else on-demand" if target.spot else "on-demand"
        changes.append(f"Create the NodePool and EC2NodeClass {pool_name(target)} ({capacity}; RAID0)")
    if "Secret" not in facts.parts:
        changes.append(f"Create the Secret {name}, with a random API key")
    if "Service" not in facts.parts:
        changes.append(f"Create the Service {name} (ClusterIP)")
    elif facts.exposed:
        changes.append(f"Make the Service {name} ClusterIP again, closing it to the outside")
    return changes


def _plan_ending(
    verb: Verb, deployment: KubernetesDeployment, observed: Observed, facts: WorkloadStatus
) -> Plan:
    name = object_name(deployment)
    if verb == "destroy":
        kinds = ["Deployment"] * (observed.state != "absent") + facts.parts
        changes = [f"Delete the {kind} {part_name(deployment, kind)}" for kind in kinds]
    else:
        kinds = []
        changes = [] if observed.state in ("absent", "stopped") else [f"Scale {name} to 0 pods"]
    return Plan(
        verb=verb,
        target=deployment,
        changes=changes,
        steps=[DELETE if verb == "destroy" else HALT, DRAIN] if changes else [],
        serves=False,
        hourly_usd=0,
        wait_seconds=ENDING_SECONDS,
        still_bills=_still_bills(deployment),
        facts={"kinds": " ".join(kinds)},
    )


def _still_bills(deployment: KubernetesDeployment) -> list[str]:
    if deployment.nodes == "karpenter":
        found = [f"Its nodes, until Karpenter removes them (empty for {nodes.EMPTY_NODE_MINUTES} minutes)"]
    else:
        found = ["Its GPU nodes, until the cluster's autoscaler or you remove them"]
    if "://" in (deployment.model or ""):
        found.append(f"Storage of the weights in {deployment.model}")
    if (deployment.compile_cache or "").startswith("pvc/"):
        found.append(f"The volume of {deployment.compile_cache}")
    return found


def _price(target: KubernetesDeployment, change: WorkloadUpdate) -> tuple[float | None, str]:
    each, basis = _node_price(target, change.hardware)
    if each is None:
        return None, basis
    most = max(change.replicas, target.max or 0)  # the cluster's own autoscaler may go that far
    return round(each * most, 4), f"Nodes: {most} × ${each:.2f}; the cluster's own fee is apart. {basis}"


def _node_price(target: KubernetesDeployment, hardware: str | None) -> Price:
    """A pod that may land on any GPU counts as on the dearest, unless the user has stated its price."""
    price = price_of(target, hardware)
    if price.hourly_usd is None or nodes.is_pinned(target) or hardware in (target.hourly_usd or {}):
        return price
    prices = (price_of(target, each.name) for each in target.HARDWARE)
    usd, basis = max(prices, key=lambda each: each.hourly_usd or 0)
    return Price(usd, f"It may land on any GPU, so this is the dearest node with a known price. {basis}")


def _scale_warnings(target: KubernetesDeployment, facts: WorkloadStatus, change: WorkloadUpdate) -> list[str]:
    found = []
    if target.max and target.max > change.replicas:
        found.append(f"Nothing scales it up to `max` ({target.max}): it runs {change.replicas}. Set `min`.")
    if facts.wanted and not facts.broken and change.pods != "kept" and change.replicas == 1:
        found.append("The pod ends before the new one starts, so the model is down meanwhile.")
    return found


def _release_warnings(target: KubernetesDeployment, serving: Serving, replicas: int) -> list[str]:
    found, hardware, model = [], serving.hardware, serving.model
    if not nodes.is_pinned(target):
        found.append(
            f"It is sized for {hardware}, but may land on any GPU. To choose, set `instance_type` (EKS) "
            "or `gpu` (GKE)."
        )
    if target.nodes == "node-group":
        found.append(
            f"Its pods wait until the node group exists: {nodes.node_group_command(target, replicas)}"
        )
    if model.bucket_scheme and not target.service_account:
        found.append(
            f"The default service account must be able to read {model.source}; or set `service_account`."
        )
    if model.weights and model.weights.precision == "nvfp4" and hardware.gpu != RTX_PRO_6000:
        found.append(
            f"The {hardware.gpu.label} has no FP4 units; g7e gave 3.5 to 4.8 times an L40S's throughput."
        )
    return found
