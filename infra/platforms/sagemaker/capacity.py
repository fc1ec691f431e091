"""SageMaker's quotas and prices, as AWS gives them now."""

import time
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

from infra.capacity.aws_prices import cheapest_hourly, list_products
from infra.capacity.aws_quotas import READ_SECONDS, AwsQuotas
from infra.capacity.base import Quota
from infra.clouds.aws import aws_client
from infra.core.errors import Unavailable
from infra.core.records import DAY, Record

_MOST_CALLS = 80  # SageMaker has some 2,000 quotas, 100 to a page, and throttles
_THROTTLED_SECONDS = 0.5


class SagemakerPrices:
    def on_demand(self, instance_type: str, region: str) -> float | None:
        products = list_products("AmazonSageMaker", {"instanceName": instance_type, "regionCode": region})
        # The same type is also listed for training, notebooks and more.
        return cheapest_hourly(each for each in products if "Host:" in each)

    def spot(self, instance_type: str, region: str) -> float | None:
        return None


class QuotaCodes(Record):
    """SageMaker's quotas are known by name, and finding a code takes many seconds. `id` is a region."""

    KIND = "quota-codes"
    KEEP_SECONDS = 30 * DAY

    by_name: dict[str, str] = {}


class SagemakerQuotas(AwsQuotas):
    SERVICE = "sagemaker"

    def codes(self, client: Any, quotas: Sequence[Quota]) -> list[str | None]:
        known = self._store.get(QuotaCodes, quotas[0].region) or QuotaCodes(id=quotas[0].region)
        pages = _quota_pages(client)
        while any(quota.id not in known.by_name for quota in quotas) and (page := next(pages, None)):
            named = {each["QuotaName"]: each["QuotaCode"] for each in page.get("Quotas", [])}
            known.by_name |= {name: code for name, code in named.items() if name.endswith("endpoint usage")}
            self._store.put(known)
        return [known.by_name.get(quota.id) for quota in quotas]

    def used(self, quota: Quota, described: dict[str, Any]) -> int | None:
        if not (metric := described.get("UsageMetric")):
            return None
        now = datetime.now(UTC)
        cloudwatch = aws_client("cloudwatch", quota.region, read_seconds=READ_SECONDS, attempts=1)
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


def _quota_pages(client: Any) -> Iterator[dict[str, Any]]:
    after: dict[str, Any] = {}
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
