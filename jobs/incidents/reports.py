"""`incidents` and `report`: what is remembered of past incidents."""

from typing import Annotated, Any

from pydantic import Field

from infra.chat.base import File
from infra.core.errors import UsageError
from infra.core.times import utc_datetime
from jobs.incidents.mute import active_mutes
from jobs.incidents.views.incidents import incidents_card
from jobs.incidents.views.post_mortem import post_mortem, post_mortem_card
from jobs.runtime.command import Args, Command, Result, Syntax
from jobs.runtime.context import Context
from jobs.triage.incident import Incident
from jobs.triage.record import Triage, topic_of

_SHOWN = 10


class IncidentsArgs(Args):
    text: Annotated[str, Syntax("TEXT", positional=True, phrase=True)] = Field(
        "", max_length=200, description="Words to look for in the alert, the service, the cause or the fix."
    )


class ReportArgs(Args):
    id: Annotated[str | None, Syntax("ID", positional=True)] = Field(
        None, description="The incident. Default: this thread's, or else the latest."
    )


def list_incidents(ctx: Context, args: IncidentsArgs) -> Result:
    found = search_incidents(ctx, args.text)
    mutes = {each.id: each.until for each in active_mutes(ctx)}
    document = {
        "incidents": [_document(each) for each in found],
        "mutes": {key: utc_datetime(until).isoformat() for key, until in mutes.items()},
    }
    return Result(incidents_card(found[:_SHOWN], len(found), args.text, mutes), document)


def search_incidents(ctx: Context, text: str) -> list[Incident]:
    """Those that have every word, newest first."""
    words = text.lower().split()

    def matches(incident: Incident) -> bool:
        fix = incident.fix.text if incident.fix else ""
        known = (
            incident.id,
            incident.state,
            incident.name,
            incident.service or "",
            incident.cause_service or "",
            incident.alert,
            incident.cause,
            fix,
        )
        return all(word in " ".join(known).lower() for word in words)

    return [each for each in ctx.store.recent(Incident, Incident.LISTED) if matches(each)]


def write_report(ctx: Context, args: ReportArgs) -> Result:
    incident = _named(ctx, args.id)
    triage = ctx.store.get(Triage, incident.triage_id or "")
    markdown = post_mortem(incident, triage)
    return Result(
        post_mortem_card(incident, markdown),
        _document(incident) | {"markdown": markdown},
        verbatim=markdown,
        files=[File(f"incident-{incident.id}.md", markdown.encode())],
    )


def _named(ctx: Context, incident_id: str | None) -> Incident:
    store = ctx.store
    wanted = incident_id or topic_of(store, ctx.request.conversation).incident_id
    incident = store.get(Incident, wanted.lower()) if wanted else next(iter(store.recent(Incident, 1)), None)
    if incident is None:
        which = f"There is no incident {wanted[:60]!r}." if wanted else "There has been no incident."
        raise UsageError(which, "`incidents` lists those that are kept.")
    return incident


def _document(incident: Incident) -> dict[str, Any]:
    fields = incident.model_dump(
        mode="json", include={"id", "name", "service", "firings", "cause", "cause_service", "fix", "link"}
    )
    times = {"opened_at": incident.opened_at, "resolved_at": incident.resolved_at}
    return (
        fields
        | {"state": incident.state}
        | {key: at and utc_datetime(at).isoformat() for key, at in times.items()}
    )


INCIDENTS = Command(
    "incidents", list_incidents, IncidentsArgs, "ops", "List or search past incidents.", "incidents kv cache"
)
REPORT = Command(
    "report", write_report, ReportArgs, "ops", "An incident's timeline, in Markdown.", "report k3f7q2ab"
)
