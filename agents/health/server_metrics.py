"""A model server's Prometheus text, digested. It knows vLLM's names and llama.cpp's."""

import math
from collections import defaultdict

from pydantic import BaseModel

from infra.core.errors import ModelBadReply

_PREFIXES = ("vllm:", "vllm_", "llamacpp:", "llamacpp_")
_HISTOGRAMS = {
    "first_token": ("time_to_first_token_seconds",),
    "between_tokens": ("inter_token_latency_seconds", "time_per_output_token_seconds"),
    "queued": ("request_queue_time_seconds",),
    "whole_request": ("e2e_request_latency_seconds",),
}


class Latency(BaseModel):
    """In seconds, since the server started. A percentile is estimated within its bucket."""

    mean: float
    p50: float | None
    p95: float | None


class Digest(BaseModel):
    """None wherever the server does not say."""

    running: float | None
    waiting: float | None
    kv_cache_used: float | None  # 0 to 1, in the fullest engine
    requests: float | None
    prompt_tokens: float | None
    output_tokens: float | None
    output_tokens_per_second: float | None
    preemptions: float | None
    prefix_cache_hit_rate: float | None
    latency: dict[str, Latency]

    @property
    def tokens(self) -> float | None:
        known = [each for each in (self.prompt_tokens, self.output_tokens) if each is not None]
        return sum(known) if known else None


def digest(text: str) -> Digest:
    """Raises ModelBadReply."""
    series = _Series(text)
    fullness = series.values("kv_cache_usage_perc", "gpu_cache_usage_perc", "kv_cache_usage_ratio")
    latencies = {label: series.latency(*names) for label, names in _HISTOGRAMS.items()}
    return Digest(
        running=series.total("num_requests_running", "requests_processing"),
        waiting=series.total("num_requests_waiting", "requests_deferred"),
        kv_cache_used=max(fullness, default=None),
        requests=series.total("request_success"),
        prompt_tokens=series.total("prompt_tokens"),
        output_tokens=series.total("generation_tokens", "tokens_predicted"),
        output_tokens_per_second=series.ratio("tokens_predicted", "tokens_predicted_seconds"),
        preemptions=series.total("num_preemptions"),
        prefix_cache_hit_rate=series.ratio("prefix_cache_hits", "prefix_cache_queries"),
        latency={label: latency for label, latency in latencies.items() if latency},
    )


def prefix_cache_counts(text: str) -> tuple[float, float] | None:
    """Tokens found in the cache and tokens looked for, since the server started. Raises ModelBadReply."""
    series = _Series(text)
    hits, queries = series.total("prefix_cache_hits"), series.total("prefix_cache_queries")
    return None if hits is None or queries is None else (hits, queries)


class _Series:
    """Samples by their bare name, across all labels."""

    def __init__(self, text: str) -> None:
        from prometheus_client.parser import text_string_to_metric_families  # it loads an HTTP server too

        self._values: dict[str, list[float]] = defaultdict(list)
        self._buckets: dict[str, dict[float, float]] = defaultdict(lambda: defaultdict(float))
        try:
            for family in text_string_to_metric_families(text):
                for sample in family.samples:
                    self._add(sample.name, sample.labels.get("le"), sample.value)
        except (ValueError, IndexError) as error:
            raise ModelBadReply(
                "The server's /metrics is not Prometheus text.", "`metrics --raw` shows what it sends."
            ) from error

    def values(self, *names: str) -> list[float]:
        return next((self._values[name] for name in names if name in self._values), [])

    def total(self, *names: str) -> float | None:
        return sum(values) if (values := self.values(*names)) else None

    def ratio(self, part: str, whole: str) -> float | None:
        above, below = self.total(part), self.total(whole)
        return above / below if above is not None and below else None

    def latency(self, *names: str) -> Latency | None:
        for name in names:
            if (mean := self.ratio(f"{name}_sum", f"{name}_count")) is not None:
                buckets = sorted(self._buckets[f"{name}_bucket"].items())
                return Latency(mean=mean, p50=_quantile(buckets, 0.5), p95=_quantile(buckets, 0.95))
        return None

    def _add(self, name: str, bound: str | None, value: float) -> None:
        prefix = next((each for each in _PREFIXES if name.startswith(each)), None)
        if prefix is None or not math.isfinite(value):
            return
        name = name.removeprefix(prefix).removesuffix("_total")
        if bound is None:
            self._values[name].append(value)
        else:
            self._buckets[name][float(bound)] += value


def _quantile(buckets: list[tuple[float, float]], share: float) -> float | None:
    """As Prometheus does it; None if it lies beyond the last finite bound."""
    rank, low, below = share * buckets[-1][1] if buckets else 0, 0.0, 0.0
    for high, count in buckets:
        if count >= rank > 0:
            return low + (high - low) * (rank - below) / (count - below) if math.isfinite(high) else None
        low, below = high, count
    return None
