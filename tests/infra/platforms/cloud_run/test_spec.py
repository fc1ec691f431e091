"""What a deploy sends, plans and prints."""

import os
import subprocess

import pytest

from infra.core.errors import Refused
from tests.support.driver import drive, plan_for
from tests.support.rigs.cloud_run import CloudRunRig

BUCKET = "gs://acme-weights/models/gemma-4-E4B-it"


@pytest.fixture
def rig(tmp_path):
    with CloudRunRig(tmp_path) as rig:
        rig.run.polls = 0
        yield rig


def deployed(rig, **fields):
    """The template and its container. A second deploy must find nothing to change."""
    drive(rig, "deploy", rig.changed(**fields))
    assert plan_for(rig, "deploy", rig.changed(**fields)).steps == []
    template = rig.run.only().service.template
    return template, template.containers[0]


def value_of(container, flag):
    arguments = list(container.args)
    return arguments[arguments.index(flag) + 1] if flag in arguments else None


def gcloud_receives(rig, **fields):
    """The printed command goes through a real shell, to a `gcloud` that only echoes."""
    command = rig.platform().render(rig.changed(**fields))
    script = f"gcloud() {{ printf '%s\\0' \"$@\"; }}\n{command}"
    return subprocess.check_output(["sh", "-c", script], text=True).split("\0")[:-1]


def test_the_default_is_one_private_l4_that_has_half_an_hour_to_load(rig):
    template, container = deployed(rig)
    probe = container.startup_probe

    assert template.node_selector.accelerator == "nvidia-l4"
    assert dict(container.resources.limits) == {"cpu": "8", "memory": "32Gi", "nvidia.com/gpu": "1"}
    assert (container.image, list(container.command)) == ("vllm/vllm-openai:v0.30.0", ["vllm", "serve"])
    assert (probe.http_get.path, probe.period_seconds * probe.failure_threshold) == ("/health", 1800)
    assert template.timeout.total_seconds() == 3600
    assert template.scaling.max_instance_count == 1
    assert not rig.run.only().service.invoker_iam_disabled
    assert not any("setIamPolicy" in call.path for call in rig.run.calls)


@pytest.mark.parametrize(("sequences", "concurrency"), [("64", 64), ("2048", 1000)])
def test_cloud_run_admits_as_many_requests_as_vllm_can_batch(rig, sequences, concurrency):
    template, _ = deployed(rig, vllm_args=["--max-num-seqs", sequences])

    assert template.max_instance_request_concurrency == concurrency


def test_31b_goes_to_an_rtx_pro_6000_in_fp8(rig):
    template, container = deployed(rig, model="gemma-4-31b", region="us-central1")

    assert template.node_selector.accelerator == "nvidia-rtx-pro-6000"
    assert (container.resources.limits["cpu"], container.resources.limits["memory"]) == ("20", "80Gi")
    assert value_of(container, "--quantization").startswith("fp8")


def test_31b_on_an_l4_is_refused_before_anything_is_sent(rig):
    with pytest.raises(Refused, match="rtx-pro-6000"):
        plan_for(rig, "deploy", rig.changed(model="gemma-4-31b", gpu="l4"))
    assert rig.run.writes() == []


def test_the_gpu_is_chosen_once_and_kept(rig):
    deployed(rig, model="gemma-4-31b")

    assert plan_for(rig, "deploy").target.gpu == "rtx-pro-6000"


def test_weights_in_a_bucket_are_streamed_over_the_subnet(rig):
    template, container = deployed(rig, model=BUCKET, subnet="gpu")

    assert (container.args[0], value_of(container, "--load-format")) == (BUCKET, "runai_streamer")
    assert template.vpc_access.network_interfaces[0].subnetwork == "gpu"
    assert template.vpc_access.egress.name == "ALL_TRAFFIC"
    assert not template.volumes


def test_mounted_weights_are_read_only_and_keep_a_name_that_is_not_the_path(rig):
    template, container = deployed(rig, model=BUCKET, mount_weights=True)

    assert (template.volumes[0].gcs.bucket, template.volumes[0].gcs.read_only) == ("acme-weights", True)
    assert container.args[0] == f"{container.volume_mounts[0].mount_path}/models/gemma-4-E4B-it"
    assert value_of(container, "--served-model-name") == "gemma-4-E4B-it"
    assert value_of(container, "--load-format") is None
    assert BUCKET in plan_for(rig, "destroy", rig.changed(model=BUCKET)).still_bills[0]


def test_the_hubs_token_is_a_reference_to_secret_manager(rig, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_stays_on_this_machine")

    template, container = deployed(rig, hf_token_secret="hf", service_account="gemma@acme.example")

    (variable,) = container.env
    assert (variable.name, variable.value_source.secret_key_ref.secret) == ("HF_TOKEN", "hf")
    assert template.service_account == "gemma@acme.example"
    assert not any(os.environb[b"HF_TOKEN"] in call.body for call in rig.run.calls)


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"mount_weights": True}, "needs weights in a bucket"),
        ({"subnet": "gpu"}, "cut the server off from the hub"),
        ({"hf_token_secret": "hf_" + "aB3d" * 8 + "xy"}, "looks like a token"),
    ],
)
def test_a_key_that_cannot_work_is_refused(rig, fields, reason):
    with pytest.raises(Refused, match=reason):
        plan_for(rig, "deploy", rig.changed(**fields))


def test_the_price_is_that_of_the_maximum(rig):
    plan = plan_for(rig, "deploy", rig.changed(max=3))

    assert plan.hourly_usd == pytest.approx(3 * 1.4209)
    assert "nothing while scaled to zero" in plan.price_note


@pytest.mark.parametrize(
    ("fields", "warning"),
    [
        ({"min": 0}, "triage will not wake it"),
        ({"region": "us-west1"}, "only in us-central1"),
        ({"max": 4}, "quota for 3 GPUs"),
        ({"model": "gemma-4-31b", "region": "us-central1"}, "downloads 58 GiB"),
    ],
)
def test_a_plan_warns_of_what_may_surprise(rig, fields, warning):
    assert plan_for(rig, "deploy", rig.changed(min=1)).warnings == []

    (found,) = plan_for(rig, "deploy", rig.changed(**{"min": 1} | fields)).warnings

    assert warning in found


def test_a_plan_shows_only_the_arguments_that_change(rig):
    deployed(rig)

    changes = plan_for(rig, "deploy", rig.changed(context=4096)).changes

    assert changes[1:] == ["Change the arguments: --max-model-len 8192 → --max-model-len 4096"]


def test_its_log_is_selected_by_service_and_region_and_not_by_severity(rig):
    log = rig.platform().log_source(rig.deployment)

    assert (log.scheme, log.project) == ("gcp", "acme")
    assert 'service_name="gemma-prod"' in log.target
    assert 'location="us-east4"' in log.target
    assert "severity" not in log.target


def test_the_printed_command_is_private_and_repeats_no_item_in_its_arguments(rig):
    words = gcloud_receives(rig, model=BUCKET, mount_weights=True, subnet="gpu", hf_token_secret="hf")

    assert words[:3] == ["run", "deploy", "gemma-prod"]
    assert {
        "--no-allow-unauthenticated",
        "--no-gpu-zonal-redundancy",
        "--gpu-type=nvidia-l4",
        "--labels=gemma-sre-deployment=prod",
        "--set-secrets=HF_TOKEN=hf:latest",
        "--add-volume=name=weights,type=cloud-storage,bucket=acme-weights,readonly=true",
        "--subnet=gpu",
    } <= set(words)
    items = words[-1].removeprefix("--args=^|^").split("|")
    assert "--max-model-len=8192" in items
    assert len(items) == len(set(items))
    assert rig.run.calls == []


def test_commas_quotes_and_dollars_in_an_argument_reach_gcloud_as_one_item(rig):
    text = """{"a": "it's $(echo no) | `echo no`", "b": "|1"}"""

    arguments = gcloud_receives(rig, vllm_args=["--speculative-config", text])[-1]

    _, separator, items = arguments.split("^", 2)
    assert items.split(separator)[-1] == f"--speculative-config={text}"
