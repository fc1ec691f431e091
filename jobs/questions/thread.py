"""A question in a thread, answered from the thread, its evidence and a few look-ups."""

import logging
import time
from functools import cache, partial

from agents.known_failures.matching import recognise_text
from agents.llm.answers import Answer, answer
from infra.chat.base import ThreadMessage
from infra.core.errors import GemmaError, ModelError, UsageError
from infra.core.evidence import Evidence
from infra.core.suggest import nearest
from infra.logsources.base import QueriedLog
from infra.model.base import Model
from jobs.deployments.failover import MODEL_JOB_TIMEOUT, with_model
from jobs.questions.lookups import lookups_for
from jobs.questions.scope import other_service_in, thread_incident, thread_triage, window_of
from jobs.questions.views.answers import answer_card, known_failure_card, no_answer_card, with_hint
from jobs.runtime.command import Args, Command, Result
from jobs.runtime.context import Context
from jobs.runtime.grammar import parse, user_commands
from jobs.runtime.ui import WAITING
from jobs.runtime.words import split_message
from jobs.triage.commands import UPLOADS, UploadsArgs, latest_uploads
from jobs.triage.metrics import fresh_evidence
from jobs.triage.record import Triage
from jobs.triage.subjects import subject_of

log = logging.getLogger(__name__)

_STILL_FRESH = 60  # seconds for which a log service is not asked again; its requests are rationed
_NEW_FINDINGS = 3


class QuestionArgs(Args):
    text: str


def answer_question(ctx: Context, args: QuestionArgs) -> Result:
    topic, known = thread_triage(ctx), recognise_text(args.text)
    other, thread = other_service_in(ctx, args.text), _earlier_messages(ctx, args.text)
    if not (topic or other or thread_incident(ctx)) and (uploads := latest_uploads(thread)):
        return ctx.forward(
            UPLOADS.name, UploadsArgs(uploads=uploads, alert=args.text).model_dump(mode="json")
        )
    fresh = cache(partial(_fresh_evidence, ctx, topic))

    def ask(model: Model) -> Answer:
        model.describe()  # if it is down, say so before reading any log
        return answer(
            model,
            args.text,
            thread=thread,
            evidence=(fresh() or topic.evidence) if topic else None,
            changes=topic.changes if topic else (),
            diagnosis=topic.diagnosis if topic else None,
            lookups=lookups_for(ctx, topic, other),
            first=[("triage", other)] if other else [],
        )

    try:
        reply = with_model(ctx, ask)
    except ModelError as error:
        card = no_answer_card(error, topic)
    else:
        now = fresh()
        new = now.findings[len(topic.evidence.findings) :] if topic and now else []
        card = answer_card(reply, new, stale=bool(topic and not now))
    if known:
        card = known_failure_card(known, card)
    return Result(with_hint(card, _command_hint(ctx, args.text)))


def _fresh_evidence(ctx: Context, topic: Triage | None) -> Evidence | None:
    """None if the logs cannot be read now. The card's findings keep their ids, and new ones follow them."""
    if topic is None or topic.service is None or topic.operation_id:
        return topic.evidence if topic else None
    stored = topic.evidence
    try:
        subject = subject_of(ctx, topic)
    except GemmaError:
        return None
    if time.time() - topic.at < _STILL_FRESH and any(
        isinstance(each, QueriedLog) for each in subject.sources
    ):
        return stored
    now = fresh_evidence(ctx, subject.new_triage(ctx.request, window_of(ctx), topic.alert), subject)
    if not now.coverage.lines:
        return None
    latest = {(each.service or topic.subject, each.pattern): each for each in now.findings}
    findings = [
        latest.pop((each.service or topic.subject, each.pattern), each).model_copy(update={"id": each.id})
        for each in stored.findings
    ]
    for finding in list(latest.values())[:_NEW_FINDINGS]:
        findings.append(finding.model_copy(update={"id": f"E{len(findings) + 1}"}))
    return now.model_copy(update={"findings": findings, "metrics": now.metrics or stored.metrics})


def _earlier_messages(ctx: Context, question: str) -> list[ThreadMessage]:
    try:
        thread = ctx.ui.chat.thread(ctx.request.conversation)
    except GemmaError as error:
        log.warning("answering without the thread: %s", error)
        return []
    thread = [each for each in thread if not (each.by_us and WAITING in each.text)]
    return thread[:-1] if thread and question in thread[-1].text else thread


def _command_hint(ctx: Context, text: str) -> str:
    """Why the message was not taken as the command that it resembles, if it resembles one."""
    words, commands = split_message(text), user_commands(ctx.jobs.commands)
    if words and (first := commands.get(words[0].value.lower().strip("?:,"))) and first.effect != "reads":
        return f"I did not run {first.name}. To run it, leave out the question."
    typed_like_one = len(words) <= 2 or any(word.is_option for word in words)
    if typed_like_one and words and nearest(words[0].value, commands, cutoff=0.74):
        try:
            parse(commands, words)
        except UsageError as error:
            return str(error)
    return ""


QUESTION = Command("question", answer_question, QuestionArgs, "model", timeout=MODEL_JOB_TIMEOUT)
