"""Changes from Slack and GitHub, for the alerted service and the one at fault."""

import re
import threading
import time

import pytest

from agents.llm.observations import observations
from infra.changes.base import Change
from infra.core.evidence import Coverage, Evidence
from infra.core.request import NOWHERE
from infra.core.times import utc_datetime
from jobs.triage import changes
from jobs.triage.changes import changes_before
from jobs.triage.record import Triage
from jobs.triage.views.card import triage_card
from tests.standins.github import REPO, GitHub
from tests.standins.slack import alert_event
from tests.standins.slack_api import ALERTS, BOT_ID, Channel
from tests.standins.wire import Reply
from tests.support.bot import configure
from tests.support.outage import as_text, outage

DEPLOYS = "C0DEPLOYS1"
CONFIG = f"""
[slack]
alert_channels = ["{ALERTS}"]
change_channels = ["#deploys", "{ALERTS}"]
[services.checkout]
logs = ["file:checkout.log"]
repo = "{REPO}"
[services.orders]
match = ["order service"]
[services.orders-db]
[services.prod]
"""
FAILING = Evidence(state="failing", findings=[], coverage=Coverage(lines=1, complete=True))


@pytest.fixture
def platform():
    return "external"


@pytest.fixture
def github(runner, slack, monkeypatch):
    slack.channels[DEPLOYS] = Channel("deploys")
    slack.announce = slack.send_event = lambda event: None  # the bot is down
    configure(CONFIG)
    with GitHub() as github:
        for name, value in github.env().items():
            monkeypatch.setenv(name, value)
        yield github


def found(runner, service="checkout", at_fault="orders"):
    now = time.time()
    evidence = FAILING.model_copy(update={"onset": utc_datetime(now), "cause_service": at_fault})
    triage = Triage(id="t", subject=service, service=service, place=NOWHERE, at=now, evidence=evidence)
    return changes_before(runner.context(), triage)


def from_a_bot(**message):
    return {"type": "message", "subtype": "bot_message", "bot_id": "B0DEPLOYBT", "username": "Argo"} | message


@pytest.mark.parametrize(
    ("message", "services"),
    [
        ({"text": "Deployed orders 7f3a9c1 to production"}, ["orders"]),
        ({"text": "", "attachments": [{"fields": [{"title": "App", "value": "Orders"}]}]}, ["orders"]),
        (
            {"blocks": [{"type": "section", "text": {"type": "mrkdwn", "text": "_checkout_ is live"}}]},
            ["checkout"],
        ),
        ({"text": "The order service and checkout use the new queue"}, ["checkout", "orders"]),
        ({"text": "Resized orders-db"}, []),
        ({"text": "Deployed preorders, see <https://ci.example.com/checkout/1> :orders:"}, []),
        ({"text": "set the channel topic: orders", "subtype": "channel_topic"}, []),
    ],
)
def test_a_message_is_a_change_to_the_services_that_it_names(runner, slack, github, message, services):
    slack.post(from_a_bot(**message), DEPLOYS)

    shown, missed = found(runner)

    assert (sorted(change.service for change in shown), missed) == (services, [])


def test_a_change_has_its_words_its_author_and_a_permalink(runner, slack, github):
    slack.post(
        from_a_bot(text=":rocket: Deployed *orders* `7f3a9c1` to prod with API_KEY=hunter2hunter2"), DEPLOYS
    )
    typed = slack.seed("I raised the pool of checkout", channel=DEPLOYS)

    (bots, persons), _ = found(runner)

    assert bots.what.startswith("Deployed orders 7f3a9c1 to prod with API_KEY=")
    assert "hunter2" not in bots.what
    assert (bots.who, bots.source) == ("Argo", "#deploys")
    assert persons.link.endswith(f"/archives/{DEPLOYS}/p{typed.ts.replace('.', '')}")
    assert slack.count("conversations.history") == 2  # once for each channel, however many services
    assert found(runner, "prod", None) == ([], [])


def test_in_a_channel_that_has_alerts_too_neither_they_nor_our_messages_are_changes(runner, slack, github):
    slack.post(from_a_bot(text="[FIRING:1] HighErrorRate checkout"), ALERTS)
    slack.post(from_a_bot(text="checkout looks quiet", bot_id=BOT_ID), ALERTS)
    notice = alert_event("deploy_bot_notice")
    slack.post(notice | {"blocks": [], "text": notice["text"].replace("gemma-chat", "checkout")}, ALERTS)

    assert [change.what for change in found(runner)[0]] == ["Deployed checkout v1.18.2 to production"]


def test_a_chatty_channel_crowds_out_neither_github_nor_the_other_service(runner, slack, github):
    github.deploy(time.time() - 90_000, github.commit("Begin"))
    github.deploy(time.time() - 900, github.commit("Shrink the pool"))
    slack.seed("Deployed orders", channel=DEPLOYS)
    for number in range(12):
        slack.seed(f"checkout: step {number} of 12", channel=DEPLOYS)

    shown, _ = found(runner)

    assert [change.service for change in shown] == ["checkout", "orders", *["checkout"] * 4]
    first, second, *_ = map(str, observations(FAILING, shown))
    assert "Shrink the pool" in first
    assert "to orders" in second


def test_a_slow_github_and_a_throttled_slack_cost_a_line_each(runner, slack, github, monkeypatch):
    slack.fail("conversations.history", 429, times=2, retry_after=60)
    released = threading.Event()
    github.fault = lambda: released.wait() and Reply([])
    wait = changes.wait
    monkeypatch.setattr("infra.changes.github.SECONDS", 600)
    monkeypatch.setattr(changes, "wait", lambda readings, seconds: wait(readings[1:]))  # all but GitHub's

    shown, (slow, *throttled) = found(runner)
    released.set()

    assert (shown, slow) == ([], f"GitHub {REPO} was not checked for changes. It took over 20 s.")
    assert throttled[0] == "#deploys was not checked for changes. Slack is limiting the bot's rate."


def test_the_card_says_which_service_each_change_is_to_with_its_commits_and_link(runner, github, own_home):
    (own_home / "checkout.log").write_text(as_text(outage()))
    github.deploy(time.time() - 90_000, github.commit("Begin"))
    github.deploy(time.time() - 900, github.commit("One", "Two", "Three", "Four", "Shrink the <!here> pool"))

    card = runner.say("logs checkout --no-model")

    assert "checkout: Deployed" in card.visible
    assert "Shrink the <!here> pool; Four; and 3 more" in card.visible
    assert any("/compare/" in link for link in card.links.values())
    assert not card.pings
    assert all(
        call.path.startswith(f"/repos/{REPO}/") and call.query.keys() <= {"per_page"} for call in github.calls
    )


def test_a_card_with_room_for_few_leads_with_the_service_at_fault_and_keeps_the_links():
    changes = [
        Change(
            at=utc_datetime(at), who="", what="word " * 40, source="CI", service=name, link=f"https://ci/{at}"
        )
        for at, name in enumerate(["", "orders", "checkout", "checkout", ""])
    ]
    evidence = FAILING.model_copy(update={"cause_service": "orders"})
    triage = Triage(
        id="t",
        subject="checkout",
        service="checkout",
        place=NOWHERE,
        at=0,
        evidence=evidence,
        changes=changes,
    )

    shown = repr(triage_card(triage))

    assert re.findall(r"https://ci/(\d)", shown) == ["1", "3"]
