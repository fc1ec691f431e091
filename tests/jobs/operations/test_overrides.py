"""What is remembered between changes, and what `status` makes of it."""

import pytest

from infra.core.records import HOUR
from jobs.deployments.failover import model_deployments
from jobs.deployments.state import DeploymentState
from tests.standins.slack_api import OPERATOR
from tests.support.bot import configure
from tests.support.job_runner import config_for, toml_table


def status(runner):
    return runner.data(f"status {runner.name}")["deployments"][0]


def test_only_approved_overrides_persist_and_only_until_reset(runner):
    runner.click(runner.say("deploy --spot"), "Reject")
    runner.carry_out("deploy --context 4096 --instance-type g6.2xlarge")

    assert status(runner)["overrides"] == {"context": 4096, "instance_type": "g6.2xlarge"}
    assert "context = 4096" in runner.say("status").visible
    assert "g6.2xlarge" in runner.data("config")["config"]
    assert runner.data("deploy")["state"] == "unchanged"

    runner.carry_out("deploy --reset")
    assert (status(runner)["overrides"], status(runner)["hardware"]) == ({}, "g6.xlarge")
    assert "8192" in status(runner)["arguments"]


@pytest.mark.slow
def test_hardware_is_kept_until_the_model_outgrows_it(runner):
    runner.carry_out("deploy")
    runner.configure(model="gemma-4-31b")
    larger = runner.data("deploy --dry-run")["plan"]["target"]["instance_type"]
    runner.carry_out("deploy")
    runner.configure()

    assert larger != "g6.xlarge"
    assert runner.data("deploy --dry-run")["plan"]["target"]["instance_type"] == larger
    assert larger in runner.data("config")["config"]


@pytest.mark.parametrize("platform", ["ec2", "cloud-run", "local"])
@pytest.mark.slow
def test_rollback_undoes_a_change_of_the_file(runner):
    runner.carry_out("deploy")
    runner.configure(context=2048)
    runner.carry_out("deploy")
    runner.carry_out("rollback")

    assert "8192" in " ".join(status(runner)["arguments"])
    assert (status(runner)["overrides"], runner.rig.billing()) == ({"context": 8192}, 1)


@pytest.mark.parametrize("platform", ["local"])
def test_rollback_after_a_failure_goes_to_the_last_that_worked(runner, tmp_path):
    (tmp_path / "bad.gguf").write_text("junk")
    runner.carry_out("deploy --context 1024")
    runner.carry_out("deploy --context 2048")
    runner.carry_out(f"deploy --model {tmp_path / 'bad.gguf'}", "failed")
    runner.carry_out("rollback")

    assert (status(runner)["model"], status(runner)["overrides"]) == ("tiny", {"context": 2048})


@pytest.mark.parametrize("edit", ["removed", "moved"])
def test_a_deployment_that_left_the_file_is_not_forgotten(runner, edit):
    runner.carry_out("deploy")
    if edit == "removed":
        configure(toml_table("access", {"operators": [OPERATOR]}))
    else:
        runner.configure(region="eu-west-1")

    assert "may still bill" in runner.say("status").visible
    assert "can only be ended" in runner.say("deploy prod").visible
    assert model_deployments(runner.context()) == []
    runner.carry_out("destroy prod")
    assert runner.latest().plan.target.region == "us-east-1"
    assert runner.rig.existing() == 0
    assert "may still bill" not in runner.say("status").visible


def test_spend_grows_only_while_the_server_runs(runner):
    runner.carry_out("deploy")
    runner.rewind(DeploymentState, "prod", 10 * HOUR, "ledger.running_since")
    assert status(runner)["spend_usd"] == pytest.approx(8.048, abs=0.05)

    runner.rig.aws.move(runner.rig.aws.billing()[0], "stopped")  # by someone else
    assert (status(runner)["hourly_usd"], status(runner)["state"]) == (0, "stopped")
    assert "about $8.0" in runner.say("status").visible


@pytest.mark.parametrize("platform", ["cloud-run"])
def test_spend_counts_the_instances_kept_and_not_the_most_allowed(runner):
    runner.configure(min=1, max=3)
    runner.carry_out("deploy")

    assert status(runner)["hourly_usd"] == pytest.approx(runner.latest().plan.hourly_usd / 3)


@pytest.mark.parametrize("platform", ["local"])
def test_unused_keys_are_not_stored_so_that_an_older_worker_can_read_the_records(runner):
    runner.carry_out("deploy")

    assert "subnet_ids" not in runner.latest().dumps() + runner.store.get(DeploymentState, "local").dumps()


def test_status_shows_every_deployment_though_one_platform_fails(runner):
    runner.carry_out("deploy")
    other = {"platform": "external", "url": "not an address"}
    configure(config_for(runner.rig.deployment) + toml_table("deployments.other", other))

    prod, other = runner.data("status")["deployments"]
    assert (prod["state"], other["state"]) == ("running", "unknown")
    text = runner.say("status").visible
    for shown in (
        prod["endpoint"],
        prod["model"],
        prod["image"],
        prod["revision"],
        "--max-model-len",
        "usable",
    ):
        assert shown in text
