"""The logs that this machine's credentials can see, for `init` to offer. Each function raises GemmaError."""

import re
from collections.abc import Callable
from typing import NamedTuple

from infra.core.environment import Environment
from infra.core.errors import Refused
from infra.logsources.base import LogRef

MAX_LOGS = 500  # from each cloud

_STREAM_NAME = re.compile(r"(?i)app|application|service|access|error|logs?|stdout|stderr|postgresql|general")


class ListedLog(NamedTuple):
    names: tuple[str, ...]  # for its service, the shortest first
    ref: LogRef


def log_groups(env: Environment) -> list[ListedLog]:
    from infra.clouds.aws import aws_client, aws_errors

    client = aws_client("logs", attempts=1)
    with aws_errors("list the log groups"):
        pages = client.get_paginator("describe_log_groups").paginate(PaginationConfig={"MaxItems": MAX_LOGS})
        groups = [group["logGroupName"] for page in pages for group in page.get("logGroups", ())]
    return [
        ListedLog(_names_for(group), LogRef("cloudwatch", group, client.meta.region_name)) for group in groups
    ]


def _names_for(group: str) -> tuple[str, ...]:
    parts = group.strip("/").split("/")
    own = [part for part in parts if not _STREAM_NAME.fullmatch(part)] or parts
    return own[-1], "-".join(parts[-2:]), "-".join(parts)


def cloud_run_services(env: Environment) -> list[ListedLog]:
    """Only the Knative API lists every region at once."""
    from infra.clouds.gcp import gcp_errors, gcp_project
    from infra.clouds.gcp_rest import GoogleApi

    project = gcp_project(None, env)
    with gcp_errors("list the Cloud Run services"):
        path = f"apis/serving.knative.dev/v1/namespaces/{project}/services"
        services = GoogleApi("run", env).call("GET", path).get("items", [])
    found = []
    for metadata in (service["metadata"] for service in services[:MAX_LOGS]):
        name, region = metadata["name"], metadata["labels"]["cloud.googleapis.com/location"]
        wanted = (
            f'resource.type="cloud_run_revision" AND resource.labels.service_name="{name}" '
            f'AND resource.labels.location="{region}"'
        )
        found.append(ListedLog((name, f"{name}-{region}"), LogRef("gcp", wanted, project=project)))
    return found


def kubernetes_workloads(env: Environment) -> list[ListedLog]:
    from infra.clouds.kubernetes import EVERY_NAMESPACE, Cluster, field, name_of

    def workloads(cluster: Cluster) -> list[ListedLog]:
        return [
            ListedLog((name, f"{namespace}-{name}"), LogRef("k8s", f"{namespace}/{kind.lower()}/{name}"))
            for kind in ("Deployment", "StatefulSet", "DaemonSet")
            for workload in cluster.find(kind)
            for name, namespace in [(name_of(workload), field(workload, "metadata.namespace"))]
            if not namespace.startswith("kube-")
        ][:MAX_LOGS]

    whole = Cluster(EVERY_NAMESPACE, None)
    try:
        return workloads(whole)
    except Refused:
        return workloads(Cluster(whole.session.namespace, None))


LISTINGS: dict[str, Callable[[Environment], list[ListedLog]]] = {
    "CloudWatch Logs": log_groups,
    "Cloud Run": cloud_run_services,
    "Kubernetes": kubernetes_workloads,
}
