"""What a run means: where throughput levels off, what to configure, and how many triages that serves."""

from dataclasses import dataclass

from agents.benchmarks.results import Cell, Run
from agents.llm.completion import MAX_PROMPT_TOKENS

TRIAGE_INPUT_TOKENS = MAX_PROMPT_TOKENS
TRIAGE_OUTPUT_TOKENS = 300  # about half of what a diagnosis may write
KNEE_SHARE = 0.9  # of the best throughput
SLO_SHARE = 0.95  # of the requests
_MAX_FAILURE_RATE = 0.01
_MAX_EXTRAPOLATION = 6  # beyond it, a cell says little about a triage


@dataclass(frozen=True)
class Knee:
    cell: Cell
    reached: bool  # False: nothing higher was tried, so the true knee may lie beyond


@dataclass(frozen=True)
class Recommendation:
    """For the input size that is nearest to a triage's."""

    knee: Knee
    advised: Cell
    meets_slo: bool | None
    triages_per_minute: float | None
    rough: bool


def knees(run: Run) -> dict[int, Knee]:
    """For each input size, the lowest concurrency that gives nearly the best throughput."""
    found = {}
    for size in run.sweep.input_tokens:
        if cells := _passing_cells(run, size):
            best = max(cell.output_throughput or 0 for cell in cells)
            knee = next(cell for cell in cells if (cell.output_throughput or 0) >= KNEE_SHARE * best)
            tried = (each for each in run.results if each.input_tokens == size and each.num_prompts)
            found[size] = Knee(knee, any(each.max_concurrency > knee.max_concurrency for each in tried))
    return found


def recommend(run: Run) -> Recommendation | None:
    """None if no cell ran without failures."""
    if not (by_size := knees(run)):
        return None
    size = min(by_size, key=lambda each: _ratio(each, TRIAGE_INPUT_TOKENS))
    knee, cells = by_size[size], _passing_cells(run, size)
    advised, meets_slo = knee.cell, None
    if run.sweep.slo:
        within = [cell for cell in cells if (cell.slo_attainment or 0) >= SLO_SHARE]
        best = max((cell.request_goodput or 0 for cell in within), default=0)
        good = (cell for cell in within if (cell.request_goodput or 0) >= KNEE_SHARE * best)
        advised, meets_slo = next(good, cells[0]), bool(within)
    written = advised.total_output_tokens / advised.completed
    scaling = max(_ratio(size, TRIAGE_INPUT_TOKENS), _ratio(written, TRIAGE_OUTPUT_TOKENS))
    return Recommendation(
        knee, advised, meets_slo, _triages_per_minute(advised, cells[0]), scaling > _MAX_EXTRAPOLATION
    )


def _passing_cells(run: Run, size: int) -> list[Cell]:
    cells = (cell for cell in run.measured if cell.input_tokens == size)
    passing = (cell for cell in cells if cell.failed <= _MAX_FAILURE_RATE * cell.completed)
    return sorted(passing, key=lambda cell: cell.max_concurrency)


def _ratio(one: float, other: float) -> float:
    return max(one, other) / max(1, min(one, other))


def _triages_per_minute(cell: Cell, lightest: Cell) -> float | None:
    """Splits the server's time for a request into reading and writing, and scales each to a triage.

    Reading is bound by compute, so it takes about as long under load as in the lightest cell.
    """
    if cell.median_tpot_ms is None:
        return None  # one token of output says nothing of the speed of writing
    seconds = 1 / (cell.request_throughput or 1)
    share_waiting = (cell.median_ttft_ms or 0) / (cell.median_e2el_ms or 1)
    alone = (lightest.median_ttft_ms or 0) / 1000 / lightest.max_concurrency
    reading = alone if alone < seconds else seconds * min(1, share_waiting)
    read, written = (total / cell.completed for total in (cell.total_input_tokens, cell.total_output_tokens))
    return 60 / (
        reading * TRIAGE_INPUT_TOKENS / max(1, read)
        + (seconds - reading) * TRIAGE_OUTPUT_TOKENS / max(1, written)
    )
