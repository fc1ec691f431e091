"""The Helpful and Wrong buttons."""

from functools import partial

from infra.store.base import Transaction
from jobs.runtime.command import Command, IdArgs, Result
from jobs.runtime.context import Context
from jobs.triage.incident import TimelineEntry, update_incident
from jobs.triage.message import show_triage
from jobs.triage.record import Feedback, Triage, load_triage, retention


def give_feedback(feedback: Feedback, ctx: Context, args: IdArgs) -> Result:
    actor = ctx.request.actor

    def save(transaction: Transaction) -> Triage:
        triage = load_triage(transaction, args.id)
        triage.opinions[actor.id] = feedback
        transaction.put(triage, retention(ctx))
        return triage

    triage = ctx.store.transact(save)
    entry = TimelineEntry(
        id=f"{feedback}-{actor.id}", at=ctx.request.at, text=f"marked the triage {feedback}", actor=actor
    )
    update_incident(ctx, triage.incident_id, lambda incident: incident.note(entry))
    show_triage(ctx, triage.id)
    return Result()


HELPFUL = Command("helpful", partial(give_feedback, "helpful"), IdArgs, "ops", on_button=True)
WRONG = Command("wrong", partial(give_feedback, "wrong"), IdArgs, "ops", on_button=True)
