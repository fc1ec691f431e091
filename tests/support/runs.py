"""Runs with made-up figures."""

from agents.benchmarks.results import Cell, Run, ServerDetails, Sweep


def cell(streams, throughput, size=2800, output=300, **more):
    figures = {
        "num_prompts": 100,
        "completed": 100,
        "total_input_tokens": 100 * size,
        "total_output_tokens": 100 * output,
        "request_throughput": throughput / output,
        "median_ttft_ms": 500,
        "median_tpot_ms": 20,
        "median_e2el_ms": 6500,
    }
    return Cell(input_tokens=size, max_concurrency=streams, output_throughput=throughput, **figures | more)


def run_of(*cells, name="prod", at=1, server=None, **sweep):
    asked = {
        "concurrency": list(dict.fromkeys(each.max_concurrency for each in cells)),
        "input_tokens": list(dict.fromkeys(each.input_tokens for each in cells)),
        "output_tokens": 300,
    }
    return Run(
        id=f"run{at}",
        deployment=name,
        started_at=at,
        state="finished",
        sweep=Sweep(**asked | sweep),
        server=ServerDetails(**{"model": "gemma-4-e4b", **(server or {})}),
        results=list(cells),
    )
