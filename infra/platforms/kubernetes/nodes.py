"""Which nodes the pods ask for, and what makes those nodes."""

import shlex
from collections.abc import Callable

from infra.catalog.hardware import T4, Hardware
from infra.catalog.serving import Serving, serving_for
from infra.core.errors import Refused
from infra.core.records import Json
from infra.platforms.kubernetes.config import KubernetesDeployment
from infra.platforms.kubernetes.names import GPU, labels, object_name, pool_name

INSTANCE_TYPE = "node.kubernetes.io/instance-type"
NODE_POOL = "karpenter.sh/nodepool"
GKE_SPOT = "cloud.google.com/gke-spot"
DISK_GIB = 200  # the image, and the largest checkpoint
EMPTY_NODE_MINUTES = 2  # long enough for a restart to find its node, and its compile cache


def placed(
    deployment: KubernetesDeployment,
    current: str | None = None,
    exists: Callable[[KubernetesDeployment, Serving], bool] = lambda *_: False,
) -> tuple[KubernetesDeployment, Serving]:
    """With its hardware chosen, unless it asks for any GPU at all. Raises Refused."""
    _refuse_contradictions(deployment)

    def on(serving: Serving) -> tuple[KubernetesDeployment, Serving]:
        return on_hardware(deployment, serving.hardware.name) if is_pinned(
            deployment
        ) else deployment, serving

    return on(serving_for(deployment, current, lambda serving: exists(*on(serving))))


def on_hardware(deployment: KubernetesDeployment, name: str | None) -> KubernetesDeployment:
    key = "instance_type" if "." in (name or "") else "gpu"
    return deployment.model_copy(update={"instance_type": None, "gpu": None} | {key: name})


def is_pinned(deployment: KubernetesDeployment) -> bool:
    return bool(deployment.nodes or deployment.instance_type or deployment.gpu)


def node_selector(target: KubernetesDeployment, hardware: Hardware) -> dict[str, str]:
    if target.gpu:
        accelerator = "nvidia-tesla-t4" if hardware.gpu == T4 else f"nvidia-{hardware.gpu.name}"
        spot = {GKE_SPOT: "true"} if target.spot else {}
        # GKE's default driver can be too old for the image's CUDA.
        return {
            "cloud.google.com/gke-accelerator": accelerator,
            "cloud.google.com/gke-gpu-driver-version": "latest",
        } | spot
    selector = {INSTANCE_TYPE: hardware.name} if target.instance_type else {}
    if target.nodes == "karpenter":
        selector[NODE_POOL] = pool_name(target)
    elif target.nodes == "node-group":
        selector["eks.amazonaws.com/capacityType"] = "SPOT" if target.spot else "ON_DEMAND"
    return selector


def tolerations(target: KubernetesDeployment) -> list[Json]:
    taints = [GPU, GKE_SPOT] if target.gpu and target.spot else [GPU]
    return [{"key": key, "operator": "Exists", "effect": "NoSchedule"} for key in taints]


def node_class(target: KubernetesDeployment) -> Json:
    discovery = {"karpenter.sh/discovery": target.cluster}
    disk = {"volumeSize": f"{DISK_GIB}Gi", "volumeType": "gp3", "encrypted": True}
    return {
        "apiVersion": "karpenter.k8s.aws/v1",
        "kind": "EC2NodeClass",
        "metadata": {"name": pool_name(target), "labels": labels(target)},
        "spec": {
            "role": target.node_role or f"KarpenterNodeRole-{target.cluster}",
            "amiSelectorTerms": [{"alias": "al2023@latest"}],
            "subnetSelectorTerms": [{"tags": discovery}],
            "securityGroupSelectorTerms": [{"tags": discovery}],
            "instanceStorePolicy": "RAID0",
            "blockDeviceMappings": [{"deviceName": "/dev/xvda", "ebs": disk}],
        },
    }


def node_pool(target: KubernetesDeployment, instance_type: str, gpus: int, spot: bool) -> Json:
    """Its limit is what the plan priced. Given both kinds of capacity, Karpenter tries spot first."""
    capacity = ["spot", "on-demand"] if spot else ["on-demand"]
    node = {
        "nodeClassRef": {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": pool_name(target)},
        "requirements": [
            {"key": INSTANCE_TYPE, "operator": "In", "values": [instance_type]},
            {"key": "karpenter.sh/capacity-type", "operator": "In", "values": capacity},
        ],
        "taints": [{"key": GPU, "effect": "NoSchedule"}],
        "expireAfter": "Never",
    }
    return {
        "apiVersion": "karpenter.sh/v1",
        "kind": "NodePool",
        "metadata": {"name": pool_name(target), "labels": labels(target)},
        "spec": {
            "template": {"spec": node},
            "limits": {GPU: str(gpus)},
            "disruption": {"consolidationPolicy": "WhenEmpty", "consolidateAfter": f"{EMPTY_NODE_MINUTES}m"},
        },
    }


def node_group_command(target: KubernetesDeployment, replicas: int) -> str:
    """eksctl makes the node role, picks the GPU image and installs NVIDIA's device plugin."""
    name = f"{object_name(target)}-{target.instance_type}{'-spot' * target.spot}".replace(".", "-")
    words = (
        f"eksctl create nodegroup --cluster {shlex.quote(target.cluster or '')} --name {name}",
        f"--instance-types {target.instance_type}{' --spot' * target.spot}",
        f"--nodes {replicas} --nodes-min 0 --nodes-max {target.max or replicas} --asg-access",
        f"--node-ami-family AmazonLinux2023 --node-volume-size {DISK_GIB} --node-private-networking",
    )
    return " ".join(words)


def _refuse_contradictions(deployment: KubernetesDeployment) -> None:
    nodes = deployment.nodes
    on_eks = nodes in ("karpenter", "node-group")
    if deployment.gpu and on_eks:
        raise Refused("`gpu` selects a GKE accelerator.", "On EKS, set only `instance_type`.")
    if on_eks and not deployment.cluster:
        raise Refused(f'nodes = "{nodes}" needs the name of the EKS cluster.', 'Add it: cluster = "prod".')
    if deployment.cluster and not on_eks:
        raise Refused("`cluster` is only for making EKS nodes.", "To choose a cluster, set `kube_context`.")
    if deployment.node_role and nodes != "karpenter":
        raise Refused("`node_role` is only for Karpenter.", 'Remove it, or set nodes = "karpenter".')
    if deployment.spot and not (nodes or deployment.gpu):
        raise Refused(
            "Each kind of cluster marks spot nodes in its own way.",
            "Set `nodes` to karpenter, node-group or gke.",
        )
