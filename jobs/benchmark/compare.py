"""`compare`: two runs side by side, or two deployments' answers."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from agents.benchmarks.comparison import (
    FIGURES,
    Pair,
    best_pair,
    pairs,
    server_differences,
    workload_differences,
)
from agents.benchmarks.files import as_csv, read_run
from agents.benchmarks.quiz import QUESTIONS
from agents.benchmarks.results import Run
from infra.chat.base import File
from infra.core.errors import UsageError
from infra.core.records import HOUR, short_id
from infra.core.redaction import redact
from infra.core.suggest import suggest
from infra.model.base import Model
from jobs.benchmark.archive import saved_runs
from jobs.benchmark.views.charts import overlay_chart
from jobs.benchmark.views.comparison import QuizResult, answers_card, asking_card, comparison_card
from jobs.deployments.failover import with_model
from jobs.deployments.inventory import all_deployments, find_deployment
from jobs.runtime.command import Args, Command, Result, Syntax
from jobs.runtime.context import Context
from jobs.runtime.roles import authorise

_MAX_FILE_BYTES = 200_000_000  # `--save-detailed` keeps every token's time


class CompareArgs(Args):
    a: Annotated[str, Syntax("A", positional=True)] = Field(
        description="A run's id, a deployment for its latest run, or in the shell a result file."
    )
    b: Annotated[str, Syntax("B", positional=True)] = Field(description="The same. Ratios are B over A.")
    answers: bool = Field(False, description="Ask two deployments the same questions, at temperature 0.")


def compare(ctx: Context, args: CompareArgs) -> Result:
    if args.answers:
        return _start_quiz(ctx, args)
    runs = [run for run in saved_runs(ctx) if run.measured]
    b = _find(ctx, args.b, runs)
    # One deployment named twice means its last two runs.
    a = _find(ctx, args.a, [run for run in runs if run.id != b.id or args.a.lower() != b.deployment])
    card = comparison_card(a, b, wide=ctx.ui.wide)
    name = f"compare-{short_id(a.label, b.label)}"
    files = [File(f"{name}.png", ctx.adapters.draw(overlay_chart(a, b))), File(f"{name}.csv", as_csv(a, b))]
    return Result(card, _document(a, b), files=files)


def compare_answers(ctx: Context, args: CompareArgs) -> Result:
    def ask_all(model: Model) -> list[str]:
        return [redact(model.complete(question.prompt).text).strip() for question in QUESTIONS]

    a, b = (QuizResult(name, with_model(ctx, ask_all, on=name)) for name in (args.a, args.b))
    data = {
        "questions": len(QUESTIONS),
        "identical": a.same_as(b),
        "a": {"deployment": a.name, "correct": a.correct},
        "b": {"deployment": b.name, "correct": b.correct},
        "answers": [
            {"question": question.text, "a": first, "b": second}
            for question, first, second in zip(QUESTIONS, a.replies, b.replies, strict=True)
        ],
    }
    return Result(answers_card(a, b), data)


def _start_quiz(ctx: Context, args: CompareArgs) -> Result:
    authorise(ctx, "operator")  # it wakes and occupies both servers
    a, b = (find_deployment(ctx, name).name for name in (args.a, args.b))
    named = CompareArgs(a=a, b=b, answers=True)
    ctx.ui.show_partial(asking_card(a, b))
    return ctx.start_job(COMPARE_ANSWERS.name, named)


def _find(ctx: Context, named: str, runs: list[Run]) -> Run:
    if run := next((run for run in runs if named.lower() in (run.id, run.deployment)), None):
        return run
    deployments, reads_files = all_deployments(ctx), ctx.ui.is_trusted
    if named.lower() in deployments:
        raise UsageError(f"{named} has too few benchmarks to compare.", f"Run `benchmark {named}` first.")
    if reads_files and (run := _from_file(Path(named))):
        return run
    kinds = "run, deployment or file" if reads_files else "run or deployment"
    latest = ", ".join(f"{run.id} ({run.deployment})" for run in runs[:5])
    advice = f"The latest runs are {latest}." if runs else "Run `benchmark` first."
    advice += "" if reads_files else " Files are read only in the shell."
    raise UsageError(f"There is no {kinds} {named[:60]!r}.", suggest(named, deployments, advice))


def _from_file(path: Path) -> Run | None:
    try:
        with path.open("rb") as file:
            content = file.read(_MAX_FILE_BYTES)
    except FileNotFoundError:
        return None
    except OSError as error:
        raise UsageError(f"{str(path)[:200]} cannot be read: {error.strerror}.") from error
    run = read_run(str(path), content)
    if not run.measured:
        raise UsageError(f"No request succeeded in {path.name}, so there is nothing to compare.")
    return run


def _document(a: Run, b: Run) -> dict[str, Any]:
    def side_by_side(pair: Pair) -> dict[str, Any]:
        ratios = {figure: pair.ratio(figure) for figure in FIGURES}
        return {"ratios": ratios, "a": pair.a.model_dump(), "b": pair.b.model_dump()}

    return {
        "a": a.model_dump(mode="json", exclude={"results"}),
        "b": b.model_dump(mode="json", exclude={"results"}),
        "differences": [asdict(each) for each in (*workload_differences(a, b), *server_differences(a, b))],
        "best": side_by_side(best_pair(a, b)),
        "results": [
            {
                "input_tokens": pair.a.input_tokens,
                "max_concurrency": pair.a.max_concurrency,
                **side_by_side(pair),
            }
            for pair in pairs(a, b)
        ],
    }


COMPARE = Command("compare", compare, CompareArgs, "ops", needs_redis=False)
COMPARE_ANSWERS = Command(
    "compare-answers", compare_answers, CompareArgs, "bench", role="system", timeout=HOUR
)
