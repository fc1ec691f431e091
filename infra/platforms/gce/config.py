"""A deployment on one Compute Engine instance: its keys, hardware and quotas."""

from dataclasses import replace
from functools import partial

from pydantic import Field

from infra.capacity.base import Quota
from infra.catalog.hardware import (
    ESTIMATE,
    L4,
    T4,
    TPU_V6E,
    Hardware,
)
from infra.platforms.cloud_config import GCP_PATTERNS, GcpDeployment
from infra.platforms.deployment import ONE_INSTANCE, VLLM_KEYS


class GceDeployment(GcpDeployment):
    zone: str | None = Field(None, description="Such as `us-central1-a`.")
    external_ip: bool | None = Field(
        None, description="An address for downloads. Default: on where the network has no Cloud NAT."
    )
    source_ranges: tuple[str, ...] = Field((), description="Private ranges that may reach port 8000.")
    tunnel: bool | None = Field(
        None, description="Connects through IAP. Default: on unless `source_ranges` is set."
    )

    ADAPTER = "infra.platforms.gce.platform:GcePlatform"
    QUOTAS = "infra.platforms.gce.capacity:GceQuotas"

    REQUIRED = {"model": "gemma-4-e4b", "project": "my-project", "zone": "us-central1-a"}
    OPTIONAL = (*VLLM_KEYS, "instance_type", "spot")
    PATTERNS = {
        **GCP_PATTERNS,
        "instance_type": (r"[a-z][a-z0-9-]{1,40}", "g2-standard-4"),
        "zone": (r"[a-z]+-[a-z]+\d{1,2}-[a-z0-9]{1,4}", "us-central1-a"),
        "source_ranges": (r"(\d{1,3}\.){3}\d{1,3}/\d{1,2}", "10.8.0.0/28"),
    }
    ADVICE = {
        "gpu": "Set `instance_type`, such as g2-standard-4 (an L4) or ct6e-standard-4t (4 TPU chips).",
        "region": "Set `zone`, such as us-central1-a.",
        **ONE_INSTANCE,
    }

    TITLE = "Compute Engine"
    STOPS_ITSELF = True  # by a timer of its own: maxRunDuration cannot be moved while an instance runs
    HARDWARE = (
        Hardware("gce", "n1-standard-2", T4, 1, 2, 7, 0.5241),
        Hardware("gce", "n1-standard-4", T4, 1, 4, 15, 0.64, ESTIMATE),
        Hardware("gce", "n1-standard-8", T4, 1, 8, 30, 0.87, ESTIMATE),
        Hardware("gce", "g2-standard-4", L4, 1, 4, 16, 0.7045),
        Hardware("gce", "g2-standard-8", L4, 1, 8, 32, 0.85, ESTIMATE),
        Hardware("gce", "g2-standard-12", L4, 1, 12, 48, 1.00, ESTIMATE),
        Hardware("gce", "g2-standard-16", L4, 1, 16, 64, 1.15, ESTIMATE),
        Hardware("gce", "g2-standard-32", L4, 1, 32, 128, 1.73, ESTIMATE),
        Hardware("gce", "g2-standard-24", L4, 2, 24, 96, 2.00, ESTIMATE),
        Hardware("gce", "g2-standard-48", L4, 4, 48, 192, 4.00, ESTIMATE),
        Hardware("gce", "g2-standard-96", L4, 8, 96, 384, 8.00, ESTIMATE),
        Hardware("gce", "ct6e-standard-1t", TPU_V6E, 1, 44, 176, 2.70),
        Hardware("gce", "ct6e-standard-4t", TPU_V6E, 4, 180, 720, 10.80),
        Hardware("gce", "ct6e-standard-8t", TPU_V6E, 8, 360, 1440, 21.60),
    )
    BUILDS_IMAGES = True
    DISK_USD_PER_GB_MONTH = 0.10

    @property
    def cloud_region(self) -> str:
        return (self.zone or "").rpartition("-")[0]

    @classmethod
    def quota_demands(
        cls, hardware: Hardware, region: str, project: str | None, *, spot: bool
    ) -> dict[Quota, int]:
        quota, gpu = partial(Quota, hardware.platform, region, project), hardware.gpu
        label = gpu.label + " (spot)" * spot
        if gpu == TPU_V6E and spot:
            counted = [quota("PREEMPTIBLE-TPU-V6E-per-project-region", label, "chip")]
        elif gpu == TPU_V6E:
            counted = [quota("TPUS-PER-TPU-FAMILY-per-project-region", label, "chip", tpu_family="CT6E")]
        else:
            code = f"{'PREEMPTIBLE-' * spot}NVIDIA-{gpu.name.upper()}-GPUS-per-project-region"
            all_gpus = quota("GPUS-ALL-REGIONS-per-project", "All GPUs", "GPU")
            counted = [quota(code, label, "GPU"), replace(all_gpus, region="global")]
        return dict.fromkeys(counted, hardware.gpus)
