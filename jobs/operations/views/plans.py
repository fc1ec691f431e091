"""What a change would do, cost and risk."""

from infra.core.card import Block, Bold, Bullets, Card, Code, Facts, Line, Note, Paragraph
from infra.core.times import format_duration
from infra.platforms.base import Plan
from jobs.operations.record import STOP_VERBS, Draft
from jobs.runtime.views.text import with_code


def dry_run_card(draft: Draft) -> Card:
    return Card(f"Dry run: {headline(draft.plan)}", [*plan_blocks(draft), Note("Nothing was changed.")])


def nothing_to_do_card(draft: Draft) -> Card:
    plan, name = draft.plan, draft.plan.target.name
    reasons = {"stop": "is already stopped", "destroy": "does not exist", "start": "is already running"}
    if draft.absent:
        reasons["stop"] = "has no server to stop"
    title = f"Nothing to do: {name} {reasons.get(plan.verb, 'is already as asked')}."
    check = [] if plan.verb in STOP_VERBS else [Note([Code(f"health {name}"), " checks that it answers."])]
    return Card(title, [*billing_blocks(plan.still_bills, "Still billing"), *check])


def headline(plan: Plan) -> str:
    return f"{plan.verb} {plan.target.name} on {plan.target.platform}"


def plan_blocks(draft: Draft) -> list[Block]:
    plan = draft.plan
    rows: list[tuple[str, Line]] = [] if plan.verb in STOP_VERBS else [("Price", price_text(draft))]
    if plan.wait_seconds:
        rows.append(("Wait", f"about {format_duration(plan.wait_seconds)}"))
    if plan.reach:
        rows.append(("Reachable by", plan.reach))
    blocks: list[Block] = [Bullets([with_code(each) for each in draft.all_changes])]
    blocks += [Facts(rows)] if rows else []
    blocks += [Note(plan.price_note)] if plan.price_note else []
    blocks += [
        Paragraph([Bold("Warning:"), " ", *with_code(each)]) for each in draft.warnings + plan.warnings
    ]
    return blocks + billing_blocks(plan.still_bills, "Will still bill")


def billing_blocks(bills: list[str], caption: str) -> list[Block]:
    if not bills:
        return []
    return [Paragraph([Bold(f"{caption}:")]), Bullets([with_code(each) for each in bills])]


def price_text(draft: Draft) -> str:
    if not (hourly_usd := draft.plan.hourly_usd):
        return "unknown" if hourly_usd is None else "free"
    disk = ", with its disk" if draft.disk_usd else ""
    return f"${hourly_usd:.2f} an hour, ${draft.monthly_usd:,.0f} a month if left on{disk}"
