"""A metric's values over time, and the port to a server that has them."""

from dataclasses import dataclass, field
from typing import Protocol

from infra.core.evidence import MetricUnit
from infra.logsources.base import Window

POINTS = 240  # asked for in one window: one for each 15 s of an hour


@dataclass(frozen=True)
class MetricRef:
    """`metrics.p99 = "prometheus:QUERY"` has the name `p99`, the scheme `prometheus` and the target QUERY."""

    name: str
    scheme: str
    target: str
    region: str | None = None
    role_arn: str | None = None
    from_alert: bool = False  # so its query may cover other services too


@dataclass(frozen=True)
class TimeSeries:
    points: list[tuple[float, float]]  # epoch seconds and a finite value, oldest first; a gap has none
    labels: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class MetricData:
    series: list[TimeSeries]
    query: str  # what was measured, in the server's words
    unit: MetricUnit | None = None  # if the server tells
    warning: str = ""  # why some of it may be missing


class MetricSource(Protocol):
    """Making one calls nothing and needs no credentials."""

    def read(self, window: Window, seconds: float) -> MetricData:
        """About POINTS values of each series, or as many as are kept. Raises GemmaError."""
