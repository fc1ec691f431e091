"""`cloudwatch:NAMESPACE/METRIC?Dimension=value&stat=p99`, or the metric that an alarm watches."""

import math
import re
import time
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any

from infra.core.environment import Environment
from infra.core.errors import SourceMissing
from infra.core.evidence import MetricUnit
from infra.core.records import DAY, HOUR, MINUTE
from infra.core.times import utc_datetime
from infra.logsources.base import Window
from infra.metrics.base import POINTS, MetricData, MetricRef, MetricSource, TimeSeries

_EXAMPLE = "cloudwatch:AWS/RDS/CPUUtilization?DBInstanceIdentifier=orders"
_STATISTIC = re.compile(r"Average|Sum|Minimum|Maximum|SampleCount|(?:p|tm)\d\d?(?:\.\d+)?")
_MAX_DIMENSIONS = 30
_READ_SECONDS = 10  # the same for every read, so that they share a client
# Each event is published as a 1, so their average says nothing.
_EVENTS = re.compile(
    r"(?i)(?:HTTPCode_\w+|(?:Request|Error|NewConnection|RejectedConnection)Count|^Count|Errors?|Throttles"
    r"|Invocations|Requests|^NumberOfMessages\w+)$"
)
_PERIODS = ((63 * DAY, HOUR), (15 * DAY, 5 * MINUTE), (-math.inf, MINUTE))  # the finest kept at each age
# GetMetricData gives no unit, and the names of these do not say.
_UNITS: tuple[tuple[str, MetricUnit], ...] = (
    (r"AWS/(?:Lambda/.*Duration|ApiGateway/.*Latency|DynamoDB/.*Latency|Lambda/IteratorAge)", "milliseconds"),
    (r"AWS/(?:\w*ELB/(?:TargetResponseTime|Latency)|RDS/(?:\w+Latency|ReplicaLag)|SQS/\w+Age\w+)", "seconds"),
    (r"AWS/SageMaker/\w+Latency", "microseconds"),
    (r"AWS/\w+/(?:FreeableMemory|FreeStorageSpace|SwapUsage)", "bytes"),
    (r".*Utilization", "percent"),
)


def open_metric(ref: MetricRef, env: Environment) -> MetricSource:
    return CloudWatchMetric(ref)


def preload() -> None:
    resolve_name("infra.clouds.aws")  # reading the configuration imports this module, and must stay quick


def parse_target(target: str) -> dict[str, Any]:
    """As a MetricStat, but for its period. Raises ValueError."""
    path, _, options = target.strip().partition("?")
    namespace, _, name = path.rpartition("/")
    if namespace in ("", "AWS") or not name:
        raise ValueError(f"it needs a namespace and a metric's name, as in {_EXAMPLE}")
    pairs = [option.partition("=") for option in options.split("&") if option]
    dimensions = {key.strip(): value.strip() for key, _, value in pairs}
    if not all([*dimensions, *dimensions.values()]) or not len(pairs) == len(dimensions) <= _MAX_DIMENSIONS:
        raise ValueError(f"write each dimension once, as Name=value, with & between them, as in {_EXAMPLE}")
    statistic = dimensions.pop("stat", "Sum" if _EVENTS.search(name) else "Average")
    if not _STATISTIC.fullmatch(statistic):
        raise ValueError(f"stat={statistic} is not Average, Sum, Minimum, Maximum, SampleCount or like p99")
    listed = [{"Name": key, "Value": value} for key, value in dimensions.items()]
    return {"Metric": {"Namespace": namespace, "MetricName": name, "Dimensions": listed}, "Stat": statistic}


@dataclass(frozen=True)
class CloudWatchMetric:
    ref: MetricRef  # if it is from an alert, its target is the alarm's name

    def read(self, window: Window, seconds: float) -> MetricData:
        from infra.clouds.aws import aws_client, aws_errors

        ref, age = self.ref, time.time() - window.start
        finest = next(period for oldest, period in _PERIODS if age > oldest)
        period = round(finest * max(1, math.ceil((window.end - window.start) / POINTS / finest)))
        client = aws_client("cloudwatch", ref.region, ref.role_arn, read_seconds=_READ_SECONDS, attempts=1)
        with aws_errors("read CloudWatch's metrics"):
            queries = self._of_alarm(client) if ref.from_alert else [_query(parse_target(ref.target))]
            stats = [each["MetricStat"] for each in queries if "MetricStat" in each]
            period = max([period, *(stat.get("Period", 0) for stat in stats)])
            for each in queries:
                each.get("MetricStat", each)["Period"] = period
            # Whole periods only: the sum of one that is still filling would look like a fall.
            start, end = (at // period * period for at in window)
            reply = client.get_metric_data(
                MetricDataQueries=queries,
                StartTime=utc_datetime(min(start, end - period)),
                EndTime=utc_datetime(end),
                ScanBy="TimestampAscending",
            )
        return _data(reply, queries, Window(start, end), period)

    def _of_alarm(self, client: Any) -> list[dict[str, Any]]:
        alarms = client.describe_alarms(AlarmNames=[self.ref.target[:255]]).get("MetricAlarms")
        if not alarms:
            raise SourceMissing("The alarm watches no metric of its own, or is in another account.")
        if queries := alarms[0].get("Metrics"):
            band = alarms[0].get("ThresholdMetricId")  # of anomaly detection
            return [each for each in queries if each["Id"] != band]
        alarm = alarms[0]
        metric = {key: alarm[key] for key in ("Namespace", "MetricName", "Dimensions") if key in alarm}
        statistic = alarm.get("Statistic") or alarm["ExtendedStatistic"]
        return [_query({"Metric": metric, "Stat": statistic, "Period": alarm["Period"]})]


def _query(stat: dict[str, Any]) -> dict[str, Any]:
    return {"Id": "metric", "MetricStat": stat}


def _data(reply: dict[str, Any], queries: list[dict[str, Any]], window: Window, period: int) -> MetricData:
    results = reply.get("MetricDataResults", [])
    stats = [each["MetricStat"] for each in queries if "MetricStat" in each]
    names = " ".join("{Namespace}/{MetricName}".format(**stat["Metric"]) for stat in stats)
    is_plain = len(queries) == len(stats) == 1
    series = []
    for result in results:
        values = dict(zip((at.timestamp() for at in result["Timestamps"]), result["Values"], strict=True))
        if is_plain and values and stats[0]["Stat"] == "Sum" and _EVENTS.search(names):
            values = _with_zeros(values, window, period)
        points = sorted(point for point in values.items() if math.isfinite(point[1]))
        series.append(TimeSeries(points, {"label": result.get("Label", "")} if len(results) > 1 else {}))
    unit = next((unit for pattern, unit in _UNITS if is_plain and re.fullmatch(pattern, names)), None)
    partial = any(result.get("StatusCode", "Complete") != "Complete" for result in results)
    return MetricData(series, names, unit, "CloudWatch gave only part of it" if partial else "")


def _with_zeros(values: dict[float, float], window: Window, period: int) -> dict[float, float]:
    """Nothing is published for a period with no event. The last few may only be late."""
    times = sorted(values)
    spacing = math.gcd(*(round(at - times[0]) for at in times)) if len(times) > 3 else period
    step = 5 * MINUTE if spacing == 5 * MINUTE > period else period  # some services publish no oftener
    first = times[0] - (times[0] - window.start) // step * step
    settled = max(times[-1], window.end - 2 * step - 3 * MINUTE)
    return {first + step * number: 0.0 for number in range(int((settled - first) // step) + 1)} | values
