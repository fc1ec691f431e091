"""The App Home tab: open incidents, deployments and spend."""

import time

from infra.core.card import Block, Bold, Bullets, Card, Code, Line, Note, Paragraph, Span, Time
from infra.core.times import utc_datetime
from jobs.deployments.inventory import all_deployments, is_unmonitored
from jobs.deployments.status import statuses
from jobs.deployments.views.status import DeploymentStatus, spend, status_headline
from jobs.incidents.views.incidents import incident_row
from jobs.operations.views.operations import pending_changes
from jobs.runtime.command import Args, Command, Result
from jobs.runtime.context import Context
from jobs.runtime.views.text import counted, with_code
from jobs.triage.incident import Incident

_MAX_INCIDENTS = 10


def home(ctx: Context, _: Args) -> Result:
    deployments = all_deployments(ctx).values()
    seen = statuses(ctx, [each for each in deployments if not is_unmonitored(each)], pending_changes)
    unmonitored = [each.name for each in deployments if is_unmonitored(each)]
    incidents = [each for each in ctx.store.recent(Incident, Incident.LISTED) if each.state == "open"]
    return Result(home_card(incidents, seen, unmonitored, time.time()))


HOME = Command("home", home, Args, "ops")


def home_card(
    incidents: list[Incident], statuses: list[DeploymentStatus], unmonitored: list[str], now: float
) -> Card:
    footer = Note(
        [
            "As of ",
            Time(utc_datetime(now)),
            ". Open this tab again to refresh it. Commands: ",
            Code("/gemma help"),
        ]
    )
    return Card(
        counted(len(incidents), "open incident") if incidents else "No open incident",
        [
            *_incident_blocks(incidents),
            *_deployments(statuses, unmonitored, now),
            *_spend(statuses, now),
            footer,
        ],
        "bad" if incidents else "good",
    )


def _incident_blocks(incidents: list[Incident]) -> list[Block]:
    blocks: list[Block] = [Bullets([incident_row(each) for each in incidents[:_MAX_INCIDENTS]])]
    if len(incidents) > _MAX_INCIDENTS:
        blocks.append(
            Note([f"These are the latest {_MAX_INCIDENTS}. Search with ", Code("/gemma incidents")])
        )
    return blocks


def _deployments(statuses: list[DeploymentStatus], unmonitored: list[str], now: float) -> list[Block]:
    rows: list[Line] = [_deployment(each, now) for each in statuses]
    rows += [f"{name} (external): not asked, since its watch is off" for name in unmonitored]
    none = Paragraph(with_code("There is none. Add one to gemma-sre.toml, or run `/gemma deploy local`."))
    return [Paragraph([Bold("Deployments")]), Bullets(rows) if rows else none]


def _deployment(status: DeploymentStatus, now: float) -> list[Span]:
    observed = status.observed
    details = [
        observed and observed.model,
        observed and observed.hardware,
        status.problem,
        spend(status, now),
        status.orphaned and "no longer in gemma-sre.toml",
        *(f"{each.verb} {'is under way' if each.stage else 'awaits approval'}" for each in status.open),
    ]
    return [Bold(status_headline(status)), *(f" · {each}" for each in details if each)]


def _spend(statuses: list[DeploymentStatus], now: float) -> list[Block]:
    ledgers = [each.state.ledger for each in statuses]
    running = [each for each in ledgers if each.running_since]
    total, hourly = sum(each.usd(now) for each in ledgers), sum(each.hourly_usd or 0 for each in running)
    text = f"About ${total:,.2f} so far, and now ${hourly:,.2f} an hour, at list prices."
    if any(each.unpriced for each in ledgers) or any(each.hourly_usd is None for each in running):
        text += " Hardware that has no price is left out."
    if found := [each.deployment.name for each in statuses if each.state.ledger.recovered]:
        text += f" The time before I found {', '.join(found)} is left out."
    for each in statuses:
        if each.observed and each.observed.instances and not each.state.ledger.running_since:
            text += f" {each.deployment.name} is left out: it runs, but I have no record of its start."
    return [Paragraph([Bold("Spend")]), Paragraph(text)]
