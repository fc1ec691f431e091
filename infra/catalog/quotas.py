"""Which quotas an instance counts against, and by how much."""

from functools import partial

from infra.capacity.base import Quota
from infra.catalog.hardware import TPU_V6E, Hardware

PLATFORMS_ON_AWS, PLATFORMS_ON_GCP = ("ec2", "sagemaker"), ("cloud-run", "gce")
EC2_ON_DEMAND, EC2_SPOT = "L-DB2E81BA", "L-3819A6DF"
# A quota's id, and how many of its units make one GPU.
CLOUD_RUN_GPUS = {
    "l4": ("NvidiaL4GpuAllocNoZonalRedundancyPerProjectRegion", 1),
    "rtx-pro-6000": ("NvidiaRtxPro6000GpuAllocNoZonalRedundancyPerProjectRegion", 1000),
}
_GIB = 2**30


def demands(hardware: Hardware, region: str, project: str | None, *, spot: bool) -> dict[Quota, int]:
    """For one instance, in the cloud's own units."""
    quota, gpu, market = partial(Quota, hardware.platform, region, project), hardware.gpu, " (spot)" * spot
    match hardware.platform:
        case "ec2":
            return {
                quota(EC2_SPOT if spot else EC2_ON_DEMAND, f"G instances{market}", "vCPU"): hardware.vcpus
            }
        case "sagemaker":
            return {quota(f"{hardware.name} for endpoint usage", hardware.name, "instance"): 1}
        case "cloud-run":
            code, scale = CLOUD_RUN_GPUS[hardware.name]
            return {
                quota(code, gpu.label, "GPU", scale): scale,
                quota("CpuAllocPerProjectRegion", "CPU", "vCPU", 1000): hardware.vcpus * 1000,
                quota("MemAllocPerProjectRegion", "Memory", "GiB", _GIB): hardware.memory_gib * _GIB,
            }
        case "gce" if gpu == TPU_V6E:
            if spot:
                return {
                    quota("PREEMPTIBLE-TPU-V6E-per-project-region", gpu.label + market, "chip"): hardware.gpus
                }
            family = quota("TPUS-PER-TPU-FAMILY-per-project-region", gpu.label, "chip", tpu_family="CT6E")
            return {family: hardware.gpus}
        case "gce":
            code = f"{'PREEMPTIBLE-' * spot}NVIDIA-{gpu.name.upper()}-GPUS-per-project-region"
            everywhere = Quota("gce", "global", project, "GPUS-ALL-REGIONS-per-project", "All GPUs", "GPU")
            return {quota(code, gpu.label + market, "GPU"): hardware.gpus, everywhere: hardware.gpus}
    return {}
