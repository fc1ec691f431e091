"""The ways in which a person hands the bot something, and the places where Slack limits its answer."""

from datetime import UTC, datetime

import pytest

from bot.slack.manifest import manifest
from infra.chat.slack.blocks import render
from infra.core.card import Button, Buttons, Card
from tests.standins.slack_api import ALERTS, BOT_USER, NOT_JOINED, OPS, READER, Channel, Message
from tests.support.outage import CAUSE, as_text, firing, outage
from tests.support.running_bot import RunningBot

pytestmark = pytest.mark.slow

LOG = {"app.log": as_text(outage(lines=200)).encode()}
(SHORTCUT,) = (each["callback_id"] for each in manifest()["features"]["shortcuts"])


@pytest.fixture(scope="module")
def system(tmp_path_factory):
    with RunningBot(tmp_path_factory.mktemp("bot")) as system:
        yield system


def channel(slack, kind="channel", **settings):
    channel_id = slack.new_id("C")
    slack.channels[channel_id] = Channel(channel_id.lower(), kind, **settings)
    return channel_id


def elsewhere(slack, event):
    """Where the bot takes no post for an alert."""
    return slack.post(event, channel(slack))


@pytest.mark.parametrize("words", ["", "what is this?"])
def test_a_forwarded_alert_is_triaged_from_its_services_logs(system, words):
    forward = system.slack.mention(words, forwards=elsewhere(system.slack, firing(system.service())))
    assert system.slack.reply(CAUSE, to=forward)


def test_a_pasted_alert_is_triaged_from_its_services_logs(system):
    paste = system.slack.mention(f"got this: [FIRING:1] HighErrorRate ({system.service()} critical)")
    assert system.slack.reply(CAUSE, to=paste)


def test_somebody_elses_log_is_read_by_a_forward_a_reply_or_the_shortcut(system):
    slack = system.slack
    first, second, third = (slack.say("it broke", channel=channel(slack), files=LOG) for _ in range(3))
    forward = slack.mention("", forwards=first)
    slack.mention("can you look at the log above?", thread=second)
    slack.shortcut(third, SHORTCUT)

    assert all(slack.reply(CAUSE, to=each) for each in (forward, second, third))


def test_the_shortcut_triages_an_alert_and_says_when_there_is_nothing_to_triage(system):
    slack = system.slack
    alert, chatter = elsewhere(slack, firing(system.service())), slack.say("lunch?", channel=NOT_JOINED)
    slack.shortcut(alert, SHORTCUT)
    slack.shortcut(chatter, SHORTCUT)

    assert slack.reply(CAUSE, to=alert)
    assert slack.reply("names no service").only_for == READER


def test_an_edited_mention_is_answered_again_and_only_if_it_changed(system):
    slack = system.slack
    mention = slack.mention("incidents first-wording")
    slack.reply("first-wording", to=mention)
    slack.edit(mention, mention.body["text"])
    slack.edit(mention, f"<@{BOT_USER}> incidents second-wording")

    slack.reply("second-wording", to=mention)
    system.settle()
    assert len(slack.replies(to=mention)) == 2


def test_an_edited_direct_message_is_answered(system):
    message = system.slack.dm("incidents dm-first")
    system.slack.edit(message, "incidents dm-second")
    assert system.slack.reply("dm-second", to=message)


def test_in_a_group_direct_message_only_a_mention_is_answered(system):
    slack, group = system.slack, channel(system.slack, "mpim")
    chatter = slack.say("incidents again, sigh", channel=group)

    assert slack.reply("in-a-group", to=slack.mention("incidents in-a-group", channel=group))
    system.settle()
    assert slack.replies(to=chatter) == []


def test_a_file_from_slack_connect_is_looked_up_and_followed_through_its_redirect(system, monkeypatch):
    monkeypatch.setattr(system.slack.channels[ALERTS], "shared", True)
    mention = system.slack.mention("why?", channel=ALERTS, files=LOG)
    assert system.slack.reply(CAUSE, to=mention)


@pytest.mark.parametrize("why", ["", "read_only_channel"])
def test_where_the_bot_may_not_post_the_asker_still_gets_the_answer(system, why):
    slack, restricted = system.slack, channel(system.slack, restricted=why)
    slack.slash(f"incidents slash-{restricted}", channel=restricted)
    slack.mention(f"incidents mention-{restricted}", channel=restricted)

    assert slack.reply(f"slash-{restricted}").only_for == READER
    assert slack.reply(f"mention-{restricted}").channel.startswith("D")


def test_where_there_are_no_threads_the_answer_is_in_the_channel(system):
    flat = channel(system.slack, restricted="non_threadable_channel")
    system.slack.mention("incidents no-threads", channel=flat)

    reply = system.slack.reply("no-threads")
    assert (reply.channel, reply.thread) == (flat, None)


def test_a_refused_click_on_a_message_with_no_thread_is_seen(system):
    slack = system.slack
    plan = Card("A plan", [Buttons([Button("Approve", "approve", "k3f7q2ab")])])
    slack.click(Message(OPS, render(plan, datetime.now(UTC)) | {"ts": slack.new_ts()}), "Approve")

    refusal = slack.reply("Only an operator")
    assert (refusal.only_for, refusal.thread) == (READER, None)
