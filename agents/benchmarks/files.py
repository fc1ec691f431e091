"""Runs as JSON and CSV, and back from JSON: ours, or that of `vllm bench serve`."""

import csv
import io
import json
from dataclasses import asdict
from typing import Any

from pydantic import ValidationError

from agents.benchmarks.comparison import regressions
from agents.benchmarks.results import Cell, Run, ServerDetails, Sweep
from agents.benchmarks.verdict import recommend
from infra.core.errors import UsageError
from infra.core.suggest import explain

_FORMULA_STARTS = ("=", "+", "-", "@")


def document(run: Run, baseline: Run | None) -> dict[str, Any]:
    found = recommend(run)
    return {
        **json.loads(run.dumps()),
        "verdict": found
        and {
            "input_tokens": found.advised.input_tokens,
            "knee": found.knee.cell.max_concurrency,
            "knee_reached": found.knee.reached,
            "concurrency": found.advised.max_concurrency,
            "meets_slo": found.meets_slo,
            "triages_per_minute": found.triages_per_minute and round(found.triages_per_minute, 2),
        },
        "baseline": baseline and baseline.id,
        "regressions": [asdict(each) for each in regressions(baseline, run)] if baseline else [],
    }


def as_csv(*runs: Run) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(["run", "deployment", "model", "output_tokens", *Cell.model_fields])
    for run in runs:
        for cell in run.results:
            about = (run.id, run.deployment, run.server.model, run.sweep.output_tokens)
            writer.writerow(_csv_value(value) for value in (*about, *cell.model_dump().values()))
    return text.getvalue().encode(errors="replace")


def read_run(name: str, content: bytes) -> Run:
    """Raises UsageError, or NewerFormat."""
    try:
        found = _documents(content.decode(json.detect_encoding(content)))
        if isinstance(found[0], dict) and "sweep" in found[0]:
            return Run.loads(json.dumps(found[0]))
        return _from_vllm(name, found)
    except ValidationError as error:
        problem = error.errors()[0]
        detail = f"{'.'.join(map(str, problem['loc']))}: {explain(problem['msg'])}"
    except KeyError as error:
        detail = f"it has no {error}"
    except (ValueError, TypeError, AttributeError, IndexError, ArithmeticError, RecursionError):
        detail = "it is not JSON of that shape"
    raise UsageError(
        f"{name} is not a benchmark result: {detail}.",
        "Give a JSON file from `benchmark`, or from `vllm bench serve --save-result`.",
    )


def _documents(text: str) -> list[Any]:
    try:
        found = json.loads(text)
    except ValueError:  # `--append-result` writes one a line
        return [json.loads(line) for line in text.splitlines() if line.strip()]
    return found if isinstance(found, list) else [found]


def _from_vllm(name: str, results: list[dict[str, Any]]) -> Run:
    cells = {cell.key: cell for cell in map(_vllm_cell, results)}.values()
    completed = sum(cell.completed for cell in cells)
    sweep = Sweep(
        concurrency=sorted({cell.max_concurrency for cell in cells}),
        input_tokens=sorted({cell.input_tokens for cell in cells}),
        output_tokens=round(sum(cell.total_output_tokens for cell in cells) / max(1, completed)),
    )
    server = ServerDetails(model=results[0].get("model_id"))
    return Run(
        id=name, deployment=name, started_at=0, state="finished", sweep=sweep, server=server, results=[*cells]
    )


def _vllm_cell(result: dict[str, Any]) -> Cell:
    """With no limit on concurrency, vLLM sends every prompt without waiting."""
    completed = result["completed"]
    streams = result.get("max_concurrency") or result.get("max_concurrent_requests")
    return Cell.model_validate(
        result
        | {
            "input_tokens": round(result["total_input_tokens"] / max(1, completed)),
            "max_concurrency": streams or result.get("num_prompts") or completed,
            "output_throughput": result["output_throughput"],
        }
    )


def _csv_value(value: object) -> object:
    match value:
        case dict():
            return _csv_value(" ".join(f"{kind}:{count}" for kind, count in value.items()))
        case list():
            return _csv_value(" ".join(value))
        case float():
            return round(value, 6)
        case str() if value.lstrip().startswith(_FORMULA_STARTS):
            return f"'{value}"  # or a spreadsheet would run it
        case _:
            return value
