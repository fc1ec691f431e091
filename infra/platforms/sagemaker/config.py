"""A deployment on a SageMaker endpoint: its keys, hardware and quotas."""

from dataclasses import replace

from pydantic import Field

from infra.capacity.base import Quota
from infra.catalog.hardware import (
    Hardware,
    aws_instance_types,
)
from infra.platforms.cloud_config import AWS_PATTERNS, AwsDeployment

_REGISTRY = "763104351884.dkr.ecr.{region}.amazonaws.com"
_INSTANCE_TYPE = r"ml\.[a-z0-9-]{1,30}\.[a-z0-9]{1,30}"
_PRICES = {"g4dn.xlarge": 0.736, "g6.xlarge": 1.1267}
_MARKUP = 1.4  # what both of those are, against EC2


def _hosted(machine: Hardware) -> Hardware:
    hosted = replace(machine, name=f"ml.{machine.name}")
    if machine.name in _PRICES or machine.hourly_usd is None:
        return replace(hosted, hourly_usd=_PRICES.get(machine.name))
    basis = f"an estimate, {_MARKUP} times EC2's price of September 2026"
    return replace(hosted, hourly_usd=round(machine.hourly_usd * _MARKUP, 2), price_basis=basis)


class SagemakerDeployment(AwsDeployment):
    execution_role_arn: str | None = Field(
        None,
        description="The container's role, which the bot must be able to pass. Default: "
        "`gemma-sre-sagemaker`.",
    )
    inference_ami_version: str | None = Field(
        None, description="Sets the NVIDIA driver. Default: by the CUDA in the image's tag."
    )
    fallback_instance_types: tuple[str, ...] = Field(
        (), max_length=4, description="Up to four with as many GPUs, tried in order when capacity is short."
    )

    ADAPTER = "infra.platforms.sagemaker.platform:SagemakerPlatform"
    QUOTAS = "infra.platforms.sagemaker.capacity:SagemakerQuotas"
    PRICES = "infra.platforms.sagemaker.capacity:SagemakerPrices"

    REQUIRED = {"model": "gemma-4-12b-qat", "region": "us-east-1"}
    OPTIONAL = ("image", "vllm_args", "ttl", "instance_type", "min", "max")
    PATTERNS = {
        **AWS_PATTERNS,
        "instance_type": (_INSTANCE_TYPE, "ml.g6.xlarge"),
        "fallback_instance_types": (_INSTANCE_TYPE, "ml.g6.2xlarge"),
        "inference_ami_version": (
            r"al\w+-ami-sagemaker-inference-gpu[\d-]+",
            "al2-ami-sagemaker-inference-gpu-3-1",
        ),
        "execution_role_arn": (
            r"arn:[\w-]+:iam::\d{12}:role/[\w+=,.@/-]+",
            "arn:aws:iam::123456789012:role/gemma",
        ),
    }
    ADVICE = {
        "gpu": "Set `instance_type`, such as ml.g6.xlarge.",
        "spot": "It has no spot instances; `ec2` does.",
        "idle_stop": "It does not pass on the server's metrics, which show idleness. Set `ttl`.",
    }

    TITLE = "SageMaker"
    HARDWARE = tuple(map(_hosted, aws_instance_types("sagemaker")))
    VLLM_IMAGE = "vllm:0.30.0-gpu-py312-cu130-ubuntu24.04-sagemaker-v1.1"
    OLDER_IMAGES_BREAK_JSON = True  # those with model-hosting-container-standards before 0.1.16
    BLUE_GREEN_STEP = "update"

    @property
    def token_advice(self) -> str:
        return f"SageMaker would show a token in {self.name}'s settings, so use `models copy` for it."

    def own_image(self) -> str:
        return f"{_REGISTRY.format(region=self.region)}/{self.VLLM_IMAGE}"

    @classmethod
    def quota_demands(
        cls, hardware: Hardware, region: str, project: str | None, *, spot: bool
    ) -> dict[Quota, int]:
        name = f"{hardware.name} for endpoint usage"
        return {Quota(hardware.platform, region, project, name, hardware.name, "instance"): 1}
