"""Quotas, in units that people use."""

from collections.abc import Mapping, Sequence
from typing import Any

from infra.capacity.base import UNLIMITED
from infra.catalog.hardware import Hardware
from infra.core.card import Block, Bold, Bullets, Card, Code, Note, Paragraph, Table
from infra.core.times import iso_time
from infra.platforms.registry import platform_config
from jobs.capacity.quota_record import QuotaRequest
from jobs.capacity.quota_usage import QuotaScope, QuotaUsage
from jobs.operations.quota_check import Shortfall, quota_amount, quota_name
from jobs.runtime.approval import approval_buttons, proposal_footer, signature
from jobs.runtime.views.text import MISSING, with_code

_HEADER = ("Quota", "Limit", "In use", "Room for")


def quota_card(found: Mapping[QuotaScope, Sequence[QuotaUsage]], failures: Sequence[str]) -> Card:
    blocks: list[Block] = []
    for scope, usages in found.items():
        blocks += [Paragraph([Bold(str(scope))]), Table(_HEADER, [_row(each) for each in usages])]
    blocks += [Paragraph(with_code(each)) for each in failures]
    if not found:
        return Card("No quota could be read.", blocks, "bad")
    everything = [each for usages in found.values() for each in usages]
    ungranted = [platform_config(each.quota.platform) for each in everything if each.allowance.limit is None]
    blocks += [
        Note(config.FIRST_QUOTA_NOTE) for config in dict.fromkeys(ungranted) if config.FIRST_QUOTA_NOTE
    ]
    if any(each.allowance.used is None for each in everything):
        blocks.append(Note(f"{MISSING}: the cloud reports no use, so the room may be less."))
    blocks.append(Note(with_code("`quota request NAME` asks for what a deployment needs.")))
    return Card("GPU quotas", blocks, "warning" if failures else "plain")


def request_card(request: QuotaRequest, *, buttons: bool) -> Card:
    if request.state == "proposed":
        blocks = [
            _increases(request),
            proposal_footer(request),
            *([approval_buttons(request)] if buttons else []),
        ]
        return Card(f"Plan: {request} on {request.platform}", blocks)
    rest = [
        Note([f"✓ {each.label} · ", Code(request.filed[each.increase.quota.id])])
        for each in request.increases
        if each.increase.quota.id in request.filed
    ]
    rest.append(Note(signature(request, rejected=request.state == "rejected")))
    if request.state == "approved":
        return Card(f"Asking for quota for {request.deployment}", rest, "busy")
    if request.state == "succeeded":
        wait = "The cloud decides in minutes or in days. `quota` shows the limit once it is granted."
        return Card(f"Asked for quota for {request.deployment}.", [Paragraph(with_code(wait)), *rest], "good")
    why = [Paragraph(with_code(each)) for each in (request.cause, request.fix) if each]
    title = f"{request.state.capitalize()}: {request}. The server was not touched."
    return Card(title, [*why, *rest], "bad" if request.state == "failed" else "warning")


def dry_run_card(request: QuotaRequest) -> Card:
    return Card(
        f"Dry run: {request} on {request.platform}", [_increases(request), Note("Nothing was changed.")]
    )


def enough_quota_card(request: QuotaRequest) -> Card:
    title = f"Nothing to ask for: {request.deployment} has enough quota."
    return Card(title, [Note("--instances N asks for more.")])


def request_document(request: QuotaRequest) -> dict[str, Any]:
    fields = {"id", "state", "deployment", "proposer", "decider", "cause", "fix", "filed"}
    return request.model_dump(mode="json", include=fields) | {
        "verb": "quota request",
        "plan": {
            "changes": [each.description for each in request.increases],
            "steps": [each.label for each in request.increases],
            "overrides": request.options,
            "warnings": [],
            "hourly_usd": 0,
            "monthly_usd": 0,
        },
        "proposed_at": iso_time(request.proposed_at),
        "expires_at": iso_time(request.expires_at) if request.state == "proposed" else None,
        "ended_at": iso_time(request.ended_at),
    }


def _increases(request: QuotaRequest) -> Block:
    return Bullets([with_code(each.description) for each in request.increases])


def increase_text(short: Shortfall, hardware: Hardware, instances: int) -> str:
    quota, limit = short.quota, short.allowance.limit or 0
    return (
        f"Ask to raise the quota for {quota_name(quota)} ({quota.id}) from {quota_amount(quota, limit)} "
        f"to {quota_amount(quota, short.needed)}, so that {instances} × {hardware.name} can run."
    )


def increase_label(short: Shortfall) -> str:
    return f"Ask for {quota_amount(short.quota, short.needed)} of {quota_name(short.quota)}"


def _row(usage: QuotaUsage) -> tuple[str, ...]:
    quota, limit, used = usage.quota, usage.allowance.limit, usage.allowance.used
    return (
        quota.label + (", every region" if quota.region == "global" else ""),
        "none yet" if limit is None else "unlimited" if limit == UNLIMITED else quota_amount(quota, limit),
        MISSING if used is None else quota_amount(quota, used),
        "" if usage.room is None else f"{usage.room} × {usage.example.name}",
    )
