import json
from pathlib import Path

import boto3
import pytest

from infra.core.alert import Alert
from infra.core.environment import Environment
from infra.core.errors import Refused, SourceMissing
from infra.logsources.base import Budget, LogQuery, LogRef, Window
from infra.logsources.cloud_logging import CloudLoggingLog
from infra.logsources.discovery import logs_for_alert
from infra.logsources.discovery_aws import REQUESTS
from infra.settings.base import DiscoverySettings
from tests.standins.alarms import Alarms
from tests.standins.cloud_logging import CloudLogging
from tests.standins.wire import Reply, Standin
from tests.support.alerts import read_alert

REGION = "eu-west-1"
ANYWHERE = DiscoverySettings(log_groups=("*",), projects=("example-inference",))


def posted(name):
    event = json.loads((Path(__file__).parents[2] / "data" / "alerts" / f"{name}.json").read_text())["event"]
    return read_alert(event.get("event", event))


def alert(**labels):
    return Alert(state="firing", name="errors", key="k", text="", at=0, labels=labels)


def groups(allowed=ANYWHERE, **labels):
    refs = logs_for_alert(alert(**{"aws_alarm": "errors", "aws_region": REGION} | labels), allowed)
    return [ref.target for ref in refs]


def metric(namespace, name="Errors", **dimensions):
    pairs = [{"Name": key, "Value": value} for key, value in dimensions.items()]
    return {"Namespace": namespace, "MetricName": name, "Dimensions": pairs}


def put_alarm(**fields):
    rule = {"EvaluationPeriods": 1, "Threshold": 1, "ComparisonOperator": "GreaterThanThreshold"}
    period = {} if "Metrics" in fields else {"Period": 60, "Statistic": "Sum"}
    boto3.client("cloudwatch", REGION).put_metric_alarm(AlarmName="errors", **rule, **period, **fields)


def make_groups(*names, region=REGION):
    logs = boto3.client("logs", region)
    for name in names:
        logs.create_log_group(logGroupName=name)
    return logs


@pytest.fixture
def alarms(monkeypatch):
    with Alarms() as standin:
        monkeypatch.setenv("AWS_ENDPOINT_URL", standin.url)
        yield standin


def test_an_alarm_on_a_metric_filter_leads_to_the_filters_group(moto):
    logs = make_groups("/shop/checkout", "/shop/cart")
    for group, name in (("/shop/checkout", "Errors"), ("/shop/cart", "Slow")):
        made = {"metricName": name, "metricNamespace": "Shop", "metricValue": "1"}
        logs.put_metric_filter(
            logGroupName=group, filterName="f", filterPattern="", metricTransformations=[made]
        )
    put_alarm(**metric("Shop"))
    refs = logs_for_alert(alert(aws_alarm="errors", aws_region=REGION), ANYWHERE)
    assert refs == [LogRef("cloudwatch", "/shop/checkout", REGION)]


def test_metric_math_on_a_function_leads_to_its_group_once(moto):
    stats = [
        {"Metric": metric("AWS/Lambda", name, FunctionName="resize"), "Period": 60, "Stat": "Sum"}
        for name in ("Errors", "Invocations")
    ]
    parts = [{"Id": f"m{n}", "MetricStat": stat, "ReturnData": False} for n, stat in enumerate(stats)]
    put_alarm(Metrics=[{"Id": "rate", "Expression": "m0 / m1"}, *parts])
    assert groups() == ["/aws/lambda/resize"]


class Lambda(Standin):
    """moto forgets a function's LoggingConfig."""

    def answer(self, call):
        assert (call.method, call.path) == ("GET", "/2015-03-31/functions/resize/configuration")
        return Reply({"FunctionName": "resize", "LoggingConfig": {"LogGroup": "/shop/functions"}})


def test_a_function_with_a_group_of_its_own_leads_there(alarms, monkeypatch):
    alarms.add("MetricAlarm", "errors", **metric("AWS/Lambda", FunctionName="resize"))
    with Lambda() as functions:
        monkeypatch.setenv("AWS_ENDPOINT_URL_LAMBDA", functions.url)
        assert groups() == ["/shop/functions"]


@pytest.mark.slow
def test_an_ecs_service_leads_to_its_task_definitions_group(moto):
    ecs = boto3.client("ecs", REGION)
    log = {"logDriver": "awslogs", "options": {"awslogs-group": "/ecs/web", "awslogs-region": "eu-north-1"}}
    containers = [{"name": "web", "image": "web", "memory": 64, "logConfiguration": log}]
    containers.append({"name": "silent", "image": "sidecar", "memory": 64})
    ecs.create_cluster(clusterName="shop")
    ecs.register_task_definition(family="web", containerDefinitions=containers)
    ecs.create_service(cluster="shop", serviceName="checkout", taskDefinition="web", desiredCount=0)
    put_alarm(**metric("AWS/ECS", ClusterName="shop", ServiceName="checkout"))
    refs = logs_for_alert(alert(aws_alarm="errors", aws_region=REGION), ANYWHERE)
    assert refs == [LogRef("cloudwatch", "/ecs/web", "eu-north-1")]


class Ecs(Standin):
    def __init__(self, options):
        super().__init__()
        router = {"logDriver": "awslogs", "options": {"awslogs-group": "/ecs/router"}}
        self.containers = [
            {"firelensConfiguration": {"type": "fluentbit"}, "logConfiguration": router},
            {"logConfiguration": {"logDriver": "awsfirelens", "options": options}},
        ]

    def answer(self, call):
        if call.headers["X-Amz-Target"].endswith(".DescribeServices"):
            return Reply({"services": [{"taskDefinition": "web:7"}]})
        return Reply({"taskDefinition": {"containerDefinitions": self.containers}})


def through_firelens(alarms, monkeypatch, options):
    alarms.add("MetricAlarm", "errors", **metric("AWS/ECS", ClusterName="shop", ServiceName="checkout"))
    with Ecs(options) as ecs:
        monkeypatch.setenv("AWS_ENDPOINT_URL_ECS", ecs.url)
        return logs_for_alert(alert(aws_alarm="errors", aws_region=REGION), ANYWHERE)


@pytest.mark.parametrize(
    ("options", "region"),
    [
        (
            {"Name": "cloudwatch_logs", "log_group_name": "/ecs/shop/web", "region": "eu-north-1"},
            "eu-north-1",
        ),
        ({"name": "cloudwatch", "log_group_name": "/ecs/$(ecs_cluster)/web"}, REGION),
        ({"@type": "cloudwatch_logs", "log_group_name": "/ecs/shop/web"}, REGION),
    ],
)
def test_firelens_leads_to_the_services_group_and_not_the_routers(alarms, monkeypatch, options, region):
    assert through_firelens(alarms, monkeypatch, options) == [LogRef("cloudwatch", "/ecs/shop/web", region)]


@pytest.mark.parametrize(
    "options", [{"Name": "datadog"}, {"Name": "cloudwatch", "log_group_name": "$(tag)"}, {}]
)
def test_firelens_that_leads_elsewhere_is_said_to(alarms, monkeypatch, options):
    with pytest.raises(SourceMissing, match="through FireLens"):
        through_firelens(alarms, monkeypatch, options)


def test_a_database_leads_to_the_logs_that_it_exports(moto):
    make_groups("/aws/rds/instance/orders/postgresql", "/aws/rds/instance/orders-copy/postgresql")
    put_alarm(**metric("AWS/RDS", DBInstanceIdentifier="orders"))
    assert groups() == ["/aws/rds/instance/orders/postgresql"]


def test_a_load_balancer_leads_to_the_group_of_the_same_name(moto):
    make_groups("/ecs/gemma-summarizer", "/ecs/gemma-summarizer-canary", region="us-east-1")
    assert [ref.target for ref in logs_for_alert(posted("amazonq_alarm"), ANYWHERE)] == [
        "/ecs/gemma-summarizer"
    ]


@pytest.mark.parametrize(
    ("watched", "expected"),
    [
        (metric("AWS/SageMaker", EndpointName="gemma"), ["/aws/sagemaker/Endpoints/gemma"]),
        (metric("AWS/Logs", LogGroupName="/shop/cart"), ["/shop/cart"]),
        (metric("ContainerInsights", ClusterName="shop"), ["/aws/containerinsights/shop/application"]),
        (metric("AWS/SQS", QueueName="orders"), []),
    ],
)
def test_other_resources_lead_to_the_groups_that_aws_names_after_them(alarms, watched, expected):
    alarms.add("MetricAlarm", "errors", **watched)
    assert groups() == expected


def test_a_composite_alarm_leads_to_the_logs_of_its_parts_that_are_firing(alarms):
    arn = f"arn:aws:cloudwatch:{REGION}:123456789012:alarm:inner"
    alarms.add("CompositeAlarm", "errors", AlarmRule=f'(ALARM("{arn}") OR ALARM(calm)) AND NOT OK("a log")')
    alarms.add("CompositeAlarm", "inner", AlarmRule="AT_LEAST(1, ALARM, (slow, errors))")
    alarms.add("MetricAlarm", "slow", **metric("AWS/SageMaker", EndpointName="slow"))
    alarms.add("MetricAlarm", "calm", "OK", **metric("AWS/SageMaker", EndpointName="calm"))
    alarms.add("LogAlarm", "a log", ScheduledQueryConfiguration={"LogGroupIdentifiers": ["/shop/cart"]})
    assert groups() == ["/shop/cart", "/aws/sagemaker/Endpoints/slow"]
    assert len(alarms.calls) <= 4  # though the alarms refer to each other


def test_a_group_given_by_its_arn_is_allowed_by_its_name(alarms):
    arn = f"arn:aws:logs:{REGION}:123456789012:log-group:/shop/cart"
    alarms.add("LogAlarm", "errors", ScheduledQueryConfiguration={"LogGroupIdentifiers": [arn, "/hr/pay"]})
    assert groups(DiscoverySettings(log_groups=("/shop/*",))) == [arn]


def test_an_alarm_with_many_parts_costs_few_requests_and_few_logs(alarms):
    parts = [{"MetricStat": {"Metric": metric("AWS/Lambda", FunctionName=f"f{n}")}} for n in range(30)]
    alarms.add("MetricAlarm", "errors", Metrics=parts)
    assert groups() == ["/aws/lambda/f0", "/aws/lambda/f1", "/aws/lambda/f2"]
    assert len(alarms.calls) == REQUESTS


def test_a_group_outside_the_allow_list_is_refused_with_the_line_to_add(alarms):
    alarms.add("MetricAlarm", "errors", **metric("AWS/Logs", LogGroupName="/hr/pay"))
    with pytest.raises(Refused, match="in /hr/pay, which") as refusal:
        groups(DiscoverySettings(log_groups=("/shop/*",)))
    assert 'log_groups = ["/shop/*", "/hr/pay"]' in refusal.value.fix


def test_nothing_is_asked_until_something_is_allowed(alarms):
    assert groups(DiscoverySettings(projects=("example-inference",))) == []
    assert logs_for_alert(posted("gcp_cloud_run_opened"), DiscoverySettings(log_groups=("*",))) == []
    assert logs_for_alert(posted("datadog_triggered"), ANYWHERE) == []
    assert alarms.calls == []


@pytest.mark.parametrize("region", ["xx-nowhere-1", "us-east-1.example.com", "us-east-1/", ""])
def test_an_alert_cannot_choose_a_host_through_its_region(alarms, region):
    with pytest.raises(Refused, match="region"):
        groups(aws_region=region)
    assert alarms.calls == []


def test_without_permission_to_describe_it_an_alarms_own_message_is_used(alarms):
    alarms.denied = True
    refs = logs_for_alert(posted("sns_raw_alarm_json"), ANYWHERE)
    assert refs == [LogRef("cloudwatch", "/aws/sagemaker/Endpoints/gemma-rerank", "us-east-1")]
    with pytest.raises(Refused, match="DescribeAlarms"):
        groups()


def test_an_unknown_alarm_is_said_to_be_missing(alarms):
    with pytest.raises(SourceMissing, match=REGION):
        groups(endpoint_name="a:log-group:b")


def test_a_cloud_run_incident_leads_to_every_revision_of_its_service():
    (ref,) = logs_for_alert(posted("gcp_cloud_run_opened"), ANYWHERE)
    with CloudLogging("example-inference") as cloud:
        for service in ("gemma-vision", "other"):
            labels = {"service_name": service, "location": "us-central1", "revision_name": "an-earlier-one"}
            cloud.add([(50, f"from {service}")], resource={"type": "cloud_run_revision", "labels": labels})
        log = CloudLoggingLog(ref, Environment(gemma_sre_home=Path(), gemma_sre_gcp_endpoint=cloud.url), None)
        page = log.fetch(LogQuery(Window(0, 100)), Budget(1, 60))
    assert [event.text for event in page.events] == ["from gemma-vision"]


@pytest.mark.parametrize(
    ("kind", "naming", "name", "placing"),
    [
        ("cloud_function", "function_name", "Resize_Image", "region"),
        ("cloud_run_revision", "service_name", "resize-image", "location"),
    ],
)
def test_a_function_of_either_generation_leads_to_its_logs(kind, naming, name, placing):
    labels = {"gcp_project": "example-inference", "function_name": "Resize_Image", "region": "us-east4"}
    (ref,) = logs_for_alert(alert(**labels), ANYWHERE)
    with CloudLogging("example-inference") as cloud:
        for each, place in ((name, "us-east4"), (name, "us-west1"), ("other", "us-east4")):
            resource = {"type": kind, "labels": {naming: each, placing: place}}
            cloud.add([(50, f"{each} in {place}")], resource=resource)
        log = CloudLoggingLog(ref, Environment(gemma_sre_home=Path(), gemma_sre_gcp_endpoint=cloud.url), None)
        page = log.fetch(LogQuery(Window(0, 100)), Budget(1, 60))
    assert [event.text for event in page.events] == [f"{name} in us-east4"]


def test_a_container_leads_to_all_of_its_pods():
    labels = {"container_name": "web", "pod_name": "web-6c9f", "namespace_name": "shop"}
    (ref,) = logs_for_alert(alert(gcp_project="example-inference", **labels), ANYWHERE)
    assert ref.target == (
        'resource.type="k8s_container" AND resource.labels.container_name="web"'
        ' AND resource.labels.namespace_name="shop"'
    )


def test_an_incident_that_names_no_resource_does_not_lead_to_the_whole_project():
    assert logs_for_alert(alert(gcp_project="example-inference", location="us-east4"), ANYWHERE) == []


def test_a_project_outside_the_allow_list_is_refused_with_the_line_to_add():
    with pytest.raises(Refused, match=r'projects = \["example-inference", "payroll"\]'):
        logs_for_alert(alert(gcp_project="payroll", service_name="web"), ANYWHERE)


@pytest.mark.parametrize("label", ["service_name", "location", "gcp_project"])
@pytest.mark.parametrize("value", ['x" OR severity>="DEFAULT', "x\\", "x\n", "", "*"])
def test_a_label_cannot_widen_the_filter(label, value):
    labels = {"gcp_project": "example-inference", "service_name": "web"} | {label: value}
    with pytest.raises(Refused, match="not a name"):
        logs_for_alert(alert(**labels), ANYWHERE)
