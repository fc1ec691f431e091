"""A deployment on a Cloud Run service: its keys, hardware and quotas."""

from functools import partial

from pydantic import Field

from infra.capacity.base import HUB_TOKEN_ON_GCP, Quota
from infra.catalog.flags import Flags
from infra.catalog.hardware import (
    ESTIMATE,
    L4,
    RTX_PRO_6000,
    Hardware,
)
from infra.catalog.memory import GIB
from infra.catalog.models import B31, ModelSpec
from infra.platforms.cloud_config import GCP_PATTERNS, GcpDeployment
from infra.platforms.deployment import VLLM_KEYS

# A quota's id, and how many of its units make one GPU.
GPU_QUOTAS = {
    "l4": ("NvidiaL4GpuAllocNoZonalRedundancyPerProjectRegion", 1),
    "rtx-pro-6000": ("NvidiaRtxPro6000GpuAllocNoZonalRedundancyPerProjectRegion", 1000),
}


class CloudRunDeployment(GcpDeployment):
    wake_for_triage: bool = Field(False, description="Lets triage wake a sleeping GPU.")
    mount_weights: bool = Field(False, description="Mounts a `gs://` model instead of streaming it.")

    ADAPTER = "infra.platforms.cloud_run.platform:CloudRunPlatform"
    QUOTAS = "infra.platforms.cloud_run.capacity:CloudRunQuotas"

    REQUIRED = {"model": "gemma-4-e4b", "project": "my-project", "region": "us-east4"}
    OPTIONAL = (*VLLM_KEYS, "gpu", "min", "max")
    PATTERNS = {**GCP_PATTERNS, "region": (r"[a-z]+-[a-z]+\d{1,2}", "us-east4")}
    ADVICE = {"instance_type": "Set `gpu` to l4 or rtx-pro-6000."}

    TITLE = "Cloud Run"
    SCALES_TO_ZERO = True
    HARDWARE = (
        Hardware("cloud-run", "l4", L4, 1, 8, 32, 1.4209, "list price in us-east4, September 2026"),
        Hardware("cloud-run", "rtx-pro-6000", RTX_PRO_6000, 1, 20, 80, 3.76, ESTIMATE),
    )
    FIRST_QUOTA_NOTE = "Cloud Run grants 3 GPUs with a project's first deployment in a region."

    @property
    def must_not_wake(self) -> bool:
        return not self.wake_for_triage

    @property
    def token_advice(self) -> str | None:
        if self.hf_token_secret:
            return None
        return f'For {self.name} to use it, set `hf_token_secret = "{HUB_TOKEN_ON_GCP}"` and deploy it again.'

    def extra_flags(self, model: ModelSpec) -> Flags:
        if model.weights and (model.weights.size, model.weights.precision) == (B31, "bf16"):
            return {"--quantization": ("fp8",), "--kv-cache-dtype": ("fp8",)}
        return {}

    @classmethod
    def quota_demands(
        cls, hardware: Hardware, region: str, project: str | None, *, spot: bool
    ) -> dict[Quota, int]:
        quota = partial(Quota, hardware.platform, region, project)
        code, scale = GPU_QUOTAS[hardware.name]
        return {
            quota(code, hardware.gpu.label, "GPU", scale): scale,
            quota("CpuAllocPerProjectRegion", "CPU", "vCPU", 1000): hardware.vcpus * 1000,
            quota("MemAllocPerProjectRegion", "Memory", "GiB", GIB): hardware.memory_gib * GIB,
        }
