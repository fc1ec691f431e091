"""The Chart button: one picture of the incident, drawn from what its triage stored."""

from infra.chat.base import File
from infra.core.card import Card
from jobs.runtime.command import Command, IdArgs, Result
from jobs.runtime.context import Context
from jobs.triage.record import load_triage
from jobs.triage.views.metrics import incident_chart


def show_chart(ctx: Context, args: IdArgs) -> Result:
    triage = load_triage(ctx.ui.store, args.id)
    chart = incident_chart(triage, ctx.ui.time_zone())
    if not chart.panels:
        return Result(Card("There is nothing to draw: no errors were logged, and no metric moved."))
    picture = File("incident.png", ctx.adapters.draw(chart))
    return Result(Card(f"{triage.subject}: the incident over time"), files=[picture])


CHART = Command("chart", show_chart, IdArgs, "triage", on_button=True)
