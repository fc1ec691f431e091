"""The host that a container gets, and what becomes of one that cannot start."""

import time

import pytest

from infra.core.errors import Refused
from tests.support.driver import carry_out, drive, plan_for
from tests.support.rigs.sagemaker import ENDPOINT, SagemakerRig

REPOSITORY = "123456789012.dkr.ecr.us-east-1.amazonaws.com/vllm"
CUDA_12, CUDA_13 = "al2-ami-sagemaker-inference-gpu-3-1", "al2023-ami-sagemaker-inference-gpu-4-1"
CREATED = 1_790_000_000
BAD_FLAG = ["usage: vllm [-h] [-v]", "vllm: error: unrecognized arguments: --disable-log-requests"]
ENGINE_DIED = [
    "(EngineCore pid=9) ERROR 12-29 15:00:00 [core.py:1] Traceback (most recent call last):",
    "(EngineCore pid=9) ERROR 12-29 15:00:00 [core.py:1] torch.OutOfMemoryError: CUDA out of memory.",
    "(APIServer pid=7) Traceback (most recent call last):",
    "(APIServer pid=7) RuntimeError: Engine core initialization failed. See root cause above.",
]
CAUGHT = ["(APIServer pid=7) WARNING 12-29 15:00:00 [x.py:1] Traceback (most recent call last):"]


@pytest.fixture
def rig(tmp_path):
    with SagemakerRig(tmp_path) as rig:
        rig.logs.requests_a_second = None
        yield rig


def log(rig, at, lines):
    rig.logs.add(f"/aws/sagemaker/Endpoints/{ENDPOINT}", [(at, line) for line in lines], "AllTraffic/i-1")


def hosts(rig):
    return [each["ProductionVariants"][0]["InferenceAmiVersion"] for each in rig.aws.configs.values()]


@pytest.mark.parametrize(
    ("lines", "ago", "cause"),
    [
        (BAD_FLAG, [600], "unrecognized arguments: --disable-log"),
        (ENGINE_DIED, [60, 0], "CUDA out of memory"),
    ],
)
def test_a_crash_is_reported_while_the_endpoint_is_still_creating(rig, lines, ago, cause):
    rig.aws.broken, rig.aws.patience = True, 12
    for seconds in ago:
        log(rig, time.time() - seconds, lines)

    failed = carry_out(rig, plan_for(rig, "deploy"), repeat=False)

    assert rig.aws.endpoints[ENDPOINT].status == "Creating"
    assert cause in failed.cause
    assert rig.platform().observe(rig.deployment).detail == failed.cause

    repair = plan_for(rig, "deploy", rig.changed(context=4096))
    assert [step.name for step in repair.steps] == ["model", "configure", "delete", "create", "tidy"]


@pytest.mark.parametrize(
    "written",
    [
        [(600, CAUGHT), (500, CAUGHT)],
        [(0, ENGINE_DIED)],
        [(600, ENGINE_DIED), (500, ["Loading weights"])],
        [(600, ENGINE_DIED), (500, ENGINE_DIED), (400, ["INFO:     Application startup complete."])],
    ],
    ids=["caught", "may be restarted", "restarted", "recovered"],
)
def test_a_container_that_may_yet_serve_is_waited_for(rig, written):
    for ago, lines in written:
        log(rig, time.time() - ago, lines)

    assert carry_out(rig, plan_for(rig, "deploy"), repeat=False) is None


def test_the_crash_of_an_earlier_endpoint_of_that_name_does_not_count(rig):
    log(rig, CREATED - 600, BAD_FLAG)

    assert carry_out(rig, plan_for(rig, "deploy"), repeat=False) is None


@pytest.mark.parametrize(
    ("keys", "host"),
    [
        ({}, CUDA_13),
        ({"image": f"{REPOSITORY}:patched"}, CUDA_13),
        ({"image": f"{REPOSITORY}:0.19-gpu-py312-cu129-ubuntu22.04"}, CUDA_12),
        ({"image": f"{REPOSITORY}:cu129", "instance_type": "ml.g7e.2xlarge"}, CUDA_13),
        ({"image": f"{REPOSITORY}:patched", "inference_ami_version": CUDA_12}, CUDA_12),
    ],
)
def test_the_host_follows_the_images_cuda(rig, keys, host):
    assert carry_out(rig, plan_for(rig, "deploy", rig.changed(**keys)), repeat=False) is None

    assert hosts(rig) == [host]


def test_an_endpoint_that_an_earlier_release_put_on_cuda_13_stays_until_it_is_asked_to_move(rig):
    rig.deployment = rig.changed(image=f"{REPOSITORY}:cu129")
    drive(rig, "deploy", rig.changed(inference_ami_version=CUDA_13), repeat=False)
    (config,) = rig.aws.configs.values()
    model = config["ProductionVariants"][0]["ModelName"]
    rig.deployment = rig.changed(instance_type="ml.g6.xlarge")

    assert plan_for(rig, "deploy").steps == []
    assert [step.name for step in plan_for(rig, "scale", rig.changed(min=2)).steps] == ["count"]

    drive(rig, "deploy", rig.changed(inference_ami_version=CUDA_12), repeat=False)
    assert (hosts(rig), list(rig.aws.models)) == ([CUDA_12], [model])


def test_an_image_outside_ecr_is_refused_before_approval(rig):
    with pytest.raises(Refused, match="only from ECR"):
        rig.platform().review(plan_for(rig, "deploy", rig.changed(image="vllm/vllm-openai:v0.30.0")))
