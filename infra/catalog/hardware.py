"""GPUs, the machines that carry them, and their prices."""

from dataclasses import dataclass, replace
from difflib import get_close_matches

from infra.core.errors import Refused

PRICE_BASIS = "on-demand list price in US regions, September 2026"
ESTIMATE = "an estimate, September 2026"
GP3_USD_PER_GB_MONTH = 0.08
DISK_GIB, LARGE_DISK_GIB, LARGE_WEIGHTS_GIB = 150, 250, 35
DISK_USD_PER_GB_MONTH = {"ec2": GP3_USD_PER_GB_MONTH, "gce": 0.10}  # also while the server is stopped


@dataclass(frozen=True)
class Gpu:
    name: str
    label: str
    gib: float  # what CUDA can use, which is less than the card's nominal size


T4 = Gpu("t4", "T4", 14.56)
A10G = Gpu("a10g", "A10G", 21.96)
L4 = Gpu("l4", "L4", 21.96)
L40S = Gpu("l40s", "L40S", 44.39)
RTX_PRO_6000 = Gpu("rtx-pro-6000", "RTX PRO 6000", 94.97)
TPU_V6E = Gpu("tpu-v6e", "TPU v6e", 31.24)


@dataclass(frozen=True)
class Hardware:
    platform: str
    name: str  # an instance type, or Cloud Run's `gpu`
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


_EC2 = (
    Hardware("ec2", "g4dn.xlarge", T4, 1, 4, 16, 0.526),
    Hardware("ec2", "g4dn.2xlarge", T4, 1, 8, 32),
    Hardware("ec2", "g4dn.12xlarge", T4, 4, 48, 192),
    Hardware("ec2", "g6.xlarge", L4, 1, 4, 16, 0.8048),
    Hardware("ec2", "g6.2xlarge", L4, 1, 8, 32, 0.9776),
    Hardware("ec2", "g6.4xlarge", L4, 1, 16, 64),
    Hardware("ec2", "g6.8xlarge", L4, 1, 32, 128),
    Hardware("ec2", "g6.16xlarge", L4, 1, 64, 256),
    Hardware("ec2", "g6.12xlarge", L4, 4, 48, 192),
    Hardware("ec2", "g6.24xlarge", L4, 4, 96, 384),
    Hardware("ec2", "g6.48xlarge", L4, 8, 192, 768),
    Hardware("ec2", "g6e.xlarge", L40S, 1, 4, 32, 1.861),
    Hardware("ec2", "g6e.2xlarge", L40S, 1, 8, 64, 2.242),
    Hardware("ec2", "g6e.4xlarge", L40S, 1, 16, 128),
    Hardware("ec2", "g6e.8xlarge", L40S, 1, 32, 256),
    Hardware("ec2", "g6e.16xlarge", L40S, 1, 64, 512),
    Hardware("ec2", "g6e.12xlarge", L40S, 4, 48, 384),
    Hardware("ec2", "g6e.24xlarge", L40S, 4, 96, 768),
    Hardware("ec2", "g6e.48xlarge", L40S, 8, 192, 1536),
    Hardware("ec2", "g7e.2xlarge", RTX_PRO_6000, 1, 8, 64, 3.363),
    Hardware("ec2", "g7e.4xlarge", RTX_PRO_6000, 1, 16, 128),
    Hardware("ec2", "g7e.8xlarge", RTX_PRO_6000, 1, 32, 256),
    Hardware("ec2", "g7e.12xlarge", RTX_PRO_6000, 2, 48, 512),
    Hardware("ec2", "g7e.24xlarge", RTX_PRO_6000, 4, 96, 1024),
    Hardware("ec2", "g7e.48xlarge", RTX_PRO_6000, 8, 192, 2048),
    Hardware("ec2", "g5.xlarge", A10G, 1, 4, 16),
    Hardware("ec2", "g5.2xlarge", A10G, 1, 8, 32),
    Hardware("ec2", "g5.4xlarge", A10G, 1, 16, 64),
    Hardware("ec2", "g5.12xlarge", A10G, 4, 48, 192),
    Hardware("ec2", "g5.48xlarge", A10G, 8, 192, 768),
)
SAGEMAKER_PRICES = {"g4dn.xlarge": 0.736, "g6.xlarge": 1.1267}
SAGEMAKER_MARKUP = 1.4  # what both of those are, against EC2


def _on_sagemaker(machine: Hardware) -> Hardware:
    hosted = replace(machine, platform="sagemaker", name=f"ml.{machine.name}")
    if machine.name in SAGEMAKER_PRICES or machine.hourly_usd is None:
        return replace(hosted, hourly_usd=SAGEMAKER_PRICES.get(machine.name))
    basis = f"an estimate, {SAGEMAKER_MARKUP} times EC2's price of September 2026"
    return replace(hosted, hourly_usd=round(machine.hourly_usd * SAGEMAKER_MARKUP, 2), price_basis=basis)


HARDWARE = (
    *_EC2,
    *map(_on_sagemaker, _EC2),
    Hardware("cloud-run", "l4", L4, 1, 8, 32, 1.4209, "list price in us-east4, September 2026"),
    Hardware("cloud-run", "rtx-pro-6000", RTX_PRO_6000, 1, 20, 80, 3.76, ESTIMATE),
    Hardware("gce", "n1-standard-2", T4, 1, 2, 7, 0.5241),
    Hardware("gce", "n1-standard-4", T4, 1, 4, 15),
    Hardware("gce", "n1-standard-8", T4, 1, 8, 30),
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
_NODES = (
    *(replace(each, platform="kubernetes") for each in HARDWARE if each.platform == "ec2"),
    Hardware("kubernetes", "l4", L4, 1, 4, 16, 0.7045, f"a g2-standard-4's {PRICE_BASIS}"),  # on GKE
    Hardware("kubernetes", "rtx-pro-6000", RTX_PRO_6000, 1, 48, 180),
)


def offered_on(platform: str) -> list[Hardware]:
    """Cheapest first; then those with no price, fewest GPUs first."""
    offered = [hardware for hardware in (*HARDWARE, *_NODES) if hardware.platform == platform]
    return sorted(offered, key=lambda each: (each.hourly_usd is None, each.hourly_usd or 0, each.gpus))


def hardware_named(platform: str, name: str) -> Hardware:
    offered = {hardware.name: hardware for hardware in offered_on(platform)}
    if found := offered.get(name.lower().removeprefix("nvidia-")):
        return found
    near = get_close_matches(name.lower(), offered, n=1, cutoff=0.75)
    raise Refused(
        f"{name} is not GPU hardware that the catalog knows on {platform}.",
        f"Did you mean {near[0]}?" if near else f"Use one such as {', '.join(list(offered)[:6])}.",
    )
