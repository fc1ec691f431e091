"""EC2's quotas and prices, as AWS gives them now."""

from datetime import UTC, datetime
from typing import Any

from infra.capacity.aws_prices import PRICE_READ_SECONDS, cheapest_hourly, list_products, price_errors
from infra.capacity.aws_quotas import READ_SECONDS, AwsQuotas
from infra.capacity.base import Quota
from infra.clouds.aws import aws_client
from infra.platforms.ec2.config import SPOT_QUOTA, Ec2Deployment

_PLAIN_LINUX = {
    "operatingSystem": "Linux",
    "tenancy": "Shared",
    "preInstalledSw": "NA",
    "capacitystatus": "Used",
}


class Ec2Prices:
    def on_demand(self, instance_type: str, region: str) -> float | None:
        wanted = {"instanceType": instance_type, "regionCode": region, **_PLAIN_LINUX}
        return cheapest_hourly(list_products("AmazonEC2", wanted))

    def spot(self, instance_type: str, region: str) -> float | None:
        with price_errors("spot prices"):
            ec2 = aws_client("ec2", region, read_seconds=PRICE_READ_SECONDS, attempts=1)
            rows = ec2.describe_spot_price_history(
                InstanceTypes=[instance_type], ProductDescriptions=["Linux/UNIX"], StartTime=datetime.now(UTC)
            )["SpotPriceHistory"]
            rows.sort(key=lambda row: row["Timestamp"])
            return min(
                {row["AvailabilityZone"]: float(row["SpotPrice"]) for row in rows}.values(), default=None
            )


class Ec2Quotas(AwsQuotas):
    SERVICE = "ec2"

    def used(self, quota: Quota, described: dict[str, Any]) -> int:
        ec2 = aws_client("ec2", quota.region, read_seconds=READ_SECONDS, attempts=1)
        by_name = [each.name for each in Ec2Deployment.HARDWARE]  # for emulators, which take no wildcard
        filters = [
            {"Name": "instance-state-name", "Values": ["pending", "running"]},
            {"Name": "instance-type", "Values": ["g*", "vt*", *by_name]},
        ]
        instances = ec2.get_paginator("describe_instances").paginate(Filters=filters)
        return sum(
            _vcpus(each)
            for each in instances.search("Reservations[].Instances[]")
            if each and (each.get("InstanceLifecycle") == "spot") == (quota.id == SPOT_QUOTA)
        )


def _vcpus(instance: dict[str, Any]) -> int:
    """By its size, as the quota counts them, whatever its CPU options."""
    size = instance["InstanceType"].rpartition(".")[2]
    if size.endswith("xlarge"):
        return 4 * int(size.removesuffix("xlarge") or 1)
    cpu = instance.get("CpuOptions", {})
    return int(cpu.get("CoreCount", 1) * cpu.get("ThreadsPerCore", 2))
