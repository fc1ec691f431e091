"""`services`: what is configured, and when each last had an incident."""

from typing import Annotated

from pydantic import Field

from infra.core.redaction import redact
from infra.settings.base import ServiceSettings
from jobs.incidents.views.services import ServiceRow, services_card
from jobs.runtime.command import Args, Command, Result, Syntax
from jobs.runtime.context import Context
from jobs.triage.incident import Incident
from jobs.triage.subjects import log_refs, service_names


class ServicesArgs(Args):
    name: Annotated[str, Syntax("NAME", positional=True)] = Field(
        "", max_length=100, description="Only the services with this in their name."
    )


def list_services(ctx: Context, args: ServicesArgs) -> Result:
    latest: dict[str | None, Incident] = {}
    for incident in reversed(ctx.store.recent(Incident, Incident.LISTED)):
        latest[incident.service] = latest[incident.cause_service] = incident
    names = sorted(name for name in service_names(ctx) if args.name.lower() in name.lower())
    rows = [_row(ctx, name, latest.get(name)) for name in names]
    card = services_card(rows, args.name, ctx.request.at)
    return Result(card, {"services": [row.document() for row in rows]})


def _row(ctx: Context, name: str, incident: Incident | None) -> ServiceRow:
    configured = ctx.settings.services.get(name) or ServiceSettings()
    sources = [redact(str(ref)) for ref in log_refs(ctx, name)]
    depends_on = [each for each in configured.depends_on if each != name]
    return ServiceRow(name, sources, depends_on, configured.owner, incident, list(configured.metrics))


SERVICES = Command("services", list_services, ServicesArgs, "ops", needs_redis=False)
