"""The platform `kubernetes`."""

import base64

from infra.catalog.serving import image_to_build
from infra.catalog.t4 import ecr_commands
from infra.clouds.kubernetes import Cluster, field, name_of
from infra.core.environment import Environment
from infra.core.errors import ModelCold, ModelDown, Unavailable
from infra.logsources.base import LogRef
from infra.model.base import Endpoint
from infra.platforms.annotations import Annotations
from infra.platforms.base import Outcome, Plan, StepCall, Verb
from infra.platforms.deployment import Observed
from infra.platforms.kubernetes import status, steps
from infra.platforms.kubernetes.config import KubernetesDeployment
from infra.platforms.kubernetes.forward import port_to
from infra.platforms.kubernetes.manifests import manifest_file
from infra.platforms.kubernetes.names import API_KEY, cluster_of, object_name
from infra.platforms.kubernetes.plans import plan_change
from infra.platforms.kubernetes.rollout import Rollout, get_owned

CHANGED_RESOURCES = {"apps": "deployments", "": "services"}  # by API group


class KubernetesPlatform:
    def __init__(self, env: Environment) -> None:
        """The client reads its own variables."""

    def observe(self, deployment: KubernetesDeployment) -> Observed:
        return status.observe(cluster_of(deployment), deployment)

    def plan(self, verb: Verb, deployment: KubernetesDeployment, observed: Observed) -> Plan:
        return plan_change(verb, deployment, observed)

    def advance(self, call: StepCall) -> Outcome:
        return steps.take(cluster_of(call.plan.target_as(KubernetesDeployment)), call)

    def annotate(self, deployment: KubernetesDeployment, annotations: Annotations) -> None:
        steps.annotate(cluster_of(deployment), deployment, annotations)

    def endpoint(self, deployment: KubernetesDeployment) -> Endpoint:
        cluster = cluster_of(deployment)
        pods = _ready_pods(cluster, deployment)
        headers = {"Authorization": f"Bearer {_api_key(cluster, deployment)}"}
        if cluster.session.in_cluster if deployment.tunnel is None else not deployment.tunnel:
            return Endpoint(status.address_of(deployment), headers.copy)
        try:
            port = port_to(cluster, object_name(deployment), pods)
        except Unavailable as error:
            raise ModelDown(error.cause, error.fix) from error
        return Endpoint(f"http://127.0.0.1:{port}", headers.copy)

    def missing_permissions(self, deployment: KubernetesDeployment) -> list[str]:
        cluster = cluster_of(deployment)
        return [
            f"{verb} {resource}"
            for group, resource in CHANGED_RESOURCES.items()
            for verb in ("create", "patch", "delete")
            if not cluster.allows(verb, group, resource)
        ]

    def log_source(self, deployment: KubernetesDeployment) -> LogRef:
        context = f"@{deployment.kube_context}" if deployment.kube_context else ""
        return LogRef("k8s", f"{deployment.namespace}/deployment/{object_name(deployment)}{context}")

    def render(self, deployment: KubernetesDeployment) -> str:
        if image := image_to_build(deployment):  # the catalog's T4 nodes are all on EKS
            region = "REGION=${AWS_REGION:-$(aws configure get region)}  # the cluster's"
            return image.push_commands(deployment.name, [region, *ecr_commands("$REGION")])
        return manifest_file(deployment)


def _ready_pods(cluster: Cluster, deployment: KubernetesDeployment) -> list[str]:
    name, rollout = deployment.name, Rollout.read(cluster, deployment)
    if rollout.workload is None:
        raise ModelDown(f"{name} has not been deployed.", f"Run `deploy {name}`.")
    if not rollout.is_wanted:
        raise ModelDown(f"{name} is stopped.", f"Run `start {name}`.")
    if rollout.state == "failed":
        raise ModelDown(rollout.problem.message, f"See `logs {name}`.")
    if not rollout.ready_pods:
        raise ModelCold(
            f"{name} is still starting. {rollout.problem.message}".strip(), "Try again in a few minutes."
        )
    return [name_of(pod) for pod in rollout.ready_pods]


def _api_key(cluster: Cluster, deployment: KubernetesDeployment) -> str:
    name = object_name(deployment)
    if encoded := field(get_owned(cluster, deployment, "Secret", name), "data", {}).get(API_KEY):
        return base64.b64decode(encoded).decode(errors="replace").strip()
    raise ModelDown(f"The API key in the Secret {name} is gone.", f"Run `restart {deployment.name}`.")
