"""Who can read a reply, and that each comes once."""

import threading

import pytest

from handlers.alerts.events import read_channel_message
from infra.core.card import Card
from infra.core.request import Actor, Place
from jobs.runtime.dispatch import handle_request
from tests.standins.slack_api import ALERTS, HIDDEN, OPERATOR, OPS, READER, Message
from tests.support.job_runner import context_for
from tests.support.outage import CAUSE, as_text, firing, outage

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


def test_inviting_the_bot_to_a_private_shared_channel_does_not_publish_a_reply_under_way(runner, shop):
    channel, url = runner.slack.channels[HIDDEN], runner.slack.response_url(HIDDEN, READER)
    channel.shared = True
    asker, place = Actor(id=READER, via="slack"), Place(channel=HIDDEN, response_url=url)
    handle_request(runner.context("logs", {"service": "shop"}, asker, place))

    channel.joined = True
    handle_request(context_for(runner.queued("model")[0]))
    handle_request(runner.context("config", {"name": "prod"}, asker, place))

    assert public(runner, HIDDEN) == []
    assert any("No diagnosis" in each for each in runner.ephemerals())


def test_a_command_that_is_answered_privately_is_still_about_its_thread(runner, shop):
    alert = Message(OPS, firing("shop") | {"ts": runner.slack.new_ts(), "channel": OPS})
    runner.slack.history.append(alert)
    handle_request(context_for(read_channel_message(alert.body, ())))
    runner.slack.channels[OPS].shared = True

    thread = Place(channel=OPS, thread=alert.ts)
    handle_request(runner.context("mute", {"duration": "2h"}, Actor(id=OPERATOR, via="slack"), thread))

    listed = runner.data("incidents")
    assert list(listed["mutes"]) == ["higherrorrate on shop"]


def test_a_direct_message_comes_once_when_slack_is_too_slow_to_confirm_it(runner, monkeypatch):
    monkeypatch.setattr("infra.chat.slack.api.TIMEOUT", 1)
    gave_up, ui = threading.Event(), runner.context(place=Place(channel=READER)).ui
    runner.slack.fail("chat.postMessage", times=20, after=True, meanwhile=lambda: gave_up.wait(30))

    for _ in range(2):
        ui.show(Card("Only once"))
    gave_up.set()

    assert public(runner, DIRECT) == ["Only once"]


def test_a_job_that_a_slash_command_started_reports_its_failure(runner):
    place = Place(channel=OPS, response_url=runner.slack.response_url(OPS, OPERATOR))
    handle_request(runner.context("compare-answers", {"a": "gone", "b": "prod"}, place=place))
    assert ["gone" in each for each in public(runner, OPS)] == [True]
