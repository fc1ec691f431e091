"""A question answered from its thread, the stored evidence and a few read-only look-ups."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from pydantic import BaseModel, ValidationError

from agents.llm import prompts
from agents.llm.citations import (
    claims_action,
    echoes,
    invents_fact,
    invents_in_advice,
    says_nothing,
    shares_words,
)
from agents.llm.completion import (
    Cites,
    ask_fitted,
    bad_json,
    cites_schema,
    json_object,
    object_schema,
    partial_object,
    text_schema,
)
from agents.llm.observations import OBSERVATION_ID, Observation, observations, of_lookup
from agents.llm.quoting import clip, one_line, quoted, share
from infra.changes.base import Change
from infra.chat.base import ThreadMessage
from infra.core.errors import GemmaError, ModelBadReply
from infra.core.evidence import Diagnosis, Evidence
from infra.core.redaction import redact
from infra.model.base import Model, Prompt

MAX_LOOKUPS = 3
MAX_ARGUMENT_CHARS = 120
MAX_ANSWER_CHARS = 2400
MAX_MESSAGE_CHARS = 600
OUTPUT_TOKENS = 512
NO_LOOKUP = "none"
UNSUPPORTED = "I have no answer that the logs support."
NO_ANSWER = "The model gave no answer."

# Not after a list's number or "e.g.", nor inside a quotation.
_SENTENCE_END = re.compile(r'(?m)((?<=[.!?])(?<!^\d\.)(?<!e\.g\.) +(?=(?:[^"\n]*"[^"\n]*")*[^"\n]*$)|\n+)')
_ADVICE = re.compile(
    r"(?i)\b(?:should|could|can|try|consider|recommend|suggest|for example|e\.g)\b"
    r"|(?:^\W*(?:\d+[.)] )?|, |\bto |\bthen )"
    r"(?:set|raise|increase|lower|reduce|run|use|add|pass|check|restart|roll|scale)\b"
)


@dataclass(frozen=True)
class Lookup:
    """Something that the model may read. `description` also says what the argument is."""

    name: str
    description: str
    run: Callable[[str], str]


@dataclass(frozen=True)
class LookupCall:
    name: str
    argument: str
    result: Observation  # redacted; the error's own words where it failed
    failed: bool = False


@dataclass(frozen=True)
class Answer:
    text: str
    cites: list[str]  # ids of observations, checked by code
    lookups: list[LookupCall]  # those that ran, in order
    dropped: int = 0  # sentences removed: invented, echoed, or claiming an action


class _Reply(BaseModel):
    lookup: str | None = None
    argument: str | None = None
    answer: str | None = None
    cites: Cites = []


@dataclass
class _Session:
    question: str
    thread: Sequence[ThreadMessage]
    evidence: Evidence | None
    diagnosis: Diagnosis | None
    stored: list[Observation]  # the findings and changes
    calls: list[LookupCall] = field(default_factory=list)
    advice: str = ""  # why the last look-up was refused

    @property
    def observed(self) -> list[Observation]:
        return [*self.stored, *(call.result for call in self.calls)]


def answer(
    model: Model,
    question: str,
    *,
    thread: Sequence[ThreadMessage],
    evidence: Evidence | None,
    diagnosis: Diagnosis | None,
    lookups: Sequence[Lookup],
    changes: Sequence[Change] = (),
    first: Sequence[tuple[str, str]] = (),
) -> Answer:
    """At most four calls, and one where there are no look-ups. Raises ModelError.

    `first` are look-ups to make unasked, each with its argument.
    """
    session = _Session(
        question, thread, evidence, diagnosis, observations(evidence, changes) if evidence else []
    )
    for name, argument in first:
        _look_up(session, lookups, name, argument)
    for _ in range(MAX_LOOKUPS if lookups else 0):
        reply = _ask(model, session, lookups)
        if reply.lookup and reply.lookup != NO_LOOKUP:
            _look_up(session, lookups, reply.lookup, reply.argument or "")
        elif (reply.answer or "").strip():
            return _checked(reply, session)
        else:
            break
    return _checked(_ask(model, session, ()), session)


def _ask(model: Model, session: _Session, offered: Sequence[Lookup]) -> _Reply:
    try:
        text = ask_fitted(model, partial(_prompt, session, offered))
    except ModelBadReply as error:  # a long answer is clipped, and not lost
        if begun := partial_object(error, with_last_text=True).get("answer"):
            return _Reply(answer=f"{begun}…")
        raise
    if not re.match(r"\s*(?:```\w*\s*)?[{\[]", text) and '"answer"' not in text:
        return _Reply(answer=text)  # a server that ignores the schema; prose is checked all the same
    try:
        return _Reply.model_validate(json_object(text))
    except ValidationError as error:
        raise bad_json() from error


def _look_up(session: _Session, lookups: Sequence[Lookup], name: str, argument: str) -> None:
    argument = " ".join(redact(argument).split())[:MAX_ARGUMENT_CHARS]
    lookup = next((lookup for lookup in lookups if lookup.name == name), None)
    if lookup is None:
        session.advice = prompts.UNKNOWN_LOOKUP
    elif any((done.name, done.argument.casefold()) == (name, argument.casefold()) for done in session.calls):
        session.advice = f"{name} {argument}: {prompts.REPEATED_LOOKUP}"
    else:
        session.advice = ""
        try:
            text, failed = lookup.run(argument), False
        except GemmaError as error:
            text, failed = str(error), True
        result = of_lookup(len(session.calls) + 1, name, argument, redact(text), failed=failed)
        session.calls.append(LookupCall(name, argument, result, failed))


def _prompt(session: _Session, offered: Sequence[Lookup], room: int) -> Prompt:
    evidence = session.evidence
    earlier = prompts.diagnosis_section(session.diagnosis) if session.diagnosis else ""
    # Each part: how long it would like to be, its weight when room is short, and how it is written.
    parts: list[tuple[int, float, Callable[[int], str]]] = []
    if evidence:
        size = sum(_length(each.text) for each in session.stored) + 5 * prompts.MIN_OBSERVATION_CHARS
        parts.append((size, 4, partial(prompts.observations_section, session.stored)))
    if earlier:
        parts.append((_length(earlier), 1, lambda size: f"Your earlier diagnosis:\n{quoted(earlier, size)}"))
    if session.thread:
        size = sum(min(len(message.text), MAX_MESSAGE_CHARS) + 20 for message in session.thread)
        parts.append((size, 2, partial(_thread_section, session.thread)))
    parts += [(_length(call.result.text), 2, partial(_result_section, call.result)) for call in session.calls]
    parts.append((len(session.question) + 1, 4, lambda size: f"Question: {one_line(session.question, size)}"))

    needs, weights, writers = zip(*parts, strict=True)
    sections = [write(size) for write, size in zip(writers, share(room, needs, weights), strict=True)]
    task, schema = _task(offered, [each.id for each in session.observed])
    user = prompts.joined(
        [prompts.situation(evidence) if evidence else "", *sections, one_line(session.advice, 300), task]
    )
    return Prompt(user, prompts.ANSWER_SYSTEM, OUTPUT_TOKENS, schema)


def _length(text: str) -> int:
    return len(text) + 3 * (text.count("\n") + 1)


def _task(offered: Sequence[Lookup], ids: list[str]) -> tuple[str, dict[str, Any]]:
    task = prompts.ANSWER_TASK
    fields: dict[str, dict[str, Any]] = {}
    if offered:
        menu = "\n".join(f"- {lookup.name}: {lookup.description}" for lookup in offered)
        task = prompts.LOOKUP_TASK.format(menu=menu)
        fields["lookup"] = {"type": "string", "enum": [NO_LOOKUP, *(lookup.name for lookup in offered)]}
        fields["argument"] = text_schema(MAX_ARGUMENT_CHARS)
    fields["answer"] = text_schema(MAX_ANSWER_CHARS // 2)  # which fits OUTPUT_TOKENS
    if ids:
        task += f"; {prompts.CITE_TASK}"
        fields["cites"] = cites_schema(ids)
    return f"{task}.", object_schema(**fields)


def _thread_section(thread: Sequence[ThreadMessage], room: int) -> str:
    """The first message, which is usually the alert, and as many of the latest as fit."""
    width = min(MAX_MESSAGE_CHARS, room // min(len(thread), 3))
    first, *rest = thread

    def line(message: ThreadMessage) -> str:
        return f"> {'You' if message.by_us else 'Colleague'}: {one_line(message.text, width)}"

    latest: list[str] = []
    room -= len(line(first))
    for message in reversed(rest):
        room -= len(line(message))
        if room < 0 and latest:
            latest.append("> …")
            break
        latest.append(line(message))
    return "\n".join(["The conversation so far:", line(first), *reversed(latest)])


def _result_section(result: Observation, room: int) -> str:
    """Unlike a finding's, its lines keep their times, which are often what was asked for."""
    return f"{result.heading}\n{quoted(result.text, room) or '> (nothing)'}"


def _checked(reply: _Reply, session: _Session) -> Answer:
    text = clip(redact(reply.answer or "").strip(), MAX_ANSWER_CHARS)
    if not text:
        raise ModelBadReply("The model's answer was empty.", "Ask again, in other words.")
    text, dropped = _supported_part(text, session)
    if says_nothing(text):
        return Answer(UNSUPPORTED if session.observed else NO_ANSWER, [], session.calls, dropped)
    named, listed = OBSERVATION_ID.findall(text), OBSERVATION_ID.findall(" ".join(reply.cites).upper())
    cites = [
        each.id
        for each in session.observed
        if each.id in named or (each.id in listed and shares_words(text, each.text))
    ]
    return Answer(text, cites, session.calls, dropped)


def _supported_part(text: str, session: _Session) -> tuple[str, int]:
    """A general question has nothing to check its facts against."""
    source, observed = _all_shown(session), "\n".join(each.text for each in session.observed)
    checks_facts = session.evidence is not None or bool(session.calls)
    pieces = [*_SENTENCE_END.split(text), ""]
    kept, dropped = [], 0
    for sentence, gap in zip(pieces[::2], pieces[1::2], strict=True):
        invents = invents_in_advice if _ADVICE.search(sentence) else invents_fact
        said = re.sub(r"^(?:\d+[.)]|Question:) ", "", sentence)
        is_echo = echoes(said, session.question) or echoes(said, prompts.INSTRUCTIONS)
        if is_echo or claims_action(said, observed) or (checks_facts and invents(said, source)):
            dropped += 1
        else:
            kept.append(sentence + gap)
    return "".join(kept).strip(), dropped


def _all_shown(session: _Session) -> str:
    texts = [session.question, *(message.text for message in session.thread), *map(str, session.observed)]
    if session.diagnosis:
        texts.append(prompts.diagnosis_section(session.diagnosis))
    if session.evidence:
        texts.append(prompts.situation(session.evidence))
    return "\n".join(texts)
