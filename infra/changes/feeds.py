"""Which records of change belong with a service's logs."""

import re
from collections.abc import Sequence

from infra.changes.base import ChangeFeed
from infra.core.environment import Environment
from infra.logsources.base import LogRef, SharedRateLimit

_RUN_SERVICE = re.compile(r'resource\.labels\.service_name ?= ?"?([a-z][a-z0-9-]{0,62})(?![\w.-])')
_RUN_LOCATION = re.compile(r'resource\.labels\.location ?= ?"?([\w-]+)')
_RUN_REGION = re.compile(r"[a-z]+-[a-z]+\d{1,2}")


def feeds_for(
    refs: Sequence[LogRef], env: Environment, shared_limit: SharedRateLimit | None
) -> list[ChangeFeed]:
    """One for each account and region, project, and Cloud Run service."""
    feeds: list[ChangeFeed] = []
    if accounts := dict.fromkeys((_region(ref), ref.role_arn) for ref in refs if ref.scheme == "cloudwatch"):
        from infra.changes.cloudtrail import CloudTrailFeed

        feeds += [CloudTrailFeed(region, role_arn, shared_limit) for region, role_arn in accounts]
    on_gcp = [ref for ref in refs if ref.scheme == "gcp"]
    if services := dict.fromkeys(filter(None, map(_run_service, on_gcp))):
        from infra.changes.revisions import RevisionFeed

        feeds += [RevisionFeed(*service, env) for service in services]
    if on_gcp:
        from infra.changes.audit_logs import AuditLogFeed

        feeds += [
            AuditLogFeed(each, env, shared_limit) for each in dict.fromkeys(ref.project for ref in on_gcp)
        ]
    return feeds


def _region(ref: LogRef) -> str | None:
    arn = ref.target.split(":")
    return arn[3] if arn[0] == "arn" and len(arn) > 6 else ref.region


def _run_service(ref: LogRef) -> tuple[str | None, str, str] | None:
    """Revisions are listed by region. Where that is unknown, the audit log still shows each deploy."""
    service, location = _RUN_SERVICE.search(ref.target), _RUN_LOCATION.search(ref.target)
    region = location[1] if location else ref.region or ""
    return (ref.project, region, service[1]) if service and _RUN_REGION.fullmatch(region) else None
