"""The same rules on every platform that offers a T4, and the patch that lets vLLM run on one."""

from types import SimpleNamespace

import pytest

from infra.catalog.serving import serving_for
from infra.catalog.t4 import PatchedImage
from infra.catalog.vllm import IMAGE
from infra.core.environment import Environment
from infra.core.errors import Refused
from infra.platforms.deployment import Deployment, Observed
from infra.platforms.ec2.launch import Launch
from infra.platforms.gce.spec import InstanceSpec
from infra.platforms.kubernetes.platform import KubernetesPlatform
from infra.platforms.sagemaker.platform import SagemakerPlatform
from tests.support.machine import Machine
from tests.support.t4 import KERNEL_FILE, build

OWN = "example/vllm-t4:1"
T4S = {
    "ec2": {"instance_type": "g4dn.xlarge", "region": "us-east-1"},
    "gce": {"instance_type": "n1-standard-4", "project": "acme", "zone": "us-west2-b"},
    "sagemaker": {"instance_type": "ml.g4dn.xlarge", "region": "us-east-1"},
    "kubernetes": {"instance_type": "g4dn.xlarge", "namespace": "gemma"},
}
everywhere = pytest.mark.parametrize("platform", T4S)

# Our own, with the names that the real function has.
KERNEL = """\
def unified_attention(q, head_size, wide=False):
    BLOCK_M = 16
    launch_num_stages: int | None = None
    TILE_SIZE_PREFILL = 32
    TILE_SIZE_DECODE = 32
    if wide and current_platform:
        TILE_SIZE_PREFILL = max(
            head_size // q.element_size(), BLOCK_M
        )
    return TILE_SIZE_PREFILL, TILE_SIZE_DECODE, launch_num_stages
"""


def deployment(platform, **keys):
    return Deployment(name="prod", platform=platform, **{"model": "gemma-4-e2b"} | T4S[platform] | keys)


def serving(platform, **keys):
    return serving_for(deployment(platform, **keys))


@pytest.mark.parametrize("platform", ["ec2", "gce"])
@pytest.mark.parametrize("image", [None, f"docker.io/{IMAGE}"])
def test_a_virtual_machine_patches_the_stock_image(platform, image):
    chosen = serving(platform, image=image)

    assert chosen.patched.dockerfile.startswith(f"FROM {image or IMAGE}\n")
    assert chosen.flags["--dtype"] == ("float16",)
    assert chosen.hardware.hourly_usd  # or the default max_hourly_usd would refuse it


@everywhere
def test_your_own_image_runs_as_it_is_in_float16_with_a_plain_cache(platform):
    chosen = serving(platform, image=OWN)

    assert (chosen.patched, chosen.flags["--dtype"]) == (None, ("float16",))
    assert "--kv-cache-dtype" not in chosen.flags


def test_another_official_image_is_warned_of():
    assert "not patched" in serving("ec2", image="vllm/vllm-openai:v0.35.0").warnings[0]


@everywhere
@pytest.mark.parametrize(
    "words", [("--kv-cache-dtype", "fp8_e5m2"), ("--dtype=bfloat16",), ("--kv-cache-dtype", "bfloat16")]
)
def test_what_a_t4_lacks_is_refused(platform, words):
    with pytest.raises(Refused, match="neither bfloat16 nor an fp8 cache"):
        serving(platform, image=OWN, vllm_args=words)


@everywhere
def test_it_is_never_the_default(platform):
    chosen = serving(platform, instance_type=None)
    assert (chosen.hardware.gpu.label, chosen.patched) == ("L4", None)


def test_the_patch_is_part_of_the_revision(monkeypatch):
    def revisions():
        on_gce = InstanceSpec(deployment("gce"), serving("gce"))
        return {Launch(deployment("ec2"), serving("ec2")).revision, on_gce.server.revision}

    before = revisions()
    monkeypatch.setattr(PatchedImage, "dockerfile", PatchedImage(IMAGE).dockerfile.replace("60_", "50_"))
    assert not before & revisions()


@pytest.mark.parametrize(
    ("platform", "adapter"), [("sagemaker", SagemakerPlatform), ("kubernetes", KubernetesPlatform)]
)
def test_where_we_cannot_build_the_plan_refuses_and_config_builds_and_pushes(platform, adapter, tmp_path):
    adapter = adapter(Environment(gemma_sre_home=tmp_path))
    with pytest.raises(Refused, match=r"stock image.*fails on a T4.*Set `image`.*`config prod`"):
        adapter.plan("deploy", deployment(platform), Observed(state="absent"))

    script = adapter.render(deployment(platform))
    machine = Machine(tmp_path, {"aws": "[[ $1 == sts ]] && echo 123456789012"})
    done = machine.first_boot(f"#!/bin/bash\n{script}", AWS_REGION="us-east-1")

    ((*_, pushed),) = machine.called("docker", "push")
    assert pushed.startswith("123456789012.dkr.ecr.us-east-1.amazonaws.com/gemma-sre-vllm-t4:")
    assert f'image = "{pushed}"' in done.stdout
    base = deployment(platform).own_image() or IMAGE
    assert machine.dockerfile == PatchedImage(base).dockerfile
    assert len(machine.called("docker", "login")) == 1 + (platform == "sagemaker")
    assert pushed in adapter.render(deployment(platform, image=pushed))


@pytest.fixture
def kernel(tmp_path):
    path = tmp_path / "vllm" / KERNEL_FILE
    path.parent.mkdir(parents=True)
    path.write_text(KERNEL)
    (tmp_path / "vllm" / "__init__.py").write_text("raise SystemExit('vLLM was imported')")
    return path


@pytest.mark.parametrize(
    ("capability", "head_size", "wide", "launched"),
    [
        ((7, 5), 512, False, (16, 16, 1)),
        ((7, 5), 256, False, (32, 32, 1)),
        ((7, 5), 256, True, (32, 32, 1)),  # from 128, which is assigned last
        ((7, 5), 4096, False, (16, 16, 1)),
        ((8, 0), 512, False, (32, 32, None)),
        (None, 512, False, (32, 32, None)),
    ],
)
def test_the_patch_halves_the_tiles_of_an_old_gpu_only(
    kernel, tmp_path, capability, head_size, wide, launched
):
    assert build(PatchedImage(IMAGE).dockerfile, tmp_path).returncode == 0

    module = {"current_platform": SimpleNamespace(get_device_capability=lambda: capability)}
    exec(kernel.read_text(), module)
    assert module["unified_attention"](SimpleNamespace(element_size=lambda: 2), head_size, wide) == launched


def test_patching_twice_changes_nothing_more(kernel, tmp_path):
    build(PatchedImage(IMAGE).dockerfile, tmp_path)
    once = kernel.read_text()

    assert build(PatchedImage(IMAGE).dockerfile, tmp_path).returncode == 0
    assert kernel.read_text() == once != KERNEL


@pytest.mark.parametrize(
    ("old", "new"),
    [
        *((name, "renamed") for name in ("unified_attention", "TILE_SIZE_DECODE", "BLOCK_M", "head_size")),
        (", launch_num_stages\n", "\n"),
        ("    return", "    launch_num_stages = 3\n    return"),
    ],
)
def test_a_file_that_has_changed_fails_the_build_and_is_left_alone(kernel, tmp_path, old, new):
    kernel.write_text(KERNEL.replace(old, new))
    done = build(PatchedImage(IMAGE).dockerfile, tmp_path)

    assert (done.returncode, kernel.read_text()) == (1, KERNEL.replace(old, new))
    assert done.stderr.startswith("The T4 patch does not apply")


def test_a_file_that_has_moved_fails_the_build(kernel, tmp_path):
    kernel.unlink()
    assert "there is no" in build(PatchedImage(IMAGE).dockerfile, tmp_path).stderr
