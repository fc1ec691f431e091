import time

import pytest

from tests.standins.vllm import Vllm
from tests.support.outage import CAUSE, outage, stamped


@pytest.fixture
def model(monkeypatch):
    with Vllm() as server:
        monkeypatch.setenv("VLLM_BASE_URL", server.url)
        yield server


@pytest.fixture
def alert(team, model):
    team.service("checkout", outage(end=time.time() - 100))
    team.service("search", outage(flood="index is locked"))
    return team.alert("checkout")


def test_the_model_sees_what_was_logged_since_the_triage_and_the_cards_findings_keep_their_ids(
    team, model, alert
):
    now = time.time()
    team.write("checkout", [stamped(now - ago, "ERROR the ledger disk is full") for ago in range(90, 0, -1)])
    model.script({"answer": "The ledger disk is full.", "cites": ["E1", "E2", "E3", "E4", "E5"]})
    shown = team.say("why does it fail now?", alert).visible
    assert CAUSE in model.prompts[-1].partition("Finding E1")[2].partition("Finding E2")[0]
    assert "ERROR the ledger disk is full" in shown


def test_the_model_has_the_same_look_ups(team, model, alert):
    asked = [("search", "locked --in all"), ("check", ""), ("affected", "pod")]
    model.script(*({"lookup": name, "argument": argument} for name, argument in asked))
    team.say("what do you make of it?", alert)
    for found in ("60 matches for locked", "Last error", "name no pod"):
        assert found in model.prompts[-1]


def test_a_question_about_another_service_reads_its_logs_too(team, model, alert):
    team.say("is checkout failing because of search?", alert)
    assert ("index is locked" in model.prompts[-1], CAUSE in model.prompts[-1]) == (True, True)


def test_ask_never_says_that_it_did_something(team, model):
    model.script("Done. I paged the database team.")
    assert "paged" not in team.say("ask page the database team").visible
