"""A deployment's endpoint, configurations and models: found by name, and ours only if tagged so."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any

from botocore.exceptions import ClientError

from infra.clouds.aws import aws_client, aws_errors, error_code, error_message
from infra.core.errors import Refused
from infra.core.redaction import redact
from infra.platforms.annotations import Annotations, tag_list
from infra.platforms.sagemaker.config import SagemakerDeployment
from infra.platforms.sagemaker.spec import CUDA_13_HOST, OWNER_TAG, Variant, endpoint_name

# SageMaker answers all of these with a ValidationException, so only its words tell them apart.
MISSING = re.compile(r"(?i)could not find|not found|does not exist")
EXISTS = re.compile(r"(?i)already exist")
BUSY = re.compile(r"(?i)in-progress")

CHANGING = ("Creating", "Updating", "SystemUpdating", "RollingBack", "Deleting")
ANSWERING = ("InService", "Updating", "SystemUpdating", "RollingBack", "UpdateRollbackFailed")


@dataclass(frozen=True)
class EndpointDescription:
    """The endpoint as SageMaker describes it."""

    status: str
    config_name: str
    reason: str
    created: datetime | None
    modified: str
    current: int | None
    desired: int | None
    types_in_use: tuple[str, ...]  # known only with instance pools
    arn: str
    annotations: Annotations | None

    @property
    def changing(self) -> bool:
        return self.status in CHANGING


class Resources:
    def __init__(self, deployment: SagemakerDeployment) -> None:
        self._deployment = deployment
        self.name = endpoint_name(deployment)

    @cached_property
    def _api(self) -> Any:
        return aws_client("sagemaker", self._deployment.region)

    def describe_endpoint(self) -> EndpointDescription | None:
        """Raises Refused if the name is taken by someone else's endpoint."""
        found = self.call(f"describe {self.name}", "describe_endpoint", MISSING, EndpointName=self.name)
        if not found or (tags := self._tags(found["EndpointArn"])) is None:
            return None
        if not self._is_ours(tags):
            raise Refused(
                f"The endpoint {self.name} lacks the tag {OWNER_TAG}, so it is not mine to use or change.",
                "Give the deployment another name, or remove that endpoint yourself.",
            )
        variant = (found.get("ProductionVariants") or [{}])[0]
        pools = [pool for pool in variant.get("InstancePools", ()) if pool.get("CurrentInstanceCount")]
        return EndpointDescription(
            status=found["EndpointStatus"],
            config_name=found.get("EndpointConfigName", ""),
            reason=" ".join(redact(found.get("FailureReason", "")).split()),
            created=found.get("CreationTime"),
            modified=str(found.get("LastModifiedTime")),
            current=variant.get("CurrentInstanceCount"),
            desired=variant.get("DesiredInstanceCount"),
            types_in_use=tuple(pool["InstanceType"] for pool in pools),
            arn=found["EndpointArn"],
            annotations=Annotations.from_aws_tags(tags),
        )

    def configs(self) -> list[str]:
        """Newest first."""
        return self._listed("list_endpoint_configs", "EndpointConfig")

    def models(self) -> list[str]:
        return self._listed("list_models", "Model")

    def variant(self, config_name: str) -> Variant | None:
        action = f"describe {config_name}"
        found = self.call(action, "describe_endpoint_config", MISSING, EndpointConfigName=config_name)
        if not found:
            return None
        variant = found["ProductionVariants"][0]
        pools = sorted(variant.get("InstancePools", ()), key=lambda pool: pool["Priority"]) or [variant]
        return Variant(
            model_name=variant.get("ModelName", ""),
            instance_types=tuple(pool.get("InstanceType", "") for pool in pools),
            count=variant.get("InitialInstanceCount", 1),
            host=variant.get("InferenceAmiVersion", CUDA_13_HOST),
        )

    def container(self, model_name: str) -> Mapping[str, Any]:
        """Empty if the model has gone."""
        found = self.call(f"describe {model_name}", "describe_model", MISSING, ModelName=model_name)
        return dict((found or {}).get("PrimaryContainer", {}))

    def saved_annotations(self, config_name: str) -> Annotations | None:
        """A stopped deployment has no endpoint, so its configuration holds them."""
        arn = self._config_arn(config_name)
        return Annotations.from_aws_tags(self._tags(arn) or {}) if arn else None

    def annotate(self, annotations: Annotations) -> None:
        endpoint = self.describe_endpoint()
        arn = endpoint.arn if endpoint else next(map(self._config_arn, self.configs()), None)
        if arn:
            self.call(
                f"tag {arn}", "add_tags", MISSING, ResourceArn=arn, Tags=tag_list(annotations.aws_tags())
            )

    def call(self, action: str, operation: str, *harmless: re.Pattern[str], **request: Any) -> Any:
        """The reply, or None after an error that is `harmless`."""
        with aws_errors(action):
            try:
                return getattr(self._api, operation)(**request)
            except ClientError as error:
                code, message = error_code(error), error_message(error)
                if code == "ResourceLimitExceeded":
                    raise Refused(
                        f"Could not {action}: {message}.",
                        "In Service Quotas, raise that SageMaker quota. An update runs two fleets for a "
                        "while; `stop` and then `deploy` needs quota for only one.",
                    ) from error
                if code.startswith(("Validation", "Resource")) and any(
                    each.search(message) for each in harmless
                ):
                    return None
                raise

    def _listed(self, operation: str, kind: str) -> list[str]:
        with aws_errors(f"list what {self.name} is made of"):
            pages = self._api.get_paginator(operation).paginate(NameContains=self.name)
            found = [each for page in pages for each in page.get(f"{kind}s", ())]
        found.sort(key=lambda each: str(each.get("CreationTime")), reverse=True)
        return [
            each[f"{kind}Name"]
            for each in found
            if re.fullmatch(f"{self.name}-[0-9a-f]{{12}}", each[f"{kind}Name"])
            and self._is_ours(self._tags(each[f"{kind}Arn"]) or {})
        ]

    def _config_arn(self, name: str) -> str | None:
        found = self.call(f"describe {name}", "describe_endpoint_config", MISSING, EndpointConfigName=name)
        return str(found["EndpointConfigArn"]) if found else None

    def _tags(self, arn: str) -> dict[str, str] | None:
        """None if it has just gone."""
        found = self.call(f"read the tags of {arn}", "list_tags", MISSING, ResourceArn=arn)
        return None if found is None else {tag["Key"]: tag["Value"] for tag in found.get("Tags", ())}

    def _is_ours(self, tags: Mapping[str, str]) -> bool:
        return tags.get(OWNER_TAG) == self._deployment.name
