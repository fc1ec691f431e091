"""The platform `kubernetes`."""

import base64

from infra.clouds.kubernetes import Cluster, field, name_of
from infra.core.environment import Environment
from infra.core.errors import ModelCold, ModelDown, Unavailable
from infra.logsources.base import LogRef
from infra.model.base import Endpoint
from infra.platforms.base import Outcome, Plan, Turn, Verb
from infra.platforms.deployment import Deployment, Observed
from infra.platforms.kubernetes import reading, steps
from infra.platforms.kubernetes.forward import forwarded_port
from infra.platforms.kubernetes.names import API_KEY, cluster_of, object_name
from infra.platforms.kubernetes.plans import plan_change
from infra.platforms.kubernetes.render import manifest_file
from infra.platforms.kubernetes.rollout import Rollout, own


class KubernetesPlatform:
    def __init__(self, env: Environment) -> None:
        """The client reads its own variables."""

    def observe(self, deployment: Deployment) -> Observed:
        return reading.observe(cluster_of(deployment), deployment)

    def plan(self, verb: Verb, deployment: Deployment, observed: Observed) -> Plan:
        return plan_change(verb, deployment, observed)

    def advance(self, turn: Turn) -> Outcome:
        return steps.take(cluster_of(turn.plan.target), turn)

    def endpoint(self, deployment: Deployment) -> Endpoint:
        cluster = cluster_of(deployment)
        pods = _ready_pods(cluster, deployment)
        headers = {"Authorization": f"Bearer {_api_key(cluster, deployment)}"}
        if cluster.session.in_cluster if deployment.tunnel is None else not deployment.tunnel:
            return Endpoint(reading.address_of(deployment), headers.copy)
        try:
            port = forwarded_port(cluster, object_name(deployment), pods)
        except Unavailable as error:
            raise ModelDown(error.cause, error.fix) from error
        return Endpoint(f"http://127.0.0.1:{port}", headers.copy)

    def log_source(self, deployment: Deployment) -> LogRef:
        context = f"@{deployment.kube_context}" if deployment.kube_context else ""
        return LogRef("k8s", f"{deployment.namespace}/deployment/{object_name(deployment)}{context}")

    def render(self, deployment: Deployment) -> str:
        return manifest_file(deployment)


def _ready_pods(cluster: Cluster, deployment: Deployment) -> list[str]:
    name, rollout = deployment.name, Rollout.read(cluster, deployment)
    if rollout.workload is None:
        raise ModelDown(f"{name} has not been deployed.", f"Run `deploy {name}`.")
    if not rollout.is_wanted:
        raise ModelDown(f"{name} is stopped.", f"Run `start {name}`.")
    if rollout.state == "failed":
        raise ModelDown(rollout.trouble.words, f"See `logs {name}`.")
    if not rollout.ready_pods:
        raise ModelCold(
            f"{name} is still starting. {rollout.trouble.words}".strip(), "Try again in a few minutes."
        )
    return [name_of(pod) for pod in rollout.ready_pods]


def _api_key(cluster: Cluster, deployment: Deployment) -> str:
    name = object_name(deployment)
    if encoded := field(own(cluster, deployment, "Secret", name), "data", {}).get(API_KEY):
        return base64.b64decode(encoded).decode(errors="replace").strip()
    raise ModelDown(f"The API key in the Secret {name} is gone.", f"Run `restart {deployment.name}`.")
