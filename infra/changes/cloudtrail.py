"""AWS CloudTrail's write events, through LookupEvents."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import cached_property, partial
from typing import Any
from urllib.parse import quote

from botocore.exceptions import ClientError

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
from infra.clouds.aws import THROTTLED, aws_client, aws_errors, error_code
from infra.core.errors import GemmaError, SourceError, SourceThrottled, SourceUnreadable
from infra.logsources.base import Budget, LogRef, SharedRateLimit, Window
from infra.logsources.rate_limit import RateLimiter

PAGES, SECONDS = 4, 8
REQUESTS_A_SECOND = 2

# Asked for by name, one to a request, where an account has more writes than can be read.
_DEPLOYS = (
    "UpdateService",
    "UpdateFunctionCode20150331v2",
    "UpdateFunctionConfiguration20150331v2",
    "ExecuteChangeSet",
    "UpdateStack",
    "CreateDeployment",
    "ModifyDBInstance",
    "UpdateEndpoint",
)

# Recorded as writes, but made by machines all day long, or by people who change nothing.
_ROUTINE = re.compile(
    r"""(Get|Describe|List)\w+ | (Start|Stop)Query\w* | StartLiveTail | CreateLogStream | PutLogEvents
    | AssumeRole\w* | (Switch|Renew|Exit)Role | ConsoleLogin | CheckMfa | Federate | Authenticate
    | UserAuthentication | Credential\w+ | CreateToken
    | Decrypt | Encrypt | GenerateDataKey\w* | (Create|Retire)Grant
    | UpdateInstance\w*(Information|Status) | Put(Inventory|ComplianceItems|Evaluations)
    | (Create|Open)(Control|Data)Channel | (Resume|Terminate)Session | Submit\w+StateChanges?
    | (Create|Delete|Attach|Detach)NetworkInterface\w* | (Assign|Unassign)PrivateIpAddresses
    | (Register|Deregister)Targets | (Initiate|Complete)LayerUpload | UploadLayerPart
    | SharedSnapshot\w+ | BackupJob\w+ | (Create|Delete)Tags | (Tag|Untag)Resources?""",
    re.VERBOSE,
)
_API_VERSION = re.compile(r"20\d\d_?\d\d_?\d\d(?:v\d)?$")  # as in UpdateFunctionCode20150331v2
_MAX_RESOURCES = 2


def open_feeds(services: Sequence[TrackedService], context: FeedContext) -> list[ChangeFeed]:
    """One for each account and region."""
    accounts = grouped(
        services, lambda each: [(_region(ref), ref.role_arn) for ref in each.logs_in("cloudwatch")]
    )
    return [CloudTrailFeed(*account, sharing, context.shared_limit) for account, sharing in accounts.items()]


class CloudTrailFeed:
    name = "CloudTrail"

    def __init__(
        self,
        region: str | None,
        role_arn: str | None,
        services: Sequence[TrackedService],
        shared_limit: SharedRateLimit | None,
    ) -> None:
        self._region, self._role_arn, self._shared_limit = region, role_arn, shared_limit
        self._services = services

    def between(self, window: Window) -> list[Change]:
        budget = Budget(PAGES + len(_DEPLOYS), 2 * SECONDS)
        with feed_errors(self.name, "cloudtrail:LookupEvents"):
            events, is_whole = self._writes(window, budget.part(PAGES, share_of_time=0.5))
        back_to = min(
            (each["EventTime"].timestamp() for each in events if "EventTime" in each), default=window.end
        )
        if not is_whole:
            events += self._deploys(Window(window.start, back_to), budget)
        changes = most_relevant(filter(None, map(self._change, events)))
        if not is_whole:
            raise IncompleteRead(self.name, back_to, changes)
        return changes

    @cached_property
    def _client(self) -> Any:
        return aws_client("cloudtrail", self._region, self._role_arn, read_seconds=SECONDS, attempts=1)

    @cached_property
    def _limiter(self) -> RateLimiter:
        account = f"{self._client.meta.region_name} {self._role_arn or ''}".strip()
        return RateLimiter(f"LookupEvents in {account}", REQUESTS_A_SECOND, 1.1, self._shared_limit)

    def _writes(self, window: Window, budget: Budget) -> tuple[list[dict[str, Any]], bool]:
        """Newest first, and whether they are all there are."""
        read = partial(self._page, window, "ReadOnly", "false")
        page = self._limiter.send(read, budget)
        events = page.get("Events", [])
        with suppress(SourceError):  # what was read is worth showing
            while token := page.get("NextToken"):
                page = self._limiter.send(partial(read, NextToken=token), budget)
                events += page.get("Events", [])
        return events, not page.get("NextToken")

    def _deploys(self, window: Window, budget: Budget) -> list[dict[str, Any]]:
        events = []
        with suppress(GemmaError):
            for name in _DEPLOYS:
                events += self._limiter.send(partial(self._page, window, "EventName", name), budget).get(
                    "Events", []
                )
        return events

    def _page(self, window: Window, key: str, value: str, **more: str) -> Any:
        with aws_errors("read CloudTrail"):
            try:
                return self._client.lookup_events(
                    LookupAttributes=[{"AttributeKey": key, "AttributeValue": value}],
                    StartTime=datetime.fromtimestamp(window.start, UTC),
                    EndTime=datetime.fromtimestamp(window.end, UTC),
                    MaxResults=50,
                    **more,
                )
            except ClientError as error:
                if error_code(error) in THROTTLED:
                    raise SourceThrottled("CloudTrail throttled the reading.") from error
                if error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0) >= 500:
                    raise SourceUnreadable(
                        "CloudTrail could not be read: it answered with an error."
                    ) from error
                raise

    def _change(self, event: Mapping[str, Any]) -> Change | None:
        record = _record(event)
        action = _API_VERSION.sub("", event.get("EventName", ""))
        is_write = event.get("ReadOnly") != "true" and not record.get("errorCode")
        if not (action and is_write and "EventTime" in event) or _ROUTINE.fullmatch(action):
            return None
        resources = [each["ResourceName"] for each in event.get("Resources", []) if each.get("ResourceName")]
        resources.sort(key=lambda resource: not service_in(resource, self._services))
        shown = list(dict.fromkeys(map(_short, resources)))[:_MAX_RESOURCES]
        service = event.get("EventSource", "").partition(".")[0]
        region = self._client.meta.region_name
        return Change(
            at=event["EventTime"].astimezone(UTC),
            who=event.get("Username") or _caller(record),
            what=f"{service}:{action}".lstrip(":") + (f" on {', '.join(shown)}" if shown else ""),
            source=self.name,
            link=_link(region, event.get("EventId")),
            # Parameters are searched, and never shown: they can hold a function's variables.
            service=service_in(json.dumps([resources, record.get("requestParameters")]), self._services),
        )


def _region(ref: LogRef) -> str | None:
    arn = ref.target.split(":")
    return arn[3] if arn[0] == "arn" and len(arn) > 6 else ref.region


def _record(event: Mapping[str, Any]) -> dict[str, Any]:
    try:
        record = json.loads(event.get("CloudTrailEvent", ""))
    except ValueError:
        return {}
    return record if isinstance(record, dict) else {}


def _caller(record: Mapping[str, Any]) -> str:
    identity = record.get("userIdentity") or {}
    return _short(identity.get("arn") or identity.get("invokedBy") or "")


def _short(name: str) -> str:
    """An ARN without its partition, service, region and account."""
    return name.split(":", 5)[-1] if name.startswith("arn:") else name


def _link(region: str, event_id: str | None) -> str | None:
    if not event_id or region.startswith(("cn-", "us-gov-")):  # these have consoles of their own
        return None
    page = f"https://{region}.console.aws.amazon.com/cloudtrailv2/home?region={region}"
    return f"{page}#/events/{quote(event_id, safe='')}"
