"""What our objects are called, and the labels that prove them ours."""

from infra.clouds.kubernetes import MANAGER, Cluster, field
from infra.core.records import Json
from infra.platforms.kubernetes.config import KubernetesDeployment

PORT = 8000
CONTAINER = "vllm"
API_KEY = "api-key"  # in the Secret that shares the Deployment's name
HF_SECRET, HF_KEY = "gemma-sre-hf-token", "token"
GPU = "nvidia.com/gpu"

# Annotations. They live on the objects, so they outlast our own records.
PREFIX = "gemma-sre/"
REPLICAS = "gemma-sre/replicas"  # what `start` goes back to
PROVEN = "gemma-sre/proven"  # digests of the settings that became ready, newest first
HARDWARE = "gemma-sre/hardware"  # on the pods: what they were sized for
SPOT = "gemma-sre/spot"  # on the pods
OPERATION = "gemma-sre/operation"  # on the pods: a new value replaces them


def cluster_of(deployment: KubernetesDeployment) -> Cluster:
    return Cluster(deployment.namespace or "", deployment.kube_context)


def object_name(deployment: KubernetesDeployment) -> str:
    return f"gemma-{deployment.name}"


def pool_name(deployment: KubernetesDeployment) -> str:
    """For what belongs to the whole cluster. It is also a label's value, so 63 characters at most."""
    return f"{object_name(deployment)}.{deployment.namespace}"[:63].rstrip("-.")


def labels(deployment: KubernetesDeployment) -> dict[str, str]:
    return {
        "app.kubernetes.io/managed-by": MANAGER,
        "gemma-sre/deployment": deployment.name,
        "gemma-sre/namespace": deployment.namespace or "",
    }


def selector(deployment: KubernetesDeployment) -> str:
    return ",".join(f"{key}={value}" for key, value in labels(deployment).items())


def is_ours(live: Json, deployment: KubernetesDeployment) -> bool:
    return bool(labels(deployment).items() <= field(live, "metadata.labels", {}).items())


def annotation(source: Json | None, key: str) -> str:
    return str(field(source, "metadata.annotations", {}).get(key, ""))
