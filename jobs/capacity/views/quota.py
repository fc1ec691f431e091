"""Quotas, in units that people use."""

from collections.abc import Mapping, Sequence

from infra.capacity.base import UNLIMITED
from infra.catalog.hardware import Hardware
from infra.core.card import Block, Bold, Card, Note, Paragraph, Table
from infra.platforms.registry import platform_config
from jobs.capacity.quota_usage import QuotaScope, QuotaUsage
from jobs.operations.quota_check import Shortfall, quota_amount, quota_name
from jobs.runtime.views.text import MISSING, with_code

_HEADER = ("Quota", "Limit", "In use", "Room for")


def quota_card(found: Mapping[QuotaScope, Sequence[QuotaUsage]], failures: Sequence[str]) -> Card:
    blocks: list[Block] = []
    for site, readings in found.items():
        blocks += [Paragraph([Bold(str(site))]), Table(_HEADER, [_row(each) for each in readings])]
    blocks += [Paragraph(with_code(each)) for each in failures]
    if not found:
        return Card("No quota could be read.", blocks, "bad")
    everything = [each for readings in found.values() for each in readings]
    ungranted = [platform_config(each.quota.platform) for each in everything if each.allowance.limit is None]
    blocks += [
        Note(config.FIRST_QUOTA_NOTE) for config in dict.fromkeys(ungranted) if config.FIRST_QUOTA_NOTE
    ]
    if any(each.allowance.used is None for each in everything):
        blocks.append(Note(f"{MISSING}: the cloud reports no use, so the room may be less."))
    blocks.append(Note(with_code("`quota request NAME` asks for what a deployment needs.")))
    return Card("GPU quotas", blocks, "warning" if failures else "plain")


def increase_text(short: Shortfall, hardware: Hardware, instances: int) -> str:
    quota, limit = short.quota, short.allowance.limit or 0
    return (
        f"Ask to raise the quota for {quota_name(quota)} ({quota.id}) from {quota_amount(quota, limit)} "
        f"to {quota_amount(quota, short.needed)}, so that {instances} × {hardware.name} can run."
    )


def increase_label(short: Shortfall) -> str:
    return f"Ask for {quota_amount(short.quota, short.needed)} of {quota_name(short.quota)}"


def _row(reading: QuotaUsage) -> tuple[str, ...]:
    quota, limit, used = reading.quota, reading.allowance.limit, reading.allowance.used
    return (
        quota.label + (", every region" if quota.region == "global" else ""),
        "none yet" if limit is None else "unlimited" if limit == UNLIMITED else quota_amount(quota, limit),
        MISSING if used is None else quota_amount(quota, used),
        "" if reading.room is None else f"{reading.room} × {reading.example.name}",
    )
