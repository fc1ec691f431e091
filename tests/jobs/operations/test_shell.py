"""Changes from the shell and the terminal chat, as real processes."""

import json
import subprocess
from pathlib import Path

import pytest

from jobs.operations.record import Operation, recent_operations
from jobs.runtime.lease import LeaseRecord
from tests.support.bot import GEMMA_SRE, shell, shell_json
from tests.support.llama import llama_model, llama_program
from tests.support.processes import wait_for
from tests.support.rigs.local import LocalRig

pytestmark = pytest.mark.slow


@pytest.fixture
def platform():
    return "local"


def in_order(text, *parts):
    position = 0
    for part in parts:
        assert part in text[position:], f"no {part!r} after {text[:position][-200:]!r} in:\n{text}"
        position = text.index(part, position)


def test_the_shell_asks_and_only_a_yes_changes_anything(runner):
    unanswered, declined = shell("deploy"), shell("deploy", stdin="n\n")
    assert (unanswered.returncode, declined.returncode, runner.rig.existing()) == (1, 1, 0)
    rejected, waiting = recent_operations(runner.store)
    assert (rejected.state, waiting.state) == ("rejected", "proposed")
    assert f"gemma-sre approve {waiting.id}" in unanswered.stdout

    agreed = shell("deploy", "--json", stdin="y\n")
    assert (agreed.returncode, json.loads(agreed.stdout)["state"], runner.rig.billing()) == (
        0,
        "succeeded",
        1,
    )
    in_order(agreed.stderr, "Plan: deploy local", "Approve?", "Load the model")


def test_with_second_approver_a_yes_only_proposes(runner):
    runner.configure({"second_approver": True})

    assert shell("deploy", "--yes").returncode == 1
    assert "another operator" in shell("approve", runner.latest().id, "--yes").stderr
    assert (runner.latest().state, runner.rig.existing()) == ("proposed", 0)


@pytest.mark.parametrize("has_token", [True, False])
def test_the_shell_approves_a_plan_made_in_slack(runner, has_token):
    runner.rig.break_server()
    message = runner.say("deploy")
    done = shell("approve", runner.latest().id, env={} if has_token else {"SLACK_BOT_TOKEN": ""})

    assert done.returncode == 1
    in_order(done.stdout, "Failed", "E1", "invalid magic")
    assert ("E1" in message.visible) == has_token
    runner.fire("announce")
    assert "E1" in message.visible


@pytest.mark.parametrize("heir", ["the same command", "a worker"])
def test_a_killed_shells_change_is_taken_over(runner, heir):
    with subprocess.Popen([GEMMA_SRE, "deploy", "--yes"], stdout=subprocess.DEVNULL) as process:
        wait_for(runner.rig.launches, "the launch")
        process.kill()
    runner.rewind(LeaseRecord, runner.latest().id, 60, "until")
    runner.rewind(Operation, runner.latest().id, 60, "due")

    if heir == "a worker":
        runner.settle()
    else:
        assert shell("deploy", "--yes").returncode == 0
    assert (runner.latest().state, len(runner.rig.launches())) == ("succeeded", 1)


@pytest.mark.parametrize("platform", ["ec2"])
def test_config_needs_no_redis_and_calls_no_cloud(runner):
    env = {"REDIS_URL": "", "AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""}

    assert "aws ec2 run-instances" in shell_json("config", env=env)["config"]
    assert (runner.rig.aws.calls, Path("redis").exists()) == ([], False)


def test_a_piped_terminal_chat_runs_in_order_and_ends_by_itself(rig):
    done = shell("serve", stdin=f"deploy local --model {rig.model}\napprove\nlogs local\nstop\napprove\n")

    assert done.returncode == 0
    in_order(done.stdout, "[Approve]", "Deployed local", "> logs local", "server.log", "Stopped local")
    assert (len(rig.launches()), rig.billing()) == (1, 0)


def test_the_terminal_chat_deploys_a_real_model_and_diagnoses_with_it(tmp_path):
    with LocalRig(tmp_path, llama_program(), llama_model()) as rig:
        typed = (
            f"deploy local --model {rig.model}\napprove\nlogs sample-orders\nmetrics\nstop local\napprove\n"
        )
        done = shell("serve", stdin=typed)

        in_order(done.stdout, "Deployed local", "> logs", "db.pool_size", rig.model.stem, "> metrics")
        in_order(done.stdout, "> metrics", "Output tokens", "Triage uses this model", "Stopped local")
        assert (done.returncode, rig.billing()) == (0, 0)
