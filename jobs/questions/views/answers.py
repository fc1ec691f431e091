"""What the model said, or why it said nothing."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from agents.known_failures.results import FailureMatch
from agents.llm.answers import Answer
from infra.core.card import Block, Bold, Card, Note, Paragraph, Preformatted, spans
from infra.core.errors import ModelError
from infra.core.evidence import Finding
from jobs.runtime.views.evidence import brief, details
from jobs.runtime.views.text import counted, with_code
from jobs.triage.record import Triage
from jobs.triage.views.blocks import known_failure_blocks
from jobs.triage.views.services import chain_blocks

_TITLE_CHARS = 200
_WITHOUT_THE_MODEL = (
    "These need no model: is it still happening? · what changed? · which customers? · "
    "has this happened before? · `grep TEXT`"
)


def answer_card(answer: Answer, new: Sequence[Finding] = (), stale: bool = False) -> Card:
    """`new` findings are on no earlier card, so those that the answer cites are shown."""
    notes = [f"From {', '.join(answer.cites)}."] if answer.cites else []
    looked = []
    for each in answer.lookups:
        mark = (
            " (failed)" if each.failed else f" ({each.result.id})" if each.result.id in answer.cites else ""
        )
        looked.append(f"{each.name} {each.argument}".strip() + mark)
    if looked:
        notes.append(f"Looked up: {'; '.join(looked)}.")
    if answer.dropped:
        notes.append(f"I left out {counted(answer.dropped, 'sentence')} that I could not stand behind.")
    if stale:
        notes.append("I could not read the logs again, so this may be out of date.")
    card = _prose_card(answer.text, " ".join(notes))
    cited = [Preformatted(f"{each.id}: {brief(each)}") for each in new if each.id in answer.cites]
    return replace(card, blocks=[*card.blocks, *cited])


def completion_card(text: str, model: str, truncated: bool, stats: Mapping[str, float | None] | None) -> Card:
    notes = [model, *(["cut off at the length limit"] if truncated else [])]
    if stats:
        labels = {
            "ttft_ms": "first token in {:,.0f} ms",
            "tokens_per_second": "{:,.1f} tokens/s",
            "output_tokens": "{:,} tokens",
        }
        notes += [label.format(stats[key]) for key, label in labels.items() if stats[key] is not None]
    return _prose_card(text or "The model said nothing.", " · ".join(notes))


def no_answer_card(error: ModelError, topic: Triage | None) -> Card:
    blocks: list[Block] = [Paragraph(with_code(error.fix))] if error.fix else []
    if topic and topic.evidence.findings:
        best = topic.evidence.findings[0]
        whose = f" in {best.service}" if topic.evidence.dependencies and best.service else ""
        blocks += [
            Paragraph([f"The logs alone point to {best.id}{whose}: ", *details(best, topic.evidence)]),
            Preformatted(brief(best)),
            *chain_blocks(topic.evidence.chain),
        ]
    blocks += known_failure_blocks(topic.recognised) if topic else []
    if topic and topic.service:
        blocks.append(Note(with_code(_WITHOUT_THE_MODEL)))
    return Card(f"I cannot answer that. {error.cause}", blocks, "warning")


def known_failure_card(known: FailureMatch, from_model: Card) -> Card:
    """What is known leads. The model's answer follows, if it gave one."""
    answer = (
        []
        if from_model.tone == "warning"
        else [Paragraph([Bold("The model adds:"), " ", *spans(from_model.title)]), *from_model.blocks]
    )
    return Card("I know that error.", [*known_failure_blocks(known), *answer])


def with_hint(card: Card, hint: str) -> Card:
    return replace(card, blocks=[*card.blocks, Note(f"I took that as a question. {hint}")]) if hint else card


def _prose_card(text: str, note: str) -> Card:
    """The first sentence leads, if it is short. Fenced parts are shown as code."""
    lead, *fenced = text.split("```")
    title, rest = _first_sentence(lead.strip())
    blocks: list[Block] = [Paragraph(with_code(rest))] if rest else []
    for index, part in enumerate(fenced):
        if part.strip():
            blocks.append(Paragraph(with_code(part.strip())) if index % 2 else Preformatted(part.strip("\n")))
    return Card(with_code(title), [*blocks, Note(note)] if note else blocks)


def _first_sentence(text: str) -> tuple[str, str]:
    if 0 < len(text) <= _TITLE_CHARS and "\n" not in text:
        return text, ""
    ends = [end for mark in ("\n", ". ") if 3 < (end := text.find(mark)) < _TITLE_CHARS]
    return (text[: min(ends) + 1].strip(), text[min(ends) + 1 :].strip()) if ends else ("Answer", text)
