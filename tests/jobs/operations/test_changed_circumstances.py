"""Changes that meet another folder, a dead process, an edited file or an earlier failure."""

import pytest

from infra.core.errors import Refused, UsageError
from jobs.operations import decisions
from jobs.operations.record import Operation
from jobs.runtime.dispatch import run_command
from tests.standins.slack_api import OPERATOR, SECOND_OPERATOR
from tests.support.bot import configure


def at_shell(runner, text, user=OPERATOR):
    return run_command(runner.typed(text, user, via="shell"))


def approve(runner, user):
    return decisions.approve(runner.typed("status", user, via="shell"), runner.latest().id)


def unanswered_deploy(runner):
    runner.rig.aws.lateness = 0
    runner.approve("deploy")
    runner.run_until(runner.rig.aws.existing)
    return runner.latest()


def test_second_approver_holds_in_a_folder_without_the_file(runner):
    runner.configure({"second_approver": True})
    runner.carry_out("deploy")
    configure("")

    assert at_shell(runner, "destroy prod").data["state"] == "proposed"
    with pytest.raises(Refused, match="another operator"):
        approve(runner, OPERATOR)
    assert approve(runner, SECOND_OPERATOR).state == "approved"


def test_a_stored_plan_keeps_the_policy_that_it_was_proposed_under(runner):
    runner.configure({"second_approver": True})
    runner.say("deploy", OPERATOR)
    runner.configure()

    with pytest.raises(Refused, match="another operator"):
        approve(runner, OPERATOR)


def test_only_an_approved_destroy_cancels_a_deploy_whose_process_died(runner):
    runner.configure({"second_approver": True})
    dead = unanswered_deploy(runner)
    runner.rewind(Operation, dead.id, 60, "due")

    assert dead.id in at_shell(runner, "destroy prod").data["plan"]["changes"][0]
    with pytest.raises(Refused, match="another operator"):
        approve(runner, OPERATOR)
    assert runner.store.get(Operation, dead.id).active

    approve(runner, SECOND_OPERATOR)
    assert runner.store.get(Operation, dead.id).state == "cancelled"
    assert (runner.settle().state, runner.rig.existing()) == ("succeeded", 0)


def test_a_deploy_that_never_answered_is_verified_when_it_is_repeated(runner):
    runner.say(f"cancel {unanswered_deploy(runner).id}", OPERATOR)
    runner.run_until(lambda: runner.latest().state == "cancelled")  # and before it is stopped
    runner.run_until(lambda: runner.data("status")["deployments"][0]["state"] == "running")
    assert runner.say("status").visible.startswith("⚠️ prod (ec2): running, but it has not answered yet")

    assert "answered a real completion" in runner.carry_out("deploy").visible
    assert runner.data("deploy")["state"] == "unchanged"
    assert runner.say("status").visible.startswith("✅ prod (ec2): running")


@pytest.mark.parametrize("platform", ["cloud-run"])
def test_a_change_of_our_own_settings_is_not_called_a_deploy(runner):
    runner.carry_out("deploy")

    assert "Updated the settings" in runner.carry_out("deploy --ttl 4h").visible
    runner.configure(min=2, max=3)
    with pytest.raises(UsageError, match="Lower `min` too"):
        runner.data("scale --max 1")


def test_a_deploy_that_launched_nothing_warns_of_no_bill_and_may_move(runner):
    runner.rig.aws.no_capacity = {"g6.xlarge"}
    text = runner.carry_out("deploy", "failed").visible
    assert "No server was launched" in text
    assert ("bill" in text, "log group" in text) == (False, False)
    assert "no server to stop" in runner.say("stop").visible

    runner.rig.aws.no_capacity = set()
    runner.configure(region="us-west-2")
    runner.carry_out("deploy")
    assert runner.latest().plan.target.region == "us-west-2"
    assert "may still bill" not in runner.say("status").visible


def test_scale_leaves_the_files_edits_to_the_next_deploy(runner):
    runner.carry_out("deploy")
    runner.configure(context=2048)
    runner.carry_out("scale --instance-type g6.2xlarge")

    assert [each.type for each in runner.rig.aws.instances.values()] == ["g6.2xlarge"]
    assert "2,048" in str(runner.data("deploy --dry-run")["plan"]["changes"])


def test_a_plan_refuses_what_would_fail_it_and_status_does_not_look(runner):
    runner.rig.aws.ingress = [{"ipProtocol": "-1", "ipRanges": [{"cidrIp": "0.0.0.0/0"}]}]
    runner.data("status")
    assert runner.rig.aws.requests("GetParameter") == []

    with pytest.raises(Refused, match="whole internet"):
        runner.data("deploy --dry-run")
