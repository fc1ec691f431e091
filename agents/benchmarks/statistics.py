"""From timed requests to a cell's figures, by the definitions of `vllm bench serve`."""

import math
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

from agents.benchmarks.results import MIN_SAMPLES, Cell, Slo, Sweep
from infra.core.records import HOUR
from infra.load.base import LoadResult, RequestTiming

_MAX_GAPS = 1_000_000  # beyond it, ITL comes from an even share of the requests, to bound the memory
_BUSY_CLIENT = 0.85
_LAG_SHARE, _NOTICEABLE_LAG_MS = 0.05, 5


def summarise(key: tuple[int, int], sweep: Sweep, measured: LoadResult, hourly_usd: float | None) -> Cell:
    (size, streams), samples = key, measured.samples
    failed = sum(measured.errors.values())
    figures = _figures(measured, size, sweep.slo, failed) if samples else {}
    cell = Cell(
        input_tokens=size,
        max_concurrency=streams,
        num_prompts=len(samples) + failed,
        completed=len(samples),
        failed=failed,
        errors_by_kind=measured.errors,
        first_error=measured.failure and measured.failure.cause,
        duration=measured.seconds,
        client_cpu=round(measured.client_busy, 3),
        client_lag_ms=round(measured.client_lag * 1000, 3),
        **figures,
    )
    cell.client_bound = _is_client_bound(cell)
    cell.usd_per_million_output_tokens = usd_per_million(hourly_usd, cell.output_throughput)
    cell.usd_per_million_total_tokens = usd_per_million(hourly_usd, cell.total_token_throughput)
    return cell


def usd_per_million(hourly_usd: float | None, tokens_per_second: float | None) -> float | None:
    return hourly_usd / (tokens_per_second * HOUR) * 1e6 if hourly_usd and tokens_per_second else None


def percentile(ordered: Sequence[float], share: float) -> float:
    """Interpolated between the nearest two, as numpy does."""
    position = share * (len(ordered) - 1)
    below, above = ordered[math.floor(position)], ordered[math.ceil(position)]
    return below + (above - below) * (position % 1)


def _figures(measured: LoadResult, size: int, slo: Slo, failed: int) -> dict[str, Any]:
    samples, seconds = measured.samples, measured.seconds
    read = sum(sample.input_tokens or size for sample in samples)
    written = sum(sample.output_tokens for sample in samples)
    stride = 1 + sum(len(sample.gaps) for sample in samples) // _MAX_GAPS
    cached = [sample.cached_tokens for sample in samples if sample.cached_tokens is not None]
    good = sum(_meets(sample, slo) for sample in samples)
    return {
        "total_input_tokens": read,
        "total_output_tokens": written,
        "request_throughput": len(samples) / seconds,
        "output_throughput": written / seconds,
        "total_token_throughput": (read + written) / seconds,
        "request_goodput": good / seconds if slo else None,
        "slo_attainment": good / (len(samples) + failed) if slo else None,
        **_spread("ttft", (sample.first_token for sample in samples)),
        **_spread("tpot", (_tpot(sample) for sample in samples if sample.output_tokens > 1)),
        **_spread("itl", chain.from_iterable(sample.gaps for sample in samples[::stride])),
        **_spread("e2el", (sample.last_token for sample in samples)),
        "prefix_cache_hit_rate": sum(cached) / read if cached else None,
        "too_few_for": [name for name, fewest in MIN_SAMPLES.items() if len(samples) < fewest],
        "counts_from_usage": all(sample.input_tokens is not None for sample in samples),
    }


def _spread(name: str, seconds: Iterable[float]) -> dict[str, float]:
    if not (ordered := sorted(seconds)):
        return {}
    mean = math.fsum(ordered) / len(ordered)
    figures = {
        "mean": mean,
        "median": percentile(ordered, 0.5),
        "std": math.sqrt(math.fsum((each - mean) ** 2 for each in ordered) / len(ordered)),
        "p95": percentile(ordered, 0.95),
        "p99": percentile(ordered, 0.99),
    }
    return {f"{figure}_{name}_ms": round(value * 1000, 3) for figure, value in figures.items()}


def _tpot(sample: RequestTiming) -> float:
    return (sample.last_token - sample.first_token) / max(1, sample.output_tokens - 1)


def _meets(sample: RequestTiming, slo: Slo) -> bool:
    seconds = {"ttft": sample.first_token, "tpot": _tpot(sample), "e2el": sample.last_token}
    return all(seconds[name] * 1000 <= bound for name, bound in slo.items())


def _is_client_bound(cell: Cell) -> bool:
    """Out of sockets or CPU, or late enough to show in the time to first token."""
    tolerable_lag = max(_NOTICEABLE_LAG_MS, _LAG_SHARE * (cell.median_ttft_ms or 0))
    strained = (cell.client_cpu or 0) > _BUSY_CLIENT or (cell.client_lag_ms or 0) > tolerable_lag
    return "client" in cell.errors_by_kind or (strained and cell.completed > 0)
