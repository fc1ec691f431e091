"""Slack → Bolt → Redis → an RQ worker → the real SDK clients → the thread."""

import httpx
import pytest

from tests.support.outage import CAUSE, FLOOD, firing
from tests.support.running_bot import RunningBot


@pytest.fixture(scope="module", params=["socket", "http"])
def system(request, tmp_path_factory):
    with RunningBot(tmp_path_factory.mktemp("bot"), request.param) as system:
        yield system


@pytest.mark.parametrize(
    ("cloud", "console"), [("aws", "console.aws.amazon.com"), ("gcp", "console.cloud.google.com")]
)
def test_an_alert_gets_one_reply_with_evidence_which_is_edited_to_add_the_diagnosis(system, cloud, console):
    service = system.service(cloud)
    alert = system.slack.post(firing(service))
    system.slack.redeliver()

    reply = system.slack.reply("Likely cause", to=alert)
    system.settle()

    assert system.slack.replies(to=alert) == [reply]
    evidence_alone = reply.earlier[0]
    assert "Likely cause" not in evidence_alone
    assert f"{service}: failing" in evidence_alone.splitlines()[0]
    assert evidence_alone.index("E1") < evidence_alone.index(CAUSE) < evidence_alone.index(FLOOD)
    assert "600 lines" in evidence_alone
    assert console in reply.links["console"]
    assert reply.links["Runbook"].endswith(service)
    assert "(E1)" in reply.visible
    assert sum(service in prompt for prompt in system.model.prompts) == 1


def test_a_slash_command_is_answered_in_its_channel(system):
    service = system.service()
    assert system.slack.slash(f"logs {service} --no-model").status == 200
    assert CAUSE in system.slack.reply(f"{service}: failing").visible


def test_a_mistyped_slash_command_is_corrected_in_the_acknowledgement(system):
    assert "Did you mean logs?" in str(system.slack.slash("lgos").body)


def test_the_health_checks_are_served(system):
    codes = [
        httpx.get(f"http://127.0.0.1:{system.port}/{path}").status_code for path in ("healthz", "readyz", "x")
    ]
    assert codes == [200, 200, 404]


def test_an_unsigned_request_is_turned_away(system):
    forged = {"command": "/gemma", "text": "help", "user_id": "U0OPERATOR", "channel_id": "C0OPS00001"}
    assert httpx.post(f"http://127.0.0.1:{system.port}/slack/events", data=forged).status_code in (401, 404)
