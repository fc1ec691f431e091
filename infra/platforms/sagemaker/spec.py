"""The model and the endpoint configuration that SageMaker is sent. Pure.

Neither can be changed once made, so each is named after a digest of its contents.
"""

import hashlib
import json
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

from infra.catalog.hardware import RTX_PRO_6000
from infra.catalog.serving import Serving
from infra.core.errors import Refused
from infra.platforms.sagemaker.config import SagemakerDeployment

OWNER_TAG = "gemma-sre:deployment"
DEFAULT_ROLE = "gemma-sre-sagemaker"
VARIANT = "AllTraffic"
MODEL_VARIABLE = "GEMMA_SRE_MODEL"  # the model as the user named it, for `status`
FLAG_PREFIX = "SM_VLLM_"
WEIGHTS_FOLDER = "/opt/ml/model"
CUDA_12_HOST = "al2-ami-sagemaker-inference-gpu-3-1"  # driver 550
CUDA_13_HOST = "al2023-ami-sagemaker-inference-gpu-4-1"  # driver 580
START_SECONDS = 1800
PROVISION_SECONDS = 900  # for all the pools together
MOST_VARIABLES, LONGEST_VALUE = 100, 1024


def endpoint_name(deployment: SagemakerDeployment) -> str:
    return f"gemma-sre-{deployment.name}"


def log_group(deployment: SagemakerDeployment) -> str:
    return f"/aws/sagemaker/Endpoints/{endpoint_name(deployment)}"


def host_for(deployment: SagemakerDeployment, serving: Serving) -> str:
    """The AMI whose driver goes with the CUDA that the image's tag names. Blackwell needs the newest."""
    is_cuda_12 = re.search(r"\bcu(da)?-?12", serving.image.rpartition(":")[2])
    is_blackwell = serving.hardware.gpu == RTX_PRO_6000
    return deployment.inference_ami_version or (
        CUDA_12_HOST if is_cuda_12 and not is_blackwell else CUDA_13_HOST
    )


def owner_tags(deployment: SagemakerDeployment) -> list[dict[str, str]]:
    return [{"Key": OWNER_TAG, "Value": deployment.name}]


class Variant(BaseModel, frozen=True):
    """Which model runs on what. Instance types are in the order in which to try them."""

    model_name: str
    instance_types: tuple[str, ...]
    count: int
    host: str = CUDA_13_HOST

    def config_name(self, deployment: SagemakerDeployment) -> str:
        return _named(deployment, self.model_dump(exclude_defaults=True))

    def request(self, deployment: SagemakerDeployment) -> dict[str, Any]:
        variant: dict[str, Any] = {
            "VariantName": VARIANT,
            "ModelName": self.model_name,
            "InitialInstanceCount": self.count,
            "InferenceAmiVersion": self.host,
            "ModelDataDownloadTimeoutInSeconds": START_SECONDS,
            "ContainerStartupHealthCheckTimeoutInSeconds": START_SECONDS,
            "RoutingConfig": {"RoutingStrategy": "LEAST_OUTSTANDING_REQUESTS"},
        }
        if len(self.instance_types) == 1:
            variant["InstanceType"] = self.instance_types[0]
        else:
            ranked = enumerate(self.instance_types, 1)
            variant["InstancePools"] = [{"InstanceType": name, "Priority": rank} for rank, name in ranked]
            variant["VariantInstanceProvisionTimeoutInSeconds"] = PROVISION_SECONDS
        return {
            "EndpointConfigName": self.config_name(deployment),
            "ProductionVariants": [variant],
            "Tags": owner_tags(deployment),
        }


@dataclass(frozen=True)
class SagemakerModel:
    deployment: SagemakerDeployment
    serving: Serving

    @property
    def name(self) -> str:
        return _named(self.deployment, [self._contents(), self.deployment.execution_role_arn])

    def request(self, role_arn: str) -> dict[str, Any]:
        tags = owner_tags(self.deployment)
        return {"ModelName": self.name, "ExecutionRoleArn": role_arn, **self._contents(), "Tags": tags}

    def _contents(self) -> dict[str, Any]:
        spec, model = self.deployment, self.serving.model
        container: dict[str, Any] = {"Image": self.serving.image, "Environment": self._environment()}
        if model.bucket_scheme:
            folder = {"S3Uri": f"{model.source}/", "S3DataType": "S3Prefix", "CompressionType": "None"}
            container["ModelDataSource"] = {"S3DataSource": folder}
        if not (spec.subnet_ids or spec.security_group_ids):
            return {"PrimaryContainer": container}
        if not (spec.subnet_ids and spec.security_group_ids):
            raise Refused("A model in a VPC needs both `subnet_ids` and `security_group_ids`.", "Set both.")
        vpc = {"Subnets": list(spec.subnet_ids), "SecurityGroupIds": list(spec.security_group_ids)}
        return {"PrimaryContainer": container, "VpcConfig": vpc}

    def _environment(self) -> dict[str, str]:
        model = self.serving.model
        flags = {"--model": (WEIGHTS_FOLDER if model.bucket_scheme else model.source,)} | self.serving.flags
        variables = dict(_variable(flag, values) for flag, values in flags.items())
        variables |= {MODEL_VARIABLE: self.deployment.model or "", "VLLM_NO_USAGE_STATS": "1"}
        if (
            len(variables) > MOST_VARIABLES
            or max(len(each.encode()) for each in variables.values()) > LONGEST_VALUE
        ):
            raise Refused(
                f"SageMaker takes at most {MOST_VARIABLES} settings, of {LONGEST_VALUE:,} bytes each.",
                "Shorten `vllm_args`.",
            )
        return variables


def arguments_in(environment: Mapping[str, str]) -> tuple[str, ...]:
    """The command line that the container makes of its variables."""
    words = []
    for name, value in environment.items():
        if name.startswith(FLAG_PREFIX):
            words.append("--" + name.removeprefix(FLAG_PREFIX).lower().replace("_", "-"))
            words += [] if value == "true" else [value]
    return tuple(words)


def endpoint_request(deployment: SagemakerDeployment, config_name: str) -> dict[str, Any]:
    return {"EndpointName": endpoint_name(deployment), "EndpointConfigName": config_name}


def as_commands(model: SagemakerModel, variant: Variant) -> str:
    spec = model.deployment
    role = spec.execution_role_arn or f"arn:aws:iam::<account>:role/{DEFAULT_ROLE}"
    requests = {
        "create-model": model.request(role),
        "create-endpoint-config": variant.request(spec),
        "create-endpoint": endpoint_request(spec, variant.config_name(spec)) | {"Tags": owner_tags(spec)},
    }
    return "\n\n".join(
        f"aws sagemaker {command} --region {spec.region} "
        f"--cli-input-json {shlex.quote(json.dumps(request, indent=2))}"
        for command, request in requests.items()
    )


def _variable(flag: str, values: tuple[str, ...]) -> tuple[str, str]:
    value = values[0] if values else "true"
    is_switch = bool(values) and value.lower() in ("true", "false")
    if not re.fullmatch(r"--[a-z0-9-]+", flag) or len(values) > 1 or is_switch:
        raise Refused(
            f"SageMaker's container takes flags as variables, and {flag} cannot be written as one.",
            "In `vllm_args`, use long flags with one value or none, and JSON in place of dotted keys.",
        )
    return FLAG_PREFIX + flag.removeprefix("--").upper().replace("-", "_"), value


def _named(deployment: SagemakerDeployment, contents: object) -> str:
    digest = hashlib.sha256(json.dumps(contents, sort_keys=True).encode()).hexdigest()
    return f"{endpoint_name(deployment)}-{digest[:12]}"
