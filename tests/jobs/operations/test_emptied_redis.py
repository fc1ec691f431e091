"""The deadline and the overrides are on the resource, and are recovered from there."""

import time
from datetime import UTC, datetime

import pytest

from bot.processes.clock import tick
from infra.core.records import DAY, HOUR, MINUTE
from jobs.deployments.state import AutoStop, DeploymentState
from jobs.runtime.dispatch import handle_request, run_command
from tests.standins.ec2 import BY_ITSELF
from tests.standins.slack_api import ALERTS, OPS
from tests.support.bot import Process, configure, shell
from tests.support.job_runner import config_for
from tests.support.processes import free_port, wait_for
from tests.support.rigs.rig import MANAGED_PLATFORMS


def observe(runner):
    return runner.rig.platform().observe(runner.rig.deployment)


def annotate(runner, **changes):
    runner.rig.platform().annotate(
        runner.rig.deployment, observe(runner).annotations.model_copy(update=changes)
    )


def recover(runner):
    handle_request(runner.context("recover-timers"))
    runner.fire("watch")


def in_hours(hours):
    return pytest.approx(time.time() + hours * HOUR, abs=5 * MINUTE)


def warn(runner, ttl):
    runner.rewind(AutoStop, runner.name, ttl, "since")
    runner.fire("watch")
    (warning,) = runner.slack.replies(button="Keep")
    return warning


@pytest.mark.parametrize("platform", ["ec2", "cloud-run", "local"])
def test_with_redis_emptied_status_still_finds_what_we_deployed(runner, platform):
    runner.carry_out("deploy")
    runner.redis.flushall()
    if platform == "local":
        configure("")
    (found,) = runner.data("status")["deployments"]
    assert (found["name"], found["state"] in ("running", "sleeping")) == (runner.name, True)


@pytest.mark.parametrize("platform", MANAGED_PLATFORMS)
def test_the_deadline_and_overrides_outlast_redis_and_keep_moves_the_deadline(runner):
    runner.carry_out("deploy --context 4096 --ttl 4h")
    before = observe(runner)
    assert before.annotations.stop_at == in_hours(4)
    annotate(runner, stop_at=int(time.time() + MINUTE))  # four hours later

    runner.redis.flushall()
    recover(runner)
    assert runner.store.get(DeploymentState, runner.name).overrides == {"context": 4096, "ttl": 4 * HOUR}
    (warning,) = runner.slack.replies(button="Keep")
    assert warning.channel == OPS
    assert observe(runner).annotations.stop_at >= runner.store.get(AutoStop, runner.name).notice.stop_at

    runner.click(warning, "Keep")
    assert (observe(runner).annotations.stop_at, observe(runner).revision) == (in_hours(4), before.revision)
    runner.redis.flushall()
    recover(runner)
    assert not runner.slack.replies(button="Keep")

    warn(runner, 4 * HOUR)
    runner.rewind(AutoStop, runner.name, HOUR, "notice.stop_at")
    runner.fire("watch")
    runner.settle()
    assert (runner.rig.billing(), observe(runner).annotations.stop_at) == (0, None)
    runner.redis.flushall()
    assert runner.data("start --dry-run")["plan"]["overrides"] == {"context": 4096, "ttl": 4 * HOUR}


@pytest.mark.parametrize("platform", ["local"])
def test_the_clock_recovers_timers_with_no_alert_channel_and_no_file(runner):
    runner.carry_out(f"deploy --model {runner.rig.model} --ttl 1h")
    configure("")
    tick(runner.context().adapters)
    runner.redis.flushall()

    tick(runner.context().adapters)
    (request,) = runner.queued("ops")
    handle_request(runner.context(request.command))
    assert runner.store.get(AutoStop, "local").since == in_hours(0)
    assert runner.actions() == [("gemma-sre", "recovered")]


@pytest.mark.parametrize("platform", ["ec2", "gce"])
def test_the_deadline_is_there_from_the_launch_and_before_a_start(runner):
    for change in ("deploy --ttl 4h", "start"):
        runner.approve(change)
        runner.run_until(lambda: runner.latest().state == "verifying" or runner.rig.billing())
        runner.run_until(lambda: observe(runner).state != "absent", ())
        assert observe(runner).annotations.stop_at == in_hours(4)
        assert observe(runner).has_shutdown_timer
        runner.settle()
        runner.carry_out("stop")


def test_a_short_ttl_does_not_cut_its_own_deploy_short(runner):
    runner.carry_out("deploy --ttl 1m")

    (launch,) = runner.rig.aws.requests("RunInstances")
    tags = {tag["Key"]: tag["Value"] for tag in launch["TagSpecification"][0]["Tag"]}
    assert datetime.fromisoformat(tags["gemma-sre:stop-at"]).timestamp() == in_hours(0.5)
    assert observe(runner).annotations.stop_at == in_hours(0)


@pytest.mark.parametrize("platform", ["ec2", "gce"])
def test_a_server_that_stopped_itself_at_its_deadline_has_not_failed(runner, rig, platform):
    runner.carry_out("deploy --ttl 1h")
    annotate(runner, stop_at=int(time.time() - MINUTE))
    began = datetime.fromtimestamp(time.time() - HOUR, UTC)
    if platform == "ec2":
        rig.aws.billing()[0].since = began
        rig.aws.move(rig.aws.billing()[0], "stopped", BY_ITSELF)
    else:
        rig.instance["lastStartTimestamp"] = began.isoformat()
        rig.cloud.power_off(rig.instance, "guestTerminate")

    runner.fire("watch")
    handle_request(runner.context("patrol"))
    assert (observe(runner).state, observe(runner).detail) == ("stopped", "Its ttl has run out.")
    assert len(runner.slack.replies()) == 1, "no alert"


def test_a_server_started_from_the_console_gets_a_whole_ttl(runner):
    runner.carry_out("deploy --ttl 4h")
    runner.carry_out("stop")
    annotate(runner, stop_at=int(time.time() - DAY))
    runner.rig.aws.move(runner.rig.aws.existing()[0], "running")

    recover(runner)
    assert (observe(runner).annotations.stop_at, runner.slack.replies(button="Keep")) == (in_hours(4), [])


@pytest.mark.parametrize("platform", ["local"])
def test_with_no_serve_a_deploy_brings_the_deadline_in_line_with_the_file(runner):
    runner.carry_out("deploy")

    for keys, stop_at in (({"ttl": "2h"}, in_hours(2)), ({}, None)):
        runner.configure(**keys)
        runner.carry_out("deploy")
        assert observe(runner).annotations.stop_at == stop_at


@pytest.mark.parametrize(("keys", "change"), [({}, "deploy"), ({"ttl": "4h"}, "restart")])
def test_a_change_never_gives_a_shutdown_timer_a_deadline_that_has_passed(runner, keys, change):
    runner.configure(**keys)
    runner.carry_out("deploy")
    runner.rewind(AutoStop, runner.name, DAY, "since")
    runner.configure(ttl="4h")

    assert "Stop it 4 h later" in str(runner.data(f"{change} --dry-run")["plan"]["changes"])
    runner.carry_out(change)
    assert observe(runner).annotations.stop_at == in_hours(4)


def test_a_later_change_made_with_another_redis_is_taken_over(runner):
    runner.carry_out("deploy --ttl 1h")
    later = {"stop_at": int(time.time() + 8 * HOUR), "overrides": {"ttl": 8 * HOUR}, "ttl": 8 * HOUR}
    annotate(runner, **later, updated_at=time.time() + 1)

    runner.fire("watch")
    assert observe(runner).annotations.stop_at == later["stop_at"]
    assert runner.data("status")["deployments"][0]["overrides"] == later["overrides"]


def test_a_server_from_an_earlier_release_gets_its_tags_and_is_not_restarted(runner):
    runner.configure(ttl="4h")
    runner.carry_out("deploy")
    (instance,) = runner.rig.aws.billing()
    new = ("stop-at", "approved", "shutdown-timer")
    instance.tags = {key: value for key, value in instance.tags.items() if not any(w in key for w in new)}

    runner.fire("watch")
    assert observe(runner).annotations.stop_at == in_hours(4)
    assert runner.data("deploy")["state"] == "unchanged"
    assert runner.rig.aws.requests("StopInstances") == []
    plan = run_command(runner.typed("restart --dry-run", via="mcp")).data["plan"]
    assert "Nothing enforces its `ttl`" in str(plan["warnings"]), "it has no shutdown timer"


@pytest.mark.parametrize("edited", [{"region": "eu-west-1"}, {"context": "long"}, {"unknown": 1}])
def test_edited_tags_cannot_move_a_deployment_or_lose_its_deadline(runner, edited):
    runner.carry_out("deploy --ttl 4h")
    annotate(runner, overrides=edited)
    runner.redis.flushall()

    assert runner.data("status")["deployments"][0]["overrides"] == {"ttl": 4 * HOUR}


def test_an_override_with_a_secret_stays_off_the_resource_and_the_plan_says_so(runner):
    secret = ["--middleware", "https://me:Zq8vT2kLw9xP@example.com/x"]
    runner.carry_out("deploy --context 4096")
    state = runner.store.get(DeploymentState, "prod")
    runner.store.put(state.model_copy(update={"overrides": state.overrides | {"vllm_args": secret}}))

    runner.fire("watch")
    assert observe(runner).annotations.overrides == {"context": 4096}
    assert "only Redis keeps it" in str(runner.data("restart --dry-run")["plan"]["warnings"])


def test_a_deadline_that_cannot_be_written_is_said_and_is_written_later(runner):
    runner.rig.aws.fail("CreateTags", "UnauthorizedOperation")
    assert "kept only in Redis" in runner.carry_out("deploy --ttl 4h").visible
    warning = warn(runner, 4 * HOUR)

    runner.rig.aws.fail("CreateTags", "UnauthorizedOperation")
    runner.click(warning, "Keep")
    assert "may still stop itself" in warning.visible
    runner.fire("watch")
    assert observe(runner).annotations.stop_at == in_hours(4)


@pytest.mark.parametrize(("platform", "says_so"), [("ec2", False), ("gce", False), ("sagemaker", True)])
def test_a_plan_says_if_only_serve_would_enforce_its_ttl(runner, says_so):
    plan = run_command(runner.typed("deploy --ttl 1h --dry-run", via="mcp")).data["plan"]

    assert any("Nothing enforces its `ttl`" in each for each in plan["warnings"]) == says_so


@pytest.mark.slow
@pytest.mark.parametrize("platform", ["local"])
def test_a_running_serve_stops_what_a_shell_deployed_with_another_redis(runner, slack, own_home):
    no_alert_channel = config_for(runner.rig.deployment).replace(f'"{ALERTS}"', "")
    configure(no_alert_channel + '[incidents]\nwatch_every = "1s"\n')

    with Process(own_home, slack.http_env(free_port())):
        assert shell("deploy", "--ttl", "10s", "--yes", env={"REDIS_URL": ""}).returncode == 0
        wait_for(lambda: not runner.rig.billing(), "the stop", seconds=120)

    # It recovers once more if it looked while the shell was still deploying.
    assert list(dict.fromkeys(action for _, action in runner.actions()))[:2] == ["recovered", "warned"]
