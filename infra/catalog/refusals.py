"""Settings with which vLLM is known to exit at start-up, after the GPU has begun to bill."""

import json
import math
import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from infra.catalog.flags import Flags
from infra.catalog.hardware import Gpu, Hardware
from infra.catalog.models import ModelSpec
from infra.catalog.vllm import IMAGE_BATCH_TOKENS, gpus_asked, wants_fp8
from infra.core.errors import Refused
from infra.core.suggest import nearest, suggest

REMOVE = "Remove it from `vllm_args`."
_NUMBERS = {"integer": r"-?\d[\d_]*|\d+(\.\d+)?[kmgtKMGT]|None", "number": r"-?[\d_.]+(e-?\d+)?|None"}
_WANTED = {
    "none": "no value",
    "several": "one value or more",
    "integer": "one whole number",
    "number": "one number",
    "json": "one value in JSON",
    "text": "one value",
}
_PLUGINS = {"--tool-call-parser": "--tool-parser-plugin", "--reasoning-parser": "--reasoning-parser-plugin"}


@cache
def pinned_release() -> dict[str, Any]:
    """What `vllm serve` accepts, as scripts/vllm_flags.py recorded it."""
    return dict(json.loads(Path(__file__).with_name("vllm_flags.json").read_bytes()))


def refuse_unknown_flags(flags: Flags) -> None:
    """Those that the pinned release lacks, and values that it would not parse."""
    release = pinned_release()
    known, vllm = release["flags"], f"vLLM {release['version']}"
    for flag, values in flags.items():
        head, is_dotted, _ = flag.partition(".")
        name = release["short"].get(head, head)
        if re.fullmatch(r"-O\d?", flag) or _PLUGINS.get(name) in flags:
            continue
        if name not in known:
            near = nearest(f"--{name.lstrip('-')}", known, cutoff=0.87)
            raise Refused(
                f"{vllm} has no flag {head}: it is misspelt, or the release no longer has it.",
                f"Did you mean {near}? Correct it in `vllm_args`." if near else REMOVE,
            )
        takes = "text" if is_dotted else known[name]
        if is_dotted and known[name] not in ("json", "text"):
            raise Refused(f"{name} is not JSON, so {vllm} has no {flag}.", REMOVE)
        if isinstance(takes, list):
            if (value := " ".join(values)) not in takes:
                raise Refused(f"{vllm} rejects {flag} {value or 'with no value'}.", suggest(value, takes))
        elif not _is_of_kind(values, takes):
            raise Refused(f"In {vllm}, {flag} takes {_WANTED[takes]}.", "Correct it in `vllm_args`.")


def _is_of_kind(values: Sequence[str], kind: str) -> bool:
    match kind, values:
        case ("any", _) | ("none", []) | ("text", [_]) | ("several", [_, *_]):
            return True
        case "integer" | "number", [value]:
            return bool(re.fullmatch(_NUMBERS[kind], value))
        case "json", [value]:
            try:
                json.loads(value)
            except (ValueError, RecursionError):
                return value in ("", "None")
            return True
    return False


def refuse_known_failures(flags: Flags, model: ModelSpec, hardware: Hardware) -> None:
    """Those that hold for any image."""
    _refuse_quantization(flags, model)
    _refuse_small_batch(flags)
    _refuse_bad_split(flags, model, hardware)
    if refusal := too_old(hardware.gpu, flags, model):
        raise refusal


def too_old(gpu: Gpu, flags: Flags, model: ModelSpec) -> Refused | None:
    """Why this GPU cannot compute in the types that are asked for."""
    cache_type = flags.get("--kv-cache-dtype")
    fp8_cache = wants_fp8(flags, "--kv-cache-dtype")
    if not gpu.has_bfloat16 and (fp8_cache or ("bfloat16",) in (flags.get("--dtype"), cache_type)):
        return Refused(
            f"A {gpu.label} has neither bfloat16 nor an fp8 cache.", "Remove that flag from `vllm_args`."
        )
    lacks = f"needs compute capability 8.9, and the {gpu.label} has {gpu.capability}"
    if not gpu.has_fp8 and fp8_cache:
        return Refused(f"An fp8 KV cache {lacks}.", "Remove --kv-cache-dtype from `vllm_args`, or use an L4.")
    if not gpu.has_fp8 and model.weights and model.weights.precision == "nvfp4":
        return Refused(
            f"{model.source} asks for an fp8 KV cache, which {lacks}.", "Use a -qat model, or a newer GPU."
        )
    return None


def _refuse_quantization(flags: Flags, model: ModelSpec) -> None:
    method = flags.get("--quantization", ("compressed-tensors",))
    is_qat = model.weights and model.weights.precision == "w4a16" and not model.guessed
    if method == ("compressed_tensors",) or (is_qat and method != ("compressed-tensors",)):
        raise Refused(
            f"vLLM rejects --quantization {' '.join(method)} for {model.source}.",
            "Remove it from `vllm_args`: a QAT checkpoint names its own method.",
        )


def _refuse_small_batch(flags: Flags) -> None:
    if "--max-num-batched-tokens" not in flags:
        return
    batch, sequences = int(flags["--max-num-batched-tokens"][0]), int(flags["--max-num-seqs"][0])
    if "--no-language-model-only" in flags and batch < IMAGE_BATCH_TOKENS:
        raise Refused(
            f"A batch of {batch} tokens cannot hold one image.",
            f"Raise --max-num-batched-tokens to {IMAGE_BATCH_TOKENS}.",
        )
    if batch < sequences:
        raise Refused(
            f"A batch of {batch} tokens cannot hold one token for each of {sequences} requests.",
            f"Raise --max-num-batched-tokens to {sequences}, or lower --max-num-seqs.",
        )


def _refuse_bad_split(flags: Flags, model: ModelSpec, hardware: Hardware) -> None:
    tensors = gpus_asked(flags)
    if tensors > hardware.gpus:
        raise Refused(
            f"--tensor-parallel-size asks for more GPUs than {hardware} has.",
            "Remove it from `vllm_args`: it follows the hardware.",
        )
    others = ("--pipeline-parallel-size", "-pp", "--data-parallel-size", "-dp")
    ways = [int(value) for flag in others for value in flags.get(flag, ()) if value.isdecimal()]
    if (needed := tensors * math.prod(ways)) > hardware.gpus:
        raise Refused(
            f"The parallel sizes multiply to {needed}, which is more GPUs than {hardware} has.",
            "Lower one in `vllm_args`. Unless you set it, --tensor-parallel-size takes every GPU.",
        )
    if model.weights and tensors.bit_count() != 1:
        raise Refused(
            f"Gemma 4's attention heads cannot be shared out among {tensors} GPUs.",
            "Set --tensor-parallel-size to 1, 2, 4 or 8.",
        )
