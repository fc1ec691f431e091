import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from infra.chat.slack import api
from infra.chat.slack.chat import SlackChat
from infra.chat.slack.messages import PostedMessage
from infra.core.card import Card, Paragraph
from infra.core.errors import Refused, Unavailable
from infra.core.request import Place
from infra.store.redis_store import RedisStore, connect
from tests.standins.slack_api import ALERTS, HIDDEN, NOT_JOINED, OPS, READER

HERE = Place(channel=OPS)


@pytest.fixture(params=["channel", "thread"])
def place(request, slack):
    """Either holds more than a page of other messages."""
    slack.page_size = 2
    parent = slack.seed("an alert")
    thread = parent if request.param == "thread" else None
    for number in range(3):
        slack.seed(f"chatter {number}", thread=thread)
    return Place(channel=ALERTS, thread=thread and thread.ts)


def texts(slack):
    return [message.visible for message in slack.replies()]


def commanded(slack, channel):
    return Place(channel=channel, response_url=slack.response_url(channel, READER))


def test_a_key_is_posted_once_then_edited_and_an_unchanged_card_costs_no_call(slack, chat):
    thread = chat.show(HERE, "k", Card("Reading"))
    assert chat.show(HERE, "k", Card("Done")) == chat.show(HERE, "k", Card("Done")) == thread

    [message] = slack.replies()
    assert (message.earlier, message.visible) == (["Reading"], "Done")
    assert thread == Place(channel=OPS, thread=message.ts)
    assert slack.count("chat.update") == 1
    assert message.options["parse"] == "none"
    assert not message.unfurls


def test_a_deleted_message_is_posted_again(slack, chat):
    chat.show(HERE, "k", Card("Reading"))
    slack.history.clear()
    chat.show(HERE, "k", Card("Done"))
    assert texts(slack) == ["Done"]


@pytest.mark.parametrize("after", [False, True])
def test_a_server_error_makes_one_message_whether_or_not_slack_took_it(slack, chat, place, after):
    chat.show(place, "another", Card("Hello"))
    slack.fail("chat.postMessage", 503, after=after)
    chat.show(place, "k", Card("Hello"))
    chat.show(place, "k", Card("Edited"))
    assert texts(slack) == ["Hello", "Edited"]


def test_a_time_out_after_slack_took_the_post_makes_one_message(slack, env, store, place, monkeypatch):
    monkeypatch.setattr(api, "TIMEOUT", 1)
    done = threading.Event()
    slack.fail("chat.postMessage", after=True, meanwhile=done.wait)
    SlackChat(env, store).show(place, "k", Card("Hello"))
    done.set()
    assert texts(slack) == ["Hello"]


WORKER = """
import sys
from infra.chat.slack.chat import SlackChat
from infra.core.card import Card
from infra.core.request import Place
from infra.core.environment import Environment
from infra.store.redis_store import RedisStore, connect
api, token, redis, channel = sys.argv[1:]
env = Environment(gemma_sre_home=".", slack_api_url=api, slack_bot_token=token)
SlackChat(env, RedisStore(connect(redis))).show(Place(channel=channel), "k", Card("Reading"))
"""


def test_a_worker_killed_between_posting_and_recording_leaves_one_message(
    slack, chat, store, redis_url, request
):
    slack.fail("chat.postMessage", after=True, meanwhile=lambda: worker.kill())
    arguments = [sys.executable, "-c", WORKER, *slack.api_env().values(), redis_url, OPS]
    worker = subprocess.Popen(arguments, env=os.environ | {"PYTHONPATH": str(request.config.rootpath)})
    assert worker.wait() == -signal.SIGKILL
    store.put(
        store.get(PostedMessage, "k").model_copy(update={"held_until": 0})
    )  # as if its lease had run out

    chat.show(HERE, "k", Card("Done"))
    assert texts(slack) == ["Done"]


def test_workers_that_show_one_key_at_once_make_one_message(slack, env, store):
    with ThreadPoolExecutor(6) as workers:
        threads = set(workers.map(lambda _: SlackChat(env, store).show(HERE, "k", Card("Hello")), range(6)))
    assert texts(slack) == ["Hello"]
    assert len(threads) == 1


def test_an_edit_of_unknown_outcome_is_not_taken_for_unchanged(slack, chat, monkeypatch):
    monkeypatch.setattr(api, "MAX_ATTEMPTS", 1)
    chat.show(HERE, "k", Card("Old"))
    slack.fail("chat.update", after=True)
    with pytest.raises(Unavailable, match="HTTP 500"):
        chat.show(HERE, "k", Card("New"))
    chat.show(HERE, "k", Card("Old"))
    assert texts(slack) == ["Old"]


def test_a_rate_limit_is_waited_out_unless_it_is_long(slack, chat):
    slack.fail("chat.postMessage", 429)
    chat.show(HERE, "k", Card("Hello"))
    slack.fail("chat.postMessage", 429, retry_after=3600)
    with pytest.raises(Unavailable, match="3600 s"):
        chat.show(HERE, "later", Card("Later"))
    assert texts(slack) == ["Hello"]
    assert slack.count("conversations.history") == 0


def test_a_bot_that_may_not_read_the_channel_still_gets_its_message_out(slack, chat):
    slack.scopes = {"chat:write"}
    slack.fail("chat.postMessage")
    chat.show(HERE, "k", Card("Hello"))
    assert texts(slack) == ["Hello"]


@pytest.mark.parametrize("channel", [NOT_JOINED, HIDDEN])
def test_outside_its_channels_the_bot_answers_the_command_and_saves_a_use_for_the_result(
    slack, chat, channel
):
    place = commanded(slack, channel)
    for step in range(8):
        chat.show(place, "k", Card(f"Step {step}", tone="busy"))
    for _ in range(2):
        chat.show(place, "k", Card("Done", [Paragraph("<!here>")]))

    first, _, last = slack.replies()
    assert "/invite @gemma" in first.visible
    assert (last.visible, last.only_for, last.pings) == ("Done\n<!here>", READER, set())


def test_with_no_way_in_the_error_says_to_invite_the_bot(chat):
    with pytest.raises(Refused, match=r"not_in_channel.*/invite"):
        chat.show(Place(channel=NOT_JOINED), "k", Card("Hello"))


def test_an_ephemeral_message_needs_no_redis_and_outlasts_its_response_url(slack, env):
    chat, place = SlackChat(env, RedisStore(connect("redis://127.0.0.1:9"))), commanded(slack, OPS)
    for _ in range(6):
        chat.show_ephemeral(place, READER, Card("Nothing was queued."))
    assert [message.only_for for message in slack.replies()] == [READER] * 6
    assert slack.count("chat.postEphemeral") == 1
