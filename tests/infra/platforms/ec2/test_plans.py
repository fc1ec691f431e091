"""Plans and `render` are pure, so nothing here has a cloud to call."""

import json
import shlex

import pytest

from infra.core.environment import Environment
from infra.core.errors import Refused
from infra.platforms.deployment import Deployment, Observed
from infra.platforms.ec2.platform import Ec2Platform

ABSENT = Observed(state="absent")


@pytest.fixture
def platform(own_home):
    return Ec2Platform(Environment(gemma_sre_home=own_home))


def prod(**keys):
    return Deployment(
        **{"name": "prod", "platform": "ec2", "model": "gemma-4-e4b", "region": "us-east-1"} | keys
    )


def test_a_first_plan_names_the_hardware_its_price_and_who_can_reach_it(platform):
    plan = platform.plan("deploy", prod(), ABSENT)

    assert (plan.target.instance_type, plan.hourly_usd, plan.wait_seconds) == ("g6.xlarge", 0.8048, 600)
    assert "150 GiB disk ($12 a month)" in plan.changes[0]
    assert plan.reach.startswith("No public port")


def test_a_model_that_cannot_fit_is_refused_before_any_call(platform):
    with pytest.raises(Refused, match=r"g7e\.2xlarge"):
        platform.plan("deploy", prod(model="gemma-4-31b", instance_type="g6.xlarge"), ABSENT)


def test_a_mistaken_deployment_can_still_be_stopped_and_destroyed(platform):
    mistaken = prod(model="gemma-4-31b", instance_type="g6.xlarge")
    running = Observed(state="running", hardware="g6.xlarge", instances=1, facts={"instance": "i-1"})

    assert platform.plan("stop", mistaken, running).steps
    assert platform.plan("destroy", mistaken, running).steps


def test_a_start_is_priced_by_the_instance_that_exists(platform):
    stopped = Observed(state="stopped", hardware="g7e.2xlarge", facts={"instance": "i-1"})

    assert platform.plan("start", prod(instance_type="g6.xlarge"), stopped).hourly_usd == 3.363
    assert (
        platform.plan("start", prod(), stopped.model_copy(update={"hardware": "p9.huge"})).hourly_usd is None
    )


def test_a_price_says_what_it_does_not_know(platform):
    abroad = platform.plan("deploy", prod(region="eu-west-2", spot=True), ABSENT)

    assert "Spot costs at most this. eu-west-2 may cost more." in abroad.price_note
    assert platform.plan("deploy", prod(instance_type="g6.12xlarge"), ABSENT).hourly_usd is None


def test_arguments_too_long_for_user_data_are_refused(platform):
    with pytest.raises(Refused, match="16 KB"):
        platform.plan("deploy", prod(vllm_args=["--chat-template", "x" * 13_000]), ABSENT)


def test_render_gives_a_command_that_a_shell_reads_back_as_the_request(platform):
    rendered = platform.render(prod(spot=True, subnet_ids=["subnet-1"], model="s3://weights/gemma-4-31b"))
    script, command = rendered.split("\nBOOT\n")
    words = shlex.split(command.replace("\\\n", ""), comments=True)
    options = dict(zip(words[3::2], words[4::2], strict=True))

    assert words[:3] == ["aws", "ec2", "run-instances"]
    assert "s3://weights/gemma-4-31b" in script
    assert (options["--instance-type"], options["--subnet-id"]) == ("g7e.2xlarge", "subnet-1")
    assert options["--image-id"].startswith("resolve:ssm:/aws/service/deeplearning/")
    assert json.loads(options["--instance-market-options"])["MarketType"] == "spot"
    assert json.loads(options["--block-device-mappings"])[0]["Ebs"]["VolumeSize"] == 250
    assert json.loads(options["--metadata-options"])["HttpPutResponseHopLimit"] == 2
