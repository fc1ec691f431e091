"""A deployment's instance: found by its name, and ours only if labelled so."""

import uuid
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from google.api_core import exceptions as api
from pydantic import ValidationError

from infra.clouds.gcp import gcp_errors
from infra.clouds.gcp_rest import GoogleApi
from infra.core.environment import Environment
from infra.core.errors import GemmaError, Refused, Unavailable
from infra.core.records import Json
from infra.core.redaction import redact
from infra.platforms.annotations import Annotations, wait_briefly
from infra.platforms.deployment import ServerState
from infra.platforms.gce.config import GceDeployment
from infra.platforms.gce.spec import KEY_PREFIX, OWNER_LABEL, SERVER_KEY, ServerMetadata, instance_name

ROOT = "compute/v1"
STATES: dict[str, ServerState] = {
    **dict.fromkeys(("PENDING", "PROVISIONING", "STAGING", "REPAIRING"), "starting"),
    "RUNNING": "running",
    **dict.fromkeys(("TERMINATED", "STOPPED", "SUSPENDED"), "stopped"),
}
ASKED_FOR = ("insert", "start", "stop", "suspend")
POWERED_OFF = "compute.instances.guestTerminate"
SHUTDOWN_REASONS = {  # by the system's own operations
    POWERED_OFF: "{} powered itself off, as it does when vLLM cannot start.",
    "compute.instances.preempted": "Google took back the spot instance {}. It stays off until `start`.",
    "compute.instances.hostError": "The host of {} failed. It stays off until `start`.",
}


@dataclass(frozen=True)
class Instance:
    found: Json

    @property
    def id(self) -> str:
        return str(self.found.get("id", ""))

    @property
    def status(self) -> str:
        return str(self.found.get("status", "PROVISIONING"))

    @property
    def state(self) -> ServerState:
        return STATES.get(self.status, "stopping")

    @property
    def machine_type(self) -> str:
        return str(self.found.get("machineType", "")).rpartition("/")[2]

    @property
    def address(self) -> str | None:
        return next((str(each["networkIP"]) for each in self._interfaces if each.get("networkIP")), None)

    @property
    def has_external_ip(self) -> bool:
        return any(each.get("accessConfigs") for each in self._interfaces)

    @property
    def spot(self) -> bool:
        return bool(self.found.get("scheduling", {}).get("provisioningModel") == "SPOT")

    @property
    def since(self) -> datetime | None:
        stamp = self.found.get("lastStartTimestamp") or self.found.get("creationTimestamp")
        return datetime.fromisoformat(stamp) if stamp else None

    @property
    def disk_gib(self) -> str:
        return str((self.found.get("disks") or [{}])[0].get("diskSizeGb", ""))

    @property
    def metadata(self) -> dict[str, str]:
        return {
            item["key"]: item.get("value", "") for item in self.found.get("metadata", {}).get("items", ())
        }

    @property
    def server(self) -> ServerMetadata:
        try:
            return ServerMetadata.model_validate_json(self.metadata.get(SERVER_KEY, ""))
        except ValidationError:
            return ServerMetadata()

    @property
    def annotations(self) -> Annotations | None:
        return Annotations.from_pairs(self.metadata, KEY_PREFIX)

    @property
    def expired(self) -> bool:
        return self.state == "stopped" and (self.annotations or Annotations()).expired_since(self.since)

    @property
    def _interfaces(self) -> list[Json]:
        return list(self.found.get("networkInterfaces", ()))


class Compute:
    def __init__(self, deployment: GceDeployment, env: Environment) -> None:
        self._deployment, self.api = deployment, GoogleApi("compute", env)
        self.name = instance_name(deployment)
        self.zone_path = f"{ROOT}/projects/{deployment.project}/zones/{deployment.zone}"
        self.instance_path = f"{self.zone_path}/instances/{self.name}"

    def instance(self) -> Instance | None:
        """Raises Refused if the name is taken by someone else's."""
        with gcp_errors(f"look up {self.name}"):
            found = self.api.get(self.instance_path)
        if found and found.get("labels", {}).get(OWNER_LABEL) != self._deployment.name:
            raise Refused(
                f"The instance {self.name} lacks the label {OWNER_LABEL}={self._deployment.name}, "
                "so it is not mine to use or change.",
                "Give the deployment another name, or remove that instance yourself.",
            )
        return Instance(found) if found else None

    def failure_reason(self, instance: Instance) -> str:
        """Why it is off, if nobody asked for that. Only the zone's operations tell."""
        if instance.state != "stopped" or not instance.id:
            return ""
        with (
            gcp_errors(f"find why {self.name} is off"),
            suppress(api.Forbidden, api.NotFound, api.BadRequest),
        ):
            listed = self.api.items(f"{self.zone_path}/operations", filter=f"targetId = {instance.id}")
            telling = [
                each
                for each in listed
                if each.get("targetId") == instance.id
                and each.get("operationType") in (*ASKED_FOR, *SHUTDOWN_REASONS)
            ]
            last = max(telling, key=_began, default={})
            kind = last.get("operationType", "")
            if not (kind == POWERED_OFF and instance.expired):
                return SHUTDOWN_REASONS.get(kind, "").format(self.name)
        return ""

    def annotate(self, annotations: Annotations) -> None:
        """In its metadata, which the instance itself can read, as it cannot its labels."""
        if (instance := self.instance()) is None:
            return
        action, pairs = (
            f"write the deadline on {self.name}",
            instance.metadata | annotations.pairs(KEY_PREFIX),
        )
        items = [{"key": key, "value": value} for key, value in pairs.items()]
        body = {"fingerprint": instance.found.get("metadata", {}).get("fingerprint"), "items": items}
        with gcp_errors(action):
            try:
                sent = self.api.call(
                    "POST", f"{self.instance_path}/setMetadata", body, requestId=uuid.uuid4()
                )
            except api.PreconditionFailed as error:
                raise Unavailable(f"Could not {action}: its metadata changed meanwhile.") from error
            path = f"{self.zone_path}/operations/{sent['name']}"
            if not (
                finished(sent, action) or wait_briefly(lambda: finished(self.api.call("GET", path), action))
            ):
                raise Unavailable(f"Compute Engine has yet to {action}.")

    def default_service_account(self) -> str | None:
        with gcp_errors("find the default service account"):
            project = self.api.get(f"{ROOT}/projects/{self._deployment.project}") or {}
        return project.get("defaultServiceAccount")


def finished(operation: Json, action: str) -> bool:
    """Raises GemmaError if it failed: lack of capacity or quota shows only here."""
    errors = operation.get("error", {}).get("errors")
    if not errors:
        return bool(operation.get("status") == "DONE")
    code = str(errors[0].get("code", ""))
    message = redact(" ".join(str(errors[0].get("message", code)).split())).rstrip(".")
    fix = ""
    if "RESOURCE_POOL_EXHAUSTED" in code:
        fix = "Try again later, `scale` to another type, or `destroy` it and choose another zone."
    elif "QUOTA" in code:
        fix = "Ask for more of that quota in the console, or stop another instance."
    raise GemmaError(f"Could not {action}: {message} ({code}).", fix)


def _began(operation: Json) -> float:
    return datetime.fromisoformat(operation["insertTime"]).timestamp() if "insertTime" in operation else 0
