"""Measures a run's cells in order, keeping each as it ends."""

from agents.benchmarks.prompts import Prompts, PromptWriter
from agents.benchmarks.results import Cell, Run
from agents.benchmarks.statistics import summarise
from infra.core.errors import ModelError, ModelOverflow
from infra.load.base import Traffic
from jobs.benchmark.archive import save_run
from jobs.benchmark.monitor import Preempted, RunMonitor
from jobs.benchmark.target import Target
from jobs.runtime.context import Context

_MAX_TOKENS_IN_FLIGHT = 40_000_000  # about 200 MB of prompts
_MARGIN_TOKENS = 3  # at the context's very end: one prompt may be a token or two longer than the next


class Sweeper:
    def __init__(self, ctx: Context, run: Run, target: Target, monitor: RunMonitor) -> None:
        self._ctx, self._run, self._target, self._monitor = ctx, run, target, monitor
        self._prompts: dict[int, Prompts] = {}
        self._writer = PromptWriter(
            target.model.count_tokens,
            lambda traffic: target.load.probe(traffic, monitor.watch),
            run.sweep.shared_prefix,
        )

    def sweep(self) -> None:
        """Goes on from the cells that the run already has. Raises RunStopped, or a GemmaError."""
        run = self._run
        while remaining := run.sweep.keys[len(run.results) :]:
            try:
                run.results.append(self._cell(*remaining[0]))
            except Preempted:
                self._monitor.pause()
            run.seconds = self._monitor.seconds
            save_run(self._ctx, run)

    def _cell(self, size: int, streams: int) -> Cell:
        reason = self._reason_to_skip(size, streams)
        try:
            if not reason:
                return self._measure(size, streams, self._warmed_up(size))
        except ModelError as error:
            if not (self._run.results or isinstance(error, ModelOverflow)):
                raise
            reason = f"Its warm-up failed. {error.cause}"
        return Cell(input_tokens=size, max_concurrency=streams, skipped=reason)

    def _reason_to_skip(self, size: int, streams: int) -> str | None:
        run, room = self._run, room_for_input(self._run)
        if room is not None and size > room:
            return f"The server's context leaves room for {room:,} input tokens."
        if size * streams > _MAX_TOKENS_IN_FLIGHT:
            return f"It would hold over {_MAX_TOKENS_IN_FLIGHT:,} prompt tokens at once."
        for cell in run.results:
            if cell.input_tokens <= size and cell.max_concurrency <= streams:
                if cell.failing:
                    return f"Requests already failed at concurrency {cell.max_concurrency:,}."
                if cell.skipped and cell.input_tokens == size:
                    return cell.skipped
        return None

    def _warmed_up(self, size: int) -> Prompts:
        if size not in self._prompts:
            self._monitor.begin(f"Warming up with {size:,} input tokens")
            room = room_for_input(self._run)
            self._prompts[size] = self._writer.sized(
                size if room is None else min(size, room - _MARGIN_TOKENS)
            )
        return self._prompts[size]

    def _measure(self, size: int, streams: int, prompts: Prompts) -> Cell:
        sweep, target = self._run.sweep, self._target
        requests = sweep.requests_for(size, streams)
        self._monitor.begin(f"Concurrency {streams:,} with {size:,} input tokens", requests)
        before = target.cache_counts()
        traffic = Traffic(prompts.next, sweep.output_tokens, streams, requests, prompts.raw)
        measured = target.load.run(traffic, self._monitor.watch)
        cell = summarise((size, streams), sweep, measured, self._run.server.hourly_usd)
        if before and (after := target.cache_counts()) and after[1] > before[1]:
            cell.prefix_cache_hit_rate = max(0, after[0] - before[0]) / (after[1] - before[1])
        return cell


def room_for_input(run: Run) -> int | None:
    """None if the server does not say how long its context is."""
    return None if run.server.context is None else max(0, run.server.context - run.sweep.output_tokens)
