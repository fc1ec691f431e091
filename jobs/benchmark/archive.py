"""Where runs are kept: in the store, and for the shell, which may have no Redis, in the data folder too."""

import logging
from contextlib import suppress
from pathlib import Path

from agents.benchmarks.files import read_run
from agents.benchmarks.results import Run
from infra.core.errors import GemmaError
from jobs.runtime.context import Services

log = logging.getLogger(__name__)


def save_run(services: Services, run: Run) -> None:
    if services.in_place:
        try:
            _write(_folder(services) / f"{run.id}.json", run.dumps())
        except OSError as error:
            log.warning("run %s was not kept in the data folder: %s", run.id, error)
    services.store.put(run)


def saved_runs(services: Services) -> list[Run]:
    """Newest first."""
    runs = {run.id: run for run in _on_disk(services)}
    runs |= {run.id: run for run in services.store.recent(Run, Run.LISTED)}
    return sorted(runs.values(), key=lambda run: run.started_at, reverse=True)


def _folder(services: Services) -> Path:
    return services.settings.env.gemma_sre_home / "benchmarks"


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    draft = path.with_suffix(".tmp")
    draft.write_text(text)
    draft.replace(path)


def _on_disk(services: Services) -> list[Run]:
    runs = []
    for path in _folder(services).glob("*.json") if services.in_place else ():
        with suppress(OSError, GemmaError):  # one damaged file must not hide the rest
            runs.append(read_run(path.name, path.read_bytes()))
    return runs
