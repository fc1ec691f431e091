"""A question in a thread, answered from the thread, its evidence and a few look-ups."""

import logging
from functools import partial

from agents.known_failures.matching import recognise_text
from agents.llm.answers import answer
from infra.chat.base import ThreadMessage
from infra.core.errors import GemmaError, ModelError, UsageError
from infra.core.suggest import nearest
from jobs.deployments.failover import MODEL_JOB_TIMEOUT, with_model
from jobs.questions.lookups import lookups_for
from jobs.questions.views.answers import answer_card, known_failure_card, no_answer_card, with_hint
from jobs.runtime.command import Args, Command, Result
from jobs.runtime.context import Context
from jobs.runtime.grammar import parse, user_commands
from jobs.runtime.words import split_message
from jobs.triage.record import triage_in

log = logging.getLogger(__name__)


class QuestionArgs(Args):
    text: str


def answer_question(ctx: Context, args: QuestionArgs) -> Result:
    topic, known = triage_in(ctx.store, ctx.request.conversation), recognise_text(args.text)
    ask = partial(
        answer,
        question=args.text,
        thread=_earlier_messages(ctx, args.text),
        evidence=topic.evidence if topic else None,
        changes=topic.changes if topic else (),
        diagnosis=topic.diagnosis if topic else None,
        lookups=lookups_for(ctx, topic, args.text),
    )
    try:
        card = answer_card(with_model(ctx, ask))
    except ModelError as error:
        card = no_answer_card(error, topic)
    if known:
        card = known_failure_card(known, card)
    return Result(with_hint(card, _command_hint(ctx, args.text)))


def _earlier_messages(ctx: Context, question: str) -> list[ThreadMessage]:
    try:
        thread = ctx.ui.chat.thread(ctx.request.conversation)
    except GemmaError as error:
        log.warning("answering without the thread: %s", error)
        return []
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
