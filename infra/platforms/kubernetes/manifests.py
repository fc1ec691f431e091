"""The objects that a deploy applies."""

import math
import secrets

import yaml

from infra.catalog.serving import Serving
from infra.catalog.vllm import COMMAND
from infra.clouds.kubernetes import field
from infra.core.records import Json
from infra.platforms.kubernetes import names, nodes
from infra.platforms.kubernetes.config import KubernetesDeployment
from infra.platforms.kubernetes.names import annotation, labels, object_name

START_SECONDS = 1800  # a cold node, the image and the weights took 537 s
CACHE_PATH = "/var/cache/gemma-sre"
_PROBE_SECONDS = 10
_SPARE_DISK_GIB = 5


def pod_template(target: KubernetesDeployment, serving: Serving) -> Json:
    hardware = serving.hardware
    annotations = {names.HARDWARE: hardware.name} | ({names.SPOT: "true"} if target.spot else {})
    if target.nodes == "karpenter":
        annotations["karpenter.sh/do-not-disrupt"] = "true"  # or each new machine image is an outage
    shared_memory = {"medium": "Memory", "sizeLimit": f"{hardware.memory_gib // 4}Gi"}
    spec = {
        "serviceAccountName": target.service_account or "default",  # or an old alias restores the last
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,  # a Service named vllm would set VLLM_PORT, which vLLM dies of
        "nodeSelector": nodes.node_selector(target, hardware) or None,
        "tolerations": nodes.tolerations(target),
        "securityContext": {"seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [_container(target, serving)],
        "volumes": [{"name": "shm", "emptyDir": shared_memory}, *_cache_volumes(target)],
    }
    return {
        "metadata": {"labels": labels(target), "annotations": annotations},
        "spec": {key: value for key, value in spec.items() if value is not None},
    }


def workload(target: KubernetesDeployment, template: Json, replicas: int) -> Json:
    """Neither strategy ever needs a spare GPU."""
    one_at_a_time = {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}}
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": _metadata(target) | {"annotations": {names.REPLICAS: str(replicas)}},
        "spec": {
            "replicas": replicas,
            "strategy": one_at_a_time if replicas > 1 else {"type": "Recreate"},
            "progressDeadlineSeconds": START_SECONDS,
            "selector": {"matchLabels": labels(target)},
            "template": template,
        },
    }


def service(target: KubernetesDeployment) -> Json:
    port = {"name": "http", "port": names.PORT, "targetPort": "http"}
    return {
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": _metadata(target),
        "spec": {"type": "ClusterIP", "selector": labels(target), "ports": [port]},
    }


def karpenter_objects(target: KubernetesDeployment, template: Json, replicas: int) -> list[Json]:
    """For the pods given, which after a rollback are not those that `target` describes."""
    selector = field(template, "spec.nodeSelector", {})
    if target.nodes != "karpenter" or nodes.NODE_POOL not in selector:
        return []
    gpus = int(container_of(template)["resources"]["limits"][names.GPU]) * replicas
    spot = bool(annotation(template, names.SPOT))
    return [nodes.node_class(target), nodes.node_pool(target, selector[nodes.INSTANCE_TYPE], gpus, spot)]


def new_secret(target: KubernetesDeployment) -> Json:
    """Never printed."""
    key = {names.API_KEY: secrets.token_urlsafe(32)}
    return {"apiVersion": "v1", "kind": "Secret", "metadata": _metadata(target), "stringData": key}


def namespace(target: KubernetesDeployment) -> Json:
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": target.namespace}}


def container_of(template: Json) -> Json:
    containers = field(template, "spec.containers", [])
    return next((each for each in containers if each.get("name") == names.CONTAINER), {})


def _metadata(target: KubernetesDeployment) -> Json:
    return {"name": object_name(target), "namespace": target.namespace, "labels": labels(target)}


def _container(target: KubernetesDeployment, serving: Serving) -> Json:
    mounts = [{"name": "shm", "mountPath": "/dev/shm"}]
    variables = [
        _from_secret("VLLM_API_KEY", object_name(target), names.API_KEY, optional=False),
        _from_secret(
            "HF_TOKEN",
            target.hf_token_secret or names.HF_SECRET,
            names.HF_KEY,
            optional=not target.hf_token_secret,
        ),
    ]
    if target.compile_cache:
        mounts.append({"name": "compile-cache", "mountPath": CACHE_PATH})
        variables.append({"name": "VLLM_CACHE_ROOT", "value": CACHE_PATH})
    return {
        "name": names.CONTAINER,
        "image": serving.image,
        "command": list(COMMAND),
        # The kubelet would expand $(VLLM_API_KEY) in an argument.
        "args": [word.replace("$", "$$") for word in serving.arguments(names.PORT)],
        "env": variables,
        "ports": [{"name": "http", "containerPort": names.PORT}],
        "resources": _resources(serving),
        "startupProbe": _probe(failures=START_SECONDS // _PROBE_SECONDS),
        "readinessProbe": _probe(failures=3),
        "livenessProbe": _probe(failures=6),
        "securityContext": {"allowPrivilegeEscalation": False},
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "volumeMounts": mounts,
    }


def _resources(serving: Serving) -> Json:
    """Half of the machine, which leaves room for its DaemonSets. A memory limit would kill a load."""
    hardware, model = serving.hardware, serving.model
    requests = {"cpu": str(hardware.vcpus // 2), "memory": f"{hardware.memory_gib // 2}Gi"}
    if model.weights and not model.bucket_scheme:
        requests["ephemeral-storage"] = f"{math.ceil(model.weights.gib) + _SPARE_DISK_GIB}Gi"
    return {"requests": requests, "limits": {names.GPU: str(hardware.gpus)}}


def _probe(failures: int) -> Json:
    return {
        "httpGet": {"path": "/health", "port": "http"},
        "periodSeconds": _PROBE_SECONDS,
        "timeoutSeconds": 5,
        "failureThreshold": failures,
    }


def _from_secret(variable: str, secret: str, key: str, optional: bool) -> Json:
    reference = {"name": secret, "key": key, "optional": optional}
    return {"name": variable, "valueFrom": {"secretKeyRef": reference}}


def _cache_volumes(target: KubernetesDeployment) -> list[Json]:
    if not target.compile_cache:
        return []
    if claim := target.compile_cache.partition("pvc/")[2]:
        return [{"name": "compile-cache", "persistentVolumeClaim": {"claimName": claim}}]
    folder = {"path": f"{CACHE_PATH}/{names.pool_name(target)}", "type": "DirectoryOrCreate"}
    return [{"name": "compile-cache", "hostPath": folder}]


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Json) -> bool:
        return True


def manifest_file(deployment: KubernetesDeployment) -> str:
    target, serving = nodes.placed(deployment)
    template, replicas = pod_template(target, serving), target.min or 1
    objects = [
        *karpenter_objects(target, template, replicas),
        service(target),
        workload(target, template, replicas),
    ]
    comments = "".join(f"# {line}\n" for line in _preface(target, replicas))
    return comments + yaml.dump_all(objects, Dumper=_Dumper, sort_keys=False, explicit_start=True)


def _preface(target: KubernetesDeployment, replicas: int) -> list[str]:
    kubectl, name = f"kubectl -n {target.namespace}", names.object_name(target)
    lines = [
        "A deploy also makes a Secret with a random API key. By hand:",
        f'  {kubectl} create secret generic {name} --from-literal={names.API_KEY}="$(openssl rand -hex 32)"',
        f"  {kubectl} label secret {name} {names.selector(target).replace(',', ' ')}",
    ]
    if target.nodes == "node-group":
        lines += ["Make the node group once, yourself:", f"  {nodes.node_group_command(target, replicas)}"]
    return lines
