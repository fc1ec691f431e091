from contextlib import suppress
from itertools import product

import pytest

from infra.catalog.flags import read_flags
from infra.catalog.hardware import offered_on
from infra.catalog.models import WEIGHTS
from infra.catalog.refusals import pinned_release
from infra.catalog.serving import serving_for
from infra.catalog.vllm import IMAGE
from infra.core.errors import Refused
from infra.platforms.deployment import Deployment
from tests.standins.vllm import exit_message

TPU = {"platform": "gce", "instance_type": "ct6e-standard-1t"}
PLACES = {
    "gce": {"project": "my-project", "zone": "us-east5-b"},
    "ec2": {"region": "us-east-1"},
    "cloud-run": {"project": "my-project", "region": "us-east4"},
}


def serving(model="gemma-4-e4b", platform="ec2", current=None, **keys):
    deployment = Deployment(name="prod", platform=platform, model=model, **PLACES[platform], **keys)
    return serving_for(deployment, current)


def refusal(*arguments, **keys):
    with pytest.raises(Refused) as refused:
        serving(*arguments, **keys)
    assert refused.value.fix
    return refused.value


@pytest.mark.parametrize(
    ("model", "on_ec2", "on_cloud_run"),
    [
        ("gemma-4-e2b", "g6.xlarge", "l4"),  # a T4 is cheaper, and would hold it
        ("gemma-4-12b-qat", "g6.xlarge", "l4"),
        ("gemma-4-12b", "g6e.xlarge", "rtx-pro-6000"),
        ("gemma-4-26b", "g7e.2xlarge", "rtx-pro-6000"),
        ("xbill9/gemma-4-26B-A4B-it-qat-q4_0-w4a16-ct", "g6.xlarge", "l4"),
        ("gemma-4-31b-qat", "g6e.xlarge", "rtx-pro-6000"),
        ("google/gemma-4-31B-it", "g7e.2xlarge", "rtx-pro-6000"),
        ("google/gemma-4-31B-it-qat-q4_0-unquantized", "g7e.2xlarge", "rtx-pro-6000"),
        ("acme/gemma-4-31b-support-awq", "g6e.xlarge", "rtx-pro-6000"),
    ],
)
def test_the_cheapest_hardware_that_fits_is_chosen(model, on_ec2, on_cloud_run):
    assert serving(model).hardware.name == on_ec2
    assert serving(model, "cloud-run").hardware.name == on_cloud_run


def test_present_hardware_is_kept_for_as_long_as_the_model_fits():
    assert serving("gemma-4-e2b", current="g6e.2xlarge").hardware.name == "g6e.2xlarge"
    assert serving("gemma-4-12b", current="g6.2xlarge").hardware.name == "g6e.xlarge"


@pytest.mark.parametrize(
    ("model", "keys", "would_fit"),
    [
        ("gemma-4-31b", {"instance_type": "g6.2xlarge"}, "g7e.2xlarge"),
        ("gemma-4-31b-qat", {"instance_type": "g6.2xlarge"}, "g6e.xlarge"),
        ("gemma-4-12b", {"instance_type": "g6.xlarge"}, "gemma-4-12b-qat fits here"),
        ("gemma-4-31b", {"platform": "cloud-run", "gpu": "l4"}, "rtx-pro-6000"),
        ("s3://weights/gemma-4-31B-it/", {"instance_type": "g6.xlarge"}, "g7e.2xlarge"),
        ("gemma-4-31b-qat", {"instance_type": "g6e.xlarge", "context": 262_144}, "shorter `context`"),
    ],
)
def test_what_cannot_fit_is_refused_with_what_would(model, keys, would_fit):
    refused = refusal(model, **keys)

    assert "does not fit" in refused.cause
    assert would_fit in refused.fix


def test_a_size_that_is_unknown_or_only_guessed_warns_and_does_not_refuse():
    unknown = serving("s3://weights/ours")
    guessed = serving("acme/gemma-4-31b-pruned", instance_type="g6.xlarge")

    assert (unknown.hardware.name, unknown.fit) == ("g6.xlarge", None)
    assert "unknown" in unknown.warnings[0]
    assert "Going by its name" in guessed.warnings[0]
    assert not serving("acme/gemma-4-e4b-tuned").fit.measured


def test_a_price_that_was_never_read_is_none():
    assert serving(instance_type="g6.12xlarge").hardware.hourly_usd is None
    assert serving(instance_type="g6.2xlarge").hardware.hourly_usd == 0.9776
    assert "2026" in serving().hardware.price_note


def test_the_arguments_name_the_model_and_turn_on_gemmas_parsers():
    chosen = serving("gemma-4-12b-qat", context=16_384)

    assert chosen.image == "vllm/vllm-openai:v0.30.0"
    assert " ".join(chosen.arguments(8000)) == (
        "google/gemma-4-12B-it-qat-w4a16-ct --host 0.0.0.0 --port 8000 "
        "--served-model-name google/gemma-4-12B-it-qat-w4a16-ct --max-model-len 16384 --max-num-seqs 256 "
        "--gpu-memory-utilization 0.9 --enable-auto-tool-choice --tool-call-parser gemma4 "
        "--reasoning-parser gemma4 --language-model-only "
        '--structured-outputs-config {"backend":"xgrammar","disable_any_whitespace":true}'
    )


def test_another_family_of_model_is_not_given_gemmas_parsers():
    assert "gemma4" not in serving("Qwen/Qwen3-8B").arguments(8000)


def test_a_bucket_is_streamed_unless_it_is_mounted_and_is_served_under_its_own_name():
    chosen = serving("gs://weights/gemma-4-E4B-it/", "cloud-run")
    streamed, mounted = chosen.arguments(8080), chosen.arguments(8080, "/weights/gemma-4-E4B-it")

    assert (streamed[0], mounted[0]) == ("gs://weights/gemma-4-E4B-it", "/weights/gemma-4-E4B-it")
    assert "--load-format runai_streamer" in " ".join(streamed)
    assert "--load-format" not in mounted
    assert "--served-model-name gemma-4-E4B-it " in " ".join(mounted)


def test_hardware_brings_its_own_flags():
    assert serving(instance_type="g6.12xlarge").flags["--tensor-parallel-size"] == ("4",)
    assert serving("gemma-4-31b", "cloud-run").flags["--quantization"] == ("fp8",)
    assert "--quantization" not in serving("gemma-4-31b-qat", "cloud-run").flags
    on_t4 = serving("gemma-4-e2b", instance_type="g4dn.xlarge", image="acme/vllm:t4")
    assert on_t4.flags["--dtype"] == ("float16",)


def test_the_users_flags_replace_ours_however_they_are_spelt():
    chosen = serving(vllm_args=["--max_num_seqs=8", "--speculative-config", '{"a": "b=c"}', "--seed", "-1"])

    assert chosen.max_sequences == 8
    assert chosen.arguments(8000).count("--max-num-seqs") == 1
    assert chosen.arguments(8000)[-4:] == ("--speculative-config", '{"a": "b=c"}', "--seed", "-1")
    assert read_flags(["-tp", "2"]) == {"--tensor-parallel-size": ("2",)}


def test_the_users_flags_count_towards_the_fit():
    assert serving("gemma-4-12b", vllm_args=["--quantization", "fp8"]).hardware.name == "g6.2xlarge"
    assert serving(vllm_args=["--gpu-memory-utilization", "0.5"]).hardware.name == "g6e.xlarge"


def test_turning_images_on_makes_a_batch_large_enough_for_one():
    flags = serving(vllm_args=["--no-language-model-only"]).flags

    assert flags["--max-num-batched-tokens"] == ("2496",)
    assert "--language-model-only" not in flags


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"vllm_args": ["--quantization", "compressed_tensors"]}, "compressed_tensors"),
        ({"vllm_args": ["--disable-log-requests"]}, "no longer has"),
        ({"vllm_args": ["--swap-space", "4"]}, "no longer has"),
        ({"vllm_args": ["--no-language-model-only", "--max-num-batched-tokens", "2048"]}, "2496"),
        ({"vllm_args": ["-tp", "2"], "instance_type": "g6.xlarge"}, "more GPUs"),
        ({"vllm_args": ["--max-num-seq", "8"]}, "Did you mean --max-num-seqs?"),
        ({"vllm_args": ["-enforce-eager"]}, "Did you mean --enforce-eager?"),
        ({"vllm_args": ["--speculative-confg.method=mtp"]}, "Did you mean --speculative-config?"),
        ({"vllm_args": ["--dtype", "bf16"]}, "bfloat16"),
        ({"vllm_args": ["--tool-call-parser", "gemma5"]}, "Did you mean gemma4?"),
        ({"vllm_args": ["-sc", "{model: x}"]}, "JSON"),
        ({"vllm_args": ["--enforce-eager", "true"]}, "no value"),
        ({"vllm_args": ["--seed"]}, "one whole number"),
        ({"vllm_args": ["--seed.value", "1"]}, "not JSON"),
        ({"vllm_args": ["--max-num-batched-tokens", "128"]}, "256 requests"),
        ({"vllm_args": ["-tp", "3"]}, "1, 2, 4 or 8"),
        ({"vllm_args": ["-pp", "2"], "instance_type": "g6.12xlarge"}, "multiply to 8"),
        ({"vllm_args": ["-q", "fp8"], "model": "gemma-4-12b-qat"}, "names its own method"),
        ({"vllm_args": ["--kv-cache-dtype", "fp8"], "instance_type": "g5.xlarge"}, "capability 8.9"),
        ({"model": "nvidia/Gemma-4-31B-IT-NVFP4", "instance_type": "g5.12xlarge"}, "capability 8.9"),
        ({"model": "gemma-4-e2b", "platform": "gce", "instance_type": "n1-standard-2"}, "n1-standard-4"),
        ({"model": "gemma-4-12b", "vllm_args": ["-q", "fp8"], "instance_type": "g6.xlarge"}, "RAM"),
        ({"model": "gemma-4-12b", "image": "vllm/vllm-tpu:gemma4", **TPU}, "older than 12B"),
        ({"model": "google/gemma-4-E2B-it-qat-q4_0-gguf"}, "GGUF"),
        ({"model": "gs://weights/gemma"}, "s3://"),
        ({"model": "s3://weights/gemma", "platform": "cloud-run"}, "gs://"),
        ({"context": 200_000}, "131,072"),
        ({"instance_type": "g6.2xlarg"}, "Did you mean g6.2xlarge?"),
        ({"instance_type": "t3.micro"}, "g6.xlarge"),
        ({"platform": "cloud-run", "gpu": "h100"}, "rtx-pro-6000"),
    ],
)
def test_what_would_fail_once_the_gpu_is_billing_is_refused_first(keys, message):
    assert message in str(refusal(**keys))


def test_a_t4_is_refused_an_fp8_cache():
    keys = {"instance_type": "g4dn.xlarge", "image": "acme/vllm:t4", "vllm_args": ["--kv-cache-dtype=fp8"]}

    assert "fp8" in refusal("gemma-4-e2b", **keys).cause


def test_tensor_parallelism_asked_for_by_hand_gets_enough_gpus():
    assert serving(vllm_args=["-tp", "2"]).hardware.gpus >= 2


@pytest.mark.parametrize(
    ("image", "warned"),
    [("vllm/vllm-openai:latest", True), ("registry:5000/vllm", True), ("vllm/vllm-openai:v0.35.0", False)],
)
def test_an_image_that_is_not_pinned_is_warned_of(image, warned):
    assert bool(serving(image=image).warnings) == warned


@pytest.mark.parametrize(
    "words",
    [
        ["--no-enable-prefix-caching", "--enforce_eager", "-O3"],
        ["-cc.mode=3", "--speculative-config.method", "mtp", "--hf-overrides.a.b", "1"],
        ["--kv-cache-memory-bytes", "1.5G", "--cpu-offload-gb", ".5", "--served-model-name", "a", "b"],
        ["--tool-parser-plugin", "/ours.py", "--tool-call-parser", "ours"],
    ],
)
def test_every_way_of_writing_a_real_flag_is_accepted(words):
    assert words[-1] in serving(vllm_args=words).arguments(8000)


def test_flags_are_checked_for_the_pinned_release_wherever_it_is_and_for_no_other_image():
    assert IMAGE.endswith(f":v{pinned_release()['version']}")
    assert "--swap-space" in refusal(image=f"mirror.example/{IMAGE}", vllm_args=["--swap-space=4"]).cause
    assert "--swap-space" in serving(image="acme/vllm:1", vllm_args=["--swap-space=4"]).flags


def test_26b_takes_its_whole_context():
    assert serving("gemma-4-26b", context=262_144).fit.fits


def test_12b_on_a_tpu_gets_an_image_that_knows_it():
    chosen = serving("gemma-4-12b", **TPU)

    assert chosen.image == "vllm/vllm-tpu:v0.30.0"
    assert "tested on a TPU" in chosen.warnings[-1]


@pytest.mark.parametrize("platform", PLACES)
def test_whatever_the_catalog_accepts_vllm_starts_with(platform):
    variants = ([], ["--kv-cache-dtype", "fp8"], ["--dtype", "bfloat16"], ["--max-num-batched-tokens", "64"])
    key, started = "gpu" if platform == "cloud-run" else "instance_type", 0
    for weights, hardware, words in product(WEIGHTS, offered_on(platform), variants):
        with suppress(Refused):
            chosen = serving(weights.hub_id, platform, vllm_args=words, **{key: hardware.name})
            machine = {"capability": hardware.gpu.capability, "gpus": hardware.gpus}
            assert exit_message(chosen.arguments(8000), patched=bool(chosen.patched), **machine) is None
            started += 1
    assert started > len(WEIGHTS)


@pytest.mark.parametrize(
    ("image", "is_sent"),
    [
        ("vllm:0.19-gpu-py312-cu129-ubuntu22.04-sagemaker", False),
        ("vllm:0.30.0-gpu-py312-cu130-ubuntu24.04-sagemaker-v1.1", True),
        ("gemma-sre-vllm-t4:0123456789ab", True),
    ],
)
def test_json_goes_only_to_a_sagemaker_image_that_is_known_to_keep_its_quotes(image, is_sent):
    image = f"123456789012.dkr.ecr.us-east-1.amazonaws.com/{image}"
    chosen = serving_for(
        Deployment(name="prod", platform="sagemaker", model="gemma-4-e4b", region="us-east-1", image=image)
    )

    assert ("--structured-outputs-config" in chosen.flags) == is_sent


def test_12b_on_the_earlier_tpu_image_is_not_kept_since_it_cannot_have_served():
    tpu = "ct6e-standard-4t"
    target = Deployment(name="prod", platform="gce", model="gemma-4-12b", instance_type=tpu, **PLACES["gce"])

    chosen = serving_for(target, tpu, exists=lambda each: each.image == "vllm/vllm-tpu:gemma4")

    assert chosen.image == "vllm/vllm-tpu:v0.30.0"
