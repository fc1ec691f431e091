"""A question in a thread, answered from the thread, its evidence and a few look-ups."""

import logging

from agents.known_failures.matching import recognise_text
from agents.llm.answers import answer
from infra.chat.base import ThreadMessage
from infra.core.card import Card
from infra.core.errors import GemmaError, ModelError, UsageError
from infra.core.suggest import nearest
from jobs.deployments.failover import MODEL_JOB_TIMEOUT, with_model
from jobs.questions.lookups import lookups_for
from jobs.questions.views import answer_card, known_failure_card, no_answer_card, with_hint
from jobs.runtime.command import Args, Command, Result
from jobs.runtime.context import Services
from jobs.runtime.grammar import parse, user_commands
from jobs.runtime.words import split_message
from jobs.triage.record import triage_in

log = logging.getLogger(__name__)


class QuestionArgs(Args):
    text: str


def answer_question(services: Services, args: QuestionArgs) -> Result:
    topic, thread = triage_in(services.store, services.request.place), _earlier(services, args.text)
    evidence, diagnosis = (topic.evidence, topic.diagnosis) if topic else (None, None)
    lookups = lookups_for(services, topic, args.text)
    known = recognise_text(args.text)
    card: Card
    try:
        card = answer_card(
            with_model(
                services,
                lambda model: answer(
                    model, args.text, thread=thread, evidence=evidence, diagnosis=diagnosis, lookups=lookups
                ),
            )
        )
    except ModelError as error:
        card = no_answer_card(error, topic)
    if known:
        card = known_failure_card(known, card)
    return Result(with_hint(card, _near_command(services, args.text)))


def _earlier(services: Services, question: str) -> list[ThreadMessage]:
    try:
        thread = services.chat.thread(services.request.place)
    except GemmaError as error:
        log.warning("answering without the thread: %s", error)
        return []
    return thread[:-1] if thread and question in thread[-1].text else thread


def _near_command(services: Services, text: str) -> str:
    """Why the message was not taken as the command that it resembles, if it resembles one."""
    words, commands = split_message(text), user_commands(services.commands)
    typed_like_one = len(words) <= 2 or any(word.is_option for word in words)
    if typed_like_one and words and nearest(words[0].value, commands, cutoff=0.74):
        try:
            parse(commands, words)
        except UsageError as error:
            return str(error)
    return ""


QUESTION = Command("question", answer_question, QuestionArgs, "model", timeout=MODEL_JOB_TIMEOUT)
