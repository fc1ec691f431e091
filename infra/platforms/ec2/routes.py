"""Whether an instance in a subnet can reach the internet, where its image and its weights are. Only reads."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from infra.clouds.aws import aws_errors
from infra.core.errors import ConfigError
from infra.platforms.ec2.defaults import call_ignoring

# `needs address`: the way out is an internet gateway, and the subnet gives no public address by itself.
WayOut = Literal["open", "needs address", "none", "unknown"]

_DEFAULT_ROUTES = ("0.0.0.0/0", "0.0.0.0/1", "128.0.0.0/1")  # a firewall may take it in two halves


def ways_out(ec2: Any, subnet_ids: Sequence[str]) -> dict[str, WayOut]:
    with aws_errors("read the subnets' routes"):
        subnets = call_ignoring("InvalidSubnetID", ec2.describe_subnets, SubnetIds=subnet_ids).get("Subnets")
        if not subnets:
            raise ConfigError(
                f"{ec2.meta.region_name} lacks one of the subnets {', '.join(subnet_ids)}.",
                "Check `subnet_ids` and `region`.",
            )
        vpcs = {"Name": "vpc-id", "Values": sorted({each["VpcId"] for each in subnets})}
        pages = ec2.get_paginator("describe_route_tables").paginate(Filters=[vpcs])
        tables = [table for page in pages for table in page.get("RouteTables", ())]
    return {each["SubnetId"]: _way_out(each, _table_of(each, tables)) for each in subnets}


def _table_of(subnet: Mapping[str, Any], tables: Sequence[Mapping[str, Any]]) -> Mapping[str, Any] | None:
    """Its own, or else its VPC's main one."""
    in_vpc = [table for table in tables if table.get("VpcId") == subnet["VpcId"]]
    by_subnet = {
        "main" if each.get("Main") else each.get("SubnetId"): table
        for table in in_vpc
        for each in table.get("Associations", ())
    }
    return by_subnet.get(subnet["SubnetId"]) or by_subnet.get("main")


def _way_out(subnet: Mapping[str, Any], table: Mapping[str, Any] | None) -> WayOut:
    if table is None:  # a subnet that another account shares may not show it
        return "unknown"
    routes = [each for each in table.get("Routes", ()) if each.get("DestinationCidrBlock") in _DEFAULT_ROUTES]
    if not routes:
        # AWS gives every default subnet this route, and emulators do not.
        may_have_one = subnet.get("DefaultForAz") or any(map(_is_by_prefix_list, table.get("Routes", ())))
        return "unknown" if may_have_one else "none"
    if not (live := [each for each in routes if each.get("State") != "blackhole"]):
        return "none"
    by_gateway = any(each.get("GatewayId", "").startswith("igw-") for each in live)
    return "needs address" if by_gateway and not subnet.get("MapPublicIpOnLaunch") else "open"


def _is_by_prefix_list(route: Mapping[str, Any]) -> bool:
    """Other than to the endpoint of S3 or DynamoDB."""
    return "DestinationPrefixListId" in route and not route.get("GatewayId", "").startswith("vpce-")
