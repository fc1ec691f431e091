"""The same rule on every platform that offers a T4."""

import pytest

from infra.catalog.hardware import T4
from infra.catalog.offers import compared_hardware
from infra.catalog.serving import serving_for
from infra.catalog.vllm import IMAGE
from infra.core.errors import Refused
from infra.platforms.registry import platform_config

PATCHED = "example/vllm-t4:1"
T4S = {each.platform: each.name for each in reversed(compared_hardware()) if each.gpu == T4}
pytestmark = pytest.mark.parametrize("platform", T4S)


def serving(platform, **keys):
    keys = {"instance_type": T4S[platform], "model": "gemma-4-e2b", "region": "us-east-1"} | keys
    return serving_for(platform_config(platform).model_construct(name="prod", platform=platform, **keys))


@pytest.mark.parametrize("image", [None, f"docker.io/{IMAGE}"])
def test_the_stock_image_is_refused(platform, image):
    with pytest.raises(Refused, match=r"stock image.*fails on a T4.*Set `image`"):
        serving(platform, image=image)


def test_a_patched_image_runs_in_float16_with_a_plain_cache(platform):
    flags = serving(platform, image=PATCHED).flags

    assert flags["--dtype"] == ("float16",)
    assert "--kv-cache-dtype" not in flags


@pytest.mark.parametrize("words", [("--kv-cache-dtype", "fp8_e5m2"), ("--dtype=bfloat16",)])
def test_what_a_t4_lacks_is_refused(platform, words):
    with pytest.raises(Refused, match="neither bfloat16 nor an fp8 cache"):
        serving(platform, image=PATCHED, vllm_args=words)


def test_it_is_never_the_default(platform):
    assert serving(platform, image=PATCHED, instance_type=None).hardware.gpu != T4
