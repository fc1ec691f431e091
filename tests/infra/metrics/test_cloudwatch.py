"""Against moto."""

import time

import boto3
import pytest

from infra.core.errors import SourceMissing
from infra.logsources.base import Window
from infra.metrics.base import MetricRef
from infra.metrics.cloudwatch import CloudWatchMetric

ORDERS = [{"Name": "DBInstanceIdentifier", "Value": "orders"}]


@pytest.fixture
def end():
    return time.time() // 300 * 300


@pytest.fixture
def cloudwatch(moto):
    return boto3.client("cloudwatch", "eu-west-1")


def put(cloudwatch, namespace, name, dimensions, points):
    data = [{"MetricName": name, "Dimensions": dimensions, "Timestamp": at, "Value": v} for at, v in points]
    cloudwatch.put_metric_data(Namespace=namespace, MetricData=data)


def read(target, end, **ref):
    source = CloudWatchMetric(MetricRef("it", "cloudwatch", target, "eu-west-1", **ref))
    return source.read(Window(end - 1800, end + 20), 60)


def test_one_resources_metric_is_read_by_the_minute_up_to_the_last_whole_one(cloudwatch, end):
    points = [(end - 60 * n, 30 + n) for n in range(30, -1, -1)]
    put(cloudwatch, "AWS/RDS", "CPUUtilization", ORDERS, points)
    put(cloudwatch, "AWS/RDS", "CPUUtilization", [{**ORDERS[0], "Value": "other"}], [(end - 60, 99)])

    data = read(
        "AWS/RDS/CPUUtilization?DBInstanceIdentifier=orders", end, role_arn="arn:aws:iam::123456789012:role/r"
    )

    assert (data.series[0].points, data.unit) == (points[:-1], "percent")


def test_events_are_summed_and_a_minute_without_any_is_a_zero(cloudwatch, end):
    put(cloudwatch, "AWS/ApplicationELB", "HTTPCode_Target_5XX_Count", [], [(end - 600, 1), (end - 590, 1)])

    values = dict(read("AWS/ApplicationELB/HTTPCode_Target_5XX_Count", end).series[0].points)
    assert (values[end - 1800], values[end - 600], values[end - 540]) == (0, 2, 0)
    assert end - 60 not in values  # it may only be late
    highest = read("AWS/ApplicationELB/HTTPCode_Target_5XX_Count?stat=Maximum", end)
    assert highest.series[0].points == [(end - 600, 1)]


def test_an_alarm_gives_its_own_metric_statistic_and_period(cloudwatch, end):
    put(cloudwatch, "AWS/RDS", "CPUUtilization", ORDERS, [(end - 300, 40), (end - 240, 90)])
    cloudwatch.put_metric_alarm(
        AlarmName="orders-cpu",
        Namespace="AWS/RDS",
        MetricName="CPUUtilization",
        Dimensions=ORDERS,
        Statistic="Maximum",
        Period=300,
        EvaluationPeriods=1,
        Threshold=80,
        ComparisonOperator="GreaterThanThreshold",
    )

    assert read("orders-cpu", end, from_alert=True).series[0].points == [(end - 300, 90)]
    with pytest.raises(SourceMissing, match="another account"):
        read("unknown", end, from_alert=True)


def test_an_alarm_on_metric_math_gives_the_expressions_values(cloudwatch, end):
    """moto does no arithmetic, so the expression only picks one of the two."""
    put(cloudwatch, "Shop", "Errors", [], [(end - 60, 5)])
    put(cloudwatch, "Shop", "Calls", [], [(end - 60, 50)])
    parts = [
        {
            "Id": name.lower(),
            "MetricStat": {"Metric": {"Namespace": "Shop", "MetricName": name}, "Period": 60, "Stat": "Sum"},
            "ReturnData": False,
        }
        for name in ("Errors", "Calls")
    ]
    cloudwatch.put_metric_alarm(
        AlarmName="error-rate",
        Metrics=[*parts, {"Id": "rate", "Expression": "errors", "ReturnData": True}],
        EvaluationPeriods=1,
        Threshold=1,
        ComparisonOperator="GreaterThanThreshold",
    )

    assert [each.points for each in read("error-rate", end, from_alert=True).series] == [[(end - 60, 5)]]
