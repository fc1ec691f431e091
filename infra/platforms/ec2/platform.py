"""The `ec2` platform."""

import shutil

from infra.catalog.serving import serving_for
from infra.core.environment import Environment
from infra.core.errors import ModelCold, ModelDown
from infra.logsources.base import LogRef
from infra.model.base import Endpoint
from infra.platforms.base import Done, Outcome, Plan, Turn, Verb
from infra.platforms.deployment import Deployment, Observed, ServerState
from infra.platforms.ec2.account import read_api_key
from infra.platforms.ec2.instances import Fleet, Instance, Server
from infra.platforms.ec2.launch import Launch
from infra.platforms.ec2.names import API_KEY_SECRET, DISK_TAG, PORT, REVISION_TAG, log_group
from infra.platforms.ec2.plans import PREPARE, STOP, TERMINATE, plan_for
from infra.platforms.ec2.review import review
from infra.platforms.ec2.steps import Steps
from infra.platforms.ec2.tunnel import PLUGIN, Tunnel
from infra.platforms.tunnel import direct_endpoint

NO_ROUTE = f"Inside the VPC, put it in the stack's BotSecurityGroup; outside, install AWS's {PLUGIN}."
STATES: dict[str, ServerState] = {"pending": "starting", "running": "running", "stopped": "stopped"}


class Ec2Platform:
    def __init__(self, env: Environment) -> None:
        self._home = env.gemma_sre_home

    def observe(self, deployment: Deployment) -> Observed:
        fleet = Fleet(deployment)
        known = fleet.instances()
        instances = [each for each in known if each.state != "terminated"]
        facts = _facts(instances)
        if deployment.spot or any(each.spot_request for each in known):
            facts |= _spot_facts(fleet.spot_requests(), known)
        if not instances:
            return Observed(state="absent", facts=facts)
        instance = instances[0]
        server = Server.from_tags(instance.tags)
        return Observed(
            state="failed" if instance.trouble else STATES.get(instance.state, "stopping"),
            detail=instance.trouble,
            address=f"http://{instance.address}:{PORT}" if instance.address else None,
            model=server.model,
            image=server.image,
            arguments=server.arguments,
            hardware=instance.type,
            spot=instance.spot,
            instances=sum(each.bills for each in instances),
            revision=instance.tags.get(REVISION_TAG),
            since=instance.since if instance.bills else None,
            facts=facts,
        )

    def plan(self, verb: Verb, deployment: Deployment, observed: Observed) -> Plan:
        return plan_for(verb, deployment, observed)

    def review(self, plan: Plan) -> tuple[Plan, list[str]]:
        return review(plan) if PREPARE in plan.steps else (plan, [])

    def advance(self, turn: Turn) -> Outcome:
        target, instance_id = turn.plan.target, turn.plan.facts.get("instance")
        outcome = Steps(turn, Fleet(target)).take()
        if instance_id and turn.step in (STOP.name, TERMINATE.name) and isinstance(outcome, Done):
            self._tunnel(target, instance_id).close()
        return outcome

    def endpoint(self, deployment: Deployment) -> Endpoint:
        instance = _running_instance(deployment)
        if not (key := read_api_key(deployment)):
            raise ModelDown(f"The secret {API_KEY_SECRET} is gone.", "Put a key in it, then `restart`.")
        headers = {"Authorization": f"Bearer {key}"}
        if shutil.which(PLUGIN) if deployment.tunnel is None else deployment.tunnel:
            return self._tunnel(deployment, instance.id).endpoint(headers)
        return direct_endpoint(instance.address or "", PORT, headers, NO_ROUTE)

    def log_source(self, deployment: Deployment) -> LogRef:
        return LogRef("cloudwatch", log_group(deployment.name), deployment.region)

    def render(self, deployment: Deployment) -> str:
        return Launch(deployment, serving_for(deployment)).as_command()

    def _tunnel(self, deployment: Deployment, instance_id: str) -> Tunnel:
        return Tunnel(self._home, deployment.region or "", instance_id)


def _facts(instances: list[Instance]) -> dict[str, str]:
    facts = {}
    if instances and not instances[0].doomed:
        facts["instance"] = instances[0].id
        if (disk_gib := instances[0].tags.get(DISK_TAG, "")).isdecimal():
            facts["disk_gib"] = disk_gib
        if instances[0].interrupted:
            facts["interrupted"] = "yes"
    if others := sorted(each.id for each in instances if each.id != facts.get("instance")):
        facts["others"] = ", ".join(others)
    return facts


def _spot_facts(requests: dict[str, str], instances: list[Instance]) -> dict[str, str]:
    untagged = set(requests.values()) - {each.id for each in instances} - {""}
    facts = {"spot_requests": ", ".join(sorted(requests)), "untagged": ", ".join(sorted(untagged))}
    return {key: value for key, value in facts.items() if value}


def _running_instance(deployment: Deployment) -> Instance:
    name = deployment.name
    instance = next((each for each in Fleet(deployment).instances() if not each.doomed), None)
    if instance is None:
        raise ModelDown(f"{name} has no instance in {deployment.region}.", f"Run `deploy {name}`.")
    if instance.trouble:
        raise ModelDown(instance.trouble, f"See `logs {name}`.")
    if not instance.bills:
        raise ModelDown(f"{name} is {instance.state}.", f"Run `start {name}`.")
    if instance.state == "pending" or not instance.address:
        raise ModelCold(f"{name} is booting.", "Try again in a few minutes.")
    return instance
