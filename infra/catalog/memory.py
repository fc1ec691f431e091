"""Whether a model fits a GPU: by measurement where there is one, and otherwise by vLLM's own arithmetic."""

from dataclasses import dataclass

from infra.catalog.hardware import L4, L40S, Gpu
from infra.catalog.models import WEIGHTS, Weights

GIB = 2**30
GLOBAL_HEAD, SLIDING_HEAD = 512, 256
OVERHEAD_GIB = 1.4  # activations and CUDA graphs on each GPU: the mean left over in the measurements
BATCHES_IN_FLIGHT = 2  # a sliding layer holds its window, and the batches being computed
LARGE_GPU_GIB, LARGE_GPU_BATCH = 70, 8192  # vLLM schedules more at a time on a large card


@dataclass(frozen=True)
class Load:
    """The server's settings that bear on memory."""

    context: int = 8192
    gpus: int = 1
    utilisation: float = 0.9
    fp8_cache: bool = False
    batch_tokens: int | None = None


@dataclass(frozen=True)
class Fit:
    weights_gib: float
    kv_tokens: int  # as vLLM reports its cache at start-up
    context: int
    measured: bool

    @property
    def requests(self) -> float:
        """How many requests of the full context the cache holds at once."""
        return self.kv_tokens / self.context

    @property
    def fits(self) -> bool:
        return self.requests >= 1


_BY_ID = {weights.hub_id: weights for weights in WEIGHTS}

# xbill9's measurements, on vLLM 0.30.0 with the default Load.
MEASURED_KV_TOKENS = {
    (_BY_ID[hub_id], gpu): tokens
    for hub_id, gpu, tokens in (
        ("google/gemma-4-E2B-it", L4, 723_484),
        ("google/gemma-4-E2B-it-qat-w4a16-ct", L4, 867_999),
        ("google/gemma-4-E4B-it", L4, 94_853),
        ("google/gemma-4-E4B-it-qat-w4a16-ct", L4, 200_972),
        ("google/gemma-4-12B-it", L4, 0),
        ("google/gemma-4-12B-it", L40S, 65_877),
        ("google/gemma-4-12B-it-qat-w4a16-ct", L4, 41_651),
        ("google/gemma-4-12B-it-qat-w4a16-ct", L40S, 126_058),
        ("xbill9/gemma-4-26B-A4B-it-qat-q4_0-w4a16-ct", L4, 14_623),
        ("xbill9/gemma-4-26B-A4B-it-qat-q4_0-w4a16-ct", L40S, 141_961),
        ("google/gemma-4-31B-it-qat-w4a16-ct", L4, 0),
        ("google/gemma-4-31B-it-qat-w4a16-ct", L40S, 28_846),
        ("nvidia/Gemma-4-31B-IT-NVFP4", L4, 0),
        ("nvidia/Gemma-4-31B-IT-NVFP4", L40S, 21_870),
    )
}


def fit(weights: Weights, gpu: Gpu, load: Load) -> Fit:
    if not gpu.has_fp8 and _has_fp8_cache(weights, load):
        return Fit(weights.gib, 0, load.context, measured=False)
    if load == Load() and (weights, gpu) in MEASURED_KV_TOKENS:
        return Fit(weights.gib, MEASURED_KV_TOKENS[weights, gpu], load.context, measured=True)
    return estimate(weights, gpu, load)


def estimate(weights: Weights, gpu: Gpu, load: Load) -> Fit:
    spare_gib = gpu.gib * load.utilisation - weights.gib / load.gpus - OVERHEAD_GIB
    requests = max(0.0, spare_gib) * GIB / _bytes_per_request(weights, gpu, load)
    return Fit(weights.gib, int(requests * load.context), load.context, measured=False)


def _bytes_per_request(weights: Weights, gpu: Gpu, load: Load) -> float:
    """On each GPU. Heads are shared out among GPUs, and copied where there are too few."""
    size = weights.size
    batch = load.batch_tokens or (LARGE_GPU_BATCH if gpu.gib >= LARGE_GPU_GIB else size.batch_tokens)
    sliding_tokens = min(load.context, size.window + BATCHES_IN_FLIGHT * batch)
    values = (
        size.global_layers * max(1, size.global_kv_heads / load.gpus) * GLOBAL_HEAD * load.context
        + size.sliding_layers * max(1, size.sliding_kv_heads / load.gpus) * SLIDING_HEAD * sliding_tokens
    )
    return 2 * values * (1 if _has_fp8_cache(weights, load) else 2)  # a key and a value


def _has_fp8_cache(weights: Weights, load: Load) -> bool:
    return load.fp8_cache or weights.precision == "nvfp4"  # that checkpoint asks for one
