"""The traps of EC2, through boto3 and a strict stand-in. What all platforms promise is in test_contract."""

import pytest

from infra.core.errors import ModelCold, ModelDown, Refused, Unavailable
from infra.platforms.base import Done, StepCall
from tests.standins.ec2_account import AMI, AMI_PARAMETER, GROUP, PROFILE, SUBNETS
from tests.support.driver import carry_out, plan_for
from tests.support.rigs.ec2 import Ec2Rig


@pytest.fixture
def rig(tmp_path):
    with Ec2Rig(tmp_path) as rig:
        rig.aws.lateness = 0
        yield rig


def run(rig, verb, repeat=False, **changes):
    """The Failed, or None."""
    return carry_out(rig, plan_for(rig, verb, rig.changed(**changes)), repeat)


def deployed(rig, **changes):
    assert run(rig, "deploy", **changes) is None
    (instance,) = rig.aws.existing()
    return instance


def launch_call(rig):
    plan = plan_for(rig, "deploy")
    prepared = rig.platform().advance(StepCall("op", plan, "prepare", {}))
    return StepCall("op", plan, "launch", prepared.save)


def test_an_instance_is_launched_tagged_closed_and_with_no_secret_in_sight(rig, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_stays_on_the_bot")
    rig.aws.images[AMI] = {"device": "/dev/xvda", "gib": 180}

    instance = deployed(rig)

    key = rig.aws.account.secrets["gemma-sre/api-key"]
    sent = str(instance.launch) + instance.user_data
    assert len(key) >= 32
    assert key not in sent
    assert "hf_stays_on_the_bot" not in sent
    assert instance.tags["gemma-sre:deployment"] == "prod"
    assert instance.launch["MetadataOptions"] == {
        "HttpTokens": "required",
        "InstanceMetadataTags": "enabled",
        "HttpPutResponseHopLimit": "1",
    }
    assert instance.launch["BlockDeviceMapping"][0]["Ebs"] == {
        "VolumeSize": "180",
        "VolumeType": "gp3",
        "Throughput": "500",
        "Encrypted": "true",
        "DeleteOnTermination": "true",
    }
    assert "$29 a month for 180 GiB" in plan_for(rig, "stop").still_bills[0]


def test_what_runs_is_observed_from_the_instance_and_not_from_the_configuration(rig):
    template = "a b " * 200
    deployed(rig, model="gemma-4-e2b", vllm_args=["--chat-template", template])

    observed = rig.platform().observe(rig.deployment)

    assert (observed.model, observed.image) == ("gemma-4-e2b", "vllm/vllm-openai:v0.30.0")
    assert observed.arguments[-2:] == ("--chat-template", template)


def test_a_launch_whose_reply_is_lost_is_repeated_in_its_zone_while_the_instance_is_invisible(rig):
    rig.aws.lateness = 5
    rig.aws.lose_reply("RunInstances")
    call = launch_call(rig)

    with pytest.raises(Unavailable):
        rig.platform().advance(call)
    rig.aws.account.parameters[AMI_PARAMETER] = "ami-released-meanwhile"
    outcome = rig.platform().advance(call)

    (instance,) = rig.aws.existing()
    assert outcome == Done({"instance": instance.id})
    assert len(rig.aws.requests("RunInstances")) == 2


def test_zones_are_tried_in_turn_each_with_its_own_token(rig):
    rig.aws.fail("RunInstances", "Unsupported", times=2)
    rig.aws.no_capacity = {SUBNETS[1]}

    assert run(rig, "deploy", repeat=True) is None

    tried = {(each["SubnetId"], each["ClientToken"]) for each in rig.aws.requests("RunInstances")}
    assert len(tried) == len({token for _, token in tried}) == 3
    assert [each.launch["SubnetId"] for each in rig.aws.existing()] == [SUBNETS[2]]


def test_no_capacity_anywhere_says_what_to_try(rig):
    rig.aws.no_capacity = set(SUBNETS)

    failed = run(rig, "deploy")

    assert "no capacity for a g6.xlarge" in failed.cause
    assert "other zones" in failed.fix
    assert len(rig.aws.requests("RunInstances")) == 3


@pytest.mark.parametrize(
    ("code", "fix"),
    [
        ("VcpuLimitExceeded", "(L-DB2E81BA) by 4 vCPUs"),
        ("MaxSpotInstanceCountExceeded", "L-3819A6DF"),
        ("UnauthorizedOperation", "Allow RunInstances"),
    ],
)
def test_a_quota_or_a_permission_fails_at_once_with_what_to_do(rig, code, fix):
    rig.aws.fail("RunInstances", code)

    assert fix in run(rig, "deploy").fix
    assert len(rig.aws.requests("RunInstances")) == 1


def test_without_the_stack_the_error_gives_the_command_and_four_keys_do_instead(rig):
    rig.aws.account.parameters.clear()
    rig.aws.account.secrets["gemma-sre/api-key"] = "the-teams-own"

    assert "aws cloudformation deploy" in run(rig, "deploy").fix
    network = {"subnet_ids": SUBNETS[1:], "security_group_ids": [GROUP], "instance_profile": PROFILE}
    assert "`ami`" in run(rig, "deploy", **network).fix

    assert deployed(rig, ami=AMI, **network).launch["SubnetId"] == SUBNETS[1]
    assert rig.platform().endpoint(rig.deployment).headers() == {"Authorization": "Bearer the-teams-own"}


@pytest.mark.parametrize(
    ("rule", "refused"),
    [
        ({"ipProtocol": "tcp", "fromPort": 0, "toPort": 9000, "ipRanges": [{"cidrIp": "0.0.0.0/0"}]}, True),
        ({"ipProtocol": "-1", "ipv6Ranges": [{"cidrIpv6": "::/0"}]}, True),
        ({"ipProtocol": "tcp", "fromPort": 443, "toPort": 443, "ipRanges": [{"cidrIp": "0.0.0.0/0"}]}, False),
        ({"ipProtocol": "-1", "ipRanges": [{"cidrIp": "10.0.0.0/16"}]}, False),
    ],
)
def test_a_security_group_that_opens_the_server_to_the_world_is_refused(rig, rule, refused):
    rig.aws.ingress = [rule]

    outcome = rig.platform().advance(StepCall("op", plan_for(rig, "deploy"), "prepare", {}))

    assert ("whole internet" in getattr(outcome, "cause", "")) == refused


def test_a_new_model_gets_a_new_instance_and_two_never_bill_at_once(rig):
    old = deployed(rig)
    rig.aws.lateness = 3

    new = deployed(rig, model="gemma-4-e2b")

    assert (old.state, rig.aws.most_billing) == ("terminated", 1)
    assert "google/gemma-4-E2B-it" in new.user_data


def test_a_replacement_that_cannot_launch_brings_the_old_server_back(rig):
    old = deployed(rig)
    rig.aws.no_capacity = {"g6e.xlarge"}

    failed = run(rig, "deploy", model="gemma-4-12b")

    assert "no capacity for a g6e.xlarge" in failed.cause
    assert rig.aws.billing() == rig.aws.existing() == [old]


@pytest.mark.slow
def test_a_replacement_that_was_cut_short_is_tidied_by_the_next_deploy(rig):
    old = deployed(rig)
    plan = plan_for(rig, "deploy", rig.changed(context=4096))
    carry_out(rig, plan.model_copy(update={"steps": plan.steps[:-1]}), repeat=False)
    assert len(rig.aws.existing()) == 2

    assert deployed(rig, context=4096) is not old
    assert len(rig.aws.instances) == 2


@pytest.mark.slow
def test_a_resize_keeps_the_instance_and_goes_back_if_the_new_type_cannot_start(rig):
    instance = deployed(rig)

    assert run(rig, "scale", instance_type="g6.2xlarge") is None
    assert (rig.aws.billing(), instance.type) == ([instance], "g6.2xlarge")

    rig.aws.no_capacity = {"g6e.xlarge"}
    assert "back as it was" in run(rig, "scale", repeat=True, instance_type="g6e.xlarge").cause
    assert (rig.aws.billing(), instance.type) == ([instance], "g6.2xlarge")


def test_resizing_a_stopped_instance_does_not_start_its_bill(rig):
    instance = deployed(rig)
    rig.aws.move(instance, "stopped")

    assert run(rig, "scale", instance_type="g6.2xlarge") is None
    assert (instance.state, instance.type) == ("stopped", "g6.2xlarge")


@pytest.mark.slow
def test_scaling_to_more_gpus_takes_a_new_instance_that_uses_them_all(rig):
    deployed(rig)

    assert run(rig, "scale", instance_type="g6.12xlarge") is None

    (instance,) = rig.aws.existing()
    assert "--tensor-parallel-size 4" in instance.user_data


@pytest.mark.slow
def test_spot_can_be_stopped_resized_and_destroyed_without_coming_back(rig):
    rig.deployment = rig.changed(spot=True)
    deployed(rig)

    for verb, changes in [("restart", {}), ("scale", {"instance_type": "g6.2xlarge"}), ("destroy", {})]:
        assert run(rig, verb, **changes) is None, verb

    assert rig.aws.existing() == []
    assert [each.state for each in rig.aws.spot_requests.values()] == ["cancelled", "cancelled"]


def test_an_interrupted_spot_instance_cannot_be_started_and_a_stop_keeps_it_from_returning(rig):
    rig.aws.interrupt(deployed(rig, spot=True))

    observed = rig.platform().observe(rig.deployment)
    assert (observed.state, observed.spot, observed.instances) == ("failed", True, 0)
    with pytest.raises(Refused, match="took back"):
        plan_for(rig, "start")

    assert run(rig, "stop") is None
    assert rig.aws.existing() == []


def test_a_spot_request_whose_instance_was_terminated_by_hand_is_still_cancelled(rig):
    rig.aws.move(deployed(rig, spot=True), "terminated")
    (relaunched,) = rig.aws.existing()
    plan = plan_for(rig, "destroy")

    assert carry_out(rig, plan, repeat=False) is None

    assert relaunched.id in plan.warnings[0]
    assert [each.state for each in rig.aws.spot_requests.values()] == ["cancelled"]


def test_a_server_that_powered_itself_off_is_failed_bills_nothing_and_can_be_started(rig):
    instance = deployed(rig)
    rig.aws.move(instance, "stopped", "Client.InstanceInitiatedShutdown")

    observed = rig.platform().observe(rig.deployment)
    assert (observed.state, observed.instances) == ("failed", 0)
    with pytest.raises(ModelDown, match="logs prod"):
        rig.platform().endpoint(rig.deployment)

    rig.aws.fail("StartInstances", "IncorrectInstanceState")
    assert run(rig, "start") is None
    assert instance.state == "running"


def test_an_instance_that_lost_its_tag_since_the_plan_is_left_alone(rig):
    instance = deployed(rig)
    plans = [plan_for(rig, verb) for verb in ("restart", "destroy")]
    del instance.tags["gemma-sre:deployment"]

    for plan in plans:
        carry_out(rig, plan, repeat=False)

    assert instance.state == "running"
    assert not any(map(rig.aws.requests, ("StopInstances", "StartInstances", "TerminateInstances")))


def test_a_server_that_is_not_listening_yet_is_cold(rig):
    rig.aws.server = None
    deployed(rig)

    with pytest.raises(ModelCold, match="not listening yet"):
        rig.platform().endpoint(rig.deployment)
