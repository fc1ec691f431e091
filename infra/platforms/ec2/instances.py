"""A deployment's instances: found by their tag, and changed only once so found."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from datetime import datetime
from functools import cached_property
from itertools import count, takewhile
from typing import Any, Self

from botocore.exceptions import ClientError

from infra.clouds.aws import aws_client, aws_errors, error_code
from infra.platforms.annotations import Annotations, tag_list
from infra.platforms.ec2.config import Ec2Deployment
from infra.platforms.ec2.names import OWNER_TAG, SERVER_TAG

TAG_LENGTH = 256
NOT_YET = ("IncorrectInstanceState", "IncorrectSpotRequestState", "InvalidInstanceID.NotFound")
LIVE_REQUEST_STATES = ("open", "active", "disabled")


@dataclass(frozen=True)
class ServerMetadata:
    """What an instance was launched to run, as its tags record it."""

    model: str | None = None
    image: str | None = None
    arguments: tuple[str, ...] = ()

    def tags(self) -> dict[str, str]:
        # A space at either end of a tag may be trimmed.
        text = json.dumps(asdict(self), separators=(",", ":")).replace(" ", "\\u0020")
        starts = enumerate(range(0, len(text), TAG_LENGTH))
        return {f"{SERVER_TAG}-{number}": text[start : start + TAG_LENGTH] for number, start in starts}

    @classmethod
    def from_tags(cls, tags: Mapping[str, str]) -> Self:
        keys = takewhile(tags.__contains__, (f"{SERVER_TAG}-{number}" for number in count()))
        try:
            found = json.loads("".join(tags[key] for key in keys))
            return cls(found["model"], found["image"], tuple(found["arguments"]))
        except (ValueError, LookupError, TypeError):
            return cls()


@dataclass(frozen=True)
class Instance:
    id: str
    state: str
    type: str
    address: str | None
    since: datetime | None
    spot: bool
    spot_request: str | None
    reason_code: str
    reason: str
    tags: Mapping[str, str]

    @classmethod
    def described(cls, found: Mapping[str, Any]) -> Self:
        reason = found.get("StateReason", {})
        return cls(
            id=found["InstanceId"],
            state=found["State"]["Name"],
            type=found["InstanceType"],
            address=found.get("PrivateIpAddress"),
            since=found.get("LaunchTime"),
            spot=found.get("InstanceLifecycle") == "spot",
            spot_request=found.get("SpotInstanceRequestId"),
            reason_code=reason.get("Code", ""),
            reason=reason.get("Message", ""),
            tags=_tags(found),
        )

    @property
    def bills(self) -> bool:
        return self.state in ("pending", "running")

    @property
    def terminating(self) -> bool:
        return self.state in ("shutting-down", "terminated")

    @property
    def interrupted(self) -> bool:
        return not self.bills and self.reason_code.startswith("Server.Spot")

    @property
    def gave_up(self) -> bool:
        return self._powered_off and not self.expired

    @property
    def _powered_off(self) -> bool:
        return not self.bills and self.reason_code == "Client.InstanceInitiatedShutdown"

    @property
    def annotations(self) -> Annotations | None:
        return Annotations.from_aws_tags(self.tags)

    @property
    def expired(self) -> bool:
        """Whether its own timer powered it off, at its ttl."""
        return self._powered_off and (self.annotations or Annotations()).expired_since(self.since)

    @property
    def failure_reason(self) -> str:
        """Why it is down, if nobody asked for that."""
        if self.bills or self.expired or self.reason_code in ("", "Client.UserInitiatedShutdown"):
            return ""
        if self.interrupted:
            return f"AWS took back the spot instance {self.id}, and will restart it when it has capacity."
        if self.gave_up:
            return f"The instance {self.id} powered itself off, as it does when vLLM cannot start."
        return f"EC2 shut down {self.id}: {(self.reason or self.reason_code).rstrip('.')}."


class Fleet:
    """Normally one instance; two while one replaces the other."""

    def __init__(self, deployment: Ec2Deployment) -> None:
        self._deployment = deployment
        self._ours = {"Name": f"tag:{OWNER_TAG}", "Values": [deployment.name]}

    @cached_property
    def ec2(self) -> Any:
        return aws_client("ec2", self._deployment.region)

    def instances(self) -> list[Instance]:
        """The one that matters most comes first. Terminated ones linger for about an hour."""
        with aws_errors("list the instances"):
            pages = self.ec2.get_paginator("describe_instances").paginate(Filters=[self._ours])
            found = [Instance.described(each) for each in pages.search("Reservations[].Instances[]") if each]
        ours = [each for each in found if each.tags.get(OWNER_TAG) == self._deployment.name]
        return sorted(ours, key=lambda each: (each.terminating, not each.bills, -_epoch(each.since), each.id))

    def existing(self) -> list[Instance]:
        return [each for each in self.instances() if each.state != "terminated"]

    def find(self, instance_id: str) -> Instance | None:
        return next((each for each in self.instances() if each.id == instance_id), None)

    def spot_requests(self) -> dict[str, str]:
        """Those that could still launch an instance, each with the id of its present one."""
        with aws_errors("list the spot requests"):
            found = self.ec2.describe_spot_instance_requests(Filters=[self._ours])["SpotInstanceRequests"]
        return {
            each["SpotInstanceRequestId"]: each.get("InstanceId", "")
            for each in found
            if each.get("State") in LIVE_REQUEST_STATES
            and _tags(each).get(OWNER_TAG) == self._deployment.name
        }

    def cancel_spot_request(self, request_id: str) -> None:
        with aws_errors("cancel the spot request"):
            try:
                self.ec2.cancel_spot_instance_requests(SpotInstanceRequestIds=[request_id])
            except ClientError as error:
                if error_code(error) != "InvalidSpotInstanceRequestID.NotFound":
                    raise

    def start(self, instance: Instance) -> bool:
        """False if EC2 is not ready for it yet. Leaves ClientError to the caller, who can explain it."""
        return _unless_early(self.ec2.start_instances, InstanceIds=[instance.id])

    def stop(self, instance: Instance) -> None:
        with aws_errors(f"stop {instance.id}"):
            _unless_early(self.ec2.stop_instances, InstanceIds=[instance.id])

    def resize(self, instance: Instance, instance_type: str) -> None:
        with aws_errors(f"make {instance.id} a {instance_type}"):
            change = {"InstanceId": instance.id, "InstanceType": {"Value": instance_type}}
            _unless_early(self.ec2.modify_instance_attribute, **change)

    def tag(self, instance: Instance, tags: Mapping[str, str]) -> None:
        with aws_errors(f"tag {instance.id}"):
            self.ec2.create_tags(Resources=[instance.id], Tags=tag_list(tags))

    def terminate(self, instance: Instance) -> None:
        with aws_errors(f"terminate {instance.id}"):
            _unless_early(self.ec2.terminate_instances, InstanceIds=[instance.id])


def _unless_early(call: Any, **request: Any) -> bool:
    """EC2's parts learn of a change at different times, so the next call may find it willing."""
    try:
        call(**request)
    except ClientError as error:
        if error_code(error) not in NOT_YET:
            raise
        return False
    return True


def _tags(resource: Mapping[str, Any]) -> dict[str, str]:
    return {tag["Key"]: tag.get("Value", "") for tag in resource.get("Tags", ())}


def _epoch(moment: datetime | None) -> float:
    return moment.timestamp() if moment else 0
