"""`ask`, triage, `benchmark`, `metrics` and `logs` from the shell, on every cloud platform."""

from pathlib import Path

import pytest

from tests.conftest import NOBODY_LISTENS
from tests.standins.cloud_logging import CloudLogging
from tests.standins.cloudwatch import CloudWatch
from tests.standins.vllm import GREETING
from tests.support.bot import configure, shell, shell_json
from tests.support.driver import drive
from tests.support.job_runner import config_for
from tests.support.outage import CAUSE, as_text, outage
from tests.support.rigs.rig import rig_for

pytestmark = pytest.mark.slow


@pytest.fixture(params=["ec2", "cloud-run", "kubernetes", "sagemaker", "gce"])
def rig(request, tmp_path):
    with rig_for(request.param, tmp_path) as rig:
        drive(rig, "deploy", repeat=False)
        awake = {"wake_for_triage": True} if rig.deployment.SCALES_TO_ZERO else {}
        configure(config_for(rig.deployment, **awake))
        yield rig


def test_a_deployment_answers_diagnoses_and_is_benchmarked(rig):
    Path("app.log").write_text(as_text(outage()))

    assert GREETING in shell("ask", "Are you there?").stdout

    cause = shell_json("logs", "app.log")["diagnosis"]["cause"]
    assert ("config reloaded" in cause["text"], cause["cites"]) == (True, ["E1"])

    metrics = shell("metrics")
    refusal = {"sagemaker": "SageMaker", "cloud-run": "asleep"}.get(rig.deployment.platform)
    assert refusal in metrics.stderr if refusal else metrics.returncode == 0

    sizes = ("--input-tokens", 128, "--output-tokens", 16, "--requests", 16)
    cells = shell_json("benchmark", "--concurrency", "1,16", *sizes)["results"]
    assert [(each["max_concurrency"], each["completed"], each["failed"]) for each in cells] == [
        (1, 16, 0),
        (16, 16, 0),
    ]
    assert all(each["total_input_tokens"] == pytest.approx(16 * 128, rel=0.1) for each in cells)


@pytest.mark.parametrize("rig", ["ec2", "sagemaker", "cloud-run"], indirect=True)
def test_a_deployment_is_a_log_source_with_no_further_configuration(rig):
    with CloudWatch() as amazon, CloudLogging("acme") as google:
        for group in ("/gemma-sre/prod", "/aws/sagemaker/Endpoints/gemma-sre-prod"):
            amazon.add(group, outage())
        labels = {"service_name": "gemma-prod", "location": "us-east4"}
        google.add(outage(), resource={"type": "cloud_run_revision", "labels": labels})
        env = {"AWS_ENDPOINT_URL_CLOUDWATCH_LOGS": amazon.url, "AWS_ENDPOINT_URL": NOBODY_LISTENS}
        found = shell_json("logs", "--no-model", env=env | {"GEMMA_SRE_GCP_ENDPOINT": google.url})
    assert CAUSE in found["findings"][0]["text"]
