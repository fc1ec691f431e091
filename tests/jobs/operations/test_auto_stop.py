"""`ttl` and `idle_stop`."""

import pytest

from infra.core.records import HOUR, MINUTE
from infra.core.request import SHELL
from jobs.deployments.state import AutoStop
from tests.standins.slack_api import ALERTS, OPERATOR, OPS, READER, SECOND_OPERATOR
from tests.support.bot import configure
from tests.support.job_runner import config_for


def pass_time(runner, seconds):
    notice = ["notice.stop_at"] if runner.store.get(AutoStop, runner.name).notice else []
    runner.rewind(AutoStop, runner.name, seconds, "since", "active_at", *notice)
    runner.fire("watch")


def warnings(runner):
    return runner.slack.replies(button="Keep")


def test_a_ttl_warns_and_then_stops_and_is_audited(runner):
    runner.carry_out("deploy --ttl 4h")
    pass_time(runner, 3 * HOUR)
    assert not warnings(runner)

    pass_time(runner, 55 * MINUTE)
    (warning,) = warnings(runner)
    assert runner.latest().change.verb == "deploy"

    pass_time(runner, 10 * MINUTE)
    runner.settle()
    assert (runner.rig.billing(), runner.rig.existing(), runner.timers()) == (0, 1, {})
    assert "Stopped prod" in warning.visible
    assert [action for _, action in runner.actions()[3:]] == ["warned", "proposed", "approved", "succeeded"]


@pytest.mark.parametrize("platform", ["local"])
def test_an_operator_can_keep_it(runner):
    runner.carry_out("deploy --ttl 1h")
    pass_time(runner, 5 * HOUR)  # however late the clock is, the warning comes first
    (warning,) = warnings(runner)

    runner.click(warning, "Keep", READER)
    assert warnings(runner)
    runner.click(warning, "Keep", OPERATOR)
    pass_time(runner, 30 * MINUTE)
    assert (warnings(runner), runner.latest().change.verb) == ([], "deploy")
    assert runner.actions()[-1] == (OPERATOR, "kept")
    pass_time(runner, 25 * MINUTE)
    assert len(warnings(runner)) == 1


def test_a_ttl_catches_what_a_cancelled_change_left_even_with_slack_down(runner, monkeypatch):
    runner.carry_out("deploy --ttl 1h")
    runner.rig.vllm.mode = "cold"
    runner.approve("restart")
    runner.run_until(lambda: runner.latest().state == "verifying")
    runner.say("cancel prod", OPERATOR)
    runner.settle()
    runner.configure({"second_approver": True, "max_hourly_usd": 0})
    monkeypatch.delenv("SLACK_BOT_TOKEN")

    pass_time(runner, HOUR)
    pass_time(runner, 10 * MINUTE)
    runner.run_until(lambda: not runner.latest().active)
    assert runner.rig.billing() == 0


@pytest.mark.parametrize("platform", ["local"])
def test_a_ttl_can_be_put_on_a_running_server_from_a_shell(runner):
    runner.carry_out("deploy")
    runner.carry_out("deploy --ttl 1h")
    runner.store.put(runner.store.get(AutoStop, runner.name).model_copy(update={"place": SHELL, "users": ()}))
    pass_time(runner, HOUR)

    assert [each.channel for each in warnings(runner)] == [ALERTS]
    assert len(runner.rig.launches()) == 1


@pytest.mark.parametrize("platform", ["local"])
def test_the_warning_reaches_those_who_deployed_where_the_bot_is_not_in_the_channel(runner):
    runner.carry_out("deploy --ttl 1h")
    runner.slack.channels[OPS].joined = False
    pass_time(runner, HOUR)

    proposers, approvers = warnings(runner)
    assert [each.channel[1:] for each in (proposers, approvers)] == [READER[1:], OPERATOR[1:]]
    runner.click(approvers, "Keep")
    assert all("Keeping local" in each.visible for each in (proposers, approvers))


@pytest.mark.parametrize("platform", ["local"])
def test_with_no_alert_channel_the_operators_are_warned_of_what_a_shell_deployed(runner):
    runner.carry_out("deploy --ttl 1h")
    runner.store.put(runner.store.get(AutoStop, "local").model_copy(update={"place": SHELL, "users": ()}))
    configure(config_for(runner.rig.deployment).replace(f'"{ALERTS}"', ""))
    pass_time(runner, HOUR)

    assert [each.channel[1:] for each in warnings(runner)] == [OPERATOR[1:], SECOND_OPERATOR[1:]]


def test_idle_stop_spares_a_server_in_use(runner):
    runner.configure(idle_stop="30m")
    runner.carry_out("deploy")
    runner.fire("watch")
    runner.rig.vllm.gauges["num_requests_running"] = 1
    pass_time(runner, HOUR)
    assert not warnings(runner)

    runner.rig.vllm.gauges["num_requests_running"] = 0
    pass_time(runner, HOUR)
    (warning,) = warnings(runner)
    runner.say("ask hello")
    pass_time(runner, HOUR)
    assert "withdrawn" in warning.visible

    pass_time(runner, HOUR)
    pass_time(runner, HOUR)
    assert (runner.settle().change.verb, runner.rig.billing()) == ("stop", 0)


@pytest.mark.slow
def test_a_server_whose_load_cannot_be_read_is_not_called_idle(runner):
    runner.configure(idle_stop="30m")
    runner.carry_out("deploy")
    runner.rig.vllm.plain = True
    for _ in range(2):
        pass_time(runner, HOUR)

    assert not warnings(runner)


@pytest.mark.parametrize("platform", ["cloud-run"])
def test_nothing_that_only_looks_wakes_a_sleeping_gpu(runner):
    runner.configure(idle_stop="30m")
    runner.carry_out("deploy")
    ingress = runner.rig.run.only().ingress
    requests = len(ingress.calls)

    assert "sleeping" in runner.say("status").visible
    assert "asleep" in runner.say("metrics").visible
    assert "asleep" in runner.say("ask hello").visible
    pass_time(runner, HOUR)
    assert len(ingress.calls) == requests
