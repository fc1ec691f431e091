"""A whole platform that the product has never heard of. Its servers are entries in a dictionary."""

from infra.catalog.hardware import L4, Hardware
from infra.catalog.serving import serving_for
from infra.model.base import Endpoint
from infra.platforms.base import Done, Plan, Step
from infra.platforms.deployment import VLLM_KEYS, Deployment, Observed

SERVERS = {}  # by deployment, its rack


class ToyDeployment(Deployment):
    rack: str | None = None
    gateway: str | None = None

    ADAPTER = f"{__name__}:ToyPlatform"

    REQUIRED = {"model": "gemma-4-e4b", "rack": "r1"}
    OPTIONAL = (*VLLM_KEYS, "gpu")
    PATTERNS = {"rack": (r"r\d+", "r1")}
    ADVICE = {"zone": "Set `rack`."}

    TITLE = "Toy"
    RUNS_VLLM = True
    HARDWARE = (Hardware("toy", "l4", L4, 1, 4, 16, 0.25),)


class ToyPlatform:
    def __init__(self, env):
        pass

    def observe(self, deployment):
        if deployment.name in SERVERS:
            return Observed(state="running", hardware="l4", instances=1)
        return Observed(state="absent")

    def plan(self, verb, deployment, observed):
        hardware, serves = serving_for(deployment).hardware, verb != "destroy"
        return Plan(
            verb=verb,
            target=deployment.model_copy(update={"gpu": hardware.name}),
            changes=[f"{verb} it in {deployment.rack}"],
            steps=[Step(name=verb, label=verb)],
            serves=serves,
            hourly_usd=hardware.hourly_usd * serves,
            wait_seconds=1,
        )

    def advance(self, call):
        target = call.plan.target_as(ToyDeployment)
        if call.plan.serves:
            SERVERS[target.name] = target.rack
        else:
            SERVERS.pop(target.name, None)
        return Done()

    def endpoint(self, deployment):
        return Endpoint(deployment.gateway, dict)

    def log_source(self, deployment):
        return None

    def render(self, deployment):
        return f"toy run --rack {deployment.rack}"
