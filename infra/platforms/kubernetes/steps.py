"""Every step states how things should be, so repeating one changes nothing."""

import re

from infra.clouds.kubernetes import Cluster, NotFound, field, name_of
from infra.core.errors import Refused
from infra.core.records import Json
from infra.platforms.annotations import Annotations
from infra.platforms.base import Done, Failed, Outcome, StepCall, Wait
from infra.platforms.kubernetes import manifests, names, nodes, plans
from infra.platforms.kubernetes.config import KubernetesDeployment
from infra.platforms.kubernetes.names import annotation, is_ours, object_name
from infra.platforms.kubernetes.plans import WorkloadUpdate
from infra.platforms.kubernetes.rollout import Rollout, get_owned, is_terminating, template_of
from infra.platforms.kubernetes.status import OF_KARPENTER, digest_of, part_name

POLL_SECONDS = 5
# Earlier releases set this. Karpenter replaces the nodes if it goes, so it stays while they serve.
_NO_ADDRESS = "associatePublicIPAddress"
PROVEN_KEPT = 10  # as many ReplicaSets as a Deployment keeps


def take(cluster: Cluster, call: StepCall) -> Outcome:
    steps = {
        plans.APPLY.name: _apply,
        plans.AWAIT.name: _await,
        plans.HALT.name: _halt,
        plans.DELETE.name: _delete,
        plans.DRAIN.name: _drain,
    }
    return steps[call.step](cluster, call)


def _apply(cluster: Cluster, call: StepCall) -> Outcome:
    """The Deployment goes last: nothing bills until all that it needs is there."""
    target, change = call.plan.target_as(KubernetesDeployment), WorkloadUpdate.of(call.plan)
    name = object_name(target)
    live = get_owned(cluster, target, "Deployment", name)
    if live and is_terminating(live):
        return Wait(POLL_SECONDS, f"The last {name} is still being deleted")
    if live is None and change.pods != "configured":
        return _deleted(call)
    template = _template(cluster, call, live)
    if change.make_namespace and cluster.lacks_namespace():
        cluster.create(manifests.namespace(target))
    for manifest in [
        *manifests.karpenter_objects(target, template, change.replicas),
        manifests.service(target),
    ]:
        part = get_owned(cluster, target, manifest["kind"], name_of(manifest))
        if part and is_terminating(part):
            return Wait(POLL_SECONDS, f"The last {manifest['kind']} is still being deleted")
        if field(live, "status.readyReplicas") and field(part, f"spec.{_NO_ADDRESS}") is False:
            manifest["spec"][_NO_ADDRESS] = False
        _apply_part(cluster, manifest, part)
    if get_owned(cluster, target, "Secret", name) is None:
        cluster.create(manifests.new_secret(target))
    workload = manifests.workload(target, template, change.replicas)
    workload["metadata"]["annotations"] |= call.annotations.pairs(names.PREFIX)
    cluster.apply(workload, over=live)
    return Done()


def annotate(cluster: Cluster, target: KubernetesDeployment, annotations: Annotations) -> None:
    """On the Deployment and not on its pods, so that nothing rolls out."""
    if live := get_owned(cluster, target, "Deployment", object_name(target)):
        cluster.patch(live, {"metadata": {"annotations": annotations.pairs(names.PREFIX)}})


def _apply_part(cluster: Cluster, manifest: Json, live: Json | None) -> None:
    try:
        cluster.apply(manifest, over=live)
    except NotFound as error:
        if manifest["kind"] in OF_KARPENTER:
            raise Refused(
                f"This cluster has no {manifest['apiVersion']} API.", "Install Karpenter 1.0 or later."
            ) from error
        raise Refused(error.cause, f"Run: kubectl create namespace {cluster.namespace}") from error


def _template(cluster: Cluster, call: StepCall, live: Json | None) -> Json:
    change, template = WorkloadUpdate.of(call.plan), dict(field(live, "spec.template", {}))
    if change.pods == "kept":
        return template
    if change.pods == "configured":
        template = manifests.pod_template(
            *nodes.placed(call.plan.target_as(KubernetesDeployment), change.hardware)
        )
    elif change.pods == "earlier" and annotation(template, names.OPERATION) != call.operation_id:
        if (earlier := cluster.get("ReplicaSet", change.replica_set)) is None:
            raise Refused(f"The ReplicaSet {change.replica_set} is gone.", "Deploy its settings instead.")
        template = template_of(earlier)
    annotations = field(template, "metadata.annotations", {}) | {names.OPERATION: call.operation_id}
    return template | {"metadata": template["metadata"] | {"annotations": annotations}}


def _await(cluster: Cluster, call: StepCall) -> Outcome:
    target = call.plan.target_as(KubernetesDeployment)
    rollout = Rollout.read(cluster, target)
    if rollout.workload is None:
        return _deleted(call)
    if not rollout.is_wanted:
        return Failed(f"Someone has stopped {target.name} meanwhile.", f"Run `start {target.name}`.")
    if rollout.is_complete:
        _mark_proven(cluster, rollout.workload, digest_of(rollout.template))
        return Done()
    if field(rollout.workload, "spec.paused"):
        resume = f"kubectl -n {target.namespace} rollout resume deployment/{object_name(target)}"
        return Failed("Someone has paused the rollout.", f"Run: {resume}")
    words, fatal = rollout.explained(cluster)
    if fatal:
        return Failed(words, advice_for(words, target))
    return Wait(POLL_SECONDS, words or f"Pods ready: {len(rollout.ready_pods)} of {rollout.replicas}")


def _mark_proven(cluster: Cluster, workload: Json, digest: str) -> None:
    before = annotation(workload, names.PROVEN).split()
    proven = list(dict.fromkeys([digest, *before]))[:PROVEN_KEPT]
    if proven != before:
        cluster.patch(workload, {"metadata": {"annotations": {names.PROVEN: " ".join(proven)}}})


def _halt(cluster: Cluster, call: StepCall) -> Outcome:
    """A patch of one field: a stop must not depend on the rest being valid."""
    target = call.plan.target_as(KubernetesDeployment)
    if live := get_owned(cluster, target, "Deployment", object_name(target)):
        cluster.patch(live, {"spec": {"replicas": 0}})
    return Done()


def _delete(cluster: Cluster, call: StepCall) -> Outcome:
    target = call.plan.target_as(KubernetesDeployment)
    for kind in call.plan.facts["kinds"].split():
        live = cluster.get(kind, part_name(target, kind))
        if live and is_ours(live, target):
            cluster.delete(live)
    return Done()


def _drain(cluster: Cluster, call: StepCall) -> Outcome:
    rollout = Rollout.read(cluster, call.plan.target_as(KubernetesDeployment))
    if rollout.is_wanted:
        return Failed(
            f"Something has started {call.plan.target.name} again.",
            "Look for an autoscaler or a GitOps controller that manages its Deployment.",
        )
    if rollout.state == "stopping":
        return Wait(POLL_SECONDS, f"Pods still ending: {len(rollout.pods)}")
    return Done()


def _deleted(call: StepCall) -> Failed:
    name = call.plan.target.name
    return Failed(f"{name} has been deleted.", f"Run `deploy {name}`.")


_ADVICE = (
    ("OOMKilled", "The node ran out of memory. Choose a larger machine."),
    ("ImagePull|ErrImage|InvalidImageName", "Check `image`, and that the nodes can reach its registry."),
    (
        "CreateContainerConfigError",
        "Make the Secret that it names; a Hugging Face token has the key `token`.",
    ),
    ("exceeded quota|failed quota", "Raise the namespace's ResourceQuota."),
    ("PodSecurity.*hostPath", 'Set compile_cache = "pvc/NAME", or remove it.'),
    ("PodSecurity", "vLLM's image runs as root: use a namespace at the baseline level."),
    ("serviceaccount .* not found", "Make that service account, or remove `service_account`."),
    ("Unschedulable", "Check that a node of that kind can be made, and runs NVIDIA's device plugin."),
)


def advice_for(words: str, target: KubernetesDeployment) -> str:
    name = target.name
    fix = next((fix for pattern, fix in _ADVICE if re.search(pattern, words)), f"See `logs {name}`.")
    return f"{fix} Kubernetes keeps trying until it is stopped, or `rollback {name}`."
