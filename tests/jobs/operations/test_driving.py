"""From an approval to its outcome."""

import time

import pytest

from infra.core.records import DAY
from jobs.deployments.state import load_state
from jobs.operations import follow_up
from jobs.operations.driver import Driver
from jobs.operations.record import Operation
from jobs.runtime.lease import Lease, LeaseLost, LeaseRecord
from tests.standins.slack_api import OPERATOR
from tests.support.rigs.rig import MANAGED_PLATFORMS


@pytest.mark.parametrize("platform", MANAGED_PLATFORMS)
@pytest.mark.slow
def test_a_whole_life_leaves_nothing_behind(runner):
    for verb, word, existing, billing in [
        ("deploy", "Deployed", 1, 1),
        ("restart", "Restarted", 1, 1),
        ("stop", "Stopped", 1, 0),
        ("start", "Started", 1, 1),
        ("destroy", "Destroyed", 0, 0),
    ]:
        assert word in runner.carry_out(f"{verb} {runner.name}").visible
        assert (runner.rig.existing(), runner.rig.billing()) == (existing, billing), verb

    assert len(runner.slack.replies()) == 5
    assert runner.timers() == {}
    assert "Nothing to do" in runner.say(f"destroy {runner.name}").visible


def test_deployed_is_said_only_after_a_real_completion(runner):
    runner.rig.vllm.mode = "down"
    message = runner.approve("deploy")
    runner.run_until(lambda: "EngineCore is dead" in runner.latest().note)
    runner.fire("announce")

    assert "Wait for a real completion" in message.visible
    assert "✓ Launch the instance" in message.visible
    runner.rig.vllm.mode = "up"
    runner.settle()
    assert "Deployed" in message.visible
    assert not any("Deployed" in text for text in message.earlier)
    assert len(runner.rig.vllm.requests) == 1


def test_progress_is_not_edited_in_at_every_step_call(runner):
    runner.rig.vllm.mode = "cold"
    runner.approve("deploy")
    started = time.monotonic()
    for _ in range(20):
        runner.fire("advance", "announce")

    assert 1 <= runner.slack.count("chat.update") <= 1 + (time.monotonic() - started) / 2


def test_a_stop_warns_about_triage_and_says_what_still_bills(runner):
    runner.carry_out("deploy")
    message = runner.carry_out("stop")

    assert "Triage uses this model" in message.earlier[0]
    assert "Its disk" in message.visible


def test_a_cloud_that_does_not_answer_is_tried_again_with_a_note(runner):
    runner.rig.aws.lose_reply("RunInstances")
    runner.approve("deploy")
    runner.run_until(lambda: "Trying again" in runner.latest().note)

    assert (runner.settle().state, runner.rig.existing()) == ("succeeded", 1)


def test_a_quota_error_says_what_to_do_and_frees_the_deployment(runner):
    runner.rig.aws.fail("RunInstances", "VcpuLimitExceeded")

    assert "Service Quotas" in runner.carry_out("deploy", "failed").visible
    assert load_state(runner.store, "prod").ledger.running_since is None
    assert runner.say("deploy").buttons


def test_a_stage_has_a_deadline_and_the_failure_says_what_is_left(runner):
    runner.rig.vllm.mode = "cold"
    message = runner.approve("deploy")
    runner.run_until(lambda: runner.latest().state == "verifying")
    runner.rewind(Operation, runner.latest().id, DAY, "stage_began_at")

    runner.settle()
    assert runner.asked_for().state == "failed"
    for text in ("Gave up after 1 d", "Loading model", "I began", "stop prod", "Its disk"):
        assert text in message.visible


@pytest.mark.parametrize("platform", MANAGED_PLATFORMS)
@pytest.mark.slow
def test_a_server_that_dies_as_it_starts_is_a_failure(runner):
    runner.rig.break_server()

    assert "Deployed" not in runner.carry_out("deploy", "failed").visible
    assert runner.asked_for().cause
    assert runner.rig.billing() == 0


@pytest.mark.parametrize("platform", ["local"])
def test_a_failed_deploy_keeps_its_evidence_and_then_hands_on(runner, monkeypatch):
    monkeypatch.setattr(follow_up, "FOLLOW_UPS", ("diagnose",))
    runner.rig.break_server()
    message = runner.carry_out("deploy", "failed")

    assert "invalid magic" in runner.latest().evidence.findings[0].text
    assert "E1" in message.visible
    assert runner.context().adapters.queue.unfinished(f"{message.channel}-{runner.latest().id}-diagnose")


def test_a_stuck_change_can_be_cancelled_and_then_stopped(runner):
    runner.carry_out("deploy")
    runner.rig.vllm.mode = "cold"
    message = runner.approve("restart")
    runner.run_until(lambda: runner.latest().state == "verifying")
    runner.fire("announce")

    assert f"cancel {runner.latest().id}" in runner.say("stop").visible
    runner.click(message, "Cancel")
    assert runner.settle().state == "cancelled"
    assert "may be billing" in message.visible
    assert runner.actions()[-1] == (OPERATOR, "cancelled")
    runner.carry_out("stop")
    assert runner.rig.billing() == 0


def test_a_cancel_admits_that_an_instance_may_not_be_visible_yet(runner):
    runner.rig.aws.lateness = 50
    message = runner.approve("deploy")
    runner.run_until(runner.rig.existing)
    runner.say("cancel", OPERATOR)

    assert runner.settle().state == "cancelled"
    assert "may yet appear and bill" in message.visible
    runner.run_until(lambda: runner.latest().automatic, ["watch"])
    runner.settle()
    assert (runner.rig.existing(), runner.rig.billing()) == (1, 0)


def test_slack_failing_repeats_no_step_and_the_outcome_arrives_later(runner, monkeypatch):
    message = runner.approve("deploy")
    with monkeypatch.context() as patch:
        patch.delenv("SLACK_BOT_TOKEN")
        runner.run_until(lambda: runner.latest().concluded, ("advance", "announce", "conclude"))
        runner.fire("announce")
    assert "Deployed" not in message.visible

    runner.slack.fail("chat.update", 500, after=True)
    runner.fire("announce")
    assert "Deployed" in message.visible
    assert len(runner.rig.aws.requests("RunInstances")) == len(runner.slack.replies()) == 1


def test_a_held_lease_keeps_other_workers_out(runner):
    runner.approve("deploy")
    with Lease(runner.store, runner.latest().id):
        runner.fire("advance")

    assert runner.latest().state == "approved"


def test_a_worker_that_lost_its_lease_during_a_call_writes_nothing(runner):
    runner.rig.vllm.mode = "cold"
    runner.approve("deploy")
    runner.run_until(lambda: runner.latest().state == "verifying")
    before = runner.latest()

    def take_over(_):
        runner.store.put(LeaseRecord(id=before.id, token="another", until=time.time() + DAY))
        return "ready"

    runner.rig.vllm.mode = "up"
    runner.rig.vllm.script(take_over)
    with Lease(runner.store, before.id) as lease, pytest.raises(LeaseLost):
        Driver(runner.context(), before.id, lease).advance()

    assert runner.latest() == before
    assert runner.store.get(LeaseRecord, before.id).token == "another"
