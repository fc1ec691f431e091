"""GPUs, the machines that carry them, and their prices."""

from dataclasses import dataclass

from infra.core.errors import Refused
from infra.core.suggest import nearest
from infra.platforms.registry import platform_config

PRICE_BASIS = "on-demand list price in US regions, September 2026"
ESTIMATE = "an estimate, September 2026"
DISK_GIB, LARGE_DISK_GIB, LARGE_WEIGHTS_GIB = 150, 250, 35


@dataclass(frozen=True)
class Gpu:
    name: str
    label: str
    gib: float  # what CUDA can use, which is less than the card's nominal size
    capability: float | None  # CUDA's compute capability; None for a TPU, or where it is unknown

    @property
    def has_bfloat16(self) -> bool:
        return self.capability is None or self.capability >= 8

    @property
    def has_fp8(self) -> bool:
        return self.capability is None or self.capability >= 8.9


T4 = Gpu("t4", "T4", 14.56, 7.5)
A10G = Gpu("a10g", "A10G", 21.96, 8.6)
L4 = Gpu("l4", "L4", 21.96, 8.9)
L40S = Gpu("l40s", "L40S", 44.39, 8.9)
RTX_PRO_6000 = Gpu("rtx-pro-6000", "RTX PRO 6000", 94.97, 12.0)
TPU_V6E = Gpu("tpu-v6e", "TPU v6e", 31.24, None)


@dataclass(frozen=True)
class Hardware:
    platform: str
    name: str  # an instance type, or a GPU where the platform takes `gpu`
    gpu: Gpu
    gpus: int
    vcpus: int
    memory_gib: int
    hourly_usd: float | None = None  # for one running instance; None where it has not been read
    price_basis: str = PRICE_BASIS

    def __str__(self) -> str:
        return f"{self.name} ({self.gpus} × {self.gpu.label})"

    @property
    def price_note(self) -> str:
        if self.hourly_usd is None:
            return f"The catalog has no price for {self.name}."
        return f"{self.name}: {self.price_basis}."


def aws_instance_types(platform: str) -> tuple[Hardware, ...]:
    """AWS's GPU instances, which several platforms rent."""
    return (
        Hardware(platform, "g4dn.xlarge", T4, 1, 4, 16, 0.526),
        Hardware(platform, "g4dn.2xlarge", T4, 1, 8, 32),
        Hardware(platform, "g4dn.12xlarge", T4, 4, 48, 192),
        Hardware(platform, "g6.xlarge", L4, 1, 4, 16, 0.8048),
        Hardware(platform, "g6.2xlarge", L4, 1, 8, 32, 0.9776),
        Hardware(platform, "g6.4xlarge", L4, 1, 16, 64),
        Hardware(platform, "g6.8xlarge", L4, 1, 32, 128),
        Hardware(platform, "g6.16xlarge", L4, 1, 64, 256),
        Hardware(platform, "g6.12xlarge", L4, 4, 48, 192),
        Hardware(platform, "g6.24xlarge", L4, 4, 96, 384),
        Hardware(platform, "g6.48xlarge", L4, 8, 192, 768),
        Hardware(platform, "g6e.xlarge", L40S, 1, 4, 32, 1.861),
        Hardware(platform, "g6e.2xlarge", L40S, 1, 8, 64, 2.242),
        Hardware(platform, "g6e.4xlarge", L40S, 1, 16, 128),
        Hardware(platform, "g6e.8xlarge", L40S, 1, 32, 256),
        Hardware(platform, "g6e.16xlarge", L40S, 1, 64, 512),
        Hardware(platform, "g6e.12xlarge", L40S, 4, 48, 384),
        Hardware(platform, "g6e.24xlarge", L40S, 4, 96, 768),
        Hardware(platform, "g6e.48xlarge", L40S, 8, 192, 1536),
        Hardware(platform, "g7e.2xlarge", RTX_PRO_6000, 1, 8, 64, 3.363),
        Hardware(platform, "g7e.4xlarge", RTX_PRO_6000, 1, 16, 128),
        Hardware(platform, "g7e.8xlarge", RTX_PRO_6000, 1, 32, 256),
        Hardware(platform, "g7e.12xlarge", RTX_PRO_6000, 2, 48, 512),
        Hardware(platform, "g7e.24xlarge", RTX_PRO_6000, 4, 96, 1024),
        Hardware(platform, "g7e.48xlarge", RTX_PRO_6000, 8, 192, 2048),
        Hardware(platform, "g5.xlarge", A10G, 1, 4, 16),
        Hardware(platform, "g5.2xlarge", A10G, 1, 8, 32),
        Hardware(platform, "g5.4xlarge", A10G, 1, 16, 64),
        Hardware(platform, "g5.12xlarge", A10G, 4, 48, 192),
        Hardware(platform, "g5.48xlarge", A10G, 8, 192, 768),
    )


def offered_on(platform: str) -> list[Hardware]:
    """Cheapest first; then those with no price, fewest GPUs first."""
    offered = platform_config(platform).HARDWARE
    return sorted(offered, key=lambda each: (each.hourly_usd is None, each.hourly_usd or 0, each.gpus))


def hardware_named(platform: str, name: str) -> Hardware:
    offered = {hardware.name: hardware for hardware in offered_on(platform)}
    if found := offered.get(name.lower().removeprefix("nvidia-")):
        return found
    near = nearest(name, offered, cutoff=0.75)
    raise Refused(
        f"{name} is not GPU hardware that the catalog knows on {platform}.",
        f"Did you mean {near}?" if near else f"Use one such as {', '.join(list(offered)[:6])}.",
    )
