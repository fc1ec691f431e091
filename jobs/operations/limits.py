"""When `ttl` and `idle_stop` call for a warning, and when for a stop."""

from dataclasses import dataclass

from infra.core.records import MINUTE, short_id
from infra.platforms.deployment import Deployment
from jobs.deployments.state import AutoStop, Reason, StopWarning

_LEAST_LEAD, _MOST_LEAD = 5, 10 * MINUTE
_LONGEST_INTERVAL = 5 * MINUTE


@dataclass(frozen=True)
class Limit:
    reason: Reason
    seconds: float
    reached_at: float

    @property
    def lead_seconds(self) -> float:
        return min(max(self.seconds / 4, _LEAST_LEAD), _MOST_LEAD)

    @property
    def warn_at(self) -> float:
        return self.reached_at - min(self.lead_seconds, self.seconds / 2)


def limits_of(deployment: Deployment, watch: AutoStop) -> list[Limit]:
    starts: dict[Reason, float] = {"ttl": watch.since, "idle_stop": watch.active_at}
    return [
        Limit(reason, seconds, start + seconds)
        for reason, start in starts.items()
        if (seconds := getattr(deployment, reason))
    ]


def warning_for(watch: AutoStop, limits: list[Limit], now: float) -> StopWarning | None:
    """The open warning while its reason holds. A new one gives its full time, however late it comes."""
    near = [each for each in limits if now >= each.warn_at]
    if watch.notice and any(each.reason == watch.notice.reason for each in near):
        return watch.notice
    if not near:
        return None
    first = min(near, key=lambda each: each.reached_at)
    stop_at = max(first.reached_at, now + first.lead_seconds)
    return StopWarning(id=short_id(watch.id, now), reason=first.reason, limit=first.seconds, stop_at=stop_at)


def check_interval(deployment: Deployment) -> float:
    """The time between two checks."""
    limits = filter(None, (deployment.ttl, deployment.idle_stop))
    return max(1, min([_LONGEST_INTERVAL, *(seconds / 8 for seconds in limits)]))
