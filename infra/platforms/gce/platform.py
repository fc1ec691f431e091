"""The `gce` platform."""

import shutil

from infra.catalog.serving import serving_for
from infra.clouds.gcp import is_emulated
from infra.core.environment import Environment
from infra.core.errors import ModelCold, ModelDown
from infra.logsources.base import LogRef
from infra.model.base import Endpoint
from infra.platforms.base import Done, Outcome, Plan, Turn, Verb
from infra.platforms.deployment import Deployment, Observed
from infra.platforms.gce.api_key import ApiKey
from infra.platforms.gce.compute import Compute
from infra.platforms.gce.network import BOT_TAG, Network
from infra.platforms.gce.plans import DELETE, STOP, plan_for
from infra.platforms.gce.spec import API_KEY_SECRET, PORT, InstanceSpec, instance_name
from infra.platforms.gce.steps import Steps
from infra.platforms.gce.tunnel import GCLOUD, Tunnel
from infra.platforms.tunnel import direct_endpoint

NO_ROUTE = (
    f"Inside the network, tag this machine {BOT_TAG} or set `source_ranges`; outside, install {GCLOUD}."
)


class GcePlatform:
    def __init__(self, env: Environment) -> None:
        self._env = env

    def observe(self, deployment: Deployment) -> Observed:
        compute = Compute(deployment, self._env)
        if not (instance := compute.instance()):
            return Observed(
                state="absent", facts={"rules": "yes"} if Network(deployment, compute.api).rules() else {}
            )
        server, trouble = instance.server, compute.trouble(instance)
        up = instance.state in ("starting", "running")
        return Observed(
            state="failed" if trouble else instance.state,
            detail=trouble,
            address=f"http://{instance.address}:{PORT}" if instance.address else None,
            model=server.model,
            image=server.image,
            arguments=server.arguments,
            hardware=instance.machine_type,
            spot=instance.spot,
            instances=int(up),
            revision=server.revision,
            since=instance.since if up else None,
            facts={
                "chassis": server.chassis,
                "disk_gib": instance.disk_gib,
                "source_ranges": ", ".join(server.source_ranges),
            },
        )

    def plan(self, verb: Verb, deployment: Deployment, observed: Observed) -> Plan:
        return plan_for(verb, deployment, observed)

    def advance(self, turn: Turn) -> Outcome:
        outcome = Steps(turn, self._env).take()
        if turn.step in (STOP.name, DELETE.name) and isinstance(outcome, Done):
            Tunnel(self._env.gemma_sre_home, turn.plan.target).close()
        return outcome

    def endpoint(self, deployment: Deployment) -> Endpoint:
        address = _address(Compute(deployment, self._env), deployment)
        if not (key := ApiKey(deployment, self._env).read()):
            raise ModelDown(f"The secret {API_KEY_SECRET} is gone.", "Put a key in it, then `restart`.")
        headers = {"Authorization": f"Bearer {key}"}
        if self._tunnels(deployment):
            return Tunnel(self._env.gemma_sre_home, deployment).endpoint(headers)
        return direct_endpoint(address, PORT, headers, NO_ROUTE)

    def log_source(self, deployment: Deployment) -> LogRef:
        clauses = (
            'resource.type="gce_instance"',
            f'resource.labels.zone="{deployment.zone}"',
            f'jsonPayload.instance.name="{instance_name(deployment)}"',
        )
        return LogRef("gcp", " AND ".join(clauses), project=deployment.project)

    def render(self, deployment: Deployment) -> str:
        return InstanceSpec(deployment, serving_for(deployment)).as_command()

    def _tunnels(self, deployment: Deployment) -> bool:
        if deployment.tunnel is None:  # gcloud would go past an emulator, to Google itself
            return bool(shutil.which(GCLOUD)) and not is_emulated(self._env)
        return deployment.tunnel


def _address(compute: Compute, deployment: Deployment) -> str:
    name, instance = deployment.name, compute.instance()
    if instance is None:
        raise ModelDown(f"{name} has no instance in {deployment.zone}.", f"Run `deploy {name}`.")
    if trouble := compute.trouble(instance):
        raise ModelDown(trouble, f"See `logs {name}`.")
    if instance.state in ("stopping", "stopped"):
        raise ModelDown(f"{name} is {instance.state}.", f"Run `start {name}`.")
    if instance.state == "starting" or not instance.address:
        raise ModelCold(f"{name} is booting.", "Try again in a few minutes.")
    return instance.address
