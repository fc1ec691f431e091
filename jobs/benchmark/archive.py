"""Where runs are kept: in the store, and for the shell, which may have no Redis, in the data folder too."""

import logging
from contextlib import suppress
from pathlib import Path

from agents.benchmarks.files import read_run
from agents.benchmarks.results import Run
from infra.core.errors import GemmaError
from jobs.runtime.context import Context

log = logging.getLogger(__name__)


def save_run(ctx: Context, run: Run) -> None:
    if folder := _folder(ctx):
        try:
            _write(folder / f"{run.id}.json", run.dumps())
        except OSError as error:
            log.warning("run %s was not kept in the data folder: %s", run.id, error)
    ctx.store.put(run)


def saved_runs(ctx: Context) -> list[Run]:
    """Newest first."""
    runs = {run.id: run for run in _on_disk(ctx)}
    runs |= {run.id: run for run in ctx.store.recent(Run, Run.LISTED)}
    return sorted(runs.values(), key=lambda run: run.started_at, reverse=True)


def _folder(ctx: Context) -> Path | None:
    return ctx.ui.results_folder and ctx.ui.results_folder / "benchmarks"


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    draft = path.with_suffix(".tmp")
    draft.write_text(text)
    draft.replace(path)


def _on_disk(ctx: Context) -> list[Run]:
    runs = []
    for path in folder.glob("*.json") if (folder := _folder(ctx)) else ():
        with suppress(OSError, GemmaError):  # one damaged file must not hide the rest
            runs.append(read_run(path.name, path.read_bytes()))
    return runs
