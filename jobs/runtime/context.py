"""What a job is given."""

from dataclasses import dataclass
from typing import Any

from infra.core.request import SYSTEM, Place, Request
from infra.settings.base import Settings
from infra.store.base import Store
from jobs.runtime.adapters import Adapters
from jobs.runtime.command import Args, Result
from jobs.runtime.jobs import Jobs
from jobs.runtime.ui import Ui


@dataclass(frozen=True)
class Context:
    """Front ends differ only in `ui` and `jobs`."""

    settings: Settings
    request: Request
    ui: Ui
    jobs: Jobs
    adapters: Adapters

    @property
    def store(self) -> Store:
        return self.adapters.store

    def forward(self, command: str, args: dict[str, Any]) -> Result:
        """Have another command answer this request, on its own queue and as the same person."""
        changes = {"id": f"{self.request.id}-{command}", "command": command, "args": args, "attempt": 0}
        return self.jobs.start(self, self.request.model_copy(update=changes))

    def start_job(
        self, command: str, args: Args, place: Place | None = None, key: str | None = None
    ) -> Result:
        """Once for this request, or for `key`. The result is empty if the job was queued."""
        request = Request(
            id=f"{key or self.request.id}-{command}",
            actor=SYSTEM,
            place=place or self.request.place,
            command=command,
            args=args.model_dump(mode="json"),
        )
        return self.jobs.start(self, request)
