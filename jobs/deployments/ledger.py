"""What a deployment has cost so far: the time that it was seen running, at list prices."""

from pydantic import BaseModel

from infra.catalog.prices import price_of
from infra.core.records import HOUR
from infra.platforms.deployment import Deployment, Observed


class Ledger(BaseModel):
    closed_usd: float = 0
    hours: float = 0
    hourly_usd: float | None = None  # None: unknown
    running_since: float | None = None
    unpriced: bool = False  # some of the time had no known price
    recovered: bool = False  # it was found on the platform, so what it had cost before is unknown

    def usd(self, now: float) -> float:
        return self.closed_usd + self._open_hours(now) * (self.hourly_usd or 0)

    def hours_run(self, now: float) -> float:
        return self.hours + self._open_hours(now)

    def mark(self, now: float, *, running: bool) -> None:
        """Close the time so far. Call it before `hourly_usd` changes."""
        self.unpriced |= self.running_since is not None and self.hourly_usd is None
        self.closed_usd, self.hours = self.usd(now), self.hours_run(now)
        self.running_since = now if running else None

    def update(self, now: float, deployment: Deployment, observed: Observed) -> None:
        """From now on, count the instances that are there, rather than the most that a plan allowed."""
        self.mark(now, running=observed.instances > 0)
        if observed.hardware and observed.instances:
            each = price_of(deployment, observed.hardware).hourly_usd
            self.hourly_usd = each and each * observed.instances

    def _open_hours(self, now: float) -> float:
        return 0 if self.running_since is None else max(0, now - self.running_since) / HOUR
