"""`quota`: GPU quotas and their use, wherever a deployment runs or in a named region."""

from contextlib import suppress
from functools import partial
from typing import Any

from infra.capacity.base import UNLIMITED
from infra.catalog.hardware import Hardware
from infra.catalog.serving import serving_for
from infra.core.errors import Refused, UsageError
from infra.platforms.registry import platform_config, platforms_with_quotas
from jobs.capacity.locations import Project, Region, google_places, is_on_aws
from jobs.capacity.quota_usage import QuotaScope, QuotaUsage, read_usage
from jobs.capacity.views.quota import quota_card
from jobs.deployments.inventory import all_deployments
from jobs.deployments.state import load_state
from jobs.runtime.command import Args, Command, Result
from jobs.runtime.context import Context
from jobs.runtime.parallel import in_parallel


class QuotaArgs(Args):
    region: Region = None
    project: Project = None


def show_quotas(ctx: Context, args: QuotaArgs) -> Result:
    deployed = _deployed(ctx)
    scopes = _named_scopes(ctx, args) if args.region or args.project else list(deployed)
    if not scopes:
        names = platforms_with_quotas("aws") + platforms_with_quotas("gcp")
        *titles, last = (platform_config(name).TITLE for name in names)
        raise UsageError(
            f"No deployment is on {', '.join(titles)} or {last}.",
            "Give --region us-east-1 for AWS, or --project P --region us-east4 for Google Cloud.",
        )
    found, failures = in_parallel(
        {
            scope: partial(read_usage, ctx.adapters.quotas(scope.platform), scope, deployed.get(scope, []))
            for scope in scopes
        }
    )
    document = {"quotas": [_document(each) for usages in found.values() for each in usages]}
    return Result(quota_card(found, failures), document | {"failures": failures}, ok=bool(found))


def _deployed(ctx: Context) -> dict[QuotaScope, list[Hardware]]:
    scopes: dict[QuotaScope, list[Hardware]] = {}
    for each in all_deployments(ctx).values():
        if each.QUOTAS:
            in_use = scopes.setdefault(QuotaScope(each.platform, each.cloud_region, each.project), [])
            kept = next(iter(load_state(ctx.store, each.name).hardware.values()), None)
            with suppress(Refused):  # its quotas are worth reading though its model does not fit
                in_use.append(serving_for(each, kept).hardware)
    return scopes


def _named_scopes(ctx: Context, args: QuotaArgs) -> list[QuotaScope]:
    if args.region and is_on_aws(args.region):
        if args.project:
            raise UsageError(f"{args.region} is on AWS, which has no projects.", "Leave --project out.")
        return [QuotaScope(platform, args.region) for platform in platforms_with_quotas("aws")]
    places = google_places(ctx, args.project, args.region)
    return [
        QuotaScope(platform, region, project)
        for project, region in places
        for platform in platforms_with_quotas("gcp")
    ]


def _document(usage: QuotaUsage) -> dict[str, Any]:
    quota, allowance = usage.quota, usage.allowance

    def in_units(amount: int | None) -> float | None:
        return amount if amount in (None, UNLIMITED) else (amount or 0) / quota.scale

    return {
        **{key: getattr(quota, key) for key in ("platform", "project", "region", "id", "label", "unit")},
        "limit": in_units(allowance.limit),
        "used": in_units(allowance.used),
        "room": {"hardware": usage.example.name, "instances": usage.room},
    }


QUOTA = Command("quota", show_quotas, QuotaArgs, "triage", needs_redis=False)
