"""Which records of change belong with a service's logs."""

import re
from collections.abc import Sequence

from infra.changes.base import ChangeFeed
from infra.logsources.base import LogRef, SourceContext

_RUN_SERVICE = re.compile(r'resource\.labels\.service_name ?= ?"?([a-z][a-z0-9-]{0,62})(?![\w.-])')
_RUN_LOCATION = re.compile(r'resource\.labels\.location ?= ?"?([\w-]+)')
_RUN_REGION = re.compile(r"[a-z]+-[a-z]+\d{1,2}")


def aws_feeds(refs: Sequence[LogRef], context: SourceContext) -> list[ChangeFeed]:
    """One for each account and region."""
    from infra.changes.cloudtrail import CloudTrailFeed

    accounts = dict.fromkeys((_region(ref), ref.role_arn) for ref in refs)
    return [CloudTrailFeed(region, role_arn, context.shared_limit) for region, role_arn in accounts]


def gcp_feeds(refs: Sequence[LogRef], context: SourceContext) -> list[ChangeFeed]:
    """One for each Cloud Run service, and one for each project."""
    from infra.changes.audit_logs import AuditLogFeed

    feeds: list[ChangeFeed] = []
    if services := dict.fromkeys(filter(None, map(_run_service, refs))):
        from infra.changes.revisions import RevisionFeed

        feeds += [RevisionFeed(*service, context.env) for service in services]
    projects = dict.fromkeys(ref.project for ref in refs)
    return feeds + [AuditLogFeed(project, context.env, context.shared_limit) for project in projects]


def _region(ref: LogRef) -> str | None:
    arn = ref.target.split(":")
    return arn[3] if arn[0] == "arn" and len(arn) > 6 else ref.region


def _run_service(ref: LogRef) -> tuple[str | None, str, str] | None:
    """Revisions are listed by region. Where that is unknown, the audit log still shows each deploy."""
    service, location = _RUN_SERVICE.search(ref.target), _RUN_LOCATION.search(ref.target)
    region = location[1] if location else ref.region or ""
    return (ref.project, region, service[1]) if service and _RUN_REGION.fullmatch(region) else None
