import json
import shlex

import pytest

from infra.core.errors import ModelCold, Refused, Unavailable
from infra.platforms.base import StepCall
from infra.platforms.deployment import Observed
from tests.standins.sagemaker import ACCOUNT, arn
from tests.support.driver import attempt, carry_out, complete, drive, plan_for
from tests.support.rigs.sagemaker import ENDPOINT, SagemakerRig


@pytest.fixture
def rig(tmp_path):
    with SagemakerRig(tmp_path) as rig:
        yield rig


def change(rig, verb, **keys):
    return drive(rig, verb, rig.changed(**keys), repeat=False)


def first_plan(rig, **keys):
    return rig.platform().plan("deploy", rig.changed(**keys), Observed(state="absent"))


def rendered(rig, **keys):
    commands = rig.platform().render(rig.changed(**keys)).split("\n\n")
    return {words[2]: json.loads(words[-1]) for words in map(shlex.split, commands)}


def test_three_keys_are_enough_and_config_shows_what_is_sent(rig):
    observed = change(rig, "deploy")

    ((model,), (config,)) = rig.aws.models.values(), rig.aws.configs.values()
    shown, container = rendered(rig), model["PrimaryContainer"]
    assert model["ExecutionRoleArn"] == f"arn:aws:iam::{ACCOUNT}:role/gemma-sre-sagemaker"
    assert container == shown["create-model"]["PrimaryContainer"]
    assert config["ProductionVariants"] == shown["create-endpoint-config"]["ProductionVariants"]
    assert container["Image"].startswith("763104351884.dkr.ecr.us-east-1.amazonaws.com/vllm:0.30.0")
    assert container["Environment"]["SM_VLLM_MODEL"] == "google/gemma-4-12B-it-qat-w4a16-ct"
    assert container["Environment"]["SM_VLLM_ENABLE_AUTO_TOOL_CHOICE"] == "true"
    assert (observed.model, observed.hardware, observed.instances) == ("gemma-4-12b-qat", "ml.g6.xlarge", 1)
    assert "--enable-auto-tool-choice --tool-call-parser gemma4" in " ".join(observed.arguments)


@pytest.mark.slow
def test_a_missing_role_says_how_to_make_it_and_a_named_one_is_used(rig):
    rig.aws.roles = {role := f"arn:aws:iam::{ACCOUNT}:role/team/serving"}

    assert "aws cloudformation deploy" in attempt(rig, "deploy").fix
    assert rig.existing() == 0

    change(rig, "deploy", execution_role_arn=role)
    assert [model["ExecutionRoleArn"] for model in rig.aws.models.values()] == [role]


@pytest.mark.slow
def test_weights_in_s3_are_mounted_and_a_vpc_is_joined(rig):
    keys = {"subnet_ids": ["subnet-1"], "security_group_ids": ["sg-1"]}
    change(rig, "deploy", model="s3://weights/gemma-4-e4b", **keys)

    (model,) = rig.aws.models.values()
    container = model["PrimaryContainer"]
    assert container["ModelDataSource"]["S3DataSource"]["S3Uri"] == "s3://weights/gemma-4-e4b/"
    assert container["Environment"]["SM_VLLM_MODEL"] == "/opt/ml/model"
    assert model["VpcConfig"] == {"Subnets": ["subnet-1"], "SecurityGroupIds": ["sg-1"]}


@pytest.mark.slow
def test_without_capacity_the_next_pool_is_used_and_the_dearest_sets_the_price(rig):
    rig.aws.no_capacity = {"ml.g6.xlarge"}
    pools = {"fallback_instance_types": ["ml.g6.2xlarge", "ml.g6e.xlarge"]}

    assert "fallback_instance_types" in attempt(rig, "deploy", repeat=False).fix
    assert first_plan(rig, min=2, **pools).hourly_usd == 2 * 2.61
    assert first_plan(rig, fallback_instance_types=["ml.g5.xlarge"]).hourly_usd is None

    assert change(rig, "deploy", **pools).hardware == "ml.g6.2xlarge"
    assert plan_for(rig, "deploy", rig.changed(**pools)).steps == []
    assert rig.existing() == 1


@pytest.mark.slow
def test_a_count_changes_in_place_and_survives_a_stop(rig):
    change(rig, "deploy")

    assert change(rig, "scale", min=3).instances == 3
    assert "UpdateEndpoint" not in rig.aws.operations
    assert plan_for(rig, "scale", rig.changed(min=3, max=3)).steps == []

    assert change(rig, "stop", min=3).model == "gemma-4-12b-qat"
    assert (len(rig.aws.endpoints), len(rig.aws.configs), len(rig.aws.models)) == (0, 1, 1)
    started = change(rig, "start", min=3, context=4096)
    assert (started.instances, rig.existing()) == (3, 1)
    assert "8192" in started.arguments


@pytest.mark.slow
def test_scaling_a_stopped_endpoint_starts_nothing(rig):
    change(rig, "deploy")
    change(rig, "stop")

    scaled = change(rig, "scale", instance_type="ml.g6e.xlarge")

    assert (scaled.state, scaled.hardware, rig.billing()) == ("stopped", "ml.g6e.xlarge", 0)


def test_a_failed_update_is_sent_once_and_leaves_the_old_server_answering(rig):
    before = change(rig, "deploy")
    rig.break_server()

    failure = attempt(rig, "deploy", rig.changed(context=4096))

    assert "ping health check" in failure.cause
    assert "still answer" in failure.cause
    assert rig.aws.operations.count("UpdateEndpoint") == rig.existing() == 1
    assert rig.platform().observe(rig.deployment) == before
    assert complete(rig.platform().endpoint(rig.deployment))


@pytest.mark.slow
def test_an_update_beyond_the_quota_offers_the_way_that_needs_less(rig):
    rig.aws.quota = 1
    change(rig, "deploy")

    failure = attempt(rig, "deploy", rig.changed(context=4096), repeat=False)

    assert "ml.g6.xlarge for endpoint usage" in failure.cause
    assert "`stop` and then `deploy`" in failure.fix
    change(rig, "stop")
    assert "4096" in change(rig, "deploy", context=4096).arguments


def test_a_destroy_waits_for_an_endpoint_that_is_being_created(rig):
    plan = plan_for(rig, "deploy")
    for step in ("model", "configure", "create"):
        rig.platform().advance(StepCall("first", plan, step, {}))
    rig.aws.endpoints[ENDPOINT].ticks = 8

    with pytest.raises(ModelCold):
        rig.platform().endpoint(rig.deployment)
    destroy = plan_for(rig, "destroy")

    assert "until it has finished starting" in destroy.warnings[0]
    assert carry_out(rig, destroy) is None
    assert (rig.aws.endpoints, rig.aws.configs, rig.aws.models) == ({}, {}, {})


def test_a_destroy_takes_a_lone_model_of_ours_and_nothing_of_anyone_elses(rig):
    rig.platform().advance(StepCall("first", plan_for(rig, "deploy"), "model", {}))
    theirs = {f"{ENDPOINT}-0123456789ab": [], f"{ENDPOINT}-eu-0123456789ab": ["prod-eu"]}
    for name, owners in theirs.items():
        rig.aws.models[name] = {"CreationTime": 1}
        rig.aws.tags[arn("model", name)] = [{"Key": "gemma-sre:deployment", "Value": each} for each in owners]

    change(rig, "destroy")

    assert rig.aws.models.keys() == theirs.keys()


@pytest.mark.slow
def test_lost_replies_make_nothing_twice(rig):
    for operation in ("CreateModel", "CreateEndpointConfig", "CreateEndpoint"):
        rig.aws.lose_reply(operation)

    assert change(rig, "deploy").state == "running"
    assert rig.existing() == 1


@pytest.mark.slow
def test_throttling_is_worth_another_try(rig):
    rig.aws.fail("ListModels", "ThrottlingException")

    with pytest.raises(Unavailable):
        rig.platform().advance(StepCall("first", first_plan(rig), "model", {}))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"min": 0}, "stop prod"),
        ({"min": 1, "max": 3}, "fixed number"),
        ({"region": "il-central-1"}, "Set `image`"),
        ({"model": "gs://weights/gemma-4-e4b"}, "s3://"),
        ({"subnet_ids": ["subnet-1"]}, "both"),
        ({"model": "gemma-4-12b", "fallback_instance_types": ["ml.g6.xlarge"]}, "does not fit"),
        ({"fallback_instance_types": ["ml.g6.12xlarge"]}, "as many GPUs"),
        ({"vllm_args": ["--ignore-patterns", "a", "b"]}, "one value"),
        ({"vllm_args": ["--speculative-config.method", "mtp"]}, "dotted"),
        ({"vllm_args": ["--chat-template", "x" * 1025]}, "1,024 bytes"),
    ],
)
def test_what_sagemaker_cannot_do_is_refused_before_anything_is_made(rig, keys, message):
    with pytest.raises(Refused, match=message):
        first_plan(rig, **keys)
