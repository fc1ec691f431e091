"""`benchmark`: sweep a server, and say what it can carry."""

import json
import time
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from agents.benchmarks.comparison import last_like
from agents.benchmarks.files import as_csv, document
from agents.benchmarks.results import MAX_CONCURRENCY, Cell, Run, Slo, Sweep
from infra.chat.base import File
from infra.core.errors import GemmaError, Refused, UsageError
from infra.core.records import HOUR, MINUTE, short_id
from infra.core.redaction import redact
from infra.core.times import Duration, format_duration
from infra.platforms.deployment import Deployment
from jobs.benchmark.archive import save_run, saved_runs
from jobs.benchmark.control import acquire, release
from jobs.benchmark.monitor import MAX_PAUSED_SECONDS, Preempted, RunMonitor, RunStopped
from jobs.benchmark.sweep import Sweeper, room_for_input
from jobs.benchmark.target import connect
from jobs.benchmark.views.charts import run_chart
from jobs.benchmark.views.report import NOT_RUN, report_card
from jobs.deployments.inventory import DeploymentName, find_deployment
from jobs.runtime.audit import audit
from jobs.runtime.command import Args, Command, Result, Syntax
from jobs.runtime.context import Context
from jobs.runtime.roles import is_operator
from jobs.runtime.views.errors import died_card

_MAX_RUN_SECONDS = 2 * HOUR
_MIN_TOKENS = 8
_DEFAULT_SIZES = (512, 4096)


def _split(value: object) -> object:
    if isinstance(value, str):
        return value.replace(",", " ").split()
    return [value] if isinstance(value, int) else value


def _check_max_time(seconds: float) -> float:
    if seconds > _MAX_RUN_SECONDS:
        raise ValueError(f"a run may take at most {format_duration(_MAX_RUN_SECONDS)}")
    return seconds


_Numbers = (BeforeValidator(_split), AfterValidator(lambda numbers: list(dict.fromkeys(numbers))))
Streams = Annotated[list[Annotated[int, Field(ge=1, le=MAX_CONCURRENCY)]], Field(min_length=1, max_length=16)]
Sizes = Annotated[list[Annotated[int, Field(ge=_MIN_TOKENS, le=2**21)]], Field(min_length=1, max_length=16)]


class BenchmarkArgs(Args):
    name: DeploymentName = None
    concurrency: Annotated[Streams, *_Numbers, Syntax("1,4,16")] = Field(
        [1, 4, 16], description=f"Requests at once, each from 1 to {MAX_CONCURRENCY}."
    )
    input_tokens: Annotated[Annotated[Sizes, *_Numbers] | None, Syntax("512,4096")] = Field(
        None, description="Prompt sizes, each from 8 to the server's limit."
    )
    output_tokens: Annotated[int, Syntax("128")] = Field(
        128, ge=1, le=32_768, description="Each reply's length."
    )
    requests: Annotated[int | None, Syntax("N")] = Field(
        None, ge=1, le=100_000, description="Requests in each cell. Default: two or three for each stream."
    )
    slo: Annotated[Slo | None, Syntax("ttft:500,tpot:50")] = Field(
        None, description="Bounds in milliseconds on ttft, tpot or e2el, for goodput."
    )
    shared_prefix: bool = Field(False, description="Share 90% of every prompt, to measure the prefix cache.")
    hourly_usd: Annotated[float | None, Syntax("USD")] = Field(
        None, gt=0, le=10_000, description="The server's price, in place of the catalog's."
    )
    max_time: Annotated[Duration, AfterValidator(_check_max_time), Syntax("10m")] = Field(
        10 * MINUTE, description="Stop after this long, keeping the finished cells."
    )


def benchmark(ctx: Context, args: BenchmarkArgs) -> Result:
    deployment = find_deployment(ctx, args.name)
    if deployment.SCALES_TO_ZERO and not is_operator(ctx):
        raise Refused(
            f"Loading {deployment.name} would start billed GPUs.",
            "An operator can run it in Slack or the shell.",
        )
    run_id = short_id(ctx.request.id, "benchmark")
    run = ctx.store.get(Run, run_id) or _new_run(run_id, deployment, args)
    monitor = RunMonitor(ctx, run, args.max_time)
    if run.state == "running":
        acquire(ctx.store, run)
        save_run(ctx, run)
        audit(ctx, "benchmarked", deployment.name, run.id)
        error = _run_to_end(ctx, deployment, args, run, monitor)
        if error and not any(cell.num_prompts for cell in run.results):
            raise error
    return _report(ctx, run)


def abandon(ctx: Context, args: BenchmarkArgs) -> Result:
    if (run := ctx.store.get(Run, short_id(ctx.request.id, "benchmark"))) and run.state == "running":
        run.state, run.problem = "failed", "Each worker that ran it died."
        save_run(ctx, run)
    return Result(died_card(ctx.request))  # in place of the progress and its button


def _new_run(run_id: str, deployment: Deployment, args: BenchmarkArgs) -> Run:
    sweep = Sweep(
        concurrency=args.concurrency,
        input_tokens=args.input_tokens or list(_DEFAULT_SIZES),
        output_tokens=args.output_tokens,
        requests=args.requests,
        shared_prefix=args.shared_prefix,
        slo=args.slo or {},
    )
    return Run(id=run_id, deployment=deployment.name, started_at=time.time(), sweep=sweep)


def _run_to_end(
    ctx: Context, deployment: Deployment, args: BenchmarkArgs, run: Run, monitor: RunMonitor
) -> GemmaError | None:
    """Ends the run, one way or another. Returns the error that ended it."""
    error = None
    try:
        _sweep(ctx, deployment, args, run, monitor)
        run.state = "finished"
    except RunStopped as stopped:
        run.state = stopped.state
    except KeyboardInterrupt:
        run.state = "cancelled"
    except GemmaError as failure:
        run.state, run.problem, error = "failed", redact(str(failure)), failure
    run.results += [
        Cell(input_tokens=size, max_concurrency=streams, skipped=NOT_RUN[run.state])
        for size, streams in run.sweep.keys[len(run.results) :]
    ]
    ctx.ui.progress(1, "")
    run.seconds = monitor.seconds
    save_run(ctx, run)
    release(ctx.store, run)
    return error


def _sweep(ctx: Context, deployment: Deployment, args: BenchmarkArgs, run: Run, monitor: RunMonitor) -> None:
    def waiting() -> None:
        monitor.begin("Waiting for the server")
        try:
            monitor.watch(0)
        except Preempted:
            monitor.pause()

    waiting()
    target = connect(ctx, deployment, waiting)
    if not run.results:
        run.server = target.server
        run.server.hourly_usd = args.hourly_usd or target.server.hourly_usd
        _fit_sizes(run, chosen=args.input_tokens is not None)
    Sweeper(ctx, run, target, monitor).sweep()


def _fit_sizes(run: Run, chosen: bool) -> None:
    """The default sizes shrink to fit the server. Those that someone chose are never changed."""
    room, sweep = room_for_input(run), run.sweep
    if room is None:
        return
    if not chosen and room >= _MIN_TOKENS:
        sweep.input_tokens = sorted({min(size, room) for size in sweep.input_tokens})
    if min(sweep.input_tokens) > room:
        raise UsageError(
            f"{run.deployment} has a context of {run.server.context} tokens, which leaves {room} for the "
            f"prompt beside {sweep.output_tokens} of output.",
            "Lower --input-tokens or --output-tokens.",
        )


def _report(ctx: Context, run: Run) -> Result:
    baseline = last_like(run, saved_runs(ctx))
    data, card = document(run, baseline), report_card(run, baseline, wide=ctx.ui.wide)
    files = []
    if any(cell.num_prompts for cell in run.results):
        name = f"benchmark-{run.deployment}-{run.id}"
        files = [File(f"{name}.png", ctx.adapters.draw(run_chart(run)))] if run.measured else []
        files += [File(f"{name}.csv", as_csv(run)), File(f"{name}.json", json.dumps(data, indent=2).encode())]
    return Result(card, data, ok=bool(run.measured) and run.state in ("finished", "out_of_time"), files=files)


BENCHMARK = Command(
    "benchmark",
    benchmark,
    BenchmarkArgs,
    "bench",
    role="operator",
    effect="loads",
    timeout=_MAX_RUN_SECONDS + MAX_PAUSED_SECONDS + 10 * MINUTE,
    needs_redis=False,
    give_up=abandon,
)
