"""The `sagemaker` platform."""

from infra.catalog.serving import image_to_build
from infra.catalog.t4 import ecr_commands
from infra.clouds.aws import is_in_ecr
from infra.clouds.permissions import missing_on_aws
from infra.core.environment import Environment
from infra.core.errors import ModelCold, ModelDown, Refused
from infra.logsources.base import LogRef
from infra.model.base import Endpoint, ModelInfo
from infra.platforms.annotations import Annotations
from infra.platforms.base import Outcome, Plan, StepCall, Verb
from infra.platforms.deployment import Observed, ServerState
from infra.platforms.sagemaker.config import SagemakerDeployment
from infra.platforms.sagemaker.crashes import crash_since
from infra.platforms.sagemaker.invocations import Invoker
from infra.platforms.sagemaker.plans import MODEL, plan_for, wanted
from infra.platforms.sagemaker.relay import relay_to
from infra.platforms.sagemaker.resources import ANSWERING, EndpointDescription, Resources
from infra.platforms.sagemaker.spec import (
    FLAG_PREFIX,
    MODEL_VARIABLE,
    arguments_in,
    as_commands,
    endpoint_name,
    log_group,
)
from infra.platforms.sagemaker.steps import Steps

STATES: dict[str, ServerState] = {"Creating": "starting", "Deleting": "stopping"}
PERMISSIONS = (
    "sagemaker:CreateEndpoint",
    "sagemaker:DeleteEndpoint",
    "sagemaker:InvokeEndpoint",
    "sagemaker:UpdateEndpoint",
)


class SagemakerPlatform:
    def __init__(self, env: Environment) -> None:
        """AWS's SDK reads its own variables."""

    def observe(self, deployment: SagemakerDeployment) -> Observed:
        aws = Resources(deployment)
        endpoint = aws.describe_endpoint()
        config_name = endpoint.config_name if endpoint else next(iter(aws.configs()), "")
        if not (endpoint or config_name):
            return Observed(state="absent", facts={"parts": "yes"} if aws.models() else {})
        found = _live(endpoint, deployment, aws.name) if endpoint else Observed(state="stopped")
        found.annotations = endpoint.annotations if endpoint else aws.saved_annotations(config_name)
        found.facts |= {"parts": "yes", "config": config_name}
        if not (variant := aws.variant(config_name) if config_name else None):
            return found
        container = aws.container(variant.model_name)
        environment = container.get("Environment", {})
        found.model, found.image = environment.get(MODEL_VARIABLE), container.get("Image")
        found.arguments, found.revision = arguments_in(environment), config_name.rpartition("-")[2]
        found.hardware = found.hardware or variant.instance_types[0]
        if endpoint and endpoint.status == "Creating":  # it lists no instances yet
            found.instances = found.instances or variant.count
            if crash := crash_since(deployment, endpoint.created):
                found.detail, found.facts["crashing"] = crash, "yes"
        if container:
            count = (endpoint and endpoint.desired) or variant.count
            found.facts["variant"] = variant.model_copy(update={"count": count}).model_dump_json(
                exclude_defaults=True
            )
        return found

    def plan(self, verb: Verb, deployment: SagemakerDeployment, observed: Observed) -> Plan:
        return plan_for(verb, deployment, observed)

    def review(self, plan: Plan) -> tuple[Plan, list[str]]:
        if MODEL in plan.steps:
            _require_ecr(plan.target_as(SagemakerDeployment))
        return plan, []

    def check_network(self, deployment: SagemakerDeployment) -> str:
        _require_ecr(deployment)
        return "Its image is in ECR."

    def advance(self, call: StepCall) -> Outcome:
        return Steps(call).take()

    def annotate(self, deployment: SagemakerDeployment, annotations: Annotations) -> None:
        Resources(deployment).annotate(annotations)

    def endpoint(self, deployment: SagemakerDeployment) -> Endpoint:
        aws = Resources(deployment)
        variant = aws.variant(_answering(aws.describe_endpoint(), deployment).config_name)
        settings = aws.container(variant.model_name).get("Environment", {}) if variant else {}
        model = (
            settings.get(f"{FLAG_PREFIX}SERVED_MODEL_NAME") or wanted(deployment)[0].serving.model.served_name
        )
        context = int(settings.get(f"{FLAG_PREFIX}MAX_MODEL_LEN", deployment.context))
        return relay_to(Invoker(deployment.region or "", aws.name), ModelInfo(model, context))

    def missing_permissions(self, deployment: SagemakerDeployment) -> list[str]:
        return missing_on_aws(PERMISSIONS, deployment, f"endpoint/{endpoint_name(deployment)}")

    def log_source(self, deployment: SagemakerDeployment) -> LogRef:
        return LogRef("cloudwatch", log_group(deployment), deployment.region)

    def render(self, deployment: SagemakerDeployment) -> str:
        if image := image_to_build(deployment):
            logins = ecr_commands(deployment.cloud_region, image.base.partition("/")[0])
            return image.push_commands(deployment.name, logins)
        return as_commands(*wanted(deployment))


def _require_ecr(deployment: SagemakerDeployment) -> None:
    if deployment.image and not is_in_ecr(deployment.image):
        raise Refused(
            f"SageMaker pulls images only from ECR, and {deployment.image} is not there.",
            f"Push it to ECR in {deployment.region}, and set `image` to its address.",
        )


def _live(endpoint: EndpointDescription, deployment: SagemakerDeployment, name: str) -> Observed:
    state = STATES.get(endpoint.status, "running" if endpoint.status in ANSWERING else "failed")
    unusual = state == "failed" or (state == "running" and endpoint.status != "InService")
    return Observed(
        state=state,
        detail=(endpoint.reason or f"The endpoint is {endpoint.status}.") if unusual else "",
        address=f"https://runtime.sagemaker.{deployment.region}.amazonaws.com/endpoints/{name}/invocations",
        hardware=next(iter(endpoint.types_in_use), None),
        instances=endpoint.current or int(state == "running") if state in ("running", "starting") else 0,
        since=endpoint.created if state != "failed" else None,
        facts={"status": endpoint.status},
    )


def _answering(endpoint: EndpointDescription | None, deployment: SagemakerDeployment) -> EndpointDescription:
    name = deployment.name
    if endpoint is None or endpoint.status == "Deleting":
        raise ModelDown(
            f"{name} has no endpoint in {deployment.region}.", f"Run `start {name}`, or `deploy {name}`."
        )
    if endpoint.status == "Creating":
        raise ModelCold(f"SageMaker is still creating {name}.", "It takes about 15 minutes.")
    if endpoint.status not in ANSWERING:
        raise ModelDown(f"{name} is {endpoint.status}. {endpoint.reason}".strip(), f"See `logs {name}`.")
    return endpoint
