"""An incident worked in its thread, with no model."""

import json
import time

import pytest

from jobs.operations.record import recent_operations
from jobs.registry import COMMANDS
from jobs.runtime.grammar import user_commands
from jobs.triage.incident import Incident
from tests.standins.slack_api import ALERTS, READER, Message
from tests.support.outage import CAUSE, FLOOD, as_text, outage, stamped

NOBODY_LISTENS = "http://127.0.0.1:9"
CUSTOMERS = ("acme", "globex", "hooli", "initech", "tyrell")


def orders():
    now, events = time.time(), []
    for index in range(600):
        customer = CUSTOMERS[index % 5]
        failing = index > 400 and customer == "tyrell"
        said = (
            {"level": "error", "msg": "card refused"} if failing else {"level": "info", "msg": "order stored"}
        )
        events.append(stamped(now - 600 + index, json.dumps(said | {"tenant_id": customer})))
    return events


@pytest.fixture
def alert(team):
    team.service("checkout", outage())
    team.service("search", outage(cause="index switched to shard 9", flood="index is locked"))
    return team.alert("checkout")


def test_the_usual_questions_are_answered(team, alert):
    assert CAUSE in team.say("what changed?", alert).visible
    assert "GET /cart/478" in team.say("show me more", alert).visible
    assert "name no customer" in team.say("which customers?", alert).visible
    assert "not seen this cause before" in team.say("has this happened before?", alert).visible
    team.write("checkout", [stamped(time.time(), f"ERROR request 9 {FLOOD}")])
    assert "checkout: still failing" in team.say("is it still happening?", alert).visible


def test_which_customers_is_counted_against_their_traffic(team):
    team.service("orders", orders())
    shown = team.say("which customers?", team.alert("orders")).visible
    assert "tenant_id=tyrell has 100% of the errors, and 20% of the traffic" in shown.replace("`", "")


def test_an_earlier_incident_is_recalled_with_its_note(team, alert):
    team.say("how do we resolve this?", alert)
    assert team.store.recent(Incident, 1)[0].state == "open"
    team.say("resolve raised the pool", alert)
    shown = team.say("have we seen this before?", team.alert("checkout", "CheckoutDown")).visible
    assert ("Yes." in shown, "raised the pool" in shown) == (True, True)


def test_another_service_does_not_change_what_the_thread_is_about(team, alert):
    assert "search: still failing" in team.say("is search still failing?", alert).visible
    assert "index is locked" in team.say("logs search", alert).visible
    assert "GET /cart/478" in (shown := team.say("show me more", alert).visible)
    assert CAUSE in shown


def test_with_no_thread_or_service_a_question_goes_to_the_model(team, alert):
    assert "I cannot answer that" in team.say("what changed in vLLM?").visible


def test_a_mute_in_a_thread_covers_only_its_alert_on_its_service(team, alert):
    assert "Muted HighErrorRate on checkout" in team.say("mute for 1h please", alert).visible
    team.say("resolve", alert)
    alerts = [("checkout", "HighErrorRate"), ("search", "HighErrorRate"), ("checkout", "WaitingForLock")]
    assert [bool(team.slack.replies(to=team.alert(*each))) for each in alerts] == [False, True, True]
    assert team.store.recent(Incident, 9)[-1].state == "resolved"
    assert "Unmuted" in team.say("unmute", alert).visible


def test_a_mute_never_guesses_that_every_alert_is_meant(team, alert):
    assert "I muted nothing" in team.say("mute 1h", team.slack.seed("lunch?")).visible
    assert "I muted nothing" in team.say("mute this for 1h").visible
    assert "Muted every alert" in team.say("mute 1h").visible


def test_a_bare_command_never_acts_on_what_the_thread_is_not_about(team, alert):
    team.configure(**{"deployments.prod": f'platform = "external"\nurl = "{NOBODY_LISTENS}"'})
    team.service("prod", outage())
    for verb in ("restart", "stop", "start", "deploy", "rollback", "scale --min 1", "cancel", "benchmark"):
        assert "This thread is about checkout" in team.say(verb, alert).visible
    assert not recent_operations(team.store)
    assert "checkout: " in team.say("status", alert).visible
    assert "prod (external)" in team.say("status prod", alert).visible
    assert "prod (external)" in team.say("status").visible
    assert "prod (external)" in team.say("status", team.alert("prod")).visible


def test_help_fits_a_phone_and_in_a_thread_shows_what_to_do_there(team, alert):
    everything, here = team.say("help").visible, team.say("help", alert).visible
    assert [name for name in user_commands(COMMANDS) if name not in everything] == []
    assert max(len(everything), len(here)) < 900
    assert ("about checkout" in here, "resolve" in here, "deploy" in here) == (True, True, False)
    assert team.say("help all", alert).visible == everything


@pytest.mark.parametrize("text", ["what is wrong here?", "what changed?", "logs"])
def test_a_log_that_someone_attached_earlier_in_the_thread_is_triaged(team, alert, text):
    thread = team.slack.seed("lunch is broken")
    file = team.slack.stored_file("lunch.log", as_text(outage()).encode())
    body = {"user": READER, "text": "", "files": [file], "thread_ts": thread.ts, "ts": team.slack.new_ts()}
    team.slack.history.append(Message(ALERTS, body))

    assert "lunch.log: failing" in team.say(text, thread).visible
    assert "I cannot answer that" in (shown := team.say("but why?", thread).visible)
    assert CAUSE in shown


def test_advice_on_a_model_that_is_down_names_its_server(team, alert):
    team.configure(**{"deployments.prod": f'platform = "external"\nurl = "{NOBODY_LISTENS}"'})
    assert "Check it with status prod" in team.say("why?", alert).visible


def test_an_exception_is_no_change_and_a_proxy_is_no_customer(team):
    now, events = time.time(), []
    for index in range(400):
        at, failing = now - 400 + index, index > 300 and index % 2
        if failing:
            events.append(stamped(at, "ERROR Exception on /cart\nTraceback (most recent call last):"))
            events.append((at, '  File "/app/cart.py", line 7, in get\npg.UndefinedColumn: no column "kg"'))
        events.append(stamped(at, f"client=10.0.0.1 GET /cart {500 if failing else 200}"))
    team.service("cart", events)
    alert = team.alert("cart")

    assert "I found no change to cart" in team.say("what changed?", alert).visible
    assert "All of the traffic has client=10.0.0.1" in team.say("which customers?", alert).visible


def test_logs_that_cannot_be_searched_do_not_bury_the_matches(team, alert):
    team.configure(**{f"services.gone{n}": f'logs = ["file:gone{n}.log"]' for n in range(12)})
    shown = team.say("grep shard --in all", alert).visible
    assert shown.index("index switched") < shown.index("gone0") < shown.index("10 more logs")
