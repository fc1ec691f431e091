"""What a launch needs from the account: an image, a closed network, a role and the API key."""

import secrets
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from infra.catalog.serving import serving_for
from infra.clouds.aws import aws_client, aws_errors, is_in_ecr
from infra.core.errors import ConfigError, Refused
from infra.platforms.ec2.config import Ec2Deployment
from infra.platforms.ec2.defaults import Defaults, call_ignoring
from infra.platforms.ec2.launch import LaunchSettings
from infra.platforms.ec2.names import (
    AMI_PARAMETER,
    API_KEY_SECRET,
    PORT,
    STACK_PARAMETERS,
    STACK_VERSION_PARAMETER,
)
from infra.platforms.ec2.routes import WayOut, ways_out

TEMPLATE = Path(__file__).with_name("stack.yaml")


class Account:
    """Each part comes from the deployment's own key, or else from the stack, or else from the defaults."""

    def __init__(self, deployment: Ec2Deployment) -> None:
        self._deployment, self._defaults = deployment, Defaults(deployment.region)
        self._ec2, self._ssm = aws_client("ec2", deployment.region), aws_client("ssm", deployment.region)
        self.left_out: set[str] = set()  # the keys, of those asked for so far, that fell to the defaults
        self.no_stack = f"{deployment.region} has no gemma-sre stack"
        self._stack_command = (
            f"aws cloudformation deploy --region {deployment.region} --stack-name gemma-sre "
            f"--template-file {TEMPLATE} --capabilities CAPABILITY_IAM"
        )
        self.stack_fix = (
            "To supply your own, set `subnet_ids`, `security_group_ids` and `instance_profile`, or run: "
            f"{self._stack_command} --parameter-overrides VpcId=VPC SubnetIds=SUBNET,SUBNET"
        )

    def launch_settings(self, *, make: bool) -> LaunchSettings:
        """Without `make`, it only reads, and leaves empty what has yet to be made."""
        subnets, image = self.subnets(), self.image()
        public = tuple(subnet for subnet, way in self.ways_out(subnets).items() if way == "needs address")
        groups = self.groups(subnets[0], make=make)
        if problem := self.opening_in(groups):
            raise problem
        profile = self.profile(make=make)
        return LaunchSettings(
            subnet_ids=subnets, security_group_ids=groups, instance_profile=profile, public_in=public, **image
        )

    def image(self) -> dict[str, Any]:
        if not (ami := self._deployment.ami or self._parameter(AMI_PARAMETER)):
            raise ConfigError(
                f"AWS publishes no Deep Learning Base AMI in {self._deployment.region}.",
                "Set `ami` to an image with the NVIDIA driver, Docker, its GPU toolkit and the AWS CLI.",
            )
        return {"ami": ami, **_root_disk(self._ec2, ami)}

    def subnets(self) -> tuple[str, ...]:
        if given := self._given("subnet_ids"):
            return given
        with self._in_place_of_the_stack():
            if not (subnets := self._defaults.subnets()):
                raise Refused("It has no default VPC either.")
        return tuple(subnets)

    def ways_out(self, subnet_ids: Sequence[str]) -> dict[str, WayOut]:
        """Raises Refused for a subnet from which the instance could download nothing."""
        try:
            ways = ways_out(self._ec2, subnet_ids)
        except Refused:  # an older stack's policy does not let us look
            return dict.fromkeys(subnet_ids, "unknown")
        serving = serving_for(self._deployment)
        endpoints_may_do = is_in_ecr(serving.image) and serving.model.bucket_scheme
        if (closed := [subnet for subnet, way in ways.items() if way == "none"]) and not endpoints_may_do:
            raise Refused(
                f"There is no working route to the internet from {', '.join(closed)}, "
                "so an instance there could fetch neither its image nor its weights.",
                "Route 0.0.0.0/0 to a NAT gateway or an internet gateway, or choose other `subnet_ids`.",
            )
        return ways

    def groups(self, subnet_id: str, *, make: bool) -> tuple[str, ...]:
        if given := self._given("security_group_ids"):
            return given
        with self._in_place_of_the_stack():
            return tuple(self._defaults.group(subnet_id, make=make))

    def profile(self, *, make: bool) -> str:
        pulls = is_in_ecr(serving_for(self._deployment).image)
        if not (given := self._given("instance_profile")):
            with self._in_place_of_the_stack():
                return self._defaults.profile(make=make, update_role=pulls)
        if pulls and not self._deployment.instance_profile and not self._parameter(STACK_VERSION_PARAMETER):
            raise Refused(
                "The gemma-sre stack is an earlier release's, whose role may not pull an image from ECR.",
                f"Update it: {self._stack_command}",
            )
        return given[0]

    def opening_in(self, group_ids: Sequence[str]) -> Refused | None:
        if not group_ids:
            return None
        with aws_errors("describe the security groups"):
            found = call_ignoring("InvalidGroup", self._ec2.describe_security_groups, GroupIds=group_ids)
        for group in found.get("SecurityGroups", ()):
            if any(map(_opens_the_server_to_all, group.get("IpPermissions", ()))):
                return Refused(
                    f"The security group {group['GroupId']} opens port {PORT} to the whole internet, "
                    "and vLLM answers /invocations without its API key.",
                    "Allow only the bot's security group, or nobody if the bot uses a tunnel.",
                )
        return None

    def _given(self, key: str) -> tuple[str, ...]:
        value = getattr(self._deployment, key) or self._parameter(STACK_PARAMETERS[key])
        if not value:
            self.left_out.add(key)
            return ()
        if isinstance(value, str):
            return tuple(value.split(",")) if key.endswith("_ids") else (value,)
        return tuple(value)

    def _parameter(self, name: str) -> str | None:
        with aws_errors(f"read the parameter {name}"):
            found = call_ignoring("ParameterNotFound", self._ssm.get_parameter, Name=name)
        return str(found["Parameter"]["Value"]) if found else None

    @contextmanager
    def _in_place_of_the_stack(self) -> Iterator[None]:
        try:
            yield
        except Refused as refusal:
            raise Refused(f"{self.no_stack}. {refusal.cause}", self.stack_fix) from refusal


def read_api_key(deployment: Ec2Deployment) -> str | None:
    with aws_errors(f"read the secret {API_KEY_SECRET}"):
        client = aws_client("secretsmanager", deployment.region)
        found = call_ignoring("ResourceNotFoundException", client.get_secret_value, SecretId=API_KEY_SECRET)
    return str(found.get("SecretString", "")).strip() or None


def ensure_api_key(deployment: Ec2Deployment) -> None:
    if read_api_key(deployment):
        return
    with aws_errors(f"create the secret {API_KEY_SECRET}"):
        call_ignoring(
            "ResourceExistsException",
            aws_client("secretsmanager", deployment.region).create_secret,
            Name=API_KEY_SECRET,
            Description="The API key of gemma-sre's vLLM servers",
            SecretString=secrets.token_urlsafe(32),
        )


def _root_disk(ec2: Any, ami: str) -> dict[str, Any]:
    """Nothing for an image that cannot be described: the launch will say what is wrong with it."""
    with aws_errors(f"describe the image {ami}"):
        images = call_ignoring("InvalidAMIID.", ec2.describe_images, ImageIds=[ami]).get("Images")
    if not images or not (device := images[0].get("RootDeviceName")):
        return {}
    disks = {disk.get("DeviceName"): disk.get("Ebs", {}) for disk in images[0].get("BlockDeviceMappings", ())}
    return {"root_device": device, "ami_gib": disks.get(device, {}).get("VolumeSize", 0)}


def _opens_the_server_to_all(rule: Mapping[str, Any]) -> bool:
    ranges = [each.get("CidrIp") for each in rule.get("IpRanges", ())]
    ranges += [each.get("CidrIpv6") for each in rule.get("Ipv6Ranges", ())]
    covers = rule.get("IpProtocol") == "-1" or (
        rule.get("IpProtocol") in ("tcp", "6") and rule.get("FromPort", 0) <= PORT <= rule.get("ToPort", PORT)
    )
    return covers and ("0.0.0.0/0" in ranges or "::/0" in ranges)
