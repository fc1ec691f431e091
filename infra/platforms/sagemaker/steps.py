"""The steps. Each looks before it acts, so that any call can be repeated."""

from collections.abc import Callable, Mapping
from pathlib import Path

from infra.clouds.aws import aws_client, aws_errors
from infra.core.errors import ConfigError, GemmaError, Unavailable
from infra.platforms.annotations import tag_list
from infra.platforms.base import Done, Failed, Outcome, StepCall, Wait
from infra.platforms.sagemaker.config import SagemakerDeployment
from infra.platforms.sagemaker.crashes import crash_since
from infra.platforms.sagemaker.plans import serving_of
from infra.platforms.sagemaker.resources import BUSY, EXISTS, MISSING, EndpointDescription, Resources
from infra.platforms.sagemaker.spec import (
    DEFAULT_ROLE,
    VARIANT,
    SagemakerModel,
    Variant,
    endpoint_request,
    owner_tags,
)

POLL_SECONDS = 10
TEMPLATE = Path(__file__).with_name("stack.yaml")


class Steps:
    def __init__(self, call: StepCall) -> None:
        self._call, self._target, self._facts = (
            call,
            call.plan.target_as(SagemakerDeployment),
            call.plan.facts,
        )
        self._aws = Resources(self._target)

    def take(self) -> Outcome:
        step: Callable[[], Outcome] = getattr(self, f"_{self._call.step}")
        try:
            return step()
        except Unavailable:
            raise
        except GemmaError as error:
            return Failed(error.cause, error.fix)

    @property
    def _variant(self) -> Variant:
        return Variant.model_validate_json(self._facts["variant"])

    def _model(self) -> Outcome:
        model = SagemakerModel(self._target, serving_of(self._target, self._variant))
        if model.name not in self._aws.models():
            role = self._target.execution_role_arn or self._default_role()
            try:
                self._aws.call("register the model", "create_model", EXISTS, **model.request(role))
            except GemmaError as error:
                if error.fix or "role" not in error.cause.lower():
                    raise
                raise ConfigError(
                    error.cause,
                    f"Set `execution_role_arn`, or make the role {DEFAULT_ROLE}: aws cloudformation deploy "
                    f"--stack-name {DEFAULT_ROLE} --template-file {TEMPLATE} "
                    "--capabilities CAPABILITY_NAMED_IAM",
                ) from error
        return Done() if model.name in self._aws.models() else _not_listed(model.name)

    def _default_role(self) -> str:
        with aws_errors("find the AWS account"):
            caller = aws_client("sts", self._target.region).get_caller_identity()
        return f"arn:{caller['Arn'].split(':')[1]}:iam::{caller['Account']}:role/{DEFAULT_ROLE}"

    def _configure(self) -> Outcome:
        name, request = self._facts["config"], self._variant.request(self._target)
        if name not in self._aws.configs():
            self._aws.call("write the configuration", "create_endpoint_config", EXISTS, **request)
        return Done() if name in self._aws.configs() else _not_listed(name)

    def _create(self) -> Outcome:
        endpoint = self._aws.describe_endpoint()
        if endpoint is None:
            request = endpoint_request(self._target, self._facts["config"])
            tags = owner_tags(self._target) + tag_list(self._call.annotations.aws_tags())
            self._aws.call("create the endpoint", "create_endpoint", EXISTS, **request, Tags=tags)
            return Wait(1)
        if endpoint.status == "Creating" and (crash := crash_since(self._target, endpoint.created)):
            return Failed(
                crash,
                f"See `logs {self._target.name}`. SageMaker lets nobody delete the endpoint until it "
                "gives up too, within 30 minutes; a new `deploy` or a `destroy` waits for that.",
            )
        if endpoint.changing:
            return _waiting(endpoint)
        return Done() if endpoint.status == "InService" else self._failure("create the endpoint", endpoint)

    def _update(self) -> Outcome:
        request = endpoint_request(self._target, self._facts["config"])
        outcome = self._change(
            "update_endpoint", request, lambda now: now.config_name == self._facts["config"]
        )
        if (
            isinstance(outcome, Failed)
            and (endpoint := self._aws.describe_endpoint())
            and endpoint.status == "InService"
        ):
            self._remove_all_but(endpoint.config_name)
            return Failed(f"{outcome.cause} The earlier instances still answer.", outcome.fix)
        return outcome

    def _count(self) -> Outcome:
        count = self._variant.count
        request = {
            "EndpointName": self._aws.name,
            "DesiredWeightsAndCapacities": [{"VariantName": VARIANT, "DesiredInstanceCount": count}],
        }
        return self._change(
            "update_endpoint_weights_and_capacities", request, lambda now: now.current == count
        )

    def _change(
        self, operation: str, request: Mapping[str, object], done: Callable[[EndpointDescription], bool]
    ) -> Outcome:
        """A failed update ends InService, as it began: only the time of modification shows that it ran."""
        endpoint = self._aws.describe_endpoint()
        if endpoint is None:
            return Failed(f"The endpoint {self._aws.name} no longer exists.", "Run `deploy` for a new one.")
        if endpoint.changing:
            return _waiting(endpoint)
        if endpoint.status == "InService" and done(endpoint):
            return Done()
        if (
            endpoint.status != "InService"
            or self._call.saved.get("before", endpoint.modified) != endpoint.modified
        ):
            return self._failure("update the endpoint", endpoint)
        if "before" not in self._call.saved:
            return Wait(0, save={"before": endpoint.modified})
        self._aws.call("update the endpoint", operation, BUSY, **request)
        return Wait(1)

    def _delete(self) -> Outcome:
        endpoint = self._aws.describe_endpoint()
        if endpoint is None:
            return Done()
        if endpoint.changing:
            return _waiting(endpoint)
        self._aws.call("delete the endpoint", "delete_endpoint", MISSING, BUSY, EndpointName=self._aws.name)
        return Wait(1)

    def _tidy(self) -> Outcome:
        self._remove_all_but(self._facts["config"])
        return Done()

    def _remove(self) -> Outcome:
        self._remove_all_but("")
        return Done()

    def _remove_all_but(self, config_name: str) -> None:
        kept = self._aws.variant(config_name) if config_name else None
        for name in self._aws.configs():
            if name != config_name:
                self._aws.call(f"delete {name}", "delete_endpoint_config", MISSING, EndpointConfigName=name)
        for name in self._aws.models():
            if kept is None or name != kept.model_name:
                self._aws.call(f"delete {name}", "delete_model", MISSING, ModelName=name)

    def _failure(self, action: str, endpoint: EndpointDescription) -> Failed:
        reason = (endpoint.reason or f"it is {endpoint.status}").rstrip(".")
        fix = f"See `logs {self._target.name}`."
        if "capacity" in reason.lower():
            fix = "Try again later, set `fallback_instance_types`, or choose another type or region."
        return Failed(f"SageMaker could not {action}: {reason}.", fix)


def _waiting(endpoint: EndpointDescription) -> Wait:
    return Wait(POLL_SECONDS, f"The endpoint is {endpoint.status}")


def _not_listed(name: str) -> Wait:
    """It may be too new to be listed. If it is someone else's, this is shown at the deadline."""
    return Wait(POLL_SECONDS, f"{name} is not listed with our tag")
