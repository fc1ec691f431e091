"""Who may make a change happen, and when."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from infra.core.card import Card
from infra.core.errors import Refused
from infra.core.request import Place
from jobs.operations.proposals import propose
from jobs.operations.record import ChangeRequest, Operation, recent_operations
from jobs.runtime.approval import APPROVAL_SECONDS
from jobs.runtime.dispatch import handle_request, run_command
from tests.standins.slack_api import ALERTS, OPERATOR, READER, SECOND_OPERATOR


def test_a_plan_shows_the_cost_and_launches_nothing(runner):
    message = runner.say("deploy")
    runner.fire("advance")

    for text in (
        "g6.xlarge",
        "$0.80 an hour",
        "$614 a month",
        "10 min",
        "No public port",
        runner.latest().id,
    ):
        assert text in message.visible
    assert {label: each["value"] for label, each in message.buttons.items()} == dict.fromkeys(
        ("Approve", "Reject"), runner.latest().id
    )
    assert (runner.latest().state, runner.rig.existing()) == ("proposed", 0)


def test_a_plan_and_cost_give_one_monthly_figure_and_a_sound_plan_is_green(runner, monkeypatch):
    monkeypatch.setattr("bot.wiring.Wiring.price_list", lambda *_: None)
    planned = runner.data("deploy --dry-run")["plan"]["monthly_usd"]
    assert planned == runner.data("cost")["deployments"][0]["monthly_usd"] == round(0.8048 * 730 + 27, 2)
    assert runner.say("deploy").buttons["Approve"]["style"] == "primary"


def test_a_dry_run_proposes_nothing(runner):
    assert not runner.say("deploy --dry-run").buttons
    assert runner.data("deploy --dry-run")["plan"]["hourly_usd"] == 0.8048
    assert not recent_operations(runner.store)


@pytest.mark.parametrize("label", ["Approve", "Reject"])
def test_a_reader_cannot_decide(runner, label):
    runner.click(runner.say("deploy"), label, READER)

    assert "Only an operator" in runner.ephemerals()[0]
    assert runner.latest().state == "proposed"


@pytest.mark.parametrize("platform", ["local"])
def test_an_mcp_client_proposes_and_a_person_approves(runner):
    plan_id = run_command(runner.typed("deploy", OPERATOR, via="mcp")).data["id"]
    with pytest.raises(Refused):
        run_command(runner.typed(f"approve {plan_id}", OPERATOR, via="mcp"))
    handle_request(runner.typed(f"approve {plan_id}", OPERATOR))

    assert runner.settle().state == "succeeded"
    assert len(runner.slack.replies("Deployed local")) == 1


def test_code_proposes_once_in_the_thread_that_it_names(runner):
    thread = runner.context().ui.show(Card("An incident"), place=Place(channel=ALERTS))
    ctx = runner.context(place=thread)
    change = ChangeRequest(verb="deploy", deployment="prod", overrides={"context": 4096})
    for _ in range(2):
        propose(ctx, change, origin="incident-7")

    (operation,) = recent_operations(runner.store, "prod")
    (message,) = runner.slack.replies(button="Approve")
    assert (operation.origin, operation.state, message.thread) == ("incident-7", "proposed", thread.thread)


def test_a_rejected_plan_cannot_be_approved(runner):
    message = runner.say("deploy")
    late = runner.clicked(message, "Approve")
    runner.click(message, "Reject")
    handle_request(late)

    assert "Rejected" in message.visible
    assert not message.buttons
    assert (runner.settle().state, runner.rig.existing()) == ("rejected", 0)


@pytest.mark.parametrize("noticed_by", ["the clock", "a click"])
def test_a_plan_expires(runner, noticed_by):
    message = runner.say("deploy")
    runner.rewind(Operation, runner.latest().id, APPROVAL_SECONDS, "proposed_at")
    runner.fire("advance") if noticed_by == "the clock" else runner.click(message, "Approve")

    assert (runner.settle().state, runner.rig.existing(), message.buttons) == ("expired", 0, {})
    assert runner.timers() == {}


@pytest.mark.parametrize("platform", ["local"])
def test_with_second_approver_the_proposer_cannot_approve(runner):
    runner.configure({"second_approver": True})
    message = runner.say("deploy", OPERATOR)

    runner.click(message, "Approve", OPERATOR)
    assert runner.latest().state == "proposed"
    runner.click(message, "Approve", SECOND_OPERATOR)
    runner.settle()
    assert runner.actions() == [
        (OPERATOR, "proposed"),
        (OPERATOR, "was refused"),
        (SECOND_OPERATOR, "approved"),
        ("gemma-sre", "succeeded"),
    ]


@pytest.mark.parametrize(("instance_type", "why"), [("g6e.xlarge", "$1.86"), ("g6.48xlarge", "unknown")])
def test_the_price_cap_refuses_a_dear_or_unpriced_plan(runner, instance_type, why):
    runner.configure({"max_hourly_usd": 1})

    assert why in runner.say(f"deploy --instance-type {instance_type}").visible
    assert not recent_operations(runner.store)


def test_the_price_cap_is_checked_again_at_approval_and_never_blocks_an_ending(runner):
    runner.carry_out("deploy")
    message = runner.say("restart")
    runner.configure({"max_hourly_usd": 0})

    runner.click(message, "Approve")
    assert "max_hourly_usd" in runner.ephemerals()[0]
    assert runner.latest().state == "proposed"
    runner.carry_out("stop")
    assert runner.rig.billing() == 0


def test_a_plan_that_no_longer_holds_is_asked_again_under_a_new_id(runner):
    old = runner.say("deploy")
    late = runner.clicked(old, "Approve", SECOND_OPERATOR)
    runner.configure(instance_type="g6e.xlarge")
    runner.click(old, "Approve")
    runner.settle()
    handle_request(late)

    new = runner.slack.reply("$1.86", button="Approve")
    assert runner.latest().id in old.visible
    assert (runner.settle().state, runner.rig.existing()) == ("proposed", 0)
    runner.click(new, "Approve")
    assert runner.settle().state == "succeeded"


def test_twenty_racing_clicks_on_two_plans_launch_one_instance(runner):
    plans = [runner.say("deploy"), runner.say("deploy")]
    clicks = [runner.clicked(plans[index % 2], "Approve") for index in range(20)]
    with ThreadPoolExecutor(20) as pool:
        list(pool.map(handle_request, clicks))
        list(pool.map(lambda _: runner.fire("advance"), range(20)))
    runner.settle()

    assert [action for _, action in runner.actions()].count("approved") == 1
    assert (len(runner.ephemerals()), len(runner.rig.aws.requests("RunInstances"))) == (19, 1)

    runner.click(runner.slack.reply(button="Approve"), "Approve")
    runner.settle()
    assert runner.slack.replies("already as it asked")
    assert runner.rig.existing() == 1


def test_a_repeated_job_changes_nothing_more(runner):
    proposal = runner.typed("deploy")
    handle_request(proposal)
    click = runner.clicked(runner.slack.replies()[0], "Approve")
    for ctx in (proposal, click, click, proposal):
        handle_request(ctx)

    assert len(runner.slack.replies()) == 1
    assert runner.actions() == [(READER, "proposed"), (OPERATOR, "approved")]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("deploy prdo", "Did you mean prod?"),
        ("deploy --model gemma-4-31b --instance-type g6.xlarge", "does not fit"),
        ("deploy --context 7", "256"),
        ("deploy --instance-type 'g6.xlarge; reboot'", "not a valid value"),
        ("scale --min 2", "It runs one instance"),
        ("start", "deploy prod"),
        ("rollback", "no earlier version"),
        ("approve nosuchid", "There is no plan"),
        ("cancel", "nothing to cancel"),
    ],
)
def test_what_cannot_be_done_is_refused_with_the_reason(runner, text, complaint):
    assert complaint in runner.say(text, OPERATOR).visible
    assert not recent_operations(runner.store)
