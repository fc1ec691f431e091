"""Against real llama.cpp. A 135M model proves the protocol; what it says is of no worth."""

import json

import pytest

from agents.llm.answers import MAX_LOOKUPS, Lookup, answer
from agents.llm.diagnosis import diagnose
from infra.core.errors import ModelDown, ModelOverflow
from infra.model.base import Endpoint, ModelInfo, Prompt
from infra.model.client import ServedModel
from infra.model.replies import estimate_tokens
from tests.support import incidents
from tests.support.evidence import ALERT, HUGE, POOL
from tests.support.llama import ALIAS, LlamaServer

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]

CONTEXT = 2048


@pytest.fixture(scope="module")
def llama():
    with LlamaServer(context=CONTEXT, api_key="key") as server:
        yield server


@pytest.fixture
def model(llama):
    return ServedModel(Endpoint(llama.url, lambda: {"Authorization": "Bearer key"}), 500)


def test_the_context_is_the_served_one_and_not_the_trained_one(model):
    assert model.describe() == ModelInfo(ALIAS, CONTEXT)


def test_the_estimate_is_above_the_real_count_for_every_incident(model):
    for case in incidents.CASES:
        text = "\n".join(line for _, line in incidents.events(case, lines=20))
        assert len(text) / 6 < model.count_tokens(text) < estimate_tokens(text), case.stem


@pytest.mark.parametrize("raw", [False, True])
def test_a_streamed_reply_is_timed_and_counted(model, raw):
    reply = model.complete(Prompt("The days of the week are", max_tokens=4, raw=raw))
    assert reply.text.strip()
    assert (reply.truncated, reply.output_tokens) == (True, 4)
    assert 0 < reply.first_token_seconds < reply.seconds
    assert "llamacpp:tokens_predicted_total" in model.metrics()


def test_a_schema_binds_the_reply(model):
    schema = {"type": "object", "properties": {"pick": {"enum": ["zq"]}}, "required": ["pick"]}
    reply = model.complete(Prompt("Say hello.", schema=schema | {"additionalProperties": False}))
    assert json.loads(reply.text) == {"pick": "zq"}


def test_too_long_a_prompt_overflows(model):
    with pytest.raises(ModelOverflow, match="2,048"):
        model.complete(Prompt("1" * 3000))


def test_a_missing_key_is_refused(llama):
    with pytest.raises(ModelDown, match="credentials"):
        ServedModel(Endpoint(llama.url), 60).complete(Prompt("Hi"))


@pytest.mark.parametrize("evidence", [POOL, HUGE], ids=["small", "larger than the context"])
def test_a_diagnosis_comes_back_checked(model, evidence):
    diagnosis = diagnose(model, evidence, alert=ALERT, service="checkout")
    claims = [claim for claim in (diagnosis.happening, diagnosis.cause, *diagnosis.steps) if claim]
    assert diagnosis.model == ALIAS
    assert evidence.has_something_to_explain  # so it was asked, though it may decline to say
    assert all({*claim.cites} <= {finding.id for finding in evidence.findings} for claim in claims)


def test_a_question_is_answered_within_its_look_ups(model):
    search = Lookup("search", "log lines that hold the argument", lambda _: "pool size is 2")
    reply = answer(model, "Why did this start?", thread=[], evidence=POOL, diagnosis=None, lookups=[search])
    assert reply.text
    assert len(reply.lookups) <= MAX_LOOKUPS
