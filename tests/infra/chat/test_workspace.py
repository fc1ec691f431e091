"""Files, threads, people and channels."""

import pytest
from tenacity import wait_none

from infra.chat.base import File, Member, ThreadMessage, Upload
from infra.chat.slack import api, files
from infra.chat.slack.chat import SlackChat
from infra.core.card import Card
from infra.core.environment import Environment
from infra.core.errors import GemmaError, Refused, Unavailable
from infra.core.request import Place
from tests.standins.slack_api import ALERTS, GUEST, ONCALL, OPS, OUTSIDER, PRIVATE, READER, SECOND_OPERATOR
from tests.standins.wire import Reply, Standin

FILES = [File("results.csv", b"a,b\n"), File("chart.png", b"\x89PNG")]


def upload(slack, content=b"ERROR boom\n"):
    return Upload(name="app.log", url=slack.stored_file("app.log", content)["url_private"])


@pytest.mark.parametrize(
    "fault",
    [
        None,
        ("upload", False),
        ("files.completeUploadExternal", False),
        ("files.completeUploadExternal", True),
    ],
)
def test_files_are_shared_once(slack, chat, fault):
    thread = chat.show(Place(channel=OPS), "k", Card("Results"))
    if fault:
        slack.fail(fault[0], after=fault[1])
    chat.attach(thread, "k", FILES)
    chat.attach(thread, "k", FILES)
    assert slack.shared_files() == {file.name: file.content for file in FILES}
    assert [message.thread for message in slack.replies()] == [None, thread.thread]


def test_a_file_is_downloaded_through_a_server_error(slack, chat):
    slack.fail("download")
    assert chat.download(upload(slack)) == b"ERROR boom\n"


def test_a_login_page_is_not_taken_for_the_file(slack, chat):
    slack.scopes = set()
    with pytest.raises(Refused, match="files:read"):
        chat.download(upload(slack))


def test_a_file_larger_than_it_claimed_is_refused(slack, chat, monkeypatch):
    monkeypatch.setattr(files, "MAX_DOWNLOAD_BYTES", 100)
    with pytest.raises(Refused, match="too large"):
        chat.download(upload(slack, b"x" * 101))


class Elsewhere(Standin):
    def answer(self, call):
        return Reply("not a log")


def test_the_token_goes_to_no_other_server_even_by_a_redirect(slack, chat):
    with Elsewhere() as elsewhere:
        with pytest.raises(Refused, match="not stored in Slack"):
            chat.download(Upload(name="app.log", url=f"{elsewhere.url}/app.log"))
        slack.fail("download", 302, headers={"Location": elsewhere.url})
        with pytest.raises(Refused, match="login page"):
            chat.download(upload(slack))
    assert not elsewhere.calls


def test_a_thread_is_read_in_order_across_pages_and_redacted(slack, chat):
    slack.page_size = 1
    alert = slack.seed("checkout is down")
    place = Place(channel=ALERTS, thread=alert.ts)
    chat.show(place, "k", Card("Evidence"))
    slack.seed("is a < b? password=" + "hunter2", thread=alert)
    assert chat.thread(place) == [
        ThreadMessage("checkout is down", by_us=False),
        ThreadMessage("*Evidence*", by_us=True),
        ThreadMessage("is a < b? password=[REDACTED]", by_us=False),
    ]
    assert chat.permalink(place).endswith(alert.ts.replace(".", ""))
    assert chat.permalink(Place(channel=ALERTS, thread="1.2")) is None


def test_guests_and_outsiders_are_told_from_members(slack, chat):
    slack.users[READER] = {"tz": "Europe/Berlin"}
    assert chat.member(READER) == Member(guest=False, outsider=False, zone="Europe/Berlin")
    assert chat.member(GUEST).guest
    assert chat.member(OUTSIDER).outsider
    assert chat.member("U0NOBODY01").outsider


def test_look_ups_are_shared_between_workers(slack, env, store):
    slack.page_size = 1
    for _ in range(2):
        slack.calls.clear()
        chat = SlackChat(env, store)
        assert chat.group_members(ONCALL) == {SECOND_OPERATOR}
        assert [chat.channel_id(name) for name in ("#ops", "#war-room", ALERTS)] == [OPS, PRIVATE, ALERTS]
        assert not chat.member(READER).guest
    assert not slack.calls


def test_an_unknown_channel_and_a_missing_scope_say_the_fix(slack, chat):
    with pytest.raises(Refused, match=r"no channel named #leads.*invite"):
        chat.channel_id("#leads")
    slack.scopes = set()
    with pytest.raises(Refused, match=r"lacks the scope usergroups:read.*reinstall"):
        chat.group_members(ONCALL)


def chat_with(env, store, **changes):
    return SlackChat(Environment(**dict(env) | changes), store)


def test_the_api_address_needs_no_final_slash(slack, env, store):
    assert chat_with(env, store, slack_api_url=f"{slack.url}/api").group_members(ONCALL) == {SECOND_OPERATOR}


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        ("slack_bot_token", "wrong"),
        ("slack_bot_token", None),
        ("slack_api_url", "api"),
        ("slack_api_url", "{}/x"),
    ],
)
def test_a_bad_variable_is_named(slack, env, store, variable, value):
    with pytest.raises(GemmaError, match=variable.upper()):
        chat_with(env, store, **{variable: value and value.format(slack.url)}).member(READER)


def test_a_slack_that_stays_down_is_given_up_on(slack, chat, monkeypatch):
    monkeypatch.setattr(api, "MAX_ATTEMPTS", 3)
    monkeypatch.setattr(api, "BACKOFF", wait_none())
    slack.fail("users.info", 502, times=99)
    with pytest.raises(Unavailable, match="HTTP 502"):
        chat.member(READER)
    assert slack.count("users.info") == 3
