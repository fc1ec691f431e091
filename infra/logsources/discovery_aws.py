"""The log groups behind a CloudWatch alarm. Only descriptions are read here, never a log."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import botocore.session

from infra.clouds.aws import aws_client, aws_errors
from infra.core.errors import GemmaError, Refused, SourceMissing
from infra.logsources.base import Budget, LogRef

REQUESTS, SECONDS = 10, 15
MAX_DEPTH = 3  # of composite alarms

_KINDS = ("MetricAlarm", "CompositeAlarm", "LogAlarm")
_CHILD = re.compile(r'"([^"]{1,1600})"|[(,] *([^"(), ][^"(),]{0,1600})(?=[,)])')
_GROUP = re.compile(r"(?:arn:[\w-]+:logs:[\w-]+:\d+:log-group:)?[\w./#-]{1,512}(?::\*)?", re.ASCII)
_NAME = re.compile(r"[\w./#-]{1,255}", re.ASCII)
# A namespace (any, if empty), a dimension, and the group that AWS names after it. A last / marks a prefix.
_BY_CONVENTION = (
    ("", "loggroupname", "{}"),
    ("", "inferencecomponentname", "/aws/sagemaker/InferenceComponents/{}"),
    ("", "endpointname", "/aws/sagemaker/Endpoints/{}"),
    ("", "dbinstanceidentifier", "/aws/rds/instance/{}/"),
    ("", "dbclusteridentifier", "/aws/rds/cluster/{}/"),
    ("ContainerInsights", "clustername", "/aws/containerinsights/{}/application"),
    ("AWS/EKS", "clustername", "/aws/eks/{}/cluster"),
    ("AWS/AppRunner", "servicename", "/aws/apprunner/{}/"),
    ("AWS/CodeBuild", "projectname", "/aws/codebuild/{}"),
)


class _Metric(NamedTuple):
    namespace: str
    name: str
    dimensions: Mapping[str, str]


def logs_for_alarm(labels: Mapping[str, str]) -> list[LogRef]:
    """Raises GemmaError if none was found and a look-up failed."""
    search = _Search(_known_region(labels.get("aws_region")))
    alarms = search.alarms([labels["aws_alarm"][:255]], MAX_DEPTH)
    queries = [alarm.get("ScheduledQueryConfiguration", {}) for alarm in alarms]
    found = [search.ref(group) for query in queries for group in query.get("LogGroupIdentifiers", [])]
    # An alarm that cannot be described may still have named its metric in the message.
    told = _metric(labels.get("namespace", ""), labels.get("metric_name") or labels.get("metric", ""), labels)
    for metric in [metric for alarm in alarms for metric in _metrics_of(alarm)] if alarms else [told]:
        found += search.logs_of(metric)
    refs = [ref for ref in dict.fromkeys(found) if _GROUP.fullmatch(ref.target)]
    if not refs and search.failures:
        raise search.failures[0]
    if not refs and not alarms:
        raise SourceMissing(
            f"My AWS account has no such alarm in {search.region or 'its default region'}.",
            "For an alarm in another account, name its logs and a `role_arn` under [services].",
        )
    return refs


class _Search:
    """A look-up that fails is noted and taken as empty, so that the others can still find something."""

    def __init__(self, region: str | None) -> None:
        self.region = region
        self.failures: list[GemmaError] = []
        self._budget = Budget(REQUESTS, SECONDS)
        self._answers: dict[str, Any] = {}

    def ref(self, group: str, region: str | None = None) -> LogRef:
        return LogRef("cloudwatch", group, region or self.region)

    def alarms(self, names: list[str], depth: int) -> list[dict[str, Any]]:
        """With each composite alarm replaced by its parts: those that are firing, if any is."""
        reply = self._ask("cloudwatch", "describe_alarms", AlarmNames=names[:100], AlarmTypes=_KINDS)
        named = [each for kind in _KINDS for each in reply.get(f"{kind}s", []) if each["AlarmName"] in names]
        alarms = [each for each in named if each.get("StateValue") == "ALARM"] or named
        children = [name for each in alarms for name in _children(each.get("AlarmRule", ""))]
        return alarms + (self.alarms(children, depth - 1) if children and depth else [])

    def logs_of(self, metric: _Metric) -> list[LogRef]:
        return (
            self._filtered(metric)
            or self._of_function(metric)
            or self._by_convention(metric)
            or self._of_ecs_service(metric)
            or self._named_like_load_balancer(metric)
        )

    def _filtered(self, metric: _Metric) -> list[LogRef]:
        if not (metric.name and metric.namespace) or metric.namespace.startswith("AWS/"):
            return []
        asked = {"metricName": metric.name[:255], "metricNamespace": metric.namespace[:255]}
        filters = self._ask("logs", "describe_metric_filters", **asked).get("metricFilters", [])
        return [self.ref(each["logGroupName"]) for each in filters if "logGroupName" in each]

    def _of_function(self, metric: _Metric) -> list[LogRef]:
        if not (name := metric.dimensions.get("functionname")):
            return []
        function = self._ask("lambda", "get_function_configuration", FunctionName=name)
        return [self.ref(function.get("LoggingConfig", {}).get("LogGroup") or f"/aws/lambda/{name}")]

    def _by_convention(self, metric: _Metric) -> list[LogRef]:
        for namespace, dimension, form in _BY_CONVENTION:
            if namespace in ("", metric.namespace) and dimension in metric.dimensions:
                group = form.format(metric.dimensions[dimension])
                groups = self._groups(logGroupNamePrefix=group) if form.endswith("/") else [group]
                return [self.ref(each) for each in groups]
        return []

    def _of_ecs_service(self, metric: _Metric) -> list[LogRef]:
        cluster, name = metric.dimensions.get("clustername"), metric.dimensions.get("servicename")
        definition = metric.dimensions.get("taskdefinitionfamily")
        if cluster and name:
            services = self._ask("ecs", "describe_services", cluster=cluster, services=[name]).get("services")
            definition = services[0].get("taskDefinition") if services else None
        if not definition:
            return []
        task = self._ask("ecs", "describe_task_definition", taskDefinition=definition)
        containers = task.get("taskDefinition", {}).get("containerDefinitions", [])
        # The log router's own log is quiet whatever happens to the service.
        logging = [
            each.get("logConfiguration", {}) for each in containers if "firelensConfiguration" not in each
        ]
        return [ref for each in logging for ref in self._of_container(each, cluster or "")]

    def _of_container(self, logging: Mapping[str, Any], cluster: str) -> list[LogRef]:
        options = {key.lower(): value for key, value in logging.get("options", {}).items()}
        if logging.get("logDriver") != "awsfirelens":
            return [self.ref(options.get("awslogs-group", ""), options.get("awslogs-region"))]
        output = options.get("name") or options.get("@type") or "a configuration file"
        group = options.get("log_group_name", "").replace("$(ecs_cluster)", cluster)
        if output.lower().startswith("cloudwatch") and _GROUP.fullmatch(group):
            return [self.ref(group, options.get("region"))]
        self.failures.append(
            SourceMissing(
                f"Its logs go through FireLens ({output[:40]}), and I cannot tell to which log group.",
                "Name its logs under [services] in gemma-sre.toml.",
            )
        )
        return []

    def _named_like_load_balancer(self, metric: _Metric) -> list[LogRef]:
        """Nothing ties a load balancer to a log group, but teams give both the service's name."""
        for dimension in ("targetgroup", "loadbalancer"):
            with suppress(KeyError, IndexError):
                name = metric.dimensions[dimension].split("/")[1]  # app/NAME/ID, or targetgroup/NAME/ID
                if groups := [
                    each for each in self._groups(logGroupNamePattern=name) if name in each.split("/")
                ]:
                    return [self.ref(each) for each in groups]
        return []

    def _groups(self, **choice: str) -> list[str]:
        groups = self._ask("logs", "describe_log_groups", **choice).get("logGroups", [])
        return [each["logGroupName"] for each in groups]

    def _ask(self, service: str, operation: str, **arguments: Any) -> Any:
        key = f"{operation}{arguments}"  # the metrics of one expression mostly share their resource
        if key not in self._answers:
            try:
                self._budget.require()
                self._budget.charge()
                client = aws_client(service, self.region, read_seconds=5, attempts=2)
                with aws_errors("find the alarm's logs"):
                    self._answers[key] = getattr(client, operation)(**arguments)
            except GemmaError as error:
                self.failures.append(error)
        return self._answers.setdefault(key, {})


def _known_region(region: str | None) -> str | None:
    """It becomes part of a host's name, so it must be one that the SDK lists."""
    session = botocore.session.get_session()
    partitions = ("aws", "aws-us-gov", "aws-cn")
    if region is None or any(region in session.get_available_regions("logs", each) for each in partitions):
        return region
    raise Refused(
        "The alert names an AWS region that I do not know, so no log was read.",
        "If the region is new, upgrade boto3.",
    )


def _children(rule: str) -> list[str]:
    """Some of these are the rule's own words, which do no harm: no alarm has them as its name."""
    return [(quoted or bare.strip()).rpartition(":alarm:")[2] for quoted, bare in _CHILD.findall(rule)]


def _metrics_of(alarm: Mapping[str, Any]) -> Iterator[_Metric]:
    in_expression = (each.get("MetricStat", {}).get("Metric", {}) for each in alarm.get("Metrics", []))
    for metric in (alarm, *in_expression):
        if metric.get("MetricName"):
            dimensions = {each["Name"]: each["Value"] for each in metric.get("Dimensions", [])}
            yield _metric(metric.get("Namespace", ""), metric["MetricName"], dimensions)


def _metric(namespace: str, name: str, dimensions: Mapping[str, str]) -> _Metric:
    """AWS writes FunctionName, and an alert's labels function_name."""
    plain = {
        key.lower().replace("_", ""): value for key, value in dimensions.items() if _NAME.fullmatch(value)
    }
    return _Metric(namespace, name, plain)
