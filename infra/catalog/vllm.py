"""The one place where vLLM's command line is built."""

from infra.catalog.flags import Flags, read_flags
from infra.catalog.hardware import T4, TPU_V6E, Hardware
from infra.catalog.models import ModelSpec
from infra.core.errors import Refused
from infra.platforms.deployment import Deployment
from infra.platforms.registry import platform_configs

IMAGE = "vllm/vllm-openai:v0.30.0"  # the release that the measurements were made on
TPU_IMAGE = "vllm/vllm-tpu:gemma4"
COMMAND = ("vllm", "serve")
IMAGE_BATCH_TOKENS = 2496  # one picture must fit in one batch
REMOVED_FLAGS = ("--disable-log-requests", "--swap-space")


def stock_image(deployment: Deployment, hardware: Hardware) -> str:
    return deployment.own_image() or (TPU_IMAGE if hardware.gpu == TPU_V6E else IMAGE)


def server_flags(deployment: Deployment, model: ModelSpec, hardware: Hardware) -> Flags:
    """Ours, with the deployment's `vllm_args` laid over them."""
    theirs = read_flags(deployment.vllm_args)
    ours: Flags = {
        "--served-model-name": (model.served_name,),
        "--max-model-len": (str(deployment.context),),
        "--max-num-seqs": ("256",),
        "--gpu-memory-utilization": ("0.9",),
    }
    if model.bucket_scheme or "gemma" in model.source.lower():
        ours |= _gemma_flags(with_images="--no-language-model-only" in theirs)
    if hardware.gpus > 1:
        ours["--tensor-parallel-size"] = (str(hardware.gpus),)
    if hardware.gpu == T4:
        ours["--dtype"] = ("float16",)
    return ours | deployment.extra_flags(model) | theirs


def gpus_asked(flags: Flags) -> int:
    return int(flags.get("--tensor-parallel-size", ("1",))[0])


def wants_fp8(flags: Flags, flag: str) -> bool:
    return any(value.startswith("fp8") for value in flags.get(flag, ()))


def refuse_known_failures(flags: Flags, hardware: Hardware, image: str) -> None:
    """Settings with which vLLM is known to exit at start-up, after the GPU has begun to bill."""
    if flags.get("--quantization") == ("compressed_tensors",):
        raise Refused(
            "vLLM rejects --quantization compressed_tensors.",
            "Remove it from `vllm_args`: a QAT checkpoint names its own method.",
        )
    for flag in REMOVED_FLAGS:
        if flag in flags and _is_stock(image):
            raise Refused(f"{image} no longer has {flag}.", "Remove it from `vllm_args`.")
    if "--no-language-model-only" in flags:
        batch = int(flags.get("--max-num-batched-tokens", (IMAGE_BATCH_TOKENS,))[0])
        if batch < IMAGE_BATCH_TOKENS:
            raise Refused(
                f"A batch of {batch} tokens cannot hold one image.",
                f"Raise --max-num-batched-tokens to {IMAGE_BATCH_TOKENS}.",
            )
    if gpus_asked(flags) > hardware.gpus:
        raise Refused(
            f"--tensor-parallel-size asks for more GPUs than {hardware} has.",
            "Remove it from `vllm_args`: it follows the hardware.",
        )
    if hardware.gpu == T4:
        _refuse_on_t4(flags, image)


def _is_stock(image: str) -> bool:
    """In whichever registry."""
    builds = {config.VLLM_IMAGE or IMAGE for config in platform_configs().values()}
    return any(f"/{image}".endswith(f"/{build}") for build in builds)


def _refuse_on_t4(flags: Flags, image: str) -> None:
    if _is_stock(image):
        raise Refused(
            f"The stock image, {image}, fails on a T4: its kernels need more shared memory than a T4 has.",
            "Set `image` to a patched build, or use an L4.",
        )
    if wants_fp8(flags, "--kv-cache-dtype") or flags["--dtype"] == ("bfloat16",):
        raise Refused("A T4 has neither bfloat16 nor an fp8 cache.", "Remove that flag from `vllm_args`.")


def _gemma_flags(with_images: bool) -> Flags:
    flags: Flags = {
        "--enable-auto-tool-choice": (),
        "--tool-call-parser": ("gemma4",),
        "--reasoning-parser": ("gemma4",),
    }
    if with_images:
        return flags | {"--max-num-batched-tokens": (str(IMAGE_BATCH_TOKENS),)}
    return flags | {"--language-model-only": ()}
