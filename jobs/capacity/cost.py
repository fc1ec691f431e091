"""`cost`: what a deployment costs, what it has cost, and what the same model would cost elsewhere."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Annotated, Any

from pydantic import Field

from infra.capacity.base import PriceList
from infra.catalog.models import model_named
from infra.catalog.offers import Quote, break_even, offers
from infra.catalog.serving import Serving, serving_for
from infra.core.errors import GemmaError, Refused, UsageError
from infra.core.redaction import redact
from infra.platforms.deployment import Deployment
from infra.platforms.registry import platform_config
from jobs.capacity.views.cost import CostEstimate, cost_card
from jobs.deployments.inventory import all_deployments, find_deployment
from jobs.deployments.state import DeploymentState, load_state
from jobs.runtime.command import Args, Command, Result, Syntax
from jobs.runtime.context import Context

_LEAST_SPOT_SHARE = 0.05  # AWS's discount stops at 90%, so anything lower is not a real price


class CostArgs(Args):
    name: Annotated[str | None, Syntax("NAME", positional=True)] = Field(
        None, description="One deployment. Default: all."
    )


def cost(ctx: Context, args: CostArgs) -> Result:
    wanted = list(all_deployments(ctx).values()) if args.name is None else []
    costings = [_costing(ctx, each) for each in wanted or [find_deployment(ctx, args.name)]]
    return Result(cost_card(costings), {"deployments": [_document(each) for each in costings]})


def _costing(ctx: Context, deployment: Deployment) -> CostEstimate:
    state, now = load_state(ctx.store, deployment.name), time.time()
    own: Quote | None = None
    notes: list[str] = []
    if deployment.HARDWARE:
        try:
            own, notes = _priced(ctx, deployment, _serving(deployment, state))
        except Refused as refusal:
            notes = [redact(str(refusal))]
    others = [_quote(offer) for offer in _elsewhere(deployment)]
    quotes = [own, *others] if own else others
    ledger, fleet = state.ledger, own and own.times(deployment.min or 1)
    return CostEstimate(
        deployment, fleet, quotes, break_even(quotes), ledger.usd(now), ledger.hours_run(now), notes
    )


def _serving(deployment: Deployment, state: DeploymentState) -> Serving:
    return serving_for(deployment, current=next(iter(state.hardware.values()), None))


def _elsewhere(deployment: Deployment) -> list[Serving]:
    with suppress(UsageError):  # a server that is not ours may have any name for its model
        if deployment.model and model_named(deployment.model).weights:
            found = offers(deployment.model, deployment.context, deployment.vllm_args)
            return [offer for offer in found if offer.hardware.platform != deployment.platform]
    return []


def _quote(serving: Serving) -> Quote:
    hardware = serving.hardware
    sleeps = platform_config(hardware.platform).SCALES_TO_ZERO
    return Quote(hardware, hardware.hourly_usd, serving.disk_gib, sleeps)


def _priced(ctx: Context, deployment: Deployment, serving: Serving) -> tuple[Quote, list[str]]:
    """With live prices where the cloud gives them, and the reasons where it would not."""
    quote, prices = _quote(serving), ctx.adapters.price_list(deployment.platform)
    if stated := (deployment.hourly_usd or {}).get(serving.hardware.name):
        hardware = replace(serving.hardware, hourly_usd=stated, price_basis="as `hourly_usd` states")
        return replace(quote, hardware=hardware, hourly_usd=stated), []
    if prices is None or deployment.region is None:
        return quote, []
    return _live(quote, prices, deployment.region)


def _live(quote: Quote, prices: PriceList, region: str) -> tuple[Quote, list[str]]:
    problems = []

    def ask(price: Callable[[str, str], float | None]) -> float | None:
        try:
            return price(quote.hardware.name, region)
        except GemmaError as error:
            problems.append(redact(str(error)))
            return None

    if on_demand := ask(prices.on_demand):
        quote = replace(quote, hourly_usd=on_demand, live=True)
    if (spot := ask(prices.spot)) and spot >= _LEAST_SPOT_SHARE * (quote.hourly_usd or 1):
        quote = replace(quote, spot_usd=spot)
    return quote, problems


def _document(costing: CostEstimate) -> dict[str, Any]:
    def figures(quote: Quote) -> dict[str, Any]:
        return {
            "platform": quote.hardware.platform,
            "hardware": quote.hardware.name,
            "instances": quote.instances,
            "hourly_usd": quote.hourly_usd,
            "monthly_usd": quote.always_on_usd,
            "working_hours_monthly_usd": quote.working_hours_usd,
            "spot_hourly_usd": quote.spot_usd,
            "spot_monthly_usd": quote.spot_always_on_usd,
            "stopped_monthly_usd": quote.storage_usd,
            "price_basis": "live" if quote.live else quote.hardware.price_note,
        }

    return {
        "name": costing.deployment.name,
        "platform": costing.deployment.platform,
        **(figures(costing.own) if costing.own else {"hourly_usd": None}),
        "spend_usd": round(costing.spend_usd, 4),
        "hours_run": round(costing.hours_run, 4),
        "platforms": [figures(quote) for quote in costing.quotes],
        "scale_to_zero_below_hours": costing.break_even and round(costing.break_even.hours, 1),
        "notes": costing.notes,
    }


COST = Command("cost", cost, CostArgs, "ops", needs_redis=False)
