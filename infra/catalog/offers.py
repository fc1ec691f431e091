"""One model on every platform that the catalog knows, and what running it comes to."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from infra.catalog.hardware import Hardware
from infra.catalog.models import model_named
from infra.catalog.serving import Serving, serving_for
from infra.core.errors import Refused
from infra.platforms.registry import platform_config, platform_configs

MONTH_HOURS, WORKING_MONTH_HOURS = 730, 176


@dataclass(frozen=True)
class Quote:
    """For `instances` together. A month's figure includes its disk."""

    hardware: Hardware
    hourly_usd: float | None
    disk_gib: int
    sleeps: bool  # scales to zero
    live: bool = False
    spot_usd: float | None = None
    instances: int = 1

    def times(self, count: int) -> "Quote":
        hourly, spot = (usd and usd * count for usd in (self.hourly_usd, self.spot_usd))
        return replace(
            self, hourly_usd=hourly, spot_usd=spot, disk_gib=self.disk_gib * count, instances=count
        )

    @property
    def storage_usd(self) -> float:
        config = platform_config(self.hardware.platform)
        return (
            self.disk_gib * config.DISK_USD_PER_GB_MONTH + self.instances * config.DISK_THROUGHPUT_USD_A_MONTH
        )

    @property
    def always_on_usd(self) -> float | None:
        return self._month(self.hourly_usd, MONTH_HOURS)

    @property
    def working_hours_usd(self) -> float | None:
        return self._month(self.hourly_usd, WORKING_MONTH_HOURS)

    @property
    def spot_always_on_usd(self) -> float | None:
        return self._month(self.spot_usd, MONTH_HOURS)

    def _month(self, hourly_usd: float | None, hours: int) -> float | None:
        return hourly_usd and round(hourly_usd * hours + self.storage_usd, 2)


@dataclass(frozen=True)
class BreakEven:
    hours: float  # awake each day, below which `sleeper` is the cheaper
    sleeper: Quote
    always_on: Quote


def compared_hardware() -> list[Hardware]:
    return [
        each for config in platform_configs().values() if config.IN_COMPARISONS for each in config.HARDWARE
    ]


def offers(model: str, context: int, vllm_args: tuple[str, ...] = ()) -> list[Serving]:
    """Each platform's cheapest fit, cheapest first."""
    weights = model_named(model).weights
    if "://" in model and weights:  # a bucket belongs to one cloud
        model = weights.hub_id
    found = []
    for platform in dict.fromkeys(hardware.platform for hardware in compared_hardware()):
        anywhere: dict[str, Any] = {"platform": platform, "model": model, "vllm_args": vllm_args}
        with suppress(Refused):
            offer = platform_config(platform).model_construct(name="offer", context=context, **anywhere)
            found.append(serving_for(offer))
    return sorted(found, key=lambda offer: offer.hardware.hourly_usd or float("inf"))


def price_notes(priced: Iterable[Hardware]) -> str:
    """Each basis once, after the hardware that shares it."""
    names = defaultdict(list)
    for hardware in priced:
        names[hardware.price_basis if hardware.hourly_usd else "no price in the catalog"].append(
            hardware.name
        )
    return " ".join(f"{', '.join(sharing)}: {basis}." for basis, sharing in names.items())


def break_even(quotes: Sequence[Quote]) -> BreakEven | None:
    """The cheapest that scales to zero, against the cheapest that does not."""
    priced = sorted((quote for quote in quotes if quote.hourly_usd), key=lambda each: each.always_on_usd or 0)
    sleeper, steady = (next((each for each in priced if each.sleeps == kind), None) for kind in (True, False))
    if not (sleeper and steady and sleeper.always_on_usd and steady.always_on_usd):
        return None
    return BreakEven(min(24, 24 * steady.always_on_usd / sleeper.always_on_usd), sleeper, steady)
