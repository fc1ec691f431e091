"""From a CloudWatch alarm or a Cloud Monitoring incident to its logs, inside what `[discovery]` allows.

Anyone who can post in the alert channel chooses an alert's labels, so each is checked before it is used.
"""

import json
import re
from collections.abc import Mapping
from fnmatch import fnmatchcase

from infra.core.alert import Alert
from infra.core.errors import Refused
from infra.logsources.base import LogRef
from infra.settings.base import DiscoverySettings

MAX_LOGS = 3  # they share one triage's requests

_LABEL_VALUE = re.compile(r"[A-Za-z0-9][\w.:-]{0,252}", re.ASCII)
# A resource type, the label that names one, and those that narrow it down. The first that fits is used.
# A revision or a pod is left out where it can be: the one before it is the baseline.
_RESOURCES = (
    ("k8s_container", "container_name", ("namespace_name", "cluster_name", "location")),
    ("k8s_container", "pod_name", ("namespace_name", "cluster_name", "location")),
    ("cloud_run_revision", "service_name", ("location",)),
    ("cloud_run_job", "job_name", ("location",)),
    ("cloud_function", "function_name", ("region",)),
    ("cloudsql_database", "database_id", ()),
    ("gae_app", "module_id", ()),
    ("gce_instance", "instance_id", ("zone",)),
    ("http_load_balancer", "url_map_name", ()),
    ("aiplatform.googleapis.com/Endpoint", "endpoint_id", ("location",)),
)


def logs_for_alert(alert: Alert, allowed: DiscoverySettings) -> list[LogRef]:
    """Empty where the alert leads nowhere, or nothing is allowed on its cloud.

    Raises Refused for logs outside the allow-list, and another GemmaError where AWS could not be asked.
    """
    if "aws_alarm" in alert.labels and allowed.log_groups:
        from infra.logsources.discovery_aws import logs_for_alarm

        return _allowed_groups(logs_for_alarm(alert.labels), allowed.log_groups)
    if "gcp_project" in alert.labels and allowed.projects:
        return _logs_in_project(alert.labels, allowed.projects)
    return []


def _allowed_groups(found: list[LogRef], patterns: tuple[str, ...]) -> list[LogRef]:
    refs = [ref for ref in found if any(fnmatchcase(_group_name(ref), pattern) for pattern in patterns)]
    if found and not refs:
        raise _not_allowed("log_groups", patterns, [_group_name(ref) for ref in found[:MAX_LOGS]])
    return refs[:MAX_LOGS]


def _group_name(ref: LogRef) -> str:
    return ref.target.rpartition(":log-group:")[2].removesuffix(":*")


def _logs_in_project(labels: Mapping[str, str], projects: tuple[str, ...]) -> list[LogRef]:
    for kind, naming, narrowing in _RESOURCES:
        if naming not in labels:
            continue
        if (project := _checked(labels, "gcp_project")) not in projects:
            raise _not_allowed("projects", projects, [project])
        given = {label: _checked(labels, label) for label in (naming, *narrowing) if label in labels}
        selection = _selection(kind, given)
        if kind == "cloud_function":
            selection = f"({selection}) OR ({_second_generation(given)})"
        return [LogRef("gcp", selection, project=project)]
    return []


def _selection(kind: str, labels: Mapping[str, str]) -> str:
    clauses = [f'resource.labels.{label}="{value}"' for label, value in labels.items()]
    return " AND ".join([f'resource.type="{kind}"', *clauses])


def _second_generation(function: Mapping[str, str]) -> str:
    """Its metrics are a function's, but it logs as the Cloud Run service behind it."""
    service = {"service_name": function["function_name"].lower().replace("_", "-")}
    place = {"location": function["region"]} if "region" in function else {}
    return _selection("cloud_run_revision", service | place)


def _checked(labels: Mapping[str, str], label: str) -> str:
    """Leaving a bad label out would widen the filter."""
    if not _LABEL_VALUE.fullmatch(labels[label]):
        raise Refused(
            f"The alert's {label} is not a name that Google Cloud could have given, so no log was read.",
            "Name the service's logs under [services] in gemma-sre.toml.",
        )
    return labels[label]


def _not_allowed(key: str, allowed: tuple[str, ...], found: list[str]) -> Refused:
    return Refused(
        f"This alert's logs are in {', '.join(found)}, which I am not allowed to read.",
        f"To allow it, set `{key} = {json.dumps([*allowed, *found])}` under [discovery] in gemma-sre.toml.",
    )
