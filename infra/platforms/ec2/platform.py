"""The `ec2` platform."""

import shutil

from infra.catalog.serving import serving_for
from infra.clouds.permissions import missing_on_aws
from infra.core.environment import Environment
from infra.core.errors import ModelCold, ModelDown, Refused
from infra.logsources.base import LogRef
from infra.model.base import Endpoint
from infra.platforms.annotations import EXPIRED, Annotations
from infra.platforms.base import Done, Outcome, Plan, StepCall, Verb
from infra.platforms.deployment import Observed, ServerState
from infra.platforms.ec2.account import read_api_key
from infra.platforms.ec2.config import Ec2Deployment
from infra.platforms.ec2.console import silence_of
from infra.platforms.ec2.instances import Fleet, Instance, ServerMetadata
from infra.platforms.ec2.launch import Launch
from infra.platforms.ec2.names import (
    API_KEY_SECRET,
    DISK_TAG,
    PLUGIN,
    PORT,
    REVISION_TAG,
    THROUGHPUT_TAG,
    TIMER_TAG,
    log_group,
)
from infra.platforms.ec2.plans import PREPARE, STOP, TERMINATE, plan_for
from infra.platforms.ec2.review import review
from infra.platforms.ec2.steps import Steps
from infra.platforms.ec2.tunnel import INSTALL_PLUGIN, Tunnel
from infra.platforms.network import direct_endpoint

NO_ROUTE = f"Inside the VPC, put it in the stack's BotSecurityGroup; outside, install AWS's {PLUGIN}."
NO_REPORT = "Check the instance's role, its route to the internet, and that its `ami` runs user data."
STATES: dict[str, ServerState] = {"pending": "starting", "running": "running", "stopped": "stopped"}
PERMISSIONS = (
    "ec2:CreateTags",
    "ec2:RunInstances",
    "ec2:StartInstances",
    "ec2:StopInstances",
    "ec2:TerminateInstances",
)


class Ec2Platform:
    def __init__(self, env: Environment) -> None:
        self._home = env.gemma_sre_home

    def observe(self, deployment: Ec2Deployment) -> Observed:
        fleet = Fleet(deployment)
        known = fleet.instances()
        instances = [each for each in known if each.state != "terminated"]
        facts = _facts(instances)
        if deployment.spot or any(each.spot_request for each in known):
            facts |= _spot_facts(fleet.spot_requests(), known)
        if not instances:
            return Observed(state="absent", facts=facts)
        instance = instances[0]
        server = ServerMetadata.from_tags(instance.tags)
        return Observed(
            state="failed" if instance.failure_reason else STATES.get(instance.state, "stopping"),
            detail=EXPIRED if instance.expired else _failure_of(deployment, instance),
            address=f"http://{instance.address}:{PORT}" if instance.address else None,
            model=server.model,
            image=server.image,
            arguments=server.arguments,
            hardware=instance.type,
            spot=instance.spot,
            instances=sum(each.bills for each in instances),
            revision=instance.tags.get(REVISION_TAG),
            since=instance.since if instance.bills else None,
            annotations=instance.annotations,
            has_shutdown_timer=TIMER_TAG in instance.tags,
            facts=facts,
        )

    def plan(self, verb: Verb, deployment: Ec2Deployment, observed: Observed) -> Plan:
        return plan_for(verb, deployment, observed)

    def review(self, plan: Plan) -> tuple[Plan, list[str]]:
        return review(plan) if PREPARE in plan.steps else (plan, [])

    def advance(self, call: StepCall) -> Outcome:
        target, instance_id = call.plan.target_as(Ec2Deployment), call.plan.facts.get("instance")
        outcome = Steps(call, Fleet(target)).take()
        if instance_id and call.step in (STOP.name, TERMINATE.name) and isinstance(outcome, Done):
            self._tunnel(target, instance_id).close()
        return outcome

    def annotate(self, deployment: Ec2Deployment, annotations: Annotations) -> None:
        fleet = Fleet(deployment)
        for instance in fleet.instances():
            if not instance.terminating:
                fleet.tag(instance, annotations.aws_tags())

    def endpoint(self, deployment: Ec2Deployment) -> Endpoint:
        instance = _running_instance(deployment)
        if not (key := read_api_key(deployment)):
            raise ModelDown(f"The secret {API_KEY_SECRET} is gone.", "Put a key in it, then `restart`.")
        headers = {"Authorization": f"Bearer {key}"}
        try:
            if _tunnels(deployment):
                return self._tunnel(deployment, instance.id).endpoint(headers)
            return direct_endpoint(instance.address or "", PORT, headers, NO_ROUTE)
        except (ModelCold, ModelDown) as error:
            if silence := silence_of(deployment, instance):
                raise ModelDown(f"{error.cause} {silence}", NO_REPORT) from error
            raise

    def check_access(self, deployment: Ec2Deployment) -> str:
        if not _tunnels(deployment):
            return "It is called at its private address, so this machine must be in the VPC."
        if not shutil.which(PLUGIN):
            raise Refused(
                f"The tunnel to {deployment.name} needs {PLUGIN}, which is not on PATH.",
                f"{INSTALL_PLUGIN}, or set `tunnel = false` for a bot inside the VPC.",
            )
        return f"It is called through an SSM tunnel, and {PLUGIN} is installed."

    def missing_permissions(self, deployment: Ec2Deployment) -> list[str]:
        return missing_on_aws(PERMISSIONS, deployment, "instance/*")

    def check_network(self, deployment: Ec2Deployment) -> str:
        _, warnings = review(plan_for("deploy", deployment, Observed(state="absent")))
        return " ".join(
            ["It has an image and subnets, and no security group that is open to all.", *warnings]
        )

    def log_source(self, deployment: Ec2Deployment) -> LogRef:
        return LogRef("cloudwatch", log_group(deployment.name), deployment.region)

    def render(self, deployment: Ec2Deployment) -> str:
        return Launch(deployment, serving_for(deployment)).as_command()

    def _tunnel(self, deployment: Ec2Deployment, instance_id: str) -> Tunnel:
        return Tunnel(self._home, deployment.region or "", instance_id)


def _tunnels(deployment: Ec2Deployment) -> bool:
    return bool(shutil.which(PLUGIN)) if deployment.tunnel is None else deployment.tunnel


def _failure_of(deployment: Ec2Deployment, instance: Instance) -> str:
    silence = silence_of(deployment, instance) if instance.gave_up else ""
    return f"{instance.failure_reason} {silence}".strip()


def _facts(instances: list[Instance]) -> dict[str, str]:
    facts = {}
    if instances and not instances[0].terminating:
        facts["instance"] = instances[0].id
        if (disk_gib := instances[0].tags.get(DISK_TAG, "")).isdecimal():
            facts["disk_gib"] = disk_gib
        if (throughput := instances[0].tags.get(THROUGHPUT_TAG, "")).isdecimal():
            facts["disk_throughput"] = throughput
        if instances[0].interrupted:
            facts["interrupted"] = "yes"
    if others := sorted(each.id for each in instances if each.id != facts.get("instance")):
        facts["others"] = ", ".join(others)
    return facts


def _spot_facts(requests: dict[str, str], instances: list[Instance]) -> dict[str, str]:
    untagged = set(requests.values()) - {each.id for each in instances} - {""}
    facts = {"spot_requests": ", ".join(sorted(requests)), "untagged": ", ".join(sorted(untagged))}
    return {key: value for key, value in facts.items() if value}


def _running_instance(deployment: Ec2Deployment) -> Instance:
    name = deployment.name
    instance = next((each for each in Fleet(deployment).instances() if not each.terminating), None)
    if instance is None:
        raise ModelDown(f"{name} has no instance in {deployment.region}.", f"Run `deploy {name}`.")
    if instance.failure_reason:
        raise ModelDown(instance.failure_reason, f"See `logs {name}`.")
    if not instance.bills:
        raise ModelDown(f"{name} is {instance.state}.", f"Run `start {name}`.")
    if instance.state == "pending" or not instance.address:
        raise ModelCold(f"{name} is booting.", "Try again in a few minutes.")
    return instance
