"""What on-call sees in a thread, when things go well and when they do not."""

import gzip
import re
from pathlib import Path

import httpx
import pytest
import yaml

from jobs.deployments.failover import CircuitBreaker
from tests.standins.slack import alert_event
from tests.standins.slack_api import (
    ALERTS,
    BOT_ID,
    GUEST,
    NOT_JOINED,
    ONCALL,
    OPERATOR,
    OPS,
    OUTSIDER,
    READER,
)
from tests.support.outage import CAUSE, FLOOD, QUIET_FACT, as_text, firing, outage
from tests.support.processes import wait_for
from tests.support.running_bot import RunningBot
from tests.support.system import DB_CAUSE, system_log, write_system

pytestmark = pytest.mark.slow

MANIFEST = yaml.safe_load((Path(__file__).parents[2] / "app-manifest.yml").read_text())
CONFIG = f"""
[slack]
alert_channels = ["#alerts", "#war-room"]
[access]
operators = ["{OPERATOR}", "{ONCALL}"]
[model]
timeout = "8s"
[services.edge]
logs = ["file:edge.log"]
depends_on = ["api"]
[services.api]
logs = ["file:api.log"]
depends_on = ["db"]
[services.db]
logs = ["file:db.log"]
owner = "{ONCALL}"
"""


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with RunningBot(tmp_path_factory.mktemp("bot"), config=CONFIG) as system:
        system.slack.scopes = set(MANIFEST["oauth_config"]["scopes"]["bot"])
        yield system


@pytest.fixture
def system(running):
    yield running
    running.settle()
    running.model.mode = "up"
    running.store.delete(CircuitBreaker, "default")
    assert {error for _, error, _ in running.slack.rejected} <= {"not_in_channel"}


@pytest.mark.parametrize("mode", ["down", "cold", "slow", "looping", "bad_json"])
def test_with_the_model_failing_the_evidence_stays_and_one_line_says_why(system, mode):
    system.model.mode = mode
    reply = system.slack.reply("No diagnosis", to=system.slack.post(firing(system.service())))
    assert CAUSE in reply.visible
    assert "Asking the model" not in reply.visible


def test_the_alerted_service_is_posted_first_and_the_edit_names_the_dependency_at_fault(system):
    write_system(system.folder)
    reply = system.slack.reply("Likely cause", to=system.slack.post(firing("edge")))

    first = reply.earlier[0]
    assert ("POST /orders 502" in first, DB_CAUSE in first) == (True, False)
    assert DB_CAUSE in reply.visible
    assert ("At fault: db" in reply.visible, ONCALL in reply.visible, reply.pings) == (True, True, set())
    assert any("began in db and spread to api, then edge" in prompt for prompt in system.model.prompts)


def test_several_attachments_are_several_services(system):
    files = {f"{name}.log": system_log(name).encode() for name in ("db", "api")}
    reply = system.slack.reply("Likely cause", to=system.slack.mention("api is failing", files=files))

    assert ("At fault: db" in reply.visible, DB_CAUSE in reply.visible) == (True, True)
    assert any("began in db and spread to api." in prompt for prompt in system.model.prompts)


def test_a_claim_that_the_findings_do_not_support_is_not_shown(system):
    def invent(request):
        claim = {"text": "The disk on host db-9 is 97% full.", "cites": ["E9"]}
        return {"happening": claim, "cause": claim, "steps": [claim]}

    system.model.script(invent)
    alert = system.slack.post(firing(system.service()))
    system.slack.reply("E1", to=alert)
    system.settle()
    (reply,) = system.slack.replies(to=alert)
    assert "db-9" not in reply.visible
    assert "Not enough evidence" in reply.visible


def test_an_alert_is_matched_to_its_service_by_a_match_text(system):
    service = system.service()
    alert = system.slack.post(firing(service.replace("shop", "db")))
    assert f"{service}: failing" in system.slack.reply("E1", to=alert).visible


def test_an_alert_of_an_unknown_service_is_told_how_to_map_it(system):
    reply = system.slack.reply("[services.gemma-chat]", to=system.slack.post(alert_event("grafana_firing")))
    assert "gemma-sre.toml" in reply.visible


def test_a_log_that_cannot_be_read_says_why(system):
    reply = system.slack.reply("could not read", to=system.slack.post(firing("aws-shop39")))
    assert "/ecs/aws-shop39" in reply.visible


def test_chatter_other_channels_and_the_bots_own_posts_get_no_reply(system):
    before, service = len(system.slack.replies()), system.service()
    for name in ("human_chatter", "channel_join", "deploy_bot_notice", "human_link_unfurl_edit"):
        system.slack.post(alert_event(name))
    system.slack.post(firing(service), channel=OPS)
    ours = firing(service) | {"bot_id": BOT_ID}
    edit = {
        "type": "message",
        "subtype": "message_changed",
        "message": ours,
        "previous_message": {"text": "…"},
    }
    system.slack.send_event(edit | {"channel": ALERTS, "ts": "2.0", "message": ours | {"ts": "1.0"}})
    system.settle()
    assert len(system.slack.replies()) == before


def test_a_question_is_answered_from_the_thread_the_evidence_and_look_ups(system):
    alert = system.slack.post(firing(system.service()))
    system.slack.reply("Likely cause", to=alert)
    system.slack.say("I restarted the pooler already", thread=alert)
    system.model.script(
        {"lookup": "search", "argument": "night rota"},
        {"lookup": "around", "argument": "e1"},
        {"lookup": "wider", "argument": "3h"},
        {"answer": "It began when db.pool_size changed from 50 to 2.", "cites": ["E1"]},
    )
    system.slack.mention("why did this start?", thread=alert)

    answer = system.slack.reply("It began when", to=alert)
    assert "search night rota; around e1; wider 3h." in answer.visible
    for known in ("restarted the pooler", CAUSE, QUIET_FACT, "GET /cart/478", "Over 3 h"):
        assert known in system.model.prompts[-1]


@pytest.mark.parametrize("kind", ["file", "aws", "gcp"])
def test_an_address_is_found_though_neither_redis_nor_the_model_sees_it(system, kind):
    events = outage()
    service = system.service(kind, [*events, (events[-1][0], "ERROR no mailbox for Jane.Doe@example.com")])
    found = system.slack.reply(
        "no mailbox", to=system.slack.dm(f"logs {service} --grep jane.doe@example.com")
    )
    (pseudonym,) = set(re.findall(r"\[email-\w+\]", found.visible))
    system.settle()
    system.model.script(
        {"lookup": "search", "argument": pseudonym}, {"answer": "She has none.", "cites": ["R1"]}
    )
    system.slack.reply("She has none", to=system.slack.dm("what happened to jane.doe@example.com?"))
    assert f"no mailbox for {pseudonym}" in system.model.prompts[-1].partition("Your look-up")[2]
    assert "jane.doe" not in f"{system.model.prompts} {system.everything_stored()}".lower()


def test_with_the_model_down_a_question_still_gets_the_best_evidence(system):
    system.model.mode = "down"
    alert = system.slack.post(firing(system.service()))
    system.slack.reply("No diagnosis", to=alert)
    system.slack.mention("why?", thread=alert)
    assert CAUSE in system.slack.reply("I cannot answer that", to=alert).visible


def test_a_direct_message_carries_on_from_the_last_triage(system):
    service = system.service()
    system.slack.reply("Likely cause", to=system.slack.dm(f"logs {service}"))
    system.slack.reply(to=system.slack.dm("and what caused it?"))
    assert CAUSE in system.model.prompts[-1]


def test_a_pasted_log_and_an_attached_one_are_triaged(system):
    paste = system.slack.mention(
        "what is this? ```Traceback (most recent call last):\n  File \"a.py\", line 1\nKeyError: 'region'```"
    )
    upload = system.slack.mention("look", files={"app.log.gz": gzip.compress(as_text(outage()).encode())})
    assert "KeyError: 'region'" in system.slack.reply("E1", to=paste).visible
    assert CAUSE in system.slack.reply("app.log.gz: failing", to=upload).visible


def test_ask_and_help_work_as_mentions_and_a_near_miss_gets_a_suggestion(system):
    system.model.script("Killed by the kernel.")
    assert (
        "tokens/s"
        in system.slack.reply("Killed by", to=system.slack.mention("ask exit 137? --stats")).visible
    )
    assert "--since" in system.slack.reply(to=system.slack.mention("help logs")).visible
    assert "Did you mean logs?" in system.slack.reply(to=system.slack.mention("lgos checkout")).visible


def test_secrets_reach_neither_redis_the_model_slack_nor_our_log(system):
    secret = "s3cr3t" + "Passw0rd"
    leak = f"reconnecting to postgres://app:{secret}@pg/orders"
    event = firing(system.service(events=outage(cause=leak)))
    alert = system.slack.post(event | {"text": leak})
    assert "postgres://app:" in system.slack.reply("Likely cause", to=alert).visible
    system.slack.mention(f"is {leak} the cause?", thread=alert)
    system.slack.mention(f"logs --text ERROR {leak}")
    system.settle()
    said = "".join(str(reply.body) for reply in system.slack.replies())
    assert secret not in said + "".join(system.model.prompts) + system.everything_stored() + system.bot.log


def test_log_text_cannot_ping_or_forge_a_link(system):
    hostile = "<!channel> @here <@U0OPERATOR> <https://evil.example.com|Runbook> ``` *now*"
    service = system.service(events=outage(flood=f"{hostile} {FLOOD} {'x' * 9000}"))
    reply = system.slack.reply("Likely cause", to=system.slack.post(firing(service)))
    assert "<!channel>" in reply.visible
    assert not reply.pings
    assert not reply.unfurls
    assert "evil" not in "".join(reply.links.values())


def test_a_path_cannot_be_read_from_slack(system):
    private = system.folder / "private.log"
    private.write_text("ERROR the crown jewels\n")
    for target in (private, f"file:{private}", "private.log", "-"):
        assert "jewels" not in system.slack.reply(to=system.slack.mention(f"logs {target}")).visible


@pytest.mark.parametrize("user", [GUEST, OUTSIDER])
def test_guests_and_outsiders_are_refused(system, user):
    service = system.service()
    system.slack.slash(f"logs {service}", user=user)
    system.settle()
    assert [reply.only_for for reply in system.slack.replies("cannot use this bot")][-1] == user
    refusal = system.slack.reply(to=system.slack.mention(f"logs {service}", user=user))
    assert ("cannot use this bot" in refusal.visible, refusal.only_for) == (True, None)
    assert not system.slack.replies(service)


def test_a_command_from_a_channel_that_the_bot_is_not_in_is_still_answered(system):
    service = system.service()
    system.slack.slash(f"logs {service} --no-model", channel=NOT_JOINED)
    assert system.slack.reply(f"{service}: failing").only_for == READER


def test_with_redis_down_people_are_told_that_nothing_was_queued_and_then_it_recovers(system):
    service = system.service()
    system.redis_server.stop()
    try:
        assert "Nothing was queued" in str(system.slack.slash("help").body)
        system.slack.reply("Nothing was queued", to=system.slack.mention("help"))
        system.slack.reply("Nothing was queued", to=system.slack.post(firing(system.service())))
        assert httpx.get(f"http://127.0.0.1:{system.port}/readyz").status_code == 503
    finally:
        system.redis_server.start()
    wait_for(lambda: httpx.get(f"http://127.0.0.1:{system.port}/readyz").is_success, "the bot to be ready")
    assert CAUSE in system.slack.reply("E1", to=system.slack.post(firing(service))).visible
