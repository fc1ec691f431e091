"""`prometheus:QUERY`, from the server at PROMETHEUS_URL and no other."""

import math
from dataclasses import dataclass
from typing import Any

from infra.core.environment import Environment
from infra.core.errors import QueryRejected, SourceMissing
from infra.http.client import HttpClient, one_line
from infra.logsources.base import Window
from infra.metrics.base import POINTS, MetricData, MetricRef, MetricSource, TimeSeries
from infra.metrics.promql import without_threshold


def open_metric(ref: MetricRef, env: Environment) -> MetricSource:
    return PrometheusMetric(ref, env)


@dataclass(frozen=True)
class PrometheusMetric:
    ref: MetricRef
    env: Environment

    def read(self, window: Window, seconds: float) -> MetricData:
        if self.env.prometheus_url is None:
            raise SourceMissing("PROMETHEUS_URL is not set.", "Set it to the address of your Prometheus.")
        url = self.env.prometheus_url.get_secret_value()
        client, query = HttpClient("Prometheus", url, url_variable="PROMETHEUS_URL"), self._query()
        length = window.end - window.start
        step, end = max(1, math.ceil(length / POINTS)), math.floor(window.end)
        asked = {
            "query": query,
            "start": end - length // step * step,  # so that the last value is the newest
            "end": end,
            "step": step,
            "timeout": math.ceil(seconds),
        }
        reply = client.json("GET", "/api/v1/query_range", seconds=seconds, params=asked)
        try:
            series = [_series(each) for each in reply["data"]["result"]]
            return MetricData(series, query, warning=one_line(" ".join(reply.get("warnings") or ())))
        except (AttributeError, LookupError, TypeError, ValueError):
            raise client.not_understood() from None

    def _query(self) -> str:
        try:
            return without_threshold(self.ref.target) if self.ref.from_alert else self.ref.target.strip()
        except (ValueError, RecursionError):
            raise QueryRejected("The query in the alert's link is cut off, or is not PromQL.") from None


def _series(result: dict[str, Any]) -> TimeSeries:
    """A ratio or a quantile is NaN while there is no traffic. A native histogram has no `values`."""
    points = ((float(at), float(value)) for at, value in result.get("values", ()))
    return TimeSeries([point for point in points if math.isfinite(point[1])], dict(result["metric"]))
