"""AWS's price list."""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager

from botocore.parsers import ResponseParserError

from infra.clouds.aws import aws_client, aws_errors
from infra.core.errors import Unavailable

_PRICING_REGION = "us-east-1"  # it lists every region's prices
PRICE_READ_SECONDS = 5  # with one attempt: the catalog has an answer too


def list_products(service: str, wanted: Mapping[str, str]) -> list[str]:
    filters = [{"Type": "TERM_MATCH", "Field": field, "Value": value} for field, value in wanted.items()]
    with price_errors("AWS's price list"):
        pricing = aws_client("pricing", _PRICING_REGION, read_seconds=PRICE_READ_SECONDS, attempts=1)
        return list(pricing.get_products(ServiceCode=service, Filters=filters)["PriceList"])


def cheapest_hourly(products: Iterable[str]) -> float | None:
    with price_errors("AWS's price list"):
        # A capacity block of the same type is listed too, at a price of 0.
        return min((usd for product in products for usd in _hourly(product) if usd > 0), default=None)


def _hourly(product: str) -> Iterator[float]:
    for term in json.loads(product).get("terms", {}).get("OnDemand", {}).values():
        for dimension in term["priceDimensions"].values():
            yield float(dimension["pricePerUnit"].get("USD", 0))


@contextmanager
def price_errors(what: str) -> Iterator[None]:
    try:
        with aws_errors(f"read {what}"):
            yield
    except (ResponseParserError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise Unavailable(f"Could not read {what}: the reply was not understood.") from error
