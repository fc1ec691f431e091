"""A server that 0.1.0 deployed has other default arguments than today's. That is no reason to restart it."""

import pytest

from infra.catalog import serving
from infra.core.records import HOUR
from jobs.deployments.state import AutoStop
from tests.support.rigs.rig import MANAGED_PLATFORMS

COMPACT = "--structured-outputs-config"
on_vllm = pytest.mark.parametrize("platform", [each for each in MANAGED_PLATFORMS if each != "local"])
# What 0.1.0 itself gave each rig's deployment.
REVISIONS = {"ec2": "f66ee46dc167", "gce": "11edd1d2ff7f", "sagemaker": "89707c2ecdc9"}


@pytest.fixture
def deploy_as_released(runner):
    def deploy(**keys):
        runner.configure(**keys)
        with pytest.MonkeyPatch.context() as patch:
            on = serving._on
            patch.setattr(serving, "_on", lambda *given, **_: on(*given, earlier=True))
            runner.carry_out("deploy")
        return server(runner)

    return deploy


def server(runner):
    found = runner.rig.platform().observe(runner.rig.deployment)
    return found.image, found.arguments


def steps(runner, command):
    return runner.data(f"{command} --dry-run")["plan"]["steps"]


@on_vllm
def test_nothing_but_a_change_of_its_settings_gives_it_the_new_defaults(runner, platform, deploy_as_released):
    released = deploy_as_released()
    found = runner.rig.platform().observe(runner.rig.deployment)
    assert COMPACT not in found.arguments
    assert found.revision == REVISIONS.get(platform, found.revision)

    runner.fire("watch")
    runner.say("status")
    same_size = "--min 1" if platform == "kubernetes" else "--max 1"
    if runner.rig.deployment.takes("instance_type") and platform != "kubernetes":
        same_size = f"--instance-type {found.hardware}"
    for command in ("deploy", "deploy --ttl 2h", "deploy --reset", "start", f"scale {same_size}"):
        assert steps(runner, command) == [], command
    assert "no earlier" in runner.say("rollback").visible

    runner.carry_out("deploy --context 4096")
    assert server(runner) != released
    assert COMPACT in server(runner)[1]


@on_vllm
@pytest.mark.slow
def test_it_is_scaled_restarted_and_stopped_by_its_ttl_as_it_is(runner, deploy_as_released):
    released = deploy_as_released(ttl="4h")
    larger = " ".join(f"--{key.replace('_', '-')} {value}" for key, value in runner.rig.resized.items())

    for command in (f"scale {larger}", "restart", "stop", "start", "stop", "deploy"):
        runner.carry_out(command)
        assert server(runner) == released, command

    runner.rewind(AutoStop, runner.name, 5 * HOUR, "since")
    runner.fire("watch")
    runner.rewind(AutoStop, runner.name, HOUR, "notice.stop_at")
    runner.fire("watch")
    assert (runner.settle().change.verb, runner.rig.billing(), server(runner)) == ("stop", 0, released)
    runner.carry_out("destroy prod")
    assert runner.rig.existing() == 0


@pytest.mark.parametrize("platform", ["sagemaker"])
def test_more_instances_do_not_replace_those_that_run(runner, deploy_as_released):
    deploy_as_released()
    assert steps(runner, "scale --min 2") == ["Change the number of instances"]


@pytest.mark.parametrize(
    ("platform", "keys"),
    [
        ("gce", {"instance_type": "ct6e-standard-1t"}),
        ("ec2", {"model": "gemma-4-e2b", "instance_type": "g4dn.xlarge", "image": "acme/vllm-t4:1"}),
        ("ec2", {"vllm_args": ["--seed", "1", COMPACT, "{}", "-sc", "{}"]}),
        pytest.param("kubernetes", {"mtp": True}, marks=pytest.mark.slow),
    ],
)
def test_nor_is_an_earlier_image_or_draft_model_replaced(runner, deploy_as_released, keys):
    deploy_as_released(**keys)
    assert steps(runner, "deploy") == []


def test_a_server_with_a_flag_that_is_now_refused_can_still_be_stopped(runner, deploy_as_released):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(serving, "refuse_unknown_flags", lambda _: None)
        deploy_as_released(vllm_args=["--enforce-eagre"])

    assert "Did you mean --enforce-eager?" in runner.say("deploy --context 4096").visible
    assert runner.data("status prod")["deployments"][0]["state"] == "running"
    runner.carry_out("stop")
    assert runner.rig.billing() == 0


@pytest.mark.parametrize("platform", ["gce"])
def test_new_source_ranges_leave_its_arguments_and_its_script(runner, deploy_as_released):
    released = deploy_as_released()
    runner.rig.instance["metadata"]["items"][0]["value"] = script = "# as 0.1.0 wrote it"

    runner.configure(source_ranges=["10.8.0.0/28"])
    runner.carry_out("deploy")

    assert server(runner) == released
    assert runner.rig.instance["metadata"]["items"][0]["value"] == script
    assert steps(runner, "deploy") == []
