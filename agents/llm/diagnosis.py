"""The model explains the evidence, in one call. Code keeps only what the observations support."""

import re
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Annotated, Any

from pydantic import BaseModel, ValidationError, model_validator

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
    AS_LIST,
    Cites,
    PromptBuilder,
    ask_fitted,
    bad_json,
    cites_schema,
    json_object,
    object_schema,
    partial_object,
    text_schema,
)
from agents.llm.observations import OBSERVATION_ID, Observation, observations
from agents.llm.quoting import one_line, quoted
from infra.changes.base import Change
from infra.core.errors import ModelError
from infra.core.evidence import Claim, Diagnosis, Evidence
from infra.model.base import Model, Prompt

MAX_STEPS = 3
MAX_CLAIM_CHARS = 300
MAX_ALERT_CHARS = 500
OUTPUT_TOKENS = 640

_DECLINES = re.compile(
    r"(?i)^\W*(?:(?:there is |there's )?(?:not enough|insufficient|no) (?:evidence|information)"
    r"|(?:unknown|none|n/a|unclear)?\W*$)"
)


class _Statement(BaseModel):
    text: str = ""
    cites: Cites = []

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, value: object) -> object:
        """Without the schema, "Not enough evidence" may come as it was asked for."""
        return {"text": value} if isinstance(value, str) else value


class _Reply(BaseModel):
    happening: _Statement | None
    cause: _Statement | None
    steps: Annotated[list[_Statement], AS_LIST] = []
    action: str | None = None


def diagnose(
    model: Model,
    evidence: Evidence,
    *,
    changes: Sequence[Change] = (),
    alert: str,
    service: str,
    actions: Mapping[str, str] | None = None,
) -> Diagnosis:
    """A diagnosis with no `cause` means "not enough evidence". Raises ModelError.

    `actions` are the fixes that the model may pick one of: what each does, by its key.
    """
    actions = actions or {}
    name = model.describe().model
    if not evidence.has_something_to_explain:
        return Diagnosis(happening=None, cause=None, steps=[], model=name)
    try:
        reply = _Reply.model_validate(
            _ask(model, partial(_prompt, evidence, changes, alert, service, actions))
        )
    except ValidationError as error:
        raise bad_json() from error

    check = _Checker(evidence, changes, f"{service}\n{alert}")
    happening = check.fact(reply.happening, may_echo_alert=True)
    cause = check.fact(reply.cause)
    stated = {claim.text for claim in (happening, cause) if claim}
    steps = [step for step in check.steps(reply.steps) if step.text not in stated]
    if cause is None and not _declines(reply.cause):  # they are remedies for a cause that was invented
        check.dropped += len(steps)
        steps = []
    action = reply.action if cause and reply.action in actions else None
    return Diagnosis(
        happening=happening, cause=cause, steps=steps, action=action, dropped=check.dropped, model=name
    )


def _ask(model: Model, draft: PromptBuilder) -> dict[str, Any]:
    """A model that runs on after it has stated the cause loses only what it did not finish."""
    try:
        return json_object(ask_fitted(model, draft))
    except ModelError as error:
        finished = partial_object(error)
        if not {"happening", "cause", "steps"} <= finished.keys():
            raise
        return finished


def _prompt(
    evidence: Evidence,
    changes: Sequence[Change],
    alert: str,
    service: str,
    actions: Mapping[str, str],
    room: int,
) -> Prompt:
    alert_text = quoted(alert, min(MAX_ALERT_CHARS, room // 5))
    observed = observations(evidence, changes, clock=False)
    sections = [
        service and f"Service: {one_line(service, 100)}",
        alert_text and f"Alert:\n{alert_text}",
        prompts.situation(evidence, clock=False),
        prompts.observations_section(observed, room - len(alert_text)),
        prompts.suspect_section(evidence, min(MAX_CLAIM_CHARS, room // 5)),
        prompts.DIAGNOSE_TASK + prompts.action_task(actions),
    ]
    ids = [each.id for each in observed]
    claim = object_schema(cites=cites_schema(ids, at_least=1), text=text_schema(MAX_CLAIM_CHARS))
    steps = {"type": "array", "items": claim, "maxItems": MAX_STEPS}
    choice = {"action": {"type": "string", "enum": [prompts.NO_ACTION, *actions]}} if actions else {}
    schema = object_schema(happening=claim, cause=claim, steps=steps, **choice)
    return Prompt(prompts.joined(sections), prompts.DIAGNOSE_SYSTEM, OUTPUT_TOKENS, schema)


def _declines(statement: _Statement | None) -> bool:
    return statement is None or bool(_DECLINES.match(statement.text))


class _Checker:
    """Turns what the model said into claims, and counts those that it has to drop."""

    def __init__(self, evidence: Evidence, changes: Sequence[Change], alert: str) -> None:
        self._observed = {each.id: each for each in observations(evidence, changes)}
        self._alert = alert
        self._background = f"{alert}\n{prompts.situation(evidence)}"
        self.dropped = 0

    def fact(self, statement: _Statement | None, *, may_echo_alert: bool = False) -> Claim | None:
        if statement is None or _declines(statement):
            return None
        text, cited = one_line(statement.text, MAX_CLAIM_CHARS), self._cited(statement)
        cited = self._copied_from(text) or cited  # a small model quotes one finding and cites another
        relevant = [each for each in cited if shares_words(text, each.text)]
        if not relevant and may_echo_alert and shares_words(text, self._alert):
            relevant = cited
        if not relevant or self._is_no_claim(text, cited) or invents_fact(text, self._source(cited)):
            self.dropped += 1
            return None
        # A finding that adds no word may still be where a figure came from.
        needed = cited if invents_fact(text, self._source(relevant)) else relevant
        return Claim(text=text, cites=[each.id for each in needed])

    def steps(self, steps: list[_Statement]) -> list[Claim]:
        kept: dict[str, Claim] = {}
        for statement in steps:
            text, cited = one_line(statement.text, MAX_CLAIM_CHARS), self._cited(statement)
            if _declines(statement):
                continue
            if not cited or self._is_no_claim(text, cited) or invents_in_advice(text, self._source(cited)):
                self.dropped += 1
                continue
            kept.setdefault(text.casefold(), Claim(text=text, cites=[each.id for each in cited]))
        return list(kept.values())[:MAX_STEPS]

    def _is_no_claim(self, text: str, cited: list[Observation]) -> bool:
        """It repeats the prompt, says nothing, or says that the model did something."""
        prompt = "\n".join([prompts.INSTRUCTIONS, *(each.heading for each in self._observed.values())])
        return echoes(text, prompt) or says_nothing(text) or claims_action(text, self._source(cited))

    def _copied_from(self, text: str) -> list[Observation]:
        return [each for each in self._observed.values() if len(text) > 40 and text in each.text][:1]

    def _cited(self, statement: _Statement) -> list[Observation]:
        ids = OBSERVATION_ID.findall(f"{' '.join(statement.cites).upper()} {statement.text}")
        return [each for name, each in self._observed.items() if name in ids]

    def _source(self, cited: list[Observation]) -> str:
        return "\n".join([self._background, *map(str, cited)])
