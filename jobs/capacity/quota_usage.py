"""The GPU quotas of one platform in one place."""

from collections.abc import Sequence
from dataclasses import dataclass

from infra.capacity.base import UNLIMITED, Quota, QuotaLimit, Quotas
from infra.catalog.hardware import T4, Hardware, offered_on
from infra.platforms.registry import platform_config


@dataclass(frozen=True)
class QuotaScope:
    platform: str
    region: str
    project: str | None = None

    def __str__(self) -> str:
        return f"{self.platform} in {self.region}" + (f" of {self.project}" if self.project else "")


@dataclass(frozen=True)
class QuotaUsage:
    quota: Quota
    allowance: QuotaLimit
    example: Hardware
    per_instance: int  # of the example

    @property
    def room(self) -> int | None:
        """How many more of the example would fit."""
        limit, used = self.allowance.limit, self.allowance.used or 0
        return None if limit is None or limit == UNLIMITED else max(0, limit - used) // self.per_instance


def read_usage(quotas: Quotas, scope: QuotaScope, in_use: Sequence[Hardware]) -> list[QuotaUsage]:
    """Counted in the hardware that is in use there, or else in the cheapest with each kind of GPU."""
    offered = sorted(offered_on(scope.platform), key=lambda each: each.gpu == T4)
    cheapest = [next(each for each in offered if each.gpu == gpu) for gpu in {o.gpu: o for o in offered}]
    examples: dict[Quota, tuple[Hardware, int]] = {}
    for hardware in (*in_use, *cheapest):
        for spot in (False, True):
            for quota, each in (
                platform_config(hardware.platform)
                .quota_demands(hardware, scope.region, scope.project, spot=spot)
                .items()
            ):
                examples.setdefault(quota, (hardware, each))
    allowances = zip(examples, quotas.read(list(examples)), strict=True)
    return [QuotaUsage(quota, allowance, *examples[quota]) for quota, allowance in allowances]
