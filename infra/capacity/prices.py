"""EC2's and SageMaker's prices as AWS gives them now."""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime

from botocore.parsers import ResponseParserError

from infra.clouds.aws import aws_client, aws_errors
from infra.core.errors import Unavailable

_PRICING_REGION = "us-east-1"  # it lists every region's prices
_READ_SECONDS = 5  # with one attempt: the catalog has an answer too
_PLAIN_LINUX = {
    "operatingSystem": "Linux",
    "tenancy": "Shared",
    "preInstalledSw": "NA",
    "capacitystatus": "Used",
}


class Ec2Prices:
    def on_demand(self, instance_type: str, region: str) -> float | None:
        wanted = {"instanceType": instance_type, "regionCode": region, **_PLAIN_LINUX}
        return _cheapest(_products("AmazonEC2", wanted))

    def spot(self, instance_type: str, region: str) -> float | None:
        with _reading("spot prices"):
            ec2 = aws_client("ec2", region, read_seconds=_READ_SECONDS, attempts=1)
            rows = ec2.describe_spot_price_history(
                InstanceTypes=[instance_type], ProductDescriptions=["Linux/UNIX"], StartTime=datetime.now(UTC)
            )["SpotPriceHistory"]
            rows.sort(key=lambda row: row["Timestamp"])
            return min(
                {row["AvailabilityZone"]: float(row["SpotPrice"]) for row in rows}.values(), default=None
            )


class SagemakerPrices:
    def on_demand(self, instance_type: str, region: str) -> float | None:
        products = _products("AmazonSageMaker", {"instanceName": instance_type, "regionCode": region})
        # The same type is also listed for training, notebooks and more.
        return _cheapest(each for each in products if "Host:" in each)

    def spot(self, instance_type: str, region: str) -> float | None:
        return None


def _products(service: str, wanted: Mapping[str, str]) -> list[str]:
    filters = [{"Type": "TERM_MATCH", "Field": field, "Value": value} for field, value in wanted.items()]
    with _reading("AWS's price list"):
        pricing = aws_client("pricing", _PRICING_REGION, read_seconds=_READ_SECONDS, attempts=1)
        return list(pricing.get_products(ServiceCode=service, Filters=filters)["PriceList"])


def _cheapest(products: Iterable[str]) -> float | None:
    with _reading("AWS's price list"):
        # A capacity block of the same type is listed too, at a price of 0.
        return min((usd for product in products for usd in _hourly(product) if usd > 0), default=None)


def _hourly(product: str) -> Iterator[float]:
    for term in json.loads(product).get("terms", {}).get("OnDemand", {}).values():
        for dimension in term["priceDimensions"].values():
            yield float(dimension["pricePerUnit"].get("USD", 0))


@contextmanager
def _reading(what: str) -> Iterator[None]:
    try:
        with aws_errors(f"read {what}"):
            yield
    except (ResponseParserError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise Unavailable(f"Could not read {what}: the reply was not understood.") from error
