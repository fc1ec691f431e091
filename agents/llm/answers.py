"""A question answered from its thread, the stored evidence and a few read-only look-ups."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from pydantic import BaseModel, ValidationError

from agents.llm import prompts
from agents.llm.citations import FINDING_ID, invents_fact, invents_in_advice, shares_words
from agents.llm.completion import ask_fitted, bad_json, cites_schema, json_object, object_schema, text_schema
from agents.llm.quoting import clip, one_line, quoted, share
from infra.chat.base import ThreadMessage
from infra.core.errors import GemmaError, ModelBadReply
from infra.core.evidence import Diagnosis, Evidence
from infra.core.redaction import redact
from infra.model.base import Model, Prompt

MAX_LOOKUPS = 3
MAX_ARGUMENT_CHARS = 120
MAX_ANSWER_CHARS = 1200
MAX_MESSAGE_CHARS = 600
OUTPUT_TOKENS = 512
NO_LOOKUP = "none"
UNSUPPORTED = "I have no answer that the logs support."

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
class Looked:
    name: str
    argument: str
    result: str  # redacted; the error's own words where it failed
    failed: bool = False


@dataclass(frozen=True)
class Answer:
    text: str
    cites: list[str]  # ids of findings, checked by code
    lookups: list[Looked]  # those that ran, in order
    dropped: int = 0  # sentences removed because nothing that the model was shown supports them


class _Reply(BaseModel):
    lookup: str | None = None
    argument: str | None = None
    answer: str | None = None
    cites: list[str] = []


@dataclass
class _Inquiry:
    question: str
    thread: Sequence[ThreadMessage]
    evidence: Evidence | None
    diagnosis: Diagnosis | None
    looked: list[Looked] = field(default_factory=list)
    advice: str = ""  # why the last look-up was refused


def answer(
    model: Model,
    question: str,
    *,
    thread: Sequence[ThreadMessage],
    evidence: Evidence | None,
    diagnosis: Diagnosis | None,
    lookups: Sequence[Lookup],
) -> Answer:
    """At most four calls, and one where there are no look-ups. Raises ModelError."""
    inquiry = _Inquiry(question, thread, evidence, diagnosis)
    for _ in range(MAX_LOOKUPS if lookups else 0):
        reply = _ask(model, inquiry, lookups)
        if reply.lookup and reply.lookup != NO_LOOKUP:
            _look_up(inquiry, lookups, reply.lookup, reply.argument or "")
        elif (reply.answer or "").strip():
            return _checked(reply, inquiry)
        else:
            break
    return _checked(_ask(model, inquiry, ()), inquiry)


def _ask(model: Model, inquiry: _Inquiry, offered: Sequence[Lookup]) -> _Reply:
    text = ask_fitted(model, partial(_draft, inquiry, offered))
    if not re.match(r"\s*(?:```\w*\s*)?[{\[]", text) and '"answer"' not in text:
        return _Reply(answer=text)  # a server that ignores the schema; prose is checked all the same
    try:
        return _Reply.model_validate(json_object(text))
    except ValidationError as error:
        raise bad_json() from error


def _look_up(inquiry: _Inquiry, lookups: Sequence[Lookup], name: str, argument: str) -> None:
    argument = " ".join(redact(argument).split())[:MAX_ARGUMENT_CHARS]
    lookup = next((lookup for lookup in lookups if lookup.name == name), None)
    if lookup is None:
        inquiry.advice = prompts.UNKNOWN_LOOKUP
    elif any((done.name, done.argument.casefold()) == (name, argument.casefold()) for done in inquiry.looked):
        inquiry.advice = f"{name} {argument}: {prompts.REPEATED_LOOKUP}"
    else:
        inquiry.advice = ""
        try:
            looked = Looked(name, argument, redact(lookup.run(argument)))
        except GemmaError as error:
            looked = Looked(name, argument, redact(str(error)), failed=True)
        inquiry.looked.append(looked)


def _draft(inquiry: _Inquiry, offered: Sequence[Lookup], room: int) -> Prompt:
    evidence = inquiry.evidence
    earlier = prompts.diagnosis_section(inquiry.diagnosis) if inquiry.diagnosis else ""
    # Each part: how long it would like to be, its weight when room is short, and how it is written.
    parts: list[tuple[int, float, Callable[[int], str]]] = []
    if evidence:
        size = sum(_length(finding.text) for finding in evidence.findings)
        parts.append((size + 5 * prompts.MIN_FINDING_CHARS, 4, partial(prompts.findings_section, evidence)))
    if earlier:
        parts.append((_length(earlier), 1, lambda size: f"Your earlier diagnosis:\n{quoted(earlier, size)}"))
    if inquiry.thread:
        size = sum(min(len(said.text), MAX_MESSAGE_CHARS) + 20 for said in inquiry.thread)
        parts.append((size, 2, partial(_thread_section, inquiry.thread)))
    parts += [(_length(done.result), 2, partial(_lookup_section, done)) for done in inquiry.looked]
    parts.append((len(inquiry.question) + 1, 4, lambda size: f"Question: {one_line(inquiry.question, size)}"))

    needs, weights, writers = zip(*parts, strict=True)
    sections = [write(size) for write, size in zip(writers, share(room, needs, weights), strict=True)]
    task, schema = _task(offered, [finding.id for finding in evidence.findings] if evidence else [])
    user = prompts.joined([*sections, one_line(inquiry.advice, 300), task])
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
    fields["answer"] = text_schema(MAX_ANSWER_CHARS)
    if ids:
        task += f"; {prompts.CITE_TASK}"
        fields["cites"] = cites_schema(ids)
    return f"{task}.", object_schema(**fields)


def _thread_section(thread: Sequence[ThreadMessage], room: int) -> str:
    """The first message, which is usually the alert, and as many of the latest as fit."""
    width = min(MAX_MESSAGE_CHARS, room // min(len(thread), 3))
    first, *rest = thread

    def line(said: ThreadMessage) -> str:
        return f"> {'You' if said.by_us else 'Colleague'}: {one_line(said.text, width)}"

    latest: list[str] = []
    room -= len(line(first))
    for said in reversed(rest):
        room -= len(line(said))
        if room < 0 and latest:
            latest.append("> …")
            break
        latest.append(line(said))
    return "\n".join(["The conversation so far:", line(first), *reversed(latest)])


def _lookup_section(done: Looked, room: int) -> str:
    outcome = "failed" if done.failed else "gave"
    result = quoted(done.result, room) or "> (nothing)"
    return f'Your look-up {done.name} "{one_line(done.argument, MAX_ARGUMENT_CHARS)}" {outcome}:\n{result}'


def _checked(reply: _Reply, inquiry: _Inquiry) -> Answer:
    text = clip(redact(reply.answer or "").strip(), 2 * MAX_ANSWER_CHARS)
    if not text:
        raise ModelBadReply("The model's answer was empty.", "Ask again, in other words.")
    if (
        inquiry.evidence is None and not inquiry.looked
    ):  # a general question: there is nothing to check against
        return Answer(text, [], [])
    text, dropped = _supported_part(text, _all_shown(inquiry))
    named, listed = FINDING_ID.findall(text), FINDING_ID.findall(" ".join(reply.cites).upper())
    cites = [
        finding.id
        for finding in (inquiry.evidence.findings if inquiry.evidence else [])
        if finding.id in named or (finding.id in listed and shares_words(text, finding.text))
    ]
    return Answer(text or UNSUPPORTED, cites, inquiry.looked, dropped)


def _supported_part(text: str, source: str) -> tuple[str, int]:
    pieces = [*_SENTENCE_END.split(text), ""]
    kept, dropped = [], 0
    for sentence, gap in zip(pieces[::2], pieces[1::2], strict=True):
        invents = invents_in_advice if _ADVICE.search(sentence) else invents_fact
        if invents(re.sub(r"^\d+[.)] ", "", sentence), source):
            dropped += 1
        else:
            kept.append(sentence + gap)
    return "".join(kept).strip(), dropped


def _all_shown(inquiry: _Inquiry) -> str:
    texts = [inquiry.question, *(said.text for said in inquiry.thread)]
    texts += [f"{done.argument}\n{done.result}" for done in inquiry.looked]
    if inquiry.diagnosis:
        texts.append(prompts.diagnosis_section(inquiry.diagnosis))
    if evidence := inquiry.evidence:
        texts.append(prompts.situation(evidence))
        texts += [f"{prompts.heading(finding)}\n{finding.text}" for finding in evidence.findings]
    return "\n".join(texts)
