"""The one place where vLLM's command line is built."""

from infra.catalog.flags import Flags, read_flags
from infra.catalog.hardware import TPU_V6E, Hardware
from infra.catalog.models import QAT_DRAFT, ModelSpec
from infra.catalog.t4 import REPOSITORY
from infra.platforms.deployment import Deployment
from infra.platforms.registry import platform_configs

IMAGE = "vllm/vllm-openai:v0.30.0"  # the release of the measurements, and of vllm_flags.json
TPU_IMAGE = "vllm/vllm-tpu:v0.30.0"
EARLIER_TPU_IMAGE = "vllm/vllm-tpu:gemma4"  # built before there was a 12B
COMMAND = ("vllm", "serve")
IMAGE_BATCH_TOKENS = 2496  # one picture must fit in one batch
# Where a schema allows any whitespace, Gemma 4 can write nothing else until its output limit.
COMPACT_JSON = '{"backend":"xgrammar","disable_any_whitespace":true}'


def stock_image(deployment: Deployment, hardware: Hardware, *, earlier: bool = False) -> str:
    for_tpu = EARLIER_TPU_IMAGE if earlier else TPU_IMAGE
    return deployment.own_image() or (for_tpu if hardware.gpu == TPU_V6E else IMAGE)


def is_stock(image: str) -> bool:
    """Whether it is a build of the pinned release, in whichever registry."""
    builds = {TPU_IMAGE, *(config.VLLM_IMAGE or IMAGE for config in platform_configs().values())}
    return any(f"/{image.partition('@')[0]}".endswith(f"/{build}") for build in builds)


def server_flags(
    deployment: Deployment, model: ModelSpec, hardware: Hardware, *, earlier: bool = False
) -> Flags:
    """Ours, with the deployment's `vllm_args` laid over them. With `earlier`, ours are those of 0.1.0."""
    theirs, extra = read_flags(deployment.vllm_args), deployment.extra_flags(model)
    ours: Flags = {
        "--served-model-name": (model.served_name,),
        "--max-model-len": (str(deployment.context),),
        "--max-num-seqs": ("256",),
        "--gpu-memory-utilization": ("0.9",),
    }
    may_be_gemma = model.bucket_scheme or "gemma" in model.source.lower()
    if may_be_gemma:
        ours |= _gemma_flags(with_images="--no-language-model-only" in theirs)
    if hardware.gpus > 1:
        ours["--tensor-parallel-size"] = (str(hardware.gpus),)
    if not hardware.gpu.has_bfloat16:
        ours["--dtype"] = ("float16",)
    if earlier:
        extra = {flag: tuple(each.replace(QAT_DRAFT, "") for each in extra[flag]) for flag in extra}
    elif _takes_compact_json(deployment, bool(may_be_gemma)):
        ours["--structured-outputs-config"] = (COMPACT_JSON,)
    return ours | extra | theirs


def gpus_asked(flags: Flags) -> int:
    return int(flags.get("--tensor-parallel-size", ("1",))[0])


def wants_fp8(flags: Flags, flag: str) -> bool:
    return any(value.startswith("fp8") for value in flags.get(flag, ()))


def _takes_compact_json(deployment: Deployment, may_be_gemma: bool) -> bool:
    if not (image := deployment.image):
        return True
    if deployment.OLDER_IMAGES_BREAK_JSON and not (is_stock(image) or f"/{REPOSITORY}:" in image):
        return False
    return may_be_gemma  # another model's own image may be too old for the flag


def _gemma_flags(with_images: bool) -> Flags:
    flags: Flags = {
        "--enable-auto-tool-choice": (),
        "--tool-call-parser": ("gemma4",),
        "--reasoning-parser": ("gemma4",),
    }
    if with_images:
        return flags | {"--max-num-batched-tokens": (str(IMAGE_BATCH_TOKENS),)}
    return flags | {"--language-model-only": ()}
