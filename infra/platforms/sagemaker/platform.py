"""The `sagemaker` platform."""

from infra.core.environment import Environment
from infra.core.errors import ModelCold, ModelDown
from infra.logsources.base import LogRef
from infra.model.base import Endpoint, ModelInfo
from infra.platforms.base import Outcome, Plan, Turn, Verb
from infra.platforms.deployment import Deployment, Observed, ServerState
from infra.platforms.sagemaker.invocations import Invoker
from infra.platforms.sagemaker.plans import log_group, plan_for, wanted
from infra.platforms.sagemaker.relay import relay_to
from infra.platforms.sagemaker.resources import ANSWERING, Hosting, Resources
from infra.platforms.sagemaker.spec import FLAG_PREFIX, MODEL_VARIABLE, arguments_in, as_commands
from infra.platforms.sagemaker.steps import Steps

STATES: dict[str, ServerState] = {"Creating": "starting", "Deleting": "stopping"}


class SagemakerPlatform:
    def __init__(self, env: Environment) -> None:
        """AWS's SDK reads its own variables."""

    def observe(self, deployment: Deployment) -> Observed:
        aws = Resources(deployment)
        hosting = aws.hosting()
        config_name = hosting.config_name if hosting else next(iter(aws.configs()), "")
        if not (hosting or config_name):
            return Observed(state="absent", facts={"parts": "yes"} if aws.models() else {})
        found = _live(hosting, deployment, aws.name) if hosting else Observed(state="stopped")
        found.facts |= {"parts": "yes", "config": config_name}
        if not (variant := aws.variant(config_name) if config_name else None):
            return found
        container = aws.container(variant.model_name)
        environment = container.get("Environment", {})
        found.model, found.image = environment.get(MODEL_VARIABLE), container.get("Image")
        found.arguments, found.revision = arguments_in(environment), config_name.rpartition("-")[2]
        found.hardware = found.hardware or variant.instance_types[0]
        if hosting and hosting.status == "Creating":  # it lists no instances yet
            found.instances = found.instances or variant.count
        if container:
            count = (hosting and hosting.desired) or variant.count
            found.facts["variant"] = variant.model_copy(update={"count": count}).model_dump_json()
        return found

    def plan(self, verb: Verb, deployment: Deployment, observed: Observed) -> Plan:
        return plan_for(verb, deployment, observed)

    def advance(self, turn: Turn) -> Outcome:
        return Steps(turn).take()

    def endpoint(self, deployment: Deployment) -> Endpoint:
        aws = Resources(deployment)
        variant = aws.variant(_answering(aws.hosting(), deployment).config_name)
        settings = aws.container(variant.model_name).get("Environment", {}) if variant else {}
        model = (
            settings.get(f"{FLAG_PREFIX}SERVED_MODEL_NAME") or wanted(deployment)[0].serving.model.served_name
        )
        context = int(settings.get(f"{FLAG_PREFIX}MAX_MODEL_LEN", deployment.context))
        return relay_to(Invoker(deployment.region or "", aws.name), ModelInfo(model, context))

    def log_source(self, deployment: Deployment) -> LogRef:
        return LogRef("cloudwatch", log_group(deployment), deployment.region)

    def render(self, deployment: Deployment) -> str:
        return as_commands(*wanted(deployment))


def _live(hosting: Hosting, deployment: Deployment, name: str) -> Observed:
    state = STATES.get(hosting.status, "running" if hosting.status in ANSWERING else "failed")
    unusual = state == "failed" or (state == "running" and hosting.status != "InService")
    return Observed(
        state=state,
        detail=(hosting.reason or f"The endpoint is {hosting.status}.") if unusual else "",
        address=f"https://runtime.sagemaker.{deployment.region}.amazonaws.com/endpoints/{name}/invocations",
        hardware=next(iter(hosting.types_in_use), None),
        instances=hosting.current or int(state == "running") if state in ("running", "starting") else 0,
        since=hosting.created if state != "failed" else None,
        facts={"status": hosting.status},
    )


def _answering(hosting: Hosting | None, deployment: Deployment) -> Hosting:
    name = deployment.name
    if hosting is None or hosting.status == "Deleting":
        raise ModelDown(
            f"{name} has no endpoint in {deployment.region}.", f"Run `start {name}`, or `deploy {name}`."
        )
    if hosting.status == "Creating":
        raise ModelCold(f"SageMaker is still creating {name}.", "It takes about 15 minutes.")
    if hosting.status not in ANSWERING:
        raise ModelDown(f"{name} is {hosting.status}. {hosting.reason}".strip(), f"See `logs {name}`.")
    return hosting
