"""When `ttl` and `idle_stop` call for a warning, and when for a stop."""

from dataclasses import dataclass

from infra.core.records import MINUTE, short_id
from infra.platforms.deployment import Deployment
from jobs.deployments.state import AutoStop, Reason, StopWarning

_SHORTEST_NOTICE, _LONGEST_NOTICE = 5, 10 * MINUTE
_LONGEST_PAUSE = 5 * MINUTE


@dataclass(frozen=True)
class Limit:
    reason: Reason
    seconds: float
    reached_at: float

    @property
    def notice_seconds(self) -> float:
        return min(max(self.seconds / 4, _SHORTEST_NOTICE), _LONGEST_NOTICE)

    @property
    def warn_at(self) -> float:
        return self.reached_at - min(self.notice_seconds, self.seconds / 2)


def limits_of(deployment: Deployment, watch: AutoStop) -> list[Limit]:
    starts: dict[Reason, float] = {"ttl": watch.since, "idle_stop": watch.active_at}
    return [
        Limit(reason, seconds, start + seconds)
        for reason, start in starts.items()
        if (seconds := getattr(deployment, reason))
    ]


def notice_for(watch: AutoStop, limits: list[Limit], now: float) -> StopWarning | None:
    """The open notice while its reason holds. A new one gives its full time, however late it comes."""
    near = [each for each in limits if now >= each.warn_at]
    if watch.notice and any(each.reason == watch.notice.reason for each in near):
        return watch.notice
    if not near:
        return None
    first = min(near, key=lambda each: each.reached_at)
    stop_at = max(first.reached_at, now + first.notice_seconds)
    return StopWarning(id=short_id(watch.id, now), reason=first.reason, limit=first.seconds, stop_at=stop_at)


def pause_for(deployment: Deployment) -> float:
    """The time between two looks at it."""
    limits = filter(None, (deployment.ttl, deployment.idle_stop))
    return max(1, min([_LONGEST_PAUSE, *(seconds / 8 for seconds in limits)]))
