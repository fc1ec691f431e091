"""EC2's and SageMaker's quotas, from Service Quotas."""

import logging
import time
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

from infra.capacity.base import Increase, Quota, QuotaLimit
from infra.catalog.hardware import offered_on
from infra.catalog.quotas import EC2_SPOT
from infra.clouds.aws import aws_client, aws_errors
from infra.core.errors import GemmaError, Refused, Unavailable
from infra.core.records import DAY, Record
from infra.store.base import Store

log = logging.getLogger(__name__)

Json = dict[str, Any]

_READ_SECONDS = 10
_MOST_CALLS = 80  # SageMaker has some 2,000 quotas, 100 to a page, and throttles
_THROTTLED_SECONDS = 0.5
_CLOCK_SKEW_SECONDS = 60
_OPEN = ("PENDING", "CASE_OPENED")


class QuotaCodes(Record):
    """SageMaker's quotas are known by name, and finding a code takes many seconds. `id` is a region."""

    KIND = "quota-codes"
    KEEP_SECONDS = 30 * DAY

    by_name: dict[str, str] = {}


class AwsQuotas:
    def __init__(self, store: Store) -> None:
        self._store = store

    def read(self, quotas: Sequence[Quota]) -> list[QuotaLimit]:
        client = _client(quotas[0])
        with aws_errors("read its quotas"):
            codes = self._codes(client, quotas)
            found = [
                _get(client, quota.platform, code) if code else {}
                for quota, code in zip(quotas, codes, strict=True)
            ]
        return [
            QuotaLimit(int(each["Value"]) if "Value" in each else None, _used(quota, each))
            for quota, each in zip(quotas, found, strict=True)
        ]

    def request(self, increase: Increase, key: str, since: float) -> str:
        """Service Quotas takes no idempotency key, so its history is read before every try."""
        quota, client = increase.quota, _client(increase.quota)
        with aws_errors(f"ask for more of {quota.id}"):
            (code,) = self._codes(client, [quota])
            if code is None:
                raise Refused(
                    f"{quota.region} has no quota named {quota.id}.", "Choose another type or region."
                )
            which = {"ServiceCode": quota.platform, "QuotaCode": code}
            history = client.get_paginator("list_requested_service_quota_change_history_by_quota")
            for earlier in history.paginate(**which).search("RequestedQuotas[]"):
                if earlier and _already_asks(earlier, increase.to, since):
                    return str(earlier["Id"])
            try:
                filed = client.request_service_quota_increase(**which, DesiredValue=increase.to)
            except client.exceptions.ResourceAlreadyExistsException as error:
                raise Refused(
                    f"AWS already has an open request for {quota.id}, and takes one at a time.",
                    "See it in the Service Quotas console, under Quota request history.",
                ) from error
        return str(filed["RequestedQuota"]["Id"])

    def _codes(self, client: Any, quotas: Sequence[Quota]) -> list[str | None]:
        if quotas[0].platform == "ec2":
            return [quota.id for quota in quotas]
        known = self._store.get(QuotaCodes, quotas[0].region) or QuotaCodes(id=quotas[0].region)
        pages = _sagemaker_pages(client)
        while any(quota.id not in known.by_name for quota in quotas) and (page := next(pages, None)):
            named = {each["QuotaName"]: each["QuotaCode"] for each in page.get("Quotas", [])}
            known.by_name |= {name: code for name, code in named.items() if name.endswith("endpoint usage")}
            self._store.put(known)
        return [known.by_name.get(quota.id) for quota in quotas]


def _client(quota: Quota) -> Any:
    """With one attempt: a plan must not wait, and the SDK must not file a request twice."""
    return aws_client("service-quotas", quota.region, read_seconds=_READ_SECONDS, attempts=1)


def _sagemaker_pages(client: Any) -> Iterator[Json]:
    after: Json = {}
    for _ in range(_MOST_CALLS):
        try:
            page = client.list_service_quotas(ServiceCode="sagemaker", MaxResults=100, **after)
        except client.exceptions.TooManyRequestsException:
            time.sleep(_THROTTLED_SECONDS)
            continue
        yield page
        if not page.get("NextToken"):
            return
        after = {"NextToken": page["NextToken"]}
    raise Unavailable(
        "Service Quotas is throttling the list of SageMaker's quotas.", "Try again in a minute."
    )


def _get(client: Any, service: str, code: str) -> Json:
    """An account that has never had a value of its own has the default."""
    try:
        return dict(client.get_service_quota(ServiceCode=service, QuotaCode=code)["Quota"])
    except client.exceptions.NoSuchResourceException:
        return dict(client.get_aws_default_service_quota(ServiceCode=service, QuotaCode=code)["Quota"])


def _already_asks(earlier: Json, to: int, since: float) -> bool:
    created = earlier["Created"].timestamp() if "Created" in earlier else 0
    is_current = earlier.get("Status") in _OPEN or created >= since - _CLOCK_SKEW_SECONDS
    return is_current and bool(earlier.get("DesiredValue", 0) >= to)


def _used(quota: Quota, described: Json) -> int | None:
    try:
        with aws_errors("read its use"):
            return _running_vcpus(quota) if quota.platform == "ec2" else _metered(quota, described)
    except GemmaError as error:  # the limit is worth having alone
        log.info("%s: %s", quota.id, error)
        return None


def _running_vcpus(quota: Quota) -> int:
    ec2 = aws_client("ec2", quota.region, read_seconds=_READ_SECONDS, attempts=1)
    by_name = [each.name for each in offered_on("ec2")]  # for emulators, which take no wildcard
    filters = [
        {"Name": "instance-state-name", "Values": ["pending", "running"]},
        {"Name": "instance-type", "Values": ["g*", "vt*", *by_name]},
    ]
    instances = ec2.get_paginator("describe_instances").paginate(Filters=filters)
    return sum(
        _vcpus(each)
        for each in instances.search("Reservations[].Instances[]")
        if each and (each.get("InstanceLifecycle") == "spot") == (quota.id == EC2_SPOT)
    )


def _vcpus(instance: Json) -> int:
    """By its size, as the quota counts them, whatever its CPU options."""
    size = instance["InstanceType"].rpartition(".")[2]
    if size.endswith("xlarge"):
        return 4 * int(size.removesuffix("xlarge") or 1)
    cpu = instance.get("CpuOptions", {})
    return int(cpu.get("CoreCount", 1) * cpu.get("ThreadsPerCore", 2))


def _metered(quota: Quota, described: Json) -> int | None:
    if not (metric := described.get("UsageMetric")):
        return None
    now = datetime.now(UTC)
    cloudwatch = aws_client("cloudwatch", quota.region, read_seconds=_READ_SECONDS, attempts=1)
    points = cloudwatch.get_metric_statistics(
        Namespace=metric["MetricNamespace"],
        MetricName=metric["MetricName"],
        Dimensions=[{"Name": name, "Value": value} for name, value in metric["MetricDimensions"].items()],
        StartTime=now - timedelta(minutes=15),
        EndTime=now,
        Period=60,
        Statistics=["Maximum"],
    ).get("Datapoints")
    return int(max(points, key=lambda point: point["Timestamp"])["Maximum"]) if points else 0
