"""Two runs side by side, and whether the later is worse."""

from collections.abc import Iterable
from dataclasses import dataclass

from agents.benchmarks.results import Cell, Run

FIGURES = (
    "output_throughput",
    "median_ttft_ms",
    "median_tpot_ms",
    "p99_e2el_ms",
    "usd_per_million_output_tokens",
)
_SIZE_TOLERANCE = 0.05  # another tool's prompts are seldom of exactly the size asked for
_REGRESSION_RATIO = 1.2
_NOTICEABLE_MS = {"median_ttft_ms": 10, "median_tpot_ms": 1}


@dataclass(frozen=True)
class Pair:
    a: Cell
    b: Cell

    def ratio(self, figure: str) -> float | None:
        """B over A."""
        a, b = getattr(self.a, figure), getattr(self.b, figure)
        return b / a if a and b is not None else None


@dataclass(frozen=True)
class Difference:
    setting: str
    a: str
    b: str


@dataclass(frozen=True)
class Regression:
    input_tokens: int
    max_concurrency: int
    figure: str
    before: float
    after: float


def pairs(a: Run, b: Run) -> list[Pair]:
    """The cells that both measured."""
    found = []
    for cell in a.measured:
        alike = [other for other in b.measured if other.max_concurrency == cell.max_concurrency]
        nearest = min(alike, key=lambda other: abs(other.input_tokens - cell.input_tokens), default=None)
        if nearest and abs(nearest.input_tokens - cell.input_tokens) <= _SIZE_TOLERANCE * cell.input_tokens:
            found.append(Pair(cell, nearest))
    return found


def best_pair(a: Run, b: Run) -> Pair:
    a_best, b_best = (max(run.measured, key=lambda cell: cell.output_throughput or 0) for run in (a, b))
    return Pair(a_best, b_best)


def workload_differences(a: Run, b: Run) -> list[Difference]:
    """These make a comparison unfair."""
    return _differences(
        {
            "concurrency": sorted(run.sweep.concurrency),
            "input tokens": sorted(run.sweep.input_tokens),
            "output tokens": run.sweep.output_tokens,
            "requests": run.sweep.requests or "default",
            "shared prefix": "on" if run.sweep.shared_prefix else "off",
        }
        for run in (a, b)
    )


def server_differences(a: Run, b: Run) -> list[Difference]:
    return _differences(run.server.model_dump(exclude={"hourly_usd"}) for run in (a, b))


def last_like(run: Run, newest_first: Iterable[Run]) -> Run | None:
    def likeness(each: Run) -> tuple[object, ...]:
        server, sweep = each.server, each.sweep
        workload = (sweep.output_tokens, sweep.shared_prefix, sweep.requests)
        return each.deployment, server.address, server.model, server.hardware, workload

    tried = {cell.key for cell in run.results if cell.num_prompts}
    alike = (
        each for each in newest_first if each.started_at < run.started_at and likeness(each) == likeness(run)
    )
    return next((each for each in alike if any(cell.key in tried for cell in each.measured)), None)


def regressions(before: Run, after: Run) -> list[Regression]:
    found = []
    old_cells = {cell.key: cell for cell in before.measured}
    for new in after.results:
        old = old_cells.get(new.key)
        if old and not new.skipped:
            found += [
                Regression(*new.key, name, getattr(old, name), getattr(new, name))
                for name in _worse(old, new)
            ]
    return found


def _worse(old: Cell, new: Cell) -> list[str]:
    if new.failing and not old.failing and "client" not in new.errors_by_kind:
        return ["failed"]
    if old.client_bound or new.client_bound:
        return []
    slower = new.output_throughput and new.output_throughput * _REGRESSION_RATIO < (
        old.output_throughput or 0
    )
    names = ["output_throughput"] if slower else []
    for name, noticeable in _NOTICEABLE_MS.items():
        was, now = getattr(old, name), getattr(new, name)
        if was is not None and now is not None and now > max(was * _REGRESSION_RATIO, was + noticeable):
            names.append(name)
    return names


def _differences(settings: Iterable[dict[str, object]]) -> list[Difference]:
    """A setting that one side does not know is no difference."""
    a, b = settings
    known = (name for name in a if a[name] is not None and b[name] is not None)
    return [Difference(name, _text(a[name]), _text(b[name])) for name in known if a[name] != b[name]]


def _text(value: object) -> str:
    return ",".join(map(str, value)) if isinstance(value, list) else str(value)
