"""A deployment on one EC2 instance: its keys, hardware and quotas."""

from pydantic import Field

from infra.capacity.base import HUB_TOKEN_ON_AWS, Quota, SecretRef
from infra.catalog.hardware import (
    Hardware,
    aws_instance_types,
)
from infra.platforms.cloud_config import AWS_PATTERNS, AwsDeployment
from infra.platforms.deployment import ONE_INSTANCE, VLLM_KEYS

ON_DEMAND_QUOTA, SPOT_QUOTA = "L-DB2E81BA", "L-3819A6DF"
GP3_USD_PER_GB_MONTH = 0.08
# Every start reads the weights from the disk. The smallest GPU instances can take about this much.
DISK_MIB_PER_SECOND = 500
_GP3_FREE_MIB_PER_SECOND, _GP3_USD_PER_MIB_PER_SECOND_MONTH = 125, 0.04


def throughput_usd_a_month(mib_per_second: int) -> float:
    return max(0, mib_per_second - _GP3_FREE_MIB_PER_SECOND) * _GP3_USD_PER_MIB_PER_SECOND_MONTH


class Ec2Deployment(AwsDeployment):
    ami: str | None = Field(
        None,
        description="Default: the latest Deep Learning Base AMI (Ubuntu 24.04). Another needs cloud-init, "
        "Docker, the AWS CLI, and NVIDIA's driver and container toolkit.",
    )
    instance_profile: str | None = Field(None, description="A name or an ARN.")
    tunnel: bool | None = Field(
        None, description="Connects through SSM. Default: on where `session-manager-plugin` is installed."
    )

    ADAPTER = "infra.platforms.ec2.platform:Ec2Platform"
    QUOTAS = "infra.platforms.ec2.capacity:Ec2Quotas"
    PRICES = "infra.platforms.ec2.capacity:Ec2Prices"

    REQUIRED = {"model": "gemma-4-12b-qat", "region": "us-east-1"}
    OPTIONAL = (*VLLM_KEYS, "instance_type", "spot")
    PATTERNS = {
        **AWS_PATTERNS,
        "ami": (r"ami-\w{1,40}", "ami-0123456789abcdef0"),
        "instance_profile": (
            r"(arn:[\w-]+:iam::\d{12}:instance-profile/[\w+=,.@/-]+|[\w+=,.@-]{1,128})",
            "gemma",
        ),
    }
    ADVICE = {"gpu": "Set `instance_type`, such as g6.xlarge.", **ONE_INSTANCE}

    TITLE = "EC2"
    STOPS_ITSELF = True
    HARDWARE = aws_instance_types("ec2")
    BUILDS_IMAGES = True
    DISK_USD_PER_GB_MONTH = GP3_USD_PER_GB_MONTH
    DISK_THROUGHPUT_USD_A_MONTH = throughput_usd_a_month(DISK_MIB_PER_SECOND)

    @property
    def token_secret(self) -> SecretRef:
        return SecretRef("aws", self.cloud_region, HUB_TOKEN_ON_AWS)

    @classmethod
    def quota_demands(
        cls, hardware: Hardware, region: str, project: str | None, *, spot: bool
    ) -> dict[Quota, int]:
        code, label = (SPOT_QUOTA, "G instances (spot)") if spot else (ON_DEMAND_QUOTA, "G instances")
        return {Quota(hardware.platform, region, project, code, label, "vCPU"): hardware.vcpus}
