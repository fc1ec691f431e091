"""Who can read a reply, and that each comes once."""

import threading

import pytest

from infra.core.card import Card
from infra.core.request import Actor, Place
from jobs.runtime.dispatch import handle_request
from tests.standins.slack_api import ALERTS, OPS, READER
from tests.support.outage import CAUSE, as_text, outage

DIRECT = "D" + READER[1:]


@pytest.fixture
def shop(runner, own_home):
    (own_home / "shop.log").write_text(as_text(outage()))
    with (own_home / "gemma-sre.toml").open("a") as config:
        config.write(f'[services.shop]\nlogs = ["file:{own_home}/shop.log"]\n')


def public(runner, channel):
    return [each.visible for each in runner.slack.replies() if each.channel == channel and not each.only_for]


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("logs shop --no-model", CAUSE),
        ("config prod", "vllm"),
        ("status prod", "prod (ec2)"),
        ("deploy", "Plan"),
    ],
)
def test_a_channel_shared_with_another_company_is_answered_privately(runner, shop, text, shown):
    runner.slack.channels[OPS].shared = True
    runner.say(text)

    assert public(runner, OPS) == []
    assert [shown in each for each in public(runner, DIRECT)] == [True]
    assert ["direct message" in each for each in runner.ephemerals()] == [True]


def test_a_shared_alert_channel_is_answered_there_and_the_reading_is_audited(runner, shop):
    runner.slack.channels[ALERTS].shared = True
    args = {"service": "shop", "no_model": True}
    handle_request(runner.context("logs", args, Actor(id=READER, via="slack"), Place(channel=ALERTS)))

    assert [CAUSE in each for each in public(runner, ALERTS)] == [True]
    (entry,) = runner.data("audit")["entries"]
    assert (entry["actor"]["id"], entry["action"], entry["subject"]) == (READER, "read logs", "shop")


def test_a_channel_that_slack_will_not_describe_counts_as_shared(runner, shop):
    runner.slack.scopes = {"chat:write", "users:read"}
    runner.say("logs shop --no-model")
    assert (public(runner, OPS), len(public(runner, DIRECT))) == ([], 1)


@pytest.mark.parametrize("method", ["response_url", "chat.postEphemeral"])
def test_a_private_reply_comes_once_when_slack_is_too_slow_to_confirm_it(runner, monkeypatch, method):
    monkeypatch.setattr("infra.chat.slack.api.TIMEOUT", 1)
    gave_up, url = threading.Event(), runner.slack.response_url(OPS, READER)
    runner.slack.fail(method, times=20, after=True, meanwhile=lambda: gave_up.wait(30))
    place = Place(channel=OPS, response_url=url if method == "response_url" else None)

    runner.context(place=place).ui.chat.show_ephemeral(place, READER, Card("Only once"))
    gave_up.set()

    assert runner.ephemerals() == ["Only once"]
