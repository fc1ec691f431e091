"""The revisions of one Cloud Run service. Only the Admin API is asked, so nothing is woken."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote

from google.api_core import exceptions as api
from google.cloud import run_v2

from infra.changes.base import (
    Change,
    ChangeFeed,
    FeedContext,
    TrackedService,
    feed_errors,
    grouped,
    most_relevant,
)
from infra.clouds.gcp import gcp_client, gcp_errors, gcp_project
from infra.core.environment import Environment
from infra.logsources.base import LogRef, Window

PAGE_REVISIONS, SECONDS = 50, 8

_SERVICE = re.compile(r'resource\.labels\.service_name ?= ?"?([a-z][a-z0-9-]{0,62})(?![\w.-])')
_LOCATION = re.compile(r'resource\.labels\.location ?= ?"?([\w-]+)')
_REGION = re.compile(r"[a-z]+-[a-z]+\d{1,2}")


def open_feeds(services: Sequence[TrackedService], context: FeedContext) -> list[ChangeFeed]:
    hosted = grouped(services, lambda service: filter(None, map(_run_service, service.logs_in("gcp"))))
    return [RevisionFeed(*place, sharing[0].name, context.env) for place, sharing in hosted.items()]


def _run_service(ref: LogRef) -> tuple[str | None, str, str] | None:
    """Revisions are listed by region. Where that is unknown, the audit log still shows each deploy."""
    service, location = _SERVICE.search(ref.target), _LOCATION.search(ref.target)
    region = location[1] if location else ref.region or ""
    return (ref.project, region, service[1]) if service and _REGION.fullmatch(region) else None


class RevisionFeed:
    name = "Cloud Run revisions"

    def __init__(
        self, project: str | None, region: str, service: str, known_as: str, env: Environment
    ) -> None:
        self._project, self._region, self._service, self._env = project, region, service, env
        self._known_as = known_as  # in the configuration

    def between(self, window: Window) -> list[Change]:
        with feed_errors(self.name, "run.revisions.list (roles/run.viewer)"):
            project = gcp_project(self._project, self._env)
            revisions = self._latest(project)
        page = f"https://console.cloud.google.com/run/detail/{self._region}/{self._service}/revisions"
        return most_relevant(
            Change(
                at=datetime.fromtimestamp(_created(revision), UTC),
                who=revision.creator,
                what=_described(revision, earlier),
                source=self.name,
                link=f"{page}?project={quote(project, safe='')}",
                service=self._known_as,
            )
            for earlier, revision in zip([None, *revisions], revisions, strict=False)
            if window.start <= _created(revision) <= window.end
        )

    def _latest(self, project: str) -> list[run_v2.Revision]:
        """The first page, which holds the newest, put oldest first."""
        parent = f"projects/{project}/locations/{self._region}/services/{self._service}"
        client = gcp_client(run_v2.RevisionsClient, self._env)
        with gcp_errors(f"list the revisions of {self._service}"):
            try:
                request = {"parent": parent, "page_size": PAGE_REVISIONS}
                page = client.list_revisions(request, timeout=SECONDS, retry=None)
            except api.NotFound:
                return []
        return sorted(page.revisions, key=_created)


def _created(revision: Any) -> float:
    return float(revision.create_time.timestamp()) if revision.create_time else 0


def _described(revision: run_v2.Revision, earlier: run_v2.Revision | None) -> str:
    what, now = f"New revision {revision.name.rpartition('/')[2]}", _settings(revision)
    if any(
        each.type_ == "Ready" and each.state == each.State.CONDITION_FAILED for each in revision.conditions
    ):
        what += ", which failed"
    if earlier is None:
        return what
    before = _settings(earlier)
    changed = [name for name in now | before if now.get(name) != before.get(name)]
    return f"{what}: changed {', '.join(changed)}" if changed else what


def _settings(revision: run_v2.Revision) -> dict[str, object]:
    """Only the names are ever shown: a variable's value, or an argument, may be a secret."""
    containers = revision.containers
    return {
        "image": [each.image for each in containers],
        "arguments": [(*each.command, *each.args) for each in containers],
        "resources": [revision.node_selector.accelerator, *(each.resources for each in containers)],
        "probes": [(each.startup_probe, each.liveness_probe) for each in containers],
        "scaling": revision.scaling,
        "concurrency": revision.max_instance_request_concurrency,
        "timeout": revision.timeout,
        "service account": revision.service_account,
        "network": revision.vpc_access,
        "volumes": list(revision.volumes),
    } | {f"${variable.name}": variable for each in containers for variable in each.env}
