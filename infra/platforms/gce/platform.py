"""The `gce` platform."""

from infra.catalog.serving import serving_for
from infra.clouds.gcp import is_emulated
from infra.clouds.permissions import missing_on_gcp
from infra.core.environment import Environment
from infra.core.errors import ModelCold, ModelDown
from infra.logsources.base import LogRef
from infra.model.base import Endpoint
from infra.platforms.annotations import EXPIRED, Annotations
from infra.platforms.base import Outcome, Plan, StepCall, Verb
from infra.platforms.deployment import Observed
from infra.platforms.gce.api_key import ApiKey
from infra.platforms.gce.compute import Compute
from infra.platforms.gce.config import GceDeployment
from infra.platforms.gce.network import BOT_TAG, Network
from infra.platforms.gce.plans import CREATE, plan_for
from infra.platforms.gce.spec import API_KEY_SECRET, PORT, InstanceSpec, instance_name
from infra.platforms.gce.steps import Steps
from infra.platforms.gce.tunnel import tunnel_port
from infra.platforms.network import direct_endpoint

NO_ROUTE = (
    f"Inside the network, tag this machine {BOT_TAG} or set `source_ranges`; outside, set `tunnel = true`."
)
PERMISSIONS = (
    "compute.instances.create",
    "compute.instances.delete",
    "compute.instances.setMetadata",
    "compute.instances.start",
    "compute.instances.stop",
)


class GcePlatform:
    def __init__(self, env: Environment) -> None:
        self._env = env

    def observe(self, deployment: GceDeployment) -> Observed:
        compute = Compute(deployment, self._env)
        if not (instance := compute.instance()):
            return Observed(
                state="absent", facts={"rules": "yes"} if Network(deployment, compute.api).rules() else {}
            )
        server, failure_reason = instance.server, compute.failure_reason(instance)
        up = instance.state in ("starting", "running")
        return Observed(
            state="failed" if failure_reason else instance.state,
            detail=failure_reason or (EXPIRED if instance.expired else ""),
            address=f"http://{instance.address}:{PORT}" if instance.address else None,
            model=server.model,
            image=server.image,
            arguments=server.arguments,
            hardware=instance.machine_type,
            spot=instance.spot,
            instances=int(up),
            revision=server.revision,
            since=instance.since if up else None,
            annotations=instance.annotations,
            has_shutdown_timer="start_shutdown_timer" in instance.metadata.get("startup-script", ""),
            facts={
                "chassis": server.chassis,
                "disk_gib": instance.disk_gib,
                "source_ranges": ", ".join(server.source_ranges),
            },
        )

    def plan(self, verb: Verb, deployment: GceDeployment, observed: Observed) -> Plan:
        return plan_for(verb, deployment, observed)

    def review(self, plan: Plan) -> tuple[Plan, list[str]]:
        return plan, self._network(plan.target_as(GceDeployment)).review() if CREATE in plan.steps else []

    def check_network(self, deployment: GceDeployment) -> str:
        return " ".join(self._network(deployment).review()) or "Nothing is known to stand in its way."

    def advance(self, call: StepCall) -> Outcome:
        return Steps(call, self._env).take()

    def annotate(self, deployment: GceDeployment, annotations: Annotations) -> None:
        Compute(deployment, self._env).annotate(annotations)

    def endpoint(self, deployment: GceDeployment) -> Endpoint:
        address = _address(Compute(deployment, self._env), deployment)
        if not (key := ApiKey(deployment, self._env).read()):
            raise ModelDown(f"The secret {API_KEY_SECRET} is gone.", "Put a key in it, then `restart`.")
        headers = {"Authorization": f"Bearer {key}"}
        if self._tunnels(deployment):
            return Endpoint(f"http://127.0.0.1:{tunnel_port(deployment, self._env)}", headers.copy)
        return direct_endpoint(address, PORT, headers, NO_ROUTE)

    def missing_permissions(self, deployment: GceDeployment) -> list[str]:
        for_tunnel = ("iap.tunnelInstances.accessViaIAP",) if self._tunnels(deployment) else ()
        return missing_on_gcp(PERMISSIONS + for_tunnel, deployment, self._env)

    def log_source(self, deployment: GceDeployment) -> LogRef:
        clauses = (
            'resource.type="gce_instance"',
            f'resource.labels.zone="{deployment.zone}"',
            f'jsonPayload.instance.name="{instance_name(deployment)}"',
        )
        return LogRef("gcp", " AND ".join(clauses), project=deployment.project)

    def render(self, deployment: GceDeployment) -> str:
        return InstanceSpec(deployment, serving_for(deployment)).as_command()

    def _network(self, deployment: GceDeployment) -> Network:
        return Network(deployment, Compute(deployment, self._env).api)

    def _tunnels(self, deployment: GceDeployment) -> bool:
        if deployment.tunnel is None:
            return not (deployment.source_ranges or is_emulated(self._env))
        return deployment.tunnel


def _address(compute: Compute, deployment: GceDeployment) -> str:
    name, instance = deployment.name, compute.instance()
    if instance is None:
        raise ModelDown(f"{name} has no instance in {deployment.zone}.", f"Run `deploy {name}`.")
    if failure_reason := compute.failure_reason(instance):
        raise ModelDown(failure_reason, f"See `logs {name}`.")
    if instance.state in ("stopping", "stopped"):
        raise ModelDown(f"{name} is {instance.state}.", f"Run `start {name}`.")
    if instance.state == "starting" or not instance.address:
        raise ModelCold(f"{name} is booting.", "Try again in a few minutes.")
    return instance.address
