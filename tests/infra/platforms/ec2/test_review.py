"""What is known before approval, and what is shown of an instance that never reports."""

import shutil
from datetime import timedelta

import pytest

from infra.core.errors import GemmaError, ModelCold, ModelDown, Refused
from tests.standins.ec2_account import AMI_PARAMETER, SUBNETS
from tests.support.bot import configure, shell
from tests.support.driver import attempt, carry_out, drive, plan_for
from tests.support.job_runner import config_for
from tests.support.rigs.ec2 import Ec2Rig

GATEWAY = {"gatewayId": "igw-1"}
IN_ECR = "123456789012.dkr.ecr.us-west-2.amazonaws.com/vllm:patched"


@pytest.fixture
def rig(tmp_path):
    with Ec2Rig(tmp_path) as rig:
        yield rig


def reviewed(rig, **keys):
    return rig.platform().review(plan_for(rig, "deploy", rig.changed(**keys)))


@pytest.mark.parametrize(
    ("route", "gives_address", "asks"),
    [(GATEWAY, False, True), (GATEWAY, True, False), ({"transitGatewayId": "tgw-1"}, False, False)],
)
def test_a_public_address_is_asked_for_only_where_it_is_the_way_out(rig, route, gives_address, asks):
    rig.aws.routes[SUBNETS[0]] = route
    rig.aws.gives_addresses = {SUBNETS[0]} if gives_address else set()

    plan, warnings = reviewed(rig)

    assert (any("public address" in each for each in plan.changes), warnings) == (asks, [])
    assert drive(rig, "deploy", repeat=False).state == "running"
    assert ("AssociatePublicIpAddress" in rig.aws.existing()[0].interface) == asks


@pytest.mark.parametrize("route", [None, {"natGatewayId": "nat-deleted", "state": "blackhole"}])
def test_a_subnet_with_no_way_out_is_refused_in_the_plan(rig, route):
    rig.aws.routes[SUBNETS[1]] = route

    with pytest.raises(Refused, match=f"no working route to the internet from {SUBNETS[1]},"):
        reviewed(rig)
    with pytest.raises(Refused, match="no working route"):
        rig.platform().check_network(rig.deployment)


def test_an_image_in_ecr_with_weights_in_s3_may_do_with_vpc_endpoints(rig):
    rig.aws.routes[SUBNETS[0]] = None

    _, (warning,) = reviewed(rig, image=IN_ECR, model="s3://weights/gemma-4-E4B-it")

    assert SUBNETS[0] in warning


def test_an_older_stack_that_hides_the_routes_still_deploys(rig):
    rig.aws.fail("DescribeSubnets", "UnauthorizedOperation", times=9)

    assert "ec2:DescribeRouteTables" in reviewed(rig)[1][0]
    assert drive(rig, "deploy", repeat=False).state == "running"


@pytest.mark.parametrize(
    ("parameter", "keys", "message"),
    [
        (AMI_PARAMETER, {}, "no Deep Learning Base AMI"),
        (None, {"subnet_ids": ["subnet-typo"]}, "lacks one of the subnets"),
        ("/gemma-sre/ec2/stack-version", {"image": IN_ECR}, "may not pull.*aws cloudformation deploy"),
    ],
)
def test_whatever_else_would_fail_the_launch_is_refused(rig, parameter, keys, message):
    rig.aws.account.parameters.pop(parameter, None)

    with pytest.raises(GemmaError, match=message):
        reviewed(rig, **keys)


@pytest.mark.slow
def test_a_tunnel_without_its_plugin_is_refused_by_the_plan_and_by_doctor(rig, monkeypatch):
    (rig.folder / "redis-server").symlink_to(shutil.which("redis-server"))
    monkeypatch.setenv("PATH", str(rig.folder))
    monkeypatch.setenv("AWS_ENDPOINT_URL_STS", "http://127.0.0.1:9")  # so permissions go unchecked
    configure(config_for(rig.changed(tunnel=True)))

    done = shell("deploy", "prod", "--dry-run")

    assert (done.returncode, "session-manager-plugin" in done.stderr) == (1, True)
    assert "FAILED" in next(line for line in shell("doctor").stdout.splitlines() if "Access to" in line)
    assert rig.aws.requests("RunInstances") == []


def test_an_instance_that_never_reported_is_explained_by_its_console(rig):
    rig.aws.fail("DescribeSubnets", "UnauthorizedOperation")
    rig.aws.routes[SUBNETS[0]] = None

    failed = attempt(rig, "deploy", repeat=False)

    assert failed.cause.endswith(
        "Its console ends: ERROR Could not read the secret gemma-sre/api-key. Connect timeout"
    )


def test_an_instance_that_runs_in_silence_shows_its_console_once_it_is_late(rig):
    rig.aws.fail("DescribeSubnets", "UnauthorizedOperation")
    rig.aws.routes[SUBNETS[0]] = None
    carry_out(rig, plan_for(rig, "deploy"), repeat=False)
    (instance,) = rig.aws.existing()
    instance.ticks = -100

    with pytest.raises(ModelCold, match="not listening yet"):
        rig.platform().endpoint(rig.deployment)
    instance.since -= timedelta(minutes=6)
    with pytest.raises(ModelDown, match=r"written nothing to its log.*Connect timeout"):
        rig.platform().endpoint(rig.deployment)


def test_a_failure_that_reached_the_log_needs_no_console(rig):
    rig.break_server()

    assert attempt(rig, "deploy", repeat=False).cause.endswith("when vLLM cannot start.")
    assert rig.aws.requests("GetConsoleOutput") == []


def test_the_disk_is_fast_and_a_stop_counts_only_the_throughput_that_it_has(rig):
    drive(rig, "deploy", repeat=False)
    (instance,) = rig.aws.existing()

    assert instance.launch["BlockDeviceMapping"][0]["Ebs"]["Throughput"] == "500"
    assert "$27 a month" in plan_for(rig, "stop").still_bills[0]
    del instance.tags["gemma-sre:disk-mib-per-second"]  # as the first release launched it
    assert "$12 a month" in plan_for(rig, "stop").still_bills[0]
    assert plan_for(rig, "deploy").steps == []
