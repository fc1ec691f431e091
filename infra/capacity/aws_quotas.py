"""Quotas from AWS's Service Quotas. Each platform says how its own are named and used."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

from infra.capacity.base import Increase, Quota, QuotaLimit
from infra.clouds.aws import aws_client, aws_errors
from infra.core.environment import Environment
from infra.core.errors import GemmaError, Refused
from infra.store.base import Store

log = logging.getLogger(__name__)


READ_SECONDS = 10
_CLOCK_SKEW_SECONDS = 60
_OPEN = ("PENDING", "CASE_OPENED")


class AwsQuotas(ABC):
    SERVICE: ClassVar[str]

    def __init__(self, env: Environment, store: Store) -> None:
        self._store = store

    def read(self, quotas: Sequence[Quota]) -> list[QuotaLimit]:
        client = _client(quotas[0])
        with aws_errors("read its quotas"):
            codes = self.codes(client, quotas)
            found = [
                _get(client, self.SERVICE, code) if code else {}
                for quota, code in zip(quotas, codes, strict=True)
            ]
        return [
            QuotaLimit(int(each["Value"]) if "Value" in each else None, self._used_if_known(quota, each))
            for quota, each in zip(quotas, found, strict=True)
        ]

    def request(self, increase: Increase, key: str, since: float) -> str:
        """Service Quotas takes no idempotency key, so its history is read before every try."""
        quota, client = increase.quota, _client(increase.quota)
        with aws_errors(f"ask for more of {quota.id}"):
            (code,) = self.codes(client, [quota])
            if code is None:
                raise Refused(
                    f"{quota.region} has no quota named {quota.id}.", "Choose another type or region."
                )
            which = {"ServiceCode": self.SERVICE, "QuotaCode": code}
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

    def codes(self, client: Any, quotas: Sequence[Quota]) -> list[str | None]:
        return [quota.id for quota in quotas]

    @abstractmethod
    def used(self, quota: Quota, described: dict[str, Any]) -> int | None: ...

    def _used_if_known(self, quota: Quota, described: dict[str, Any]) -> int | None:
        try:
            with aws_errors("read its use"):
                return self.used(quota, described)
        except GemmaError as error:  # the limit is worth having alone
            log.info("%s: %s", quota.id, error)
            return None


def _client(quota: Quota) -> Any:
    """With one attempt: a plan must not wait, and the SDK must not file a request twice."""
    return aws_client("service-quotas", quota.region, read_seconds=READ_SECONDS, attempts=1)


def _get(client: Any, service: str, code: str) -> dict[str, Any]:
    """An account that has never had a value of its own has the default."""
    try:
        return dict(client.get_service_quota(ServiceCode=service, QuotaCode=code)["Quota"])
    except client.exceptions.NoSuchResourceException:
        return dict(client.get_aws_default_service_quota(ServiceCode=service, QuotaCode=code)["Quota"])


def _already_asks(earlier: dict[str, Any], to: int, since: float) -> bool:
    created = earlier["Created"].timestamp() if "Created" in earlier else 0
    is_current = earlier.get("Status") in _OPEN or created >= since - _CLOCK_SKEW_SECONDS
    return is_current and bool(earlier.get("DesiredValue", 0) >= to)
