"""`incidents` and `report`: what is remembered of past incidents."""

from typing import Annotated, Any

from pydantic import Field

from infra.chat.base import File
from infra.core.errors import GemmaError, UsageError
from infra.core.suggest import listed
from infra.core.times import utc_datetime
from jobs.incidents.grouped import grouped_incidents
from jobs.incidents.mute import active_mutes
from jobs.incidents.views.incidents import incidents_card
from jobs.incidents.views.post_mortem import PostMortem
from jobs.runtime.command import Args, Command, Result, Syntax
from jobs.runtime.context import Context
from jobs.triage.incident import Incident
from jobs.triage.record import Triage, topic_of, triage_in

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
        "incidents": [incident_document(each) for each in found],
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
            incident.noted.note if incident.noted else "",
        )
        return all(word in " ".join(known).lower() for word in words)

    return [each for each in ctx.store.recent(Incident, Incident.LISTED) if matches(each)]


def write_report(ctx: Context, args: ReportArgs) -> Result:
    incident = named_incident(ctx, args.id)
    draft = PostMortem(incident, triage_of(ctx, incident), _names(ctx, incident))
    markdown = draft.markdown()
    return Result(
        draft.card(),
        incident_document(incident) | {"markdown": markdown},
        verbatim=markdown,
        files=[File(f"incident-{incident.id}.md", markdown.encode())],
    )


def _names(ctx: Context, incident: Incident) -> dict[str, str]:
    """Outside Slack an id means nothing. If Slack cannot be asked, the ids must do."""
    people = {each.actor.id for each in incident.timeline if each.actor and each.actor.is_slack_user}
    try:
        return {person: ctx.ui.chat_at(incident.place).member(person).name for person in people}
    except GemmaError:
        return {}


def named_incident(ctx: Context, incident_id: str | None) -> Incident:
    store = ctx.store
    if not incident_id and (several := grouped_incidents(ctx)):
        choices = listed(f"`{each.id}` ({each.service})" for each in several)
        raise UsageError("Which incident? This thread has several.", f"Give its id: {choices}.")
    wanted = incident_id or topic_of(store, ctx.request.conversation).incident_id
    incident = store.get(Incident, wanted.lower()) if wanted else next(iter(store.recent(Incident, 1)), None)
    if incident is None:
        which = f"There is no incident {wanted[:60]!r}." if wanted else "There has been no incident."
        raise UsageError(which, "`incidents` lists those that are kept.")
    return incident


def triage_of(ctx: Context, incident: Incident) -> Triage | None:
    """Its newest, as after Look further back."""
    newest = triage_in(ctx.store, incident.place)
    if newest and newest.incident_id == incident.id and newest.has_lines:
        return newest
    return ctx.store.get(Triage, incident.triage_id or "")


def incident_document(incident: Incident) -> dict[str, Any]:
    fields = incident.model_dump(
        mode="json", include={"id", "name", "service", "firings", "cause", "cause_service", "fix", "link"}
    )
    times = {"opened_at": incident.opened_at, "resolved_at": incident.resolved_at}
    people = {"acknowledged_by": incident.acknowledgement, "resolved_by": incident.resolution}
    return (
        fields
        | {"state": incident.state, "note": incident.noted.note if incident.noted else None}
        | {key: action.actor.id if action else None for key, action in people.items()}
        | {key: at and utc_datetime(at).isoformat() for key, at in times.items()}
    )


INCIDENTS = Command("incidents", list_incidents, IncidentsArgs, "ops")
REPORT = Command("report", write_report, ReportArgs, "ops")
