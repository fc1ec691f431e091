"""The questions that every incident raises, answered with no model. `handlers/phrases.py` knows them."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Literal

from agents.parsing.patterns import pattern_of
from agents.sampling.breakdown import break_down
from infra.core.card import spans
from infra.core.records import DAY
from infra.logsources.base import Window
from jobs.incidents.grouped import combined
from jobs.incidents.reports import search_incidents
from jobs.questions.check import CheckArgs, check
from jobs.questions.scope import (
    grouped_triages,
    named_subject,
    other_service_in,
    thread_incident,
    thread_triage,
    window_of,
)
from jobs.questions.views.direct import affected_card, changes_card, history_card
from jobs.runtime.command import Args, Command, IdArgs, Result
from jobs.runtime.context import Context
from jobs.triage.changes import changes_in
from jobs.triage.details import all_findings, look_back, more_lines
from jobs.triage.history import cause_of
from jobs.triage.incident import Incident
from jobs.triage.pipeline import TRIAGE_TIMEOUT
from jobs.triage.record import Triage
from jobs.triage.subjects import log_refs, service_named_in

Kind = Literal["check", "changes", "affected", "history", "more", "findings", "further_back"]
QUESTION_COMMAND = "question"


class DirectArgs(Args):
    kind: Kind
    text: str
    field: str = ""  # which kind of value it asks about, such as customer


def answer_directly(ctx: Context, args: DirectArgs) -> Result:
    if triages := grouped_triages(ctx, named := service_named_in(ctx, args.text)):
        if args.kind == "check":
            return check(ctx, CheckArgs(service=named))
        if args.kind != "further_back":  # which is a new triage, of one service
            return combined([_titled(each, _answer(ctx, args, None, each)) for each in triages])
        return _answer(ctx, args, None, triages[0])
    return _answer(ctx, args, other_service_in(ctx, args.text), thread_triage(ctx))


def _titled(triage: Triage, result: Result) -> Result:
    card = result.card and replace(result.card, title=[f"{triage.subject}: ", *spans(result.card.title)])
    return replace(result, card=card)


def _answer(ctx: Context, args: DirectArgs, other: str | None, topic: Triage | None) -> Result:
    if topic and not other and (button := _BUTTONS.get(args.kind)):
        finding = re.search(r"\bE\d\b", args.text.upper()) if args.kind == "more" else None
        return button(ctx, IdArgs(id=f"{topic.id}:{finding[0]}" if finding else topic.id))
    if args.kind in _BUTTONS or not (other or topic or args.kind == "check"):
        return ctx.forward(QUESTION_COMMAND, {"text": args.text})  # it is about something else
    if args.kind == "check":
        return check(ctx, CheckArgs(service=other))
    about = None if other else topic
    if args.kind == "affected":
        return who_is_affected(ctx, other, about, args.field)
    return what_changed(ctx, other, about) if args.kind == "changes" else seen_before(ctx, other, about)


def what_changed(ctx: Context, service: str | None, triage: Triage | None) -> Result:
    """In the last day, of a service or else of a triage's."""
    now = window_of(ctx).end
    names = dict.fromkeys(filter(None, [triage.suspect, triage.service] if triage else [service]))
    changes = [*triage.changes] if triage else []
    missed: list[str] = []
    for name in names:
        own = triage.discovered if triage and name == triage.service else []
        found, unread = changes_in(ctx, name, own or log_refs(ctx, name), Window(now - DAY, now))
        changes, missed = changes + found, missed + unread
    distinct = sorted({(each.at, each.what): each for each in changes}.values(), key=lambda each: each.at)
    return Result(changes_card(list(names), distinct, list(dict.fromkeys(missed)), triage))


def who_is_affected(ctx: Context, service: str | None, triage: Triage | None, field: str) -> Result:
    """What the triage found to stand out, and fresh counts for the field that was asked about."""
    name, window = service or (triage.service if triage else None), window_of(ctx)
    if triage and (onset := triage.evidence.onset) and onset.timestamp() < window.end:
        window = Window(onset.timestamp(), window.end)
    counts = None
    if name and (field or not (triage and triage.evidence.affected)):
        counts = break_down(named_subject(ctx, name).sources, window, field or "customer")
    return Result(affected_card(name, field, counts, triage, window))


def seen_before(ctx: Context, service: str | None, triage: Triage | None) -> Result:
    name = service or (triage.service if triage else None)
    incident = (ctx.store.get(Incident, triage.incident_id or "") or thread_incident(ctx)) if triage else None
    until = incident.opened_at if incident else ctx.request.at
    earlier = [each for each in search_incidents(ctx, "") if each.opened_at < until]
    cause = cause_of(triage) if triage else None
    precedent = triage.precedent.incident_id if triage and triage.precedent else None
    outage = {triage.incident_id, triage.shared and triage.shared.incident_id} if triage else set()
    earlier = [each for each in earlier if each.id not in outage and each.triage_id not in outage - {None}]
    same = [
        each
        for each in earlier
        if cause and (each.id == precedent or pattern_of(each.cause) == pattern_of(cause))
    ]
    others = [
        each for each in earlier if name in (each.service, each.cause_service) and name and each not in same
    ]
    return Result(history_card(name, same, others, ctx.settings.incidents.keep, has_cause=bool(cause)))


_BUTTONS: dict[Kind, Callable[[Context, IdArgs], Result]] = {
    "more": more_lines,
    "findings": all_findings,
    "further_back": look_back,
}

DIRECT_ANSWER = Command("direct-answer", answer_directly, DirectArgs, "triage", timeout=TRIAGE_TIMEOUT)
