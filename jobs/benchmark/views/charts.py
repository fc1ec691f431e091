"""Runs as charts: throughput, time to first token and time per token, against concurrency."""

from collections.abc import Callable, Iterable

from agents.benchmarks.results import Run
from agents.benchmarks.verdict import knees
from infra.charts.base import Chart, Panel, Series

_PANELS = {
    "output_throughput": "Output tokens a second",
    "median_ttft_ms": "Median time to first token, ms",
    "median_tpot_ms": "Median time per output token, ms",
}
_X_LABEL = "Concurrent requests"


def run_chart(run: Run) -> Chart:
    rings = {size: knee.cell.max_concurrency for size, knee in knees(run).items() if knee.reached}

    def lines(figure: str) -> Iterable[Series]:
        for colour, size in enumerate(run.sweep.input_tokens):
            yield Series(f"{size:,} tokens in", _points(run, size, figure), colour, marked=rings.get(size))

    title = run.deployment + (f" on {run.server.hardware}" if run.server.hardware else "")
    subtitle = f"{run.sweep.output_tokens:,} tokens out, {run.server.model}"
    return Chart(title, subtitle, _X_LABEL + (" (a ring marks the knee)" if rings else ""), _panels(lines))


def overlay_chart(a: Run, b: Run) -> Chart:
    sizes = sorted({*a.sweep.input_tokens, *b.sweep.input_tokens})

    def lines(figure: str) -> Iterable[Series]:
        for side, run in enumerate((a, b)):
            for size in run.sweep.input_tokens:
                colour = sizes.index(size) if len(sizes) > 1 else side
                yield Series(f"{'AB'[side]}, {size:,} in", _points(run, size, figure), colour, bool(side))

    return Chart("B (dashed) against A", f"A: {a.label}; B: {b.label}", _X_LABEL, _panels(lines))


def _panels(lines: Callable[[str], Iterable[Series]]) -> list[Panel]:
    panels = (
        Panel(title, [each for each in lines(figure) if each.points]) for figure, title in _PANELS.items()
    )
    return [panel for panel in panels if panel.series]


def _points(run: Run, size: int, figure: str) -> list[tuple[float, float]]:
    values = (
        (cell.max_concurrency, getattr(cell, figure)) for cell in run.measured if cell.input_tokens == size
    )
    return [(streams, value) for streams, value in values if value is not None]
