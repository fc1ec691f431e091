"""A server's metrics, with the verdict first."""

from agents.health.server_metrics import Digest, Latency
from infra.core.card import Block, Card, Code, Facts, Line, Note, Preformatted

_NEARLY_FULL = 0.9
_FIGURES = {
    "running": ("Running", "{:,.0f}"),
    "waiting": ("Waiting", "{:,.0f}"),
    "kv_cache_used": ("KV cache", "{:.0%} used"),
    "requests": ("Requests served", "{:,.0f}"),
    "prompt_tokens": ("Prompt tokens", "{:,.0f}"),
    "output_tokens": ("Output tokens", "{:,.0f}"),
    "output_tokens_per_second": ("Decoding", "{:,.1f} tokens/s"),
    "preemptions": ("Preemptions", "{:,.0f}"),
    "prefix_cache_hit_rate": ("Prefix cache", "{:.0%} hits"),
}


def metrics_card(name: str, digest: Digest) -> Card:
    rows: list[tuple[str, Line]] = [
        (label, form.format(value))
        for field, (label, form) in _FIGURES.items()
        if (value := getattr(digest, field)) is not None
    ]
    rows += [(key.replace("_", " ").capitalize(), _latency(each)) for key, each in digest.latency.items()]
    if not rows:
        return Card(
            f"{name} publishes no metric that I know.", [Note([Code("--raw"), " shows what it has."])]
        )
    blocks: list[Block] = [Facts(rows), Note("Totals and latencies are since the server started.")]
    if digest.waiting:
        return Card(f"{name} has a queue: {digest.waiting:,.0f} waiting.", blocks, "warning")
    if (digest.kv_cache_used or 0) >= _NEARLY_FULL:
        return Card(f"{name} has a nearly full KV cache.", blocks, "warning")
    if digest.running is None:
        return Card(f"{name}'s metrics", blocks)
    return Card(f"{name} is {'keeping up' if digest.running else 'idle'}.", blocks, "good")


def raw_metrics_card(name: str, text: str) -> Card:
    return Card(f"{name}'s metrics, as it sends them", [Preformatted(text)])


def _latency(latency: Latency) -> str:
    known = {label: value for label, value in latency if value is not None}
    return ", ".join(
        f"{label} {seconds * 1000:.0f} ms" if seconds < 1 else f"{label} {seconds:.1f} s"
        for label, seconds in known.items()
    )
