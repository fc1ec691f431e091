"""What RunInstances is sent for a deployment. Pure."""

import hashlib
import json
import re
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from infra.catalog.serving import Serving
from infra.catalog.vllm import COMMAND
from infra.core.errors import Refused
from infra.platforms.annotations import Annotations
from infra.platforms.boot import boot_script, image_settings
from infra.platforms.ec2 import names
from infra.platforms.ec2.config import DISK_MIB_PER_SECOND, Ec2Deployment
from infra.platforms.ec2.instances import ServerMetadata

USER_DATA_BYTES = 16 * 1024
MOST_SERVER_TAGS = 34  # of 50
USUAL_ROOT_DEVICE = "/dev/sda1"


class LaunchSettings(BaseModel):
    """Where and from what to launch. It is settled once, because a repeated launch must be identical."""

    ami: str
    root_device: str = USUAL_ROOT_DEVICE
    ami_gib: int = 0
    subnet_ids: tuple[str, ...]
    security_group_ids: tuple[str, ...]
    instance_profile: str
    public_in: tuple[str, ...] = ()  # the subnets in which it must ask for a public address


@dataclass(frozen=True)
class Launch:
    deployment: Ec2Deployment
    serving: Serving

    @property
    def server(self) -> ServerMetadata:
        return ServerMetadata(self.deployment.model, self.serving.image, self.serving.arguments(names.PORT))

    @property
    def revision(self) -> str:
        """A digest of all that cannot change without a new instance."""
        spec, server = self.deployment, self.server
        place = (spec.ami, sorted(spec.subnet_ids), sorted(spec.security_group_ids), spec.instance_profile)
        patch = [self.serving.patched.name] if self.serving.patched else []
        return _digest(json.dumps([server.image, server.arguments, spec.spot, *place, *patch]))[:12]

    def user_data(self) -> str:
        settings: dict[str, str | tuple[str, ...]] = {
            "REGION": self.deployment.region or "",
            "LOG_GROUP": names.log_group(self.deployment.name),
            "API_KEY_SECRET": names.API_KEY_SECRET,
            "HF_TOKEN_SECRET": names.HF_TOKEN_SECRET,
            "PORT": str(names.PORT),
            **image_settings(self.serving),
            "COMMAND": (*COMMAND, *self.server.arguments),
        }
        return boot_script(settings, Path(__file__).with_name("cloud.sh"))

    def check_size(self) -> None:
        if len(self.user_data().encode()) > USER_DATA_BYTES or len(self.server.tags()) > MOST_SERVER_TAGS:
            raise Refused("`vllm_args` is too long for an instance's 16 KB of user data.", "Shorten it.")

    def request(
        self, settings: LaunchSettings, operation_id: str, attempt: int, annotations: Annotations
    ) -> dict[str, Any]:
        """Each attempt has its own subnet and its own token: EC2 remembers a token only within a zone."""
        tags = {names.OPERATION_TAG: operation_id, names.TIMER_TAG: "true", **annotations.aws_tags()}
        return self._request(settings, settings.subnet_ids[attempt], tags) | {
            "MinCount": 1,
            "MaxCount": 1,
            "ClientToken": _digest(f"{self.deployment.name}/{operation_id}/{attempt}"),
            "UserData": self.user_data(),  # boto3 encodes it
        }

    def as_command(self) -> str:
        spec = self.deployment
        later = {key: f"<{parameter}>" for key, parameter in names.STACK_PARAMETERS.items()}
        settings = LaunchSettings(
            ami=spec.ami or f"resolve:ssm:{names.AMI_PARAMETER}",
            subnet_ids=spec.subnet_ids or (later["subnet_ids"],),
            security_group_ids=spec.security_group_ids or (later["security_group_ids"],),
            instance_profile=spec.instance_profile or later["instance_profile"],
        )
        options = [
            _option(key, value) for key, value in self._request(settings, settings.subnet_ids[0], {}).items()
        ]
        command = [f"aws ec2 run-instances --region {spec.region}", *options, "--user-data file://boot.sh"]
        lines = [f"cat > boot.sh <<'BOOT'\n{self.user_data()}BOOT\n", " \\\n  ".join(command)]
        if not (spec.subnet_ids and spec.security_group_ids and spec.instance_profile):
            lines.append("# Each <name> is an SSM parameter of the gemma-sre stack, which a deploy reads.")
        return "\n".join(lines)

    def _request(self, settings: LaunchSettings, subnet_id: str, more_tags: dict[str, str]) -> dict[str, Any]:
        name = self.deployment.name
        owner = {"Name": f"gemma-sre-{name}", names.OWNER_TAG: name}
        disk_gib = max(self.serving.disk_gib, settings.ami_gib)
        record = {names.REVISION_TAG: self.revision, names.DISK_TAG: str(disk_gib), **self.server.tags()}
        record[names.THROUGHPUT_TAG] = str(DISK_MIB_PER_SECOND)
        tags = {"instance": owner | record | more_tags, "volume": owner}
        disk = {
            "VolumeSize": disk_gib,
            "VolumeType": "gp3",
            "Throughput": DISK_MIB_PER_SECOND,
            "Encrypted": True,
        }
        profile = settings.instance_profile
        request: dict[str, Any] = {
            "ImageId": settings.ami,
            "InstanceType": self.serving.hardware.name,
            **_network(settings, subnet_id),
            "IamInstanceProfile": {"Arn" if profile.startswith("arn:") else "Name": profile},
            "BlockDeviceMappings": [
                {"DeviceName": settings.root_device, "Ebs": disk | {"DeleteOnTermination": True}}
            ],
            # A second hop lets the container use the instance's role, which only weights in S3 call for.
            "MetadataOptions": {
                "HttpTokens": "required",
                "InstanceMetadataTags": "enabled",  # the shutdown timer reads its deadline there
                "HttpPutResponseHopLimit": 2 if self.serving.model.bucket_scheme else 1,
            },
        }
        if self.deployment.spot:  # only a persistent request's instance can be stopped
            spot = {"SpotInstanceType": "persistent", "InstanceInterruptionBehavior": "stop"}
            request["InstanceMarketOptions"] = {"MarketType": "spot", "SpotOptions": spot}
            tags["spot-instances-request"] = owner
        request["TagSpecifications"] = [
            {"ResourceType": kind, "Tags": [{"Key": key, "Value": value} for key, value in pairs.items()]}
            for kind, pairs in tags.items()
        ]
        return request


def _network(settings: LaunchSettings, subnet_id: str) -> dict[str, Any]:
    groups = list(settings.security_group_ids)
    if subnet_id not in settings.public_in:
        return {"SubnetId": subnet_id, "SecurityGroupIds": groups}
    interface = {"DeviceIndex": 0, "SubnetId": subnet_id, "Groups": groups, "AssociatePublicIpAddress": True}
    return {"NetworkInterfaces": [interface]}


def _option(key: str, value: object) -> str:
    flag = re.sub("(?=[A-Z])", "-", key).lower()
    return f"-{flag} {shlex.quote(value if isinstance(value, str) else json.dumps(value))}"


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
