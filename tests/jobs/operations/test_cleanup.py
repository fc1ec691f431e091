"""A failed or cancelled change does not leave a server billing that never answered."""

import json
import signal
import subprocess
from functools import partial

import pytest

from infra.core.errors import Interrupted, Unavailable
from infra.core.records import HOUR
from jobs.operations import cleanup, follow_up
from jobs.operations.driver import Driver
from jobs.operations.proposals import propose
from jobs.operations.record import ChangeRequest, Operation
from jobs.runtime.lease import Lease
from tests.standins.slack_api import OPERATOR
from tests.support.bot import GEMMA_SRE, shell
from tests.support.processes import wait_for
from tests.support.rigs.rig import MANAGED_PLATFORMS


def cancel_once_launched(runner, text="deploy"):
    """Leaves it cancelled, with nothing that follows done yet."""
    message = runner.approve(text)
    ctx = runner.context()
    with Lease(runner.store, runner.latest().id) as lease:
        driver = Driver(ctx, runner.latest().id, lease)
        wait_for(lambda: driver.advance() and runner.rig.billing(), "the launch")
    wait_for(lambda: runner.rig.platform().observe(runner.rig.deployment).state != "absent", "the server")
    runner.say("cancel", OPERATOR)
    runner.fire("advance")
    assert runner.latest().state == "cancelled"
    return message


@pytest.mark.parametrize("platform", MANAGED_PLATFORMS)
def test_a_cancelled_first_deploy_is_stopped_with_no_further_approval(runner):
    runner.configure({"second_approver": True})
    message = cancel_once_launched(runner)

    stop = runner.settle()
    assert (stop.change.verb, stop.state, runner.rig.billing()) == ("stop", "succeeded", 0)
    assert stop.id in message.visible
    assert all(each.partition("`")[0] in message.visible for each in stop.plan.still_bills)
    assert runner.timers() == {}


def test_a_cancelled_start_is_stopped_too(runner):
    runner.carry_out("deploy")
    runner.carry_out("stop")
    cancel_once_launched(runner, "start")

    runner.settle()
    assert runner.rig.billing() == 0


def test_the_logs_are_saved_first_and_a_crash_at_either_point_loses_nothing(runner, monkeypatch):
    cancel_once_launched(runner)
    runner.fire("watch")
    assert runner.latest().state == "cancelled"

    for module, name in ((follow_up, "collect_evidence"), (cleanup, "draft_for")):
        with monkeypatch.context() as patch:
            patch.setattr(module, name, raising(SystemExit()))
            with pytest.raises(SystemExit):
                runner.fire("conclude")
    assert runner.latest().evidence
    assert runner.rig.billing() == 1

    runner.settle()
    assert runner.rig.billing() == 0


def test_a_cloud_that_is_down_at_the_end_is_tried_again(runner, monkeypatch):
    cancel_once_launched(runner)
    with monkeypatch.context() as patch:
        patch.setattr(cleanup, "draft_for", raising(Unavailable("AWS does not answer.")))
        assert runner.settle().state == "cancelled"
    runner.rewind(Operation, runner.latest().id, HOUR, "ended_at")

    runner.fire("watch")
    runner.settle()
    assert runner.rig.billing() == 0


def test_a_later_change_keeps_the_server(runner):
    cancel_once_launched(runner)

    runner.carry_out("deploy")
    runner.fire("watch")
    assert (runner.latest().change.verb, runner.rig.billing()) == ("deploy", 1)


def test_a_fix_that_is_clicked_during_the_stop_waits_for_it(runner):
    cancel_once_launched(runner)
    runner.fire("conclude")
    fix, click = (
        ChangeRequest(verb="deploy", deployment="prod", overrides={"context": 4096}),
        runner.typed("status"),
    )

    with pytest.raises(Interrupted):
        propose(click, fix, origin="a-triage")
    runner.settle()
    propose(click, fix, origin="a-triage")
    runner.click(runner.slack.reply(button="Approve"), "Approve")
    assert (runner.settle().state, runner.rig.billing()) == ("succeeded", 1)


@pytest.mark.slow
def test_ctrl_c_stops_a_first_deploy(runner):
    runner.rig.vllm.mode = "cold"
    listen = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a job in the background ignores it
    with subprocess.Popen(
        [GEMMA_SRE, "deploy", "--yes"], stdout=subprocess.DEVNULL, preexec_fn=listen
    ) as deploy:
        wait_for(runner.rig.billing, "the launch", seconds=60)
        deploy.send_signal(signal.SIGINT)

    assert (runner.asked_for().state, runner.rig.billing(), deploy.returncode) == ("cancelled", 0, 130)


@pytest.mark.slow
def test_with_no_serve_the_shell_stops_what_it_started(runner):
    runner.rig.vllm.mode = "cold"
    with subprocess.Popen([GEMMA_SRE, "deploy", "--yes", "--json"], stdout=subprocess.PIPE) as deploy:
        wait_for(runner.rig.billing, "the launch", seconds=60)
        shell("cancel", "prod")
        outcome = json.load(deploy.stdout)

    assert (outcome["state"], outcome["stopped_by"]) == ("cancelled", runner.latest().id)
    assert (runner.latest().state, runner.rig.billing()) == ("succeeded", 0)


def raising(error):
    def call(*_, **__):
        raise error

    return call
