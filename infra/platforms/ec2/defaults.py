"""What stands in for the stack in a region without one. Whatever makes something is safe to repeat."""

import json
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from botocore.exceptions import ClientError

from infra.clouds.aws import aws_client, aws_errors, error_code
from infra.core.errors import Refused, Unavailable
from infra.platforms.ec2 import names

_OUR_PATH = "/gemma-sre/"  # marks a role or a profile as ours
_OUR_TAG = {"Key": names.SHARED_TAG, "Value": "true"}
_TRUST = {"Effect": "Allow", "Principal": {"Service": "ec2.amazonaws.com"}, "Action": "sts:AssumeRole"}
_FOR_LOGS = ["logs:CreateLogGroup", "logs:CreateLogStream", "logs:PutLogEvents", "logs:PutRetentionPolicy"]
_FOR_IMAGES = ["ecr:BatchGetImage", "ecr:GetAuthorizationToken", "ecr:GetDownloadUrlForLayer"]
_FOR_THE_TUNNEL = [
    "ssm:UpdateInstanceInformation",
    "ssmmessages:CreateControlChannel",
    "ssmmessages:CreateDataChannel",
    "ssmmessages:OpenControlChannel",
    "ssmmessages:OpenDataChannel",
]


class Defaults:
    def __init__(self, region: str | None) -> None:
        self._region = region

    @cached_property
    def _ec2(self) -> Any:
        return aws_client("ec2", self._region)

    @cached_property
    def _iam(self) -> Any:
        return aws_client("iam", self._region)

    def subnets(self) -> list[str]:
        """The default VPC's, one in each zone."""
        with aws_errors("list the default VPC's subnets"):
            found = self._ec2.describe_subnets(Filters=[{"Name": "default-for-az", "Values": ["true"]}])
        by_zone = sorted(found.get("Subnets", ()), key=lambda each: each.get("AvailabilityZone", ""))
        return [each["SubnetId"] for each in by_zone]

    def group(self, subnet_id: str, *, make: bool) -> list[str]:
        """Our group in that subnet's VPC, if there is one."""
        with aws_errors(f"look for the security group {names.DEFAULT_GROUP}"):
            vpc_id = self._ec2.describe_subnets(SubnetIds=[subnet_id])["Subnets"][0]["VpcId"]
            wanted = {"vpc-id": vpc_id, "group-name": names.DEFAULT_GROUP}
            filters = [{"Name": name, "Values": [value]} for name, value in wanted.items()]
            found = self._ec2.describe_security_groups(Filters=filters).get("SecurityGroups", ())
        if any(_OUR_TAG not in each.get("Tags", ()) for each in found):
            raise Refused(f"The security group {names.DEFAULT_GROUP} in {vpc_id} is someone else's.")
        return [each["GroupId"] for each in found] or ([self._make_group(vpc_id)] if make else [])

    def profile(self, *, make: bool, update_role: bool) -> str:
        """Its name, or nothing if it has yet to be made. An earlier release gave its role fewer rights."""
        name = {"InstanceProfileName": names.DEFAULT_PROFILE}
        with aws_errors(f"look for the instance profile {names.DEFAULT_PROFILE}"):
            found = call_ignoring("NoSuchEntity", self._iam.get_instance_profile, **name).get(
                "InstanceProfile"
            )
        if found and (found.get("Path") != _OUR_PATH or (found.get("Roles") and not (make and update_role))):
            return names.DEFAULT_PROFILE
        if not make:
            return ""
        with aws_errors(f"create the instance profile {names.DEFAULT_PROFILE}"):
            self._make_role()
            call_ignoring("EntityAlreadyExists", self._iam.create_instance_profile, Path=_OUR_PATH, **name)
            call_ignoring(
                "LimitExceeded", self._iam.add_role_to_instance_profile, RoleName=names.ROLE, **name
            )
        return names.DEFAULT_PROFILE

    def _make_group(self, vpc_id: str) -> str:
        with aws_errors(f"create the security group {names.DEFAULT_GROUP}"):
            made = call_ignoring(
                "InvalidGroup.Duplicate",
                self._ec2.create_security_group,
                GroupName=names.DEFAULT_GROUP,
                Description="The model servers of gemma-sre",
                VpcId=vpc_id,
                TagSpecifications=[{"ResourceType": "security-group", "Tags": [_OUR_TAG]}],
            )
        if not made:
            raise Unavailable(f"EC2 does not show the new security group {names.DEFAULT_GROUP} yet.")
        return str(made["GroupId"])

    def _make_role(self) -> None:
        name, trust = {"RoleName": names.ROLE}, {"AssumeRolePolicyDocument": _policy(_TRUST)}
        made = call_ignoring("EntityAlreadyExists", self._iam.create_role, Path=_OUR_PATH, **name, **trust)
        role = (made or self._iam.get_role(**name))["Role"]
        if role["Path"] != _OUR_PATH:
            raise Refused(f"The role {names.ROLE} is someone else's.")
        self._iam.put_role_policy(PolicyName="serve", PolicyDocument=_servers_policy(role["Arn"]), **name)


def _servers_policy(role_arn: str) -> str:
    """For every region, since a role is global."""
    _, partition, _, _, account, *_ = role_arn.split(":")
    secrets = [
        f"arn:{partition}:secretsmanager:*:{account}:secret:{name}-??????"
        for name in (names.API_KEY_SECRET, names.HF_TOKEN_SECRET)
    ]
    logs = f"arn:{partition}:logs:*:{account}:log-group:{names.log_group('*')}"
    return _policy(
        {"Effect": "Allow", "Action": ["secretsmanager:GetSecretValue"], "Resource": secrets},
        {"Effect": "Allow", "Action": _FOR_LOGS, "Resource": logs},
        {"Effect": "Allow", "Action": [*_FOR_IMAGES, *_FOR_THE_TUNNEL], "Resource": "*"},
    )


def _policy(*statements: Mapping[str, Any]) -> str:
    return json.dumps({"Version": "2012-10-17", "Statement": statements})


def call_ignoring(code: str, call: Any, **request: Any) -> Mapping[str, Any]:
    """The reply, or an empty one after an error whose code starts with `code`."""
    try:
        return dict(call(**request))
    except ClientError as error:
        if not error_code(error).startswith(code):
            raise
        return {}
