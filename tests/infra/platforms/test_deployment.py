import pytest
from pydantic import ValidationError

from infra.platforms.deployment import Deployment

EC2 = {"name": "prod", "platform": "ec2", "model": "gemma-4-e4b", "region": "us-east-1"}
CLOUD_RUN = EC2 | {"platform": "cloud-run", "project": "my-project", "region": "us-east4"}
LOCAL = {"name": "local", "platform": "local"}
EXTERNAL = {"name": "default", "platform": "external", "url": "http://127.0.0.1:8000"}


@pytest.mark.parametrize(
    "table",
    [
        EC2,
        EC2
        | {"region": "us-gov-west-1", "instance_profile": "arn:aws:iam::123456789012:instance-profile/a/b"},
        EC2 | {"model": "s3://my.weights/gemma/v=2/", "image": "registry:5000/vllm@sha256:abc", "ttl": "4h"},
        CLOUD_RUN | {"min": 0, "max": 2, "gpu": "nvidia-l4"},
        LOCAL | {"model": "~/My Models/small.gguf"},
        EXTERNAL | {"model": "anything at all"},
    ],
)
def test_a_valid_table_survives_being_stored_with_every_default(table):
    deployment = Deployment(**table)

    assert Deployment.model_validate_json(deployment.model_dump_json()) == deployment


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (EC2 | {"region": None}, 'needs `region`. Add it, as in region = "us-east-1"'),
        (EC2 | {"model": ""}, "needs `model`"),
        (CLOUD_RUN | {"project": None}, "needs `project`"),
        (EXTERNAL | {"url": None}, "needs `url`"),
        (EC2 | {"gpu": "l4"}, "does not use `gpu`. Set `instance_type`"),
        (EC2 | {"min": 0}, "one instance"),
        (CLOUD_RUN | {"spot": True}, "does not use `spot`"),
        (EXTERNAL | {"ttl": "1h"}, "does not use `ttl`"),
        (CLOUD_RUN | {"min": 3, "max": 2}, "above `max`"),
        (EC2 | {"region": "us-east4"}, "like us-east-1"),
        (CLOUD_RUN | {"region": "us-east-1"}, "like us-east4"),
        (EC2 | {"region": "us-east-1\n"}, "`region`"),
        (EC2 | {"instance_type": "g6.xlarge; id"}, "`instance_type`"),
        (EC2 | {"image": "--privileged"}, "`image`"),
        (EC2 | {"subnet_ids": ["subnet-1", "vpc-1"]}, "'vpc-1'"),
        (EC2 | {"model": "gemma4-12b-qat"}, "Did you mean gemma-4-12b-qat?"),
        (EC2 | {"model": "gemma-4-26b-qat"}, "no QAT build"),
        (EC2 | {"model": "org/$(id)"}, "not a known model"),
        (EC2 | {"model": "s3://bucket/../other"}, "not a known model"),
        (EC2 | {"vllm_args": ["--max-num-seqs 8"]}, "each word as its own item"),
        (EC2 | {"vllm_args": ["--max-num-seqs", "many"]}, "whole number"),
        (EC2 | {"vllm_args": ["--gpu-memory-utilization", "90"]}, "up to 1.0"),
        (EC2 | {"vllm_args": ["--seed", "1\nBOOT"]}, "line break"),
        (EC2 | {"vllm_args": ["--max-model-len", "1024"]}, "`context`"),
        (EC2 | {"vllm_args": ["--port=9000"]}, "set by the platform"),
    ],
)
def test_a_mistake_is_named_with_its_fix(table, message):
    with pytest.raises(ValidationError) as error:
        Deployment(**table)

    assert message in error.value.errors()[0]["msg"]


@pytest.mark.parametrize("words", [["--api-key", "hunter2"], ["--hf_token=hunter2"], ["--api-key hunter2"]])
def test_a_secret_among_the_arguments_is_refused_without_being_repeated(words):
    with pytest.raises(ValidationError) as error:
        Deployment(**EC2, vllm_args=words)

    assert "hunter2" not in error.value.errors()[0]["msg"]
