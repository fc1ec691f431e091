"""Gemma 4's sizes and checkpoints, and what a user's name for a model means."""

import re
from dataclasses import dataclass, replace
from typing import Literal

from infra.core.errors import UsageError
from infra.core.suggest import nearest

Precision = Literal["bf16", "fp8", "nvfp4", "w4a16"]


@dataclass(frozen=True)
class Size:
    """The shape of the attention, which sets the cache's size. Only layers with their own cache count."""

    name: str
    global_layers: int
    global_kv_heads: int
    sliding_layers: int
    sliding_kv_heads: int
    window: int
    max_context: int
    batch_tokens: int  # what vLLM scheduled in one step when this size was measured


E2B = Size("e2b", 3, 1, 12, 1, window=512, max_context=131_072, batch_tokens=2048)
E4B = Size("e4b", 4, 2, 20, 2, window=512, max_context=131_072, batch_tokens=2048)
B12 = Size("12b", 8, 1, 40, 8, window=1024, max_context=131_072, batch_tokens=2496)
B26 = Size("26b", 5, 2, 25, 8, window=1024, max_context=262_144, batch_tokens=2496)
B31 = Size("31b", 10, 4, 50, 16, window=1024, max_context=262_144, batch_tokens=2496)


@dataclass(frozen=True)
class Weights:
    hub_id: str
    size: Size
    precision: Precision
    gib: float  # on the GPU, once loaded
    alias: str | None = None


WEIGHTS = (
    Weights("google/gemma-4-E2B-it", E2B, "bf16", 9.75, "gemma-4-e2b"),
    Weights("google/gemma-4-E2B-it-qat-w4a16-ct", E2B, "w4a16", 8.01, "gemma-4-e2b-qat"),
    Weights("google/gemma-4-E4B-it", E4B, "bf16", 15.08, "gemma-4-e4b"),
    Weights("google/gemma-4-E4B-it-qat-w4a16-ct", E4B, "w4a16", 11.04, "gemma-4-e4b-qat"),
    Weights("google/gemma-4-12B-it", B12, "bf16", 22.83, "gemma-4-12b"),
    Weights("google/gemma-4-12B-it-qat-w4a16-ct", B12, "w4a16", 8.28, "gemma-4-12b-qat"),
    Weights("google/gemma-4-26B-A4B-it", B26, "bf16", 48.0, "gemma-4-26b"),
    Weights("xbill9/gemma-4-26B-A4B-it-qat-q4_0-w4a16-ct", B26, "w4a16", 15.88),
    Weights("google/gemma-4-31B-it", B31, "bf16", 58.0, "gemma-4-31b"),
    Weights("google/gemma-4-31B-it-qat-w4a16-ct", B31, "w4a16", 19.78, "gemma-4-31b-qat"),
    Weights("nvidia/Gemma-4-31B-IT-NVFP4", B31, "nvfp4", 31.18),
)
ALIASES = tuple(weights.alias for weights in WEIGHTS if weights.alias)
DRAFT_GIB = 0.88  # 31B's, which is the largest
QAT_DRAFT = "-qat-q4_0-unquantized"  # in the name of the assistant for every QAT build
LARGEST_FILE_GIB = 46.6  # Google splits a checkpoint only at 50 GB
FP8_SHARE = 0.56  # of bf16's size: embeddings and norms stay in 16 bits

_HUB_ID = re.compile(r"[A-Za-z0-9][\w.-]{0,95}/[A-Za-z0-9][\w.-]{0,95}", re.ASCII)
_IN_BUCKET = re.compile(r"(s3|gs)://[a-z0-9][a-z0-9._-]{1,220}[a-z0-9](/[\w.=+@-]{1,255}){0,30}/?", re.ASCII)
_SIZE_IN_NAME = re.compile(r"gemma-?4.*?(?<![a-z0-9])(e2b|e4b|12b|26b|31b)(?![a-z0-9])")


@dataclass(frozen=True)
class ModelSpec:
    source: str  # a hub id, or an s3:// or gs:// folder
    weights: Weights | None  # None: nothing is known of its size
    guessed: bool = False  # `weights` is only what the name suggests

    @property
    def bucket_scheme(self) -> str | None:
        """`s3` or `gs`; None for the hub."""
        scheme, found, _ = self.source.partition("://")
        return scheme if found else None

    @property
    def is_qat(self) -> bool:
        return "qat" in re.split("[^a-z]", self.source.lower())

    @property
    def ram_gib(self) -> float:
        """What loading it takes of the machine's own memory: Linux will not map a larger file than that."""
        return min(self.weights.gib, LARGEST_FILE_GIB) if self.weights else 0

    @property
    def served_name(self) -> str:
        return self.source.rpartition("/")[2] if self.bucket_scheme else self.source


def model_named(name: str) -> ModelSpec:
    """Raises UsageError, with the nearest name."""
    for weights in WEIGHTS:
        if name.lower() in (weights.alias, weights.hub_id.lower()):
            return ModelSpec(weights.hub_id, weights)
    if not (_HUB_ID.fullmatch(name) or _IN_BUCKET.fullmatch(name)) or ".." in name:
        raise _unknown(name)
    source = name.rstrip("/")
    folders = source.lower().split("/")
    for weights in WEIGHTS:
        if folders[-1] in (weights.alias, weights.hub_id.lower().partition("/")[2]):
            return ModelSpec(source, weights)
    return ModelSpec(source, _guess(source.lower()), guessed=True)


def draft_model(size: Size, *, qat: bool) -> str:
    """The hub id of the assistant that guesses several tokens ahead (MTP) for builds of this size."""
    full = next(each for each in WEIGHTS if (each.size, each.precision) == (size, "bf16"))
    return f"{full.hub_id}{QAT_DRAFT * qat}-assistant"


def in_fp8(weights: Weights) -> Weights:
    return replace(weights, precision="fp8", gib=round(weights.gib * FP8_SHARE, 2))


def _guess(name: str) -> Weights | None:
    if not (size := _SIZE_IN_NAME.search(name)):
        return None
    builds = {weights.precision: weights for weights in WEIGHTS if weights.size.name == size[1]}
    if "unquantized" in name:
        return builds["bf16"]
    if re.search("w4a16|awq|gptq|int4|4bit|qat", name):
        return builds["w4a16"]
    if "nvfp4" in name and "nvfp4" in builds:
        return builds["nvfp4"]
    return in_fp8(builds["bf16"]) if re.search("fp8|fp4", name) else builds["bf16"]


def _unknown(name: str) -> UsageError:
    if name.lower() == "gemma-4-26b-qat":
        return UsageError(
            "Google publishes no QAT build of 26B that vLLM can load.",
            "Use gemma-4-26b, or the third-party repack xbill9/gemma-4-26B-A4B-it-qat-q4_0-w4a16-ct.",
        )
    near = nearest(name, ALIASES)
    others = "a hub id such as google/gemma-4-E4B-it, or an s3:// or gs:// folder"
    return UsageError(
        f"{name!r} is not a known model.",
        f"Did you mean {near}? You can also give {others}."
        if near
        else f"Use one of {', '.join(ALIASES)}; {others}.",
    )
