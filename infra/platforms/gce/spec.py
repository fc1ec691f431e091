"""The instance that Compute Engine is sent for a deployment. Pure."""

import hashlib
import json
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from infra.catalog.hardware import T4, TPU_V6E
from infra.catalog.serving import Serving
from infra.catalog.vllm import COMMAND
from infra.core.errors import Refused
from infra.platforms.annotations import Annotations
from infra.platforms.boot import boot_script, image_settings
from infra.platforms.gce.config import GceDeployment

PORT = 8000
OWNER_LABEL = "gemma-sre-deployment"
KEY_PREFIX = "gemma-sre-"
SERVER_KEY = "gemma-sre-server"
API_KEY_SECRET, HF_TOKEN_SECRET = "gemma-sre-api-key", "gemma-sre-hf-token"
GPU_DISK_IMAGE = (
    "projects/deeplearning-platform-release/global/images/family/common-cu129-ubuntu-2204-nvidia-580"
)
TPU_DISK_IMAGE = (
    "projects/ubuntu-os-accelerator-images/global/images/family/ubuntu-accel-2204-amd64-tpu-v5e-v5p-v6e"
)
T4_ACCELERATOR = "nvidia-tesla-t4"  # the other machine types include theirs
SCOPE = "https://www.googleapis.com/auth/cloud-platform"
METADATA_VALUE_BYTES = 256 * 1024


def instance_name(deployment: GceDeployment) -> str:
    """Also its network tag."""
    return f"gemma-sre-{deployment.name}"


def subnet_path(deployment: GceDeployment) -> str | None:
    subnet = deployment.subnet
    if not subnet or subnet.startswith("projects/"):
        return subnet
    return f"projects/{deployment.project}/regions/{deployment.cloud_region}/subnetworks/{subnet}"


def digest(contents: object) -> str:
    return hashlib.sha256(json.dumps(contents).encode()).hexdigest()[:12]


class ServerMetadata(BaseModel):
    """What an instance runs, as its metadata records it."""

    model: str | None = None
    image: str | None = None
    arguments: tuple[str, ...] = ()
    revision: str | None = None  # of what the boot script is given
    source_ranges: tuple[str, ...] = ()
    chassis: str = ""  # a digest of what cannot change without a new instance


@dataclass(frozen=True)
class InstanceSpec:
    deployment: GceDeployment
    serving: Serving

    @property
    def server(self) -> ServerMetadata:
        spec, hardware = self.deployment, self.serving.hardware
        machine = [hardware.gpu.name, hardware.gpus, self.serving.disk_gib, spec.spot]
        return ServerMetadata(
            model=spec.model,
            image=self.serving.image,
            arguments=self.serving.arguments(PORT),
            revision=digest(self._settings()),
            source_ranges=spec.source_ranges,
            chassis=digest([*machine, spec.subnet, spec.external_ip, spec.service_account]),
        )

    @property
    def machine_type(self) -> str:
        return f"zones/{self.deployment.zone}/machineTypes/{self.serving.hardware.name}"

    def metadata(self) -> dict[str, str]:
        """Compute Engine runs `startup-script` at every boot."""
        script = boot_script(self._settings(), Path(__file__).with_name("cloud.sh"))
        if len(script.encode()) > METADATA_VALUE_BYTES // 2:
            raise Refused("`vllm_args` is too long for an instance's metadata.", "Shorten it.")
        return {"startup-script": script, SERVER_KEY: self.server.model_dump_json()}

    def request(self, external_ip: bool, annotations: Annotations) -> dict[str, Any]:
        spec, name = self.deployment, instance_name(self.deployment)
        metadata = self.metadata() | annotations.pairs(KEY_PREFIX)
        labels = {OWNER_LABEL: spec.name}
        interface: dict[str, Any] = (
            {"subnetwork": subnet_path(spec)} if spec.subnet else {"network": "global/networks/default"}
        )
        if external_ip:
            interface["accessConfigs"] = [{"name": "downloads", "type": "ONE_TO_ONE_NAT"}]
        disk = {
            "sourceImage": self._disk_image,
            "diskType": f"zones/{spec.zone}/diskTypes/{self._disk_type}",
            "diskSizeGb": str(self.serving.disk_gib),
            "labels": labels,
        }
        scheduling: dict[str, Any] = {"onHostMaintenance": "TERMINATE", "automaticRestart": not spec.spot}
        if spec.spot:
            scheduling |= {"provisioningModel": "SPOT", "instanceTerminationAction": "STOP"}
        request = {
            "name": name,
            "machineType": self.machine_type,
            "labels": labels,
            "tags": {"items": [name]},
            "disks": [{"boot": True, "autoDelete": True, "initializeParams": disk}],
            "networkInterfaces": [interface],
            "scheduling": scheduling,
            "serviceAccounts": [{"email": spec.service_account or "default", "scopes": [SCOPE]}],
            "metadata": {"items": [{"key": key, "value": value} for key, value in metadata.items()]},
        }
        if self.serving.hardware.gpu == T4:
            kind = f"zones/{spec.zone}/acceleratorTypes/{T4_ACCELERATOR}"
            return request | {"guestAccelerators": [{"acceleratorType": kind, "acceleratorCount": 1}]}
        return request

    def as_command(self) -> str:
        spec, name, metadata = self.deployment, instance_name(self.deployment), self.metadata()
        options = {
            "project": spec.project,
            "zone": spec.zone,
            "machine-type": self.serving.hardware.name,
            "accelerator": f"type={T4_ACCELERATOR},count=1" if self.serving.hardware.gpu == T4 else None,
            "image-project": self._disk_image.split("/")[1],
            "image-family": self._disk_image.rpartition("/")[2],
            "boot-disk-type": self._disk_type,
            "boot-disk-size": f"{self.serving.disk_gib}GB",
            "maintenance-policy": "TERMINATE",
            "provisioning-model": "SPOT" if spec.spot else None,
            "instance-termination-action": "STOP" if spec.spot else None,
            "subnet": spec.subnet,
            "service-account": spec.service_account,
            "scopes": "cloud-platform",
            "labels": f"{OWNER_LABEL}={spec.name}",
            "tags": name,
            "metadata-from-file": ",".join(f"{key}={key}" for key in metadata),
        }
        flags = [f"--{flag}={shlex.quote(value)}" for flag, value in options.items() if value]
        command = [
            f"gcloud compute instances create {name}",
            *flags,
            *["--no-address"] * (not spec.external_ip),
        ]
        files = [f"cat > {key} <<'END'\n{value.rstrip()}\nEND\n" for key, value in metadata.items()]
        note = "# Without Cloud NAT, a deploy adds an external address, and a firewall rule that closes it."
        return "\n".join([*files, " \\\n  ".join(command), *[note] * (spec.external_ip is None)])

    @property
    def _on_tpu(self) -> bool:
        return self.serving.hardware.gpu == TPU_V6E

    @property
    def _disk_image(self) -> str:
        return TPU_DISK_IMAGE if self._on_tpu else GPU_DISK_IMAGE

    @property
    def _disk_type(self) -> str:
        return "hyperdisk-balanced" if self._on_tpu else "pd-balanced"

    def _settings(self) -> dict[str, str | tuple[str, ...]]:
        spec = self.deployment
        return {
            "PROJECT": spec.project or "",
            "ZONE": spec.zone or "",
            "INSTANCE": instance_name(spec),
            "ACCELERATOR": "tpu" if self._on_tpu else "gpu",
            "API_KEY_SECRET": API_KEY_SECRET,
            "HF_TOKEN_SECRET": spec.hf_token_secret or HF_TOKEN_SECRET,
            "PORT": str(PORT),
            **image_settings(self.serving),
            "COMMAND": (*COMMAND, *self.serving.arguments(PORT)),
        }
