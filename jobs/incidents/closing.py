"""`ack` and `resolve`: a person takes an incident, and closes it with what fixed it."""

import re
import time
from collections.abc import Callable
from typing import Annotated

from pydantic import Field

from infra.core.errors import UsageError
from infra.core.suggest import listed
from infra.store.base import Timer, Transaction
from jobs.incidents.grouped import combined, grouped_incidents
from jobs.incidents.message import REDRAW
from jobs.incidents.reports import incident_document, named_incident, triage_of
from jobs.incidents.views.closing import acknowledged_card, resolved_card
from jobs.runtime.audit import audit
from jobs.runtime.command import Args, Command, Result, Syntax
from jobs.runtime.context import Context
from jobs.triage.history import remember_fix
from jobs.triage.incident import Incident, PersonsAction, TimelineEntry
from jobs.triage.record import retention, topic_of, triage_in

MAX_NOTE_CHARS = 500

# Such a word was meant as an id, however it was mistyped, so it must not close some other incident.
_LIKE_AN_ID = re.compile(r"(?i)(?=.*\d)(?=.*[a-z])[a-z0-9]{7,9}")
_AN_ID = re.compile(r"[a-z2-7]{8}")  # which a word may be too, such as "rollback"
_WHICH = "The incident. Default: this thread's, or else the only one that is open."


class AckArgs(Args):
    id: Annotated[str | None, Syntax("ID", positional=True)] = Field(None, description=_WHICH)


class ResolveArgs(AckArgs):
    note: Annotated[str, Syntax("NOTE", positional=True, phrase=True)] = Field(
        "", max_length=MAX_NOTE_CHARS, description="What fixed it. It is shown when this cause is seen again."
    )


def acknowledge(ctx: Context, args: AckArgs) -> Result:
    incidents = (not args.id and grouped_incidents(ctx)) or [_chosen(ctx, args.id)]
    return combined([_acknowledge(ctx, each) for each in incidents])


def _acknowledge(ctx: Context, chosen: Incident) -> Result:
    action = PersonsAction(actor=ctx.request.actor, at=ctx.request.at)

    def take(incident: Incident) -> bool:
        holder = incident.acknowledgement
        if incident.resolved_at is not None or (holder and holder.actor == action.actor and holder != action):
            return False
        incident.acknowledgement = action
        incident.note(_entry(ctx, "took the incident over" if holder else "acknowledged the incident"))
        return True

    incident, changed = _update(ctx, chosen, take)
    if changed:
        audit(ctx, "acknowledged", f"incident {incident.id}", incident.name)
    return Result(acknowledged_card(incident), incident_document(incident))


def resolve(ctx: Context, args: ResolveArgs) -> Result:
    incident_id, note = _id_and_note(ctx, args)
    chosen = _chosen(ctx, incident_id)
    triage = triage_of(ctx, chosen)
    cause = triage.cause_pattern if triage else None
    action = PersonsAction(actor=ctx.request.actor, at=ctx.request.at, note=note, cause=cause)

    def close(incident: Incident) -> bool:
        if incident.resolved_at is None:
            incident.resolved_at, incident.resolved_by = action.at, action
            incident.note(_entry(ctx, f"resolved the incident: {note}" if note else "resolved the incident"))
        elif note:
            incident.note(_entry(ctx, f"noted what fixed it: {note}"))
        incident.noted = action if note else incident.noted
        return bool(note) or incident.resolved_by == action

    incident, changed = _update(ctx, chosen, close)
    closed_it = incident.resolved_by == action
    if changed:
        audit(ctx, "resolved" if closed_it else "annotated", f"incident {incident.id}", note)
    if note and triage:
        remember_fix(ctx, triage.model_copy(update={"incident_id": incident.id}))
    return Result(resolved_card(incident, closed_it=closed_it, noted=bool(note)), incident_document(incident))


def _id_and_note(ctx: Context, args: ResolveArgs) -> tuple[str | None, str]:
    """Both are optional, so the first word is the note's unless it is an incident's id."""
    word = (args.id or "").strip("`#:,")
    in_thread = topic_of(ctx.store, ctx.request.conversation).incident_id
    # In its thread, a note may well begin with a commit's hash.
    is_hash = in_thread and args.note and re.fullmatch("[0-9a-f]+", word)
    could_be_one = (_LIKE_AN_ID.fullmatch(word) and not is_hash) or (_AN_ID.fullmatch(word) and not in_thread)
    if word and (could_be_one or ctx.store.get(Incident, word.lower())):
        return word, " ".join(args.note.split())
    if len(note := " ".join(f"{args.id or ''} {args.note}".split())) > MAX_NOTE_CHARS:
        raise UsageError(f"The note is over {MAX_NOTE_CHARS} characters.", "Say what fixed it in a sentence.")
    return None, note


def _chosen(ctx: Context, incident_id: str | None) -> Incident:
    if (
        not incident_id
        and len(last := [each for each in grouped_incidents(ctx) if each.state == "open"]) == 1
    ):
        return last[0]
    if incident_id or topic_of(ctx.store, ctx.request.conversation).incident_id:
        return named_incident(ctx, incident_id)
    still_open = [each for each in ctx.store.recent(Incident, Incident.LISTED) if each.state == "open"]
    if (about := triage_in(ctx.store, ctx.request.conversation)) and ctx.request.conversation.open_thread:
        still_open = [each for each in still_open if about.service and each.service == about.service]
        if not still_open:
            raise UsageError(f"No incident of {about.subject} is open.", "To mean another, give its id.")
    if not still_open:
        raise UsageError("No incident is open.", "Give the id of an earlier one; `incidents` lists them.")
    if len(still_open) > 1:
        choices = listed(f"{each.id} ({each.service or each.name[:40]})" for each in still_open)
        raise UsageError("Which incident?", f"Say it in the incident's thread, or give its id: {choices}.")
    return still_open[0]


def _update(ctx: Context, chosen: Incident, change: Callable[[Incident], bool]) -> tuple[Incident, bool]:
    """A timer has its card redrawn, since a shell cannot reach the chat that shows it."""

    def update(transaction: Transaction) -> tuple[Incident, bool]:
        incident = transaction.get(Incident, chosen.id) or chosen
        if changed := change(incident):
            transaction.put(incident, retention(ctx))
            transaction.set_timer(Timer(REDRAW.name, incident.id), time.time())
        return incident, changed

    return ctx.store.transact(update)


def _entry(ctx: Context, text: str) -> TimelineEntry:
    return TimelineEntry(id=ctx.request.id, at=ctx.request.at, text=text, actor=ctx.request.actor)


ACK = Command("ack", acknowledge, AckArgs, "ops", effect="records", on_button=True)
RESOLVE = Command("resolve", resolve, ResolveArgs, "ops", effect="records", on_button=True)
