import random
import string

import pytest

from agents.llm.answers import NO_ANSWER, UNSUPPORTED, Lookup, answer
from infra.chat.base import ThreadMessage
from infra.core.errors import ModelBadReply, SourceDenied
from infra.core.evidence import Claim, Diagnosis
from infra.model.base import Endpoint
from infra.model.client import ServedModel
from tests.standins.vllm import Vllm, schema_of, tokens
from tests.support.evidence import ALERT, DEPLOY, HUGE, POOL

SECRET = "hf_" + "a1B2" * 9
SEARCH = Lookup("search", "log lines that hold the argument", lambda text: f"deployed by ci-771 ({text})")
DIAGNOSIS = Diagnosis(happening=None, cause=Claim(text="A tiny pool.", cites=["E1"]), steps=[], model="m")


def ask(model, question="Why did this start?", **given):
    defaults = {
        "thread": [ThreadMessage(ALERT, False)],
        "evidence": POOL,
        "diagnosis": DIAGNOSIS,
        "lookups": [SEARCH],
    }
    return answer(model, question, **defaults | given)


def search(text):
    return {"lookup": "search", "argument": text, "answer": "", "cites": []}


def says(text, *cites):
    return {"lookup": "none", "argument": "", "answer": text, "cites": list(cites)}


def test_with_no_look_ups_it_is_one_call_that_sees_everything(vllm, model):
    vllm.script(says("Revision 42 shrank the pool.", "E1"))
    reply = ask(model, lookups=[])
    assert (reply.text, reply.cites, reply.lookups) == ("Revision 42 shrank the pool.", ["E1"], [])
    [prompt] = vllm.prompts
    assert all(part in prompt for part in ("Why did this start?", ALERT, "DB_POOL_SIZE", "A tiny pool."))


def test_a_look_up_is_chosen_by_schema_and_its_result_supports_the_answer(vllm, model):
    vllm.script(search("revision 42"), says('It was "deployed by ci-771".'))
    reply = ask(model)
    assert reply.text == 'It was "deployed by ci-771".'
    assert [(call.name, call.argument, call.result.text, call.failed) for call in reply.lookups] == [
        ("search", "revision 42", "deployed by ci-771 (revision 42)", False)
    ]
    assert "ci-771" in vllm.prompts[1]
    assert schema_of(vllm.requests[0])["properties"]["lookup"]["enum"] == ["none", "search"]
    assert "tools" not in vllm.requests[0]


def test_after_three_look_ups_no_more_are_offered_or_run(vllm, model):
    vllm.script(search("a"), search("b"), search("c"), search("d") | {"answer": "The pool."})
    reply = ask(model)
    assert (reply.text, [done.argument for done in reply.lookups]) == ("The pool.", ["a", "b", "c"])
    assert "lookup" not in schema_of(vllm.requests[3])["properties"]
    assert SEARCH.description not in vllm.prompts[3]


def test_a_repeated_or_unknown_look_up_is_refused_with_advice(vllm, model):
    vllm.script(search("pool"), search(" Pool"), search("x") | {"lookup": "destroy"})
    assert len(ask(model).lookups) == 1
    assert "already made this look-up" in vllm.prompts[2]
    assert "no such look-up" in vllm.prompts[3]


def test_a_failed_look_up_and_an_empty_one_are_told_apart(vllm, model):
    def denied(_):
        raise SourceDenied("Access to /ecs/checkout was denied.", "Grant logs:FilterLogEvents.")

    vllm.script(search("a"), search("a") | {"lookup": "wider"})
    reply = ask(model, lookups=[Lookup("search", "", denied), Lookup("wider", "", lambda _: "")])
    assert [done.failed for done in reply.lookups] == [True, False]
    assert "failed:\n> Access to /ecs/checkout was denied." in vllm.prompts[2]
    assert "gave:\n> (nothing)" in vllm.prompts[2]


def test_a_model_that_neither_looks_nor_answers_is_made_to_answer(vllm, model):
    vllm.script(says(""), says("The pool."))
    assert ask(model).text == "The pool."
    assert "lookup" not in schema_of(vllm.requests[1])["properties"]


def test_invented_sentences_and_citations_are_dropped(vllm, model):
    kept = "The pool fell to 2. Set it to 80.\n1. Roll back.\n2. Watch the pool."
    vllm.script(
        says(f'It logged "Disk is full. Giving up". E7 agrees. It hit 977 users. {kept}', "E1", "E4", "E9")
    )
    reply = ask(model)
    assert (reply.text, reply.cites, reply.dropped) == (kept, ["E1"], 3)


def test_a_wholly_invented_answer_is_withheld(vllm, model):
    vllm.script(says('The log says "certificate has expired".', "E1"))
    reply = ask(model)
    assert (reply.text, reply.cites) == (UNSUPPORTED, [])


def test_a_general_question_is_not_held_to_logs(vllm, model):
    vllm.script("PostgreSQL listens on 5432.")
    reply = ask(model, "Which port?", thread=[], evidence=None, diagnosis=None, lookups=[])
    assert (reply.text, reply.cites) == ("PostgreSQL listens on 5432.", [])


def test_secrets_reach_neither_the_model_nor_the_reader(vllm, model):
    vllm.script(search(SECRET), says(f"The key is {SECRET}."))
    leaky = Lookup("search", "", lambda _: f"using {SECRET}")
    reply = ask(model, f"Is {SECRET} valid?", thread=[ThreadMessage(SECRET, False)], lookups=[leaky])
    assert SECRET not in f"{vllm.prompts} {reply}"


@pytest.mark.parametrize("context", [2048, 4096, 131_072])
def test_everything_is_fitted_and_the_latest_words_survive(context):
    thread = [
        ThreadMessage(ALERT, False),
        *(ThreadMessage(f"note {n} " * 200, n % 2 == 0) for n in range(300)),
    ]
    flood = Lookup("search", "lines", lambda text: f"found {text}\n" + "GET /x 200 17ms\n" * 5000)
    with Vllm(context=context) as server:
        server.script(search("a"), search("b"), search("c"))
        model = ServedModel(Endpoint(server.url), 60)
        ask(model, "Look: " + "123 " * 9000 + "so why?", thread=thread, evidence=HUGE, lookups=[flood])
    assert all(len(tokens(prompt)) < 3000 for prompt in server.prompts)
    wanted = ("so why?", "checkout: p99", "note 299", "FaultAlpha", "found a", "found c")
    assert [part for part in wanted if part not in server.prompts[3]] == []


@pytest.mark.parametrize("text", ['{"answer": oops', '{"answer": 5}', '{"answer": " "}', ""])
def test_a_broken_or_empty_answer_is_a_bad_reply(vllm, model, text):
    vllm.script(text)
    with pytest.raises(ModelBadReply):
        ask(model, lookups=[])


def test_a_look_ups_result_and_a_change_are_cited_as_a_finding_is(vllm, model):
    text = "Alice set the image to checkout:v77, which ci-771 deployed."
    vllm.script(search("revision 42"), {"lookup": "none", "answer": text, "cites": ["R1", "C1", "E4"]})
    assert ask(model, changes=[DEPLOY]).cites == ["C1", "R1"]
    assert schema_of(vllm.requests[1])["properties"]["cites"]["items"]["enum"][-2:] == ["C1", "R1"]


def test_an_answer_may_hold_quotes_and_several_lines(vllm, model):
    text = 'It logged "DB_POOL_SIZE=2".\nRoll it back.'
    vllm.script(says(text, "E1"))
    assert ask(model).text == text


def test_an_answer_that_reaches_the_output_limit_is_clipped(vllm, model):
    words = "".join(random.Random(1).choices(string.ascii_lowercase + " " * 6, k=5000)).strip()
    vllm.script(says(words))
    text = ask(model, evidence=None, diagnosis=None, lookups=[]).text
    assert text.startswith(words[:500])
    assert "…" in text


@pytest.mark.parametrize(
    "text",
    [
        "I paged the database team.",
        "I've just restarted the pool.",
        "We have rolled back the revision.",
        "I'll notify the owner of the pool.",
        "I am scaling the pool now.",
        "The database team has been paged.",
        "Why did this start?",
        "Question: Why did this start?",
        "You can read, but cannot change anything.",
        "your answer to the question",
        "Sure, happy to help!",
        "...",
        "N/A",
        "E1",
    ],
)
@pytest.mark.parametrize("evidence", [POOL, None])
def test_a_reply_that_claims_an_action_echoes_or_says_nothing_is_dropped(vllm, model, text, evidence):
    vllm.script(says(text, "E1"))
    reply = ask(model, evidence=evidence, lookups=[])
    assert (reply.text, reply.cites) == (UNSUPPORTED if evidence else NO_ANSWER, [])


@pytest.mark.parametrize(
    "text",
    [
        "No.",
        "I can't tell.",
        "I searched the logs, and found no deploy.",
        "I would restart the pool. You should page the database team.",
        "We should roll back.",
        "The pool was restarted.",
    ],
)
def test_advice_and_a_short_answer_are_kept(vllm, model, text):
    vllm.script(says(text))
    assert ask(model, lookups=[]).text == text
