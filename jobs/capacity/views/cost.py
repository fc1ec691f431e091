"""Prices and spend."""

from dataclasses import dataclass

from infra.catalog.offers import MONTH_HOURS, WORKING_MONTH_HOURS, BreakEven, Quote, price_notes
from infra.core.card import Block, Bold, Card, Facts, Line, Note, Paragraph, Table
from infra.core.records import HOUR
from infra.core.times import format_duration
from infra.platforms.deployment import Deployment
from jobs.runtime.views.text import dollars


@dataclass(frozen=True)
class CostEstimate:
    deployment: Deployment
    own: Quote | None  # None: it is not on hardware that the catalog prices
    quotes: list[Quote]  # its own, and the same model on every other platform
    break_even: BreakEven | None
    spend_usd: float
    hours_run: float
    notes: list[str]


def cost_card(costings: list[CostEstimate]) -> Card:
    if len(costings) == 1:
        return Card(_headline(costings[0]), _details(costings[0]))
    blocks = [block for each in costings for block in (Paragraph([Bold(_headline(each))]), *_details(each))]
    spend = sum(each.spend_usd for each in costings)
    return Card(f"{len(costings)} deployments have cost about {dollars(spend)} so far.", blocks)


def _headline(costing: CostEstimate) -> str:
    deployment, own = costing.deployment, costing.own
    if own is None or own.hourly_usd is None:
        return f"{deployment.name} ({own.hardware if own else deployment.platform}) has no known price."
    if deployment.spot and own.spot_usd:
        return f"{deployment.name} costs {dollars(own.spot_usd)} an hour on a spot {own.hardware}."
    fleet = f"{own.instances} of " if own.instances > 1 else ""
    most = "at most " if deployment.spot else ""
    return f"{deployment.name} costs {most}{dollars(own.hourly_usd)} an hour on {fleet}{own.hardware}."


def _details(costing: CostEstimate) -> list[Block]:
    blocks: list[Block] = []
    if costing.own or costing.hours_run:
        spend = f"about {dollars(costing.spend_usd)} for {format_duration(costing.hours_run * HOUR)}"
        rows = _prices(costing.deployment, costing.own) if costing.own else []
        blocks.append(Facts([*rows, ("Spend so far", spend if costing.hours_run else "none recorded")]))
    if costing.quotes and costing.quotes != [costing.own]:
        table = Table(["Platform", "Hardware", "Hour", "Month"], [_row(quote) for quote in costing.quotes])
        blocks += [Paragraph([Bold("The same model on every platform, for one instance")]), table]
    if even := costing.break_even:
        blocks.append(
            Paragraph(
                f"Scale-to-zero on {even.sleeper.hardware.platform} wins below {even.hours:.1f} hours awake "
                f"a day, against {even.always_on.hardware.platform} always on."
            )
        )
    if costing.quotes:
        blocks.append(Note(_basis(costing)))
    elif not costing.notes:
        blocks.append(Note("gemma-sre rents no hardware for it. `fit MODEL` prices a model on each cloud."))
    return blocks + [Note(note) for note in costing.notes]


def _prices(deployment: Deployment, quote: Quote) -> list[tuple[str, Line]]:
    rows: list[tuple[str, Line]] = []
    if quote.hourly_usd:
        rows += [
            ("Always on", f"{dollars(quote.always_on_usd)} a month ({MONTH_HOURS} h)"),
            ("Working hours", f"{dollars(quote.working_hours_usd)} a month ({WORKING_MONTH_HOURS} h)"),
        ]
        if (most := deployment.max or 1) > quote.instances:
            rows.append(
                (f"With {most} instances", f"{dollars(most * quote.hourly_usd / quote.instances)} an hour")
            )
    if quote.spot_usd:
        rows.append(
            ("Spot", f"{dollars(quote.spot_usd)} an hour now; {dollars(quote.spot_always_on_usd)} a month")
        )
    elif deployment.takes("spot"):
        rows.append(("Spot", "no live price; never more than on-demand"))
    disk = f"{dollars(quote.storage_usd)} a month for its {quote.disk_gib} GiB disk (included above)"
    return [*rows, ("While stopped", disk if quote.disk_gib else "no disk to pay for")]


def _row(quote: Quote) -> list[str]:
    return [
        quote.hardware.platform,
        quote.hardware.name,
        dollars(quote.hourly_usd),
        dollars(quote.always_on_usd),
    ]


def _basis(costing: CostEstimate) -> str:
    region = costing.deployment.region
    live = [
        f"{each.hardware.name}: the live on-demand price in {region}." for each in costing.quotes if each.live
    ]
    return " ".join([*live, price_notes(each.hardware for each in costing.quotes if not each.live)]).strip()
