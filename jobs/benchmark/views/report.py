"""A benchmark's progress and its report."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from agents.benchmarks.comparison import Regression, regressions, server_differences
from agents.benchmarks.results import MIN_SAMPLES, Cell, Run
from agents.benchmarks.verdict import (
    TRIAGE_INPUT_TOKENS,
    TRIAGE_OUTPUT_TOKENS,
    Recommendation,
    knees,
    recommend,
)
from infra.core.card import (
    Block,
    Bold,
    Bullets,
    Button,
    Buttons,
    Card,
    Code,
    Facts,
    Line,
    Note,
    Paragraph,
    Table,
    Tone,
)
from infra.core.times import format_duration
from jobs.runtime.views.text import amount, counted, dollars, milliseconds, percent

PAUSED = "Paused while a diagnosis or an answer is using the model"
NOT_RUN = {
    "cancelled": "The run was cancelled.",
    "out_of_time": "The run reached its time cap; --max-time raises it.",
    "failed": "The run failed.",
}
_STATE_PREFIXES = {"cancelled": "Cancelled. ", "out_of_time": "Out of time. ", "failed": "Failed. "}
_BAR_WIDTH = 20
_MAX_LISTED = 4
_TOLERANCE = 0.05
_SUSPECT_HIT_RATE = 0.5
_LABELS = {
    "output_throughput": "tokens/s",
    "median_ttft_ms": "TTFT ms",
    "median_tpot_ms": "TPOT ms",
    "failed": "failures",
}

Columns = dict[str, Callable[[Cell], str]]


def progress_card(run: Run, share: float, doing: str) -> Card:
    cell = min(len(run.results) + 1, len(run.sweep.keys))
    bar = f"{'█' * int(share * _BAR_WIDTH):░<{_BAR_WIDTH}}"
    blocks: list[Block] = [Paragraph([Code(bar), f" Cell {cell} of {len(run.sweep.keys)}. {doing}."])]
    if run.measured:
        last = run.measured[-1]
        blocks.append(Note(f"{amount(last.output_throughput)} tokens/s at {_where(last)}."))
    blocks.append(Buttons([Button("Cancel", "cancel", run.id, "danger")]))
    return Card([f"Benchmarking {run.deployment}: run ", Code(run.id)], blocks, "busy")


def cancelling_card(run: Run) -> Card:
    return Card(f"Cancelling benchmark {run.id}. Its finished cells are kept.")


def report_card(run: Run, baseline: Run | None, wide: bool) -> Card:
    """`wide` is for a terminal; otherwise the tables fit a phone."""
    found, worse = recommend(run), regressions(baseline, run) if baseline else []
    blocks: list[Block] = [Paragraph(run.problem)] if run.problem else []
    if found:
        blocks.append(Facts(_advice(run, found)))
    if baseline and worse:
        blocks += _regression_blocks(baseline, run, worse)
    blocks += _tables(run, wide)
    if caveats := list(_caveats(run)):
        blocks += [Paragraph([Bold("Read with care")]), Bullets(caveats)]
    blocks.append(Note(_about(run, None if worse else baseline)))
    troubled = worse or run.state != "finished" or any(cell.failed for cell in run.results)
    tone: Tone = "bad" if not (found or run.state == "cancelled") else "warning" if troubled else "good"
    return Card(_STATE_PREFIXES.get(run.state, "") + _headline(run, found), blocks, tone)


def _headline(run: Run, found: Recommendation | None) -> str:
    if not found:
        tried = any(cell.num_prompts for cell in run.results)
        return f"{run.deployment} failed requests in every cell." if tried else "No cell was measured."
    cell = found.advised
    return (
        f"{run.deployment} serves {amount(cell.output_throughput)} tokens/s at concurrency "
        f"{cell.max_concurrency:,}, with the first token in {milliseconds(cell.median_ttft_ms)}."
    )


def _advice(run: Run, found: Recommendation) -> list[tuple[str, Line]]:
    cell = found.advised
    each_knee = (
        f"{knee.cell.max_concurrency:,}{'' if knee.reached else ' or beyond'} with {size:,} input tokens"
        for size, knee in knees(run).items()
    )
    why = {
        None: "more adds waiting, not throughput" if found.knee.reached else "the highest tried; try more",
        True: f"the best goodput within the SLO, {amount(cell.request_goodput)} requests/s",
        False: "the lowest tried, since none met the SLO",
    }[found.meets_slo]
    rows: list[tuple[str, Line]] = [
        ("Knee", f"concurrency {'; '.join(each_knee)}"),
        ("Configure", f"concurrency {cell.max_concurrency:,} for {cell.input_tokens:,} input tokens: {why}"),
    ]
    if found.triages_per_minute:
        estimate = f"{'very roughly' if found.rough else 'about'} {amount(found.triages_per_minute)}"
        sizes = f"{TRIAGE_INPUT_TOKENS:,} tokens in and {TRIAGE_OUTPUT_TOKENS} out"
        rows.append(("Triages a minute", f"{estimate}, scaled to {sizes}"))
    if usd := cell.usd_per_million_output_tokens:
        rows.append(
            ("Cost", f"{dollars(usd)} a million output tokens, at {dollars(run.server.hourly_usd)} an hour")
        )
    if rates := [
        each.prefix_cache_hit_rate for each in run.measured if each.prefix_cache_hit_rate is not None
    ]:
        span = " to ".join(dict.fromkeys((percent(min(rates)), percent(max(rates)))))
        rows.append(("Cache hits", span + (", with a shared prefix" if run.sweep.shared_prefix else "")))
    return rows


def _regression_blocks(baseline: Run, run: Run, worse: Sequence[Regression]) -> list[Block]:
    lines = [
        f"{_LABELS[each.figure]} {amount(each.before)} → {amount(each.after)} at {_where(each)}"
        for each in worse[:_MAX_LISTED]
    ]
    if changed := ", ".join(each.setting for each in server_differences(baseline, run)):
        lines.append(f"Changed since then: {changed}")
    heading: Line = [
        Bold("Regression"),
        " against the last run like it: ",
        Code(f"compare {baseline.id} {run.id}"),
    ]
    return [Paragraph(heading), Bullets(lines)]


def _tables(run: Run, wide: bool) -> Iterator[Block]:
    columns = _columns(run, wide)
    for size in run.sweep.input_tokens:
        if cells := [cell for cell in run.results if cell.input_tokens == size and cell.num_prompts]:
            yield Paragraph([Bold(f"{size:,} tokens in, {run.sweep.output_tokens:,} out")])
            yield Table(list(columns), [[show(cell) for show in columns.values()] for cell in cells])


def _columns(run: Run, wide: bool) -> Columns:
    columns: Columns = {
        "Conc": lambda cell: f"{cell.max_concurrency}",
        "Tok/s": lambda cell: amount(cell.output_throughput),
        "TTFT": lambda cell: amount(cell.median_ttft_ms),
        "TPOT": lambda cell: amount(cell.median_tpot_ms),
        "OK": lambda cell: f"{cell.completed}/{cell.num_prompts}",
    }
    if not wide:
        return columns
    columns |= {
        "Req/s": lambda cell: amount(cell.request_throughput),
        "ITL": lambda cell: amount(cell.median_itl_ms),
        "E2E": lambda cell: amount(cell.median_e2el_ms),
        "TTFT p95": lambda cell: amount(cell.p95_ttft_ms) + "*" * ("p95" in cell.too_few_for),
        "E2E p99": lambda cell: amount(cell.p99_e2el_ms) + "*" * ("p99" in cell.too_few_for),
    }
    if run.sweep.slo:
        columns["Goodput"] = lambda cell: f"{amount(cell.request_goodput)} ({percent(cell.slo_attainment)})"
    if run.server.hourly_usd:
        columns["$/M out"] = lambda cell: dollars(cell.usd_per_million_output_tokens)
    return columns


def _caveats(run: Run) -> Iterator[str]:
    for cell in [each for each in run.results if each.failed][:_MAX_LISTED]:
        kinds = ", ".join(f"{count} {kind}" for kind, count in cell.errors_by_kind.items())
        yield f"Errors at {_where(cell)}: {kinds}. {cell.first_error}"
    for reason, count in Counter(cell.skipped for cell in run.results if cell.skipped).items():
        yield f"{counted(count, 'cell')} not run. {reason}"
    if bound := [cell for cell in run.results if cell.client_bound]:
        yield (
            f"The client was the bottleneck in {counted(len(bound), 'cell')}, first at {_where(bound[0])}: "
            "the server may be faster than this shows."
        )
    yield from _workload_caveats(run)
    few = Counter(name for cell in run.measured for name in cell.too_few_for)
    if parts := [f"{name} in {counted(few[name], 'cell')} (it needs {MIN_SAMPLES[name]})" for name in few]:
        yield f"The sample is too small for {' and for '.join(parts)}; --requests raises it."


def _workload_caveats(run: Run) -> Iterator[str]:
    cells, sweep = run.measured, run.sweep
    if not all(cell.counts_from_usage for cell in cells):
        yield "The server reports no usage, so input tokens are estimated and each chunk counts as one token."
    shortest = min((cell.total_output_tokens / cell.completed for cell in cells), default=sweep.output_tokens)
    if shortest < sweep.output_tokens * (1 - _TOLERANCE):
        yield f"Replies averaged as few as {shortest:,.0f} tokens, not {sweep.output_tokens:,}."
    for size, real in {cell.input_tokens: cell.total_input_tokens / cell.completed for cell in cells}.items():
        if abs(real - size) > max(2, size * _TOLERANCE):
            yield f"Prompts meant to be {size:,} tokens came to {real:,.0f}."
    hits = max((cell.prefix_cache_hit_rate or 0 for cell in cells), default=0)
    if hits > _SUSPECT_HIT_RATE and not sweep.shared_prefix:
        yield f"Up to {percent(hits)} of the input came from the cache: a chat template, or other traffic."


def _about(run: Run, matched: Run | None) -> Line:
    server = run.server
    parts = [server.model, server.hardware, format_duration(run.seconds), "times are medians, in ms"]
    if run.pauses:
        parts.append(f"paused {counted(run.pauses, 'time')} for live use")
    if matched:
        parts.append(f"no worse than run {matched.id}")
    if not server.hourly_usd:
        parts.append("--hourly-usd adds the cost")
    return ["Run ", Code(run.id), "".join(f" · {part}" for part in parts if part)]


def _where(cell: Cell | Regression) -> str:
    return f"concurrency {cell.max_concurrency:,} with {cell.input_tokens:,} input tokens"
