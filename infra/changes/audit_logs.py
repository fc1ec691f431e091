"""A Google Cloud project's Admin Activity audit log, read as any other log and under the same quota."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime

from infra.changes.base import (
    Change,
    ChangeFeed,
    FeedContext,
    IncompleteRead,
    TrackedService,
    feed_errors,
    grouped,
    most_relevant,
    service_in,
)
from infra.core.errors import SourceError
from infra.logsources.base import Budget, LogEvent, LogQuery, LogRef, Window
from infra.logsources.cloud_logging import CloudLoggingLog

REQUESTS, SECONDS, PAGE_ENTRIES = 2, 8, 200

# Kubernetes' own controllers write to this log several times a second.
_CONTROLLERS = "system:"
_FILTER = (
    'log_id("cloudaudit.googleapis.com/activity")'
    f' AND NOT protoPayload.authenticationInfo.principalEmail:"{_CONTROLLERS}"'
)
_ROUTINE = re.compile(r"\.leases\.|\.status\.(?:update|patch)$|\.\w*(?:access|token)reviews\.")
_PLACE = re.compile(r"^(?:(?:projects|namespaces|locations|regions|zones)/[^/]+/|global/)+")


def open_feeds(services: Sequence[TrackedService], context: FeedContext) -> list[ChangeFeed]:
    projects = grouped(services, lambda service: [ref.project for ref in service.logs_in("gcp")])
    return [AuditLogFeed(project, sharing, context) for project, sharing in projects.items()]


class AuditLogFeed:
    name = "Cloud Audit Logs"

    def __init__(self, project: str | None, services: Sequence[TrackedService], context: FeedContext) -> None:
        self._log = CloudLoggingLog(
            LogRef("gcp", _FILTER, project=project), context.env, context.shared_limit
        )
        self._services = services

    def between(self, window: Window) -> list[Change]:
        budget = Budget(REQUESTS, SECONDS)
        with feed_errors(self.name, "logging.logEntries.list (roles/logging.viewer)"):
            page = self._log.fetch(LogQuery(window, newest_first=True, limit=PAGE_ENTRIES), budget)
        events = list(page.events)
        with suppress(SourceError):  # what was read is worth showing
            while page.cursor:
                query = LogQuery(window, newest_first=True, limit=PAGE_ENTRIES, cursor=page.cursor)
                page = self._log.fetch(query, budget)
                events += page.events
        changes = most_relevant(filter(None, map(self._change, events)))
        if page.cursor:
            raise IncompleteRead(
                self.name, min((each.at for each in events if each.at), default=window.end), changes
            )
        return changes

    def _change(self, event: LogEvent) -> Change | None:
        try:
            entry = json.loads(event.text)
            method, failed = entry["methodName"], (entry.get("status") or {}).get("code")
            who = (entry.get("authenticationInfo") or {}).get("principalEmail", "")
        except (ValueError, KeyError, TypeError):
            return None
        if event.at is None or failed or who.startswith(_CONTROLLERS) or _ROUTINE.search(method):
            return None
        action, resource = ".".join(method.split(".")[-2:]), _PLACE.sub("", entry.get("resourceName", ""))
        return Change(
            at=datetime.fromtimestamp(event.at, UTC),
            who=who,
            what=f"{action} on {resource}" if resource else action,
            source=self.name,
            link=self._log.link(Window(event.at - 1, event.at + 1)),
            service=service_in(resource, self._services),
        )
