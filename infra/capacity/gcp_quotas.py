"""Quotas from Google's Cloud Quotas API. Each platform says how its own are used."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

from google.api_core.exceptions import NotFound

from infra.capacity.base import Increase, Quota, QuotaLimit
from infra.clouds.gcp import gcp_errors
from infra.clouds.gcp_rest import GoogleApi
from infra.core.environment import Environment
from infra.core.errors import GemmaError
from infra.core.records import Json
from infra.store.base import Store

log = logging.getLogger(__name__)

_SECONDS = 10
MOST_PAGES = 20
_KEY = "gemma-sre-operation"


class GoogleQuotas(ABC):
    SERVICE: ClassVar[str]
    ZERO_LIMIT: ClassVar[int | None] = 0  # None where the first use is granted without asking

    def __init__(self, env: Environment, store: Store) -> None:
        self._env = env

    def read(self, quotas: Sequence[Quota]) -> list[QuotaLimit]:
        api = self._api("cloudquotas")
        with gcp_errors("read its quotas"):
            infos = [_info(api, self.SERVICE, quota) for quota in quotas]
        if not any(infos):
            raise GemmaError("Cloud Quotas knows none of its quotas.", "Check the project's id.")
        used = self._used_if_known(quotas, infos)
        return [
            QuotaLimit(_limit(quota, info) or self.ZERO_LIMIT, used.get(quota))
            for quota, info in zip(quotas, infos, strict=True)
        ]

    def request(self, increase: Increase, key: str, since: float) -> str:
        """There is one preference for each quota and region, so an existing one is changed."""
        quota, api = increase.quota, self._api("cloudquotas")
        preferences = f"v1/projects/{quota.project}/locations/global/quotaPreferences"
        which = {"service": self.SERVICE, "quotaId": quota.id, "dimensions": _dimensions(quota)}
        with gcp_errors(f"ask for more of {quota.id}"):
            listed = (
                each
                for page in api.pages(preferences, MOST_PAGES)
                for each in page.get("quotaPreferences", [])
            )
            earlier: Json = next(
                (each for each in listed if all(each.get(k, {}) == v for k, v in which.items())), {}
            )
            name = str(earlier.get("name", "")).rpartition("/")[2] or f"gemma-sre-{key}"
            if not _already_asks(earlier, increase.to, key):
                asked = {
                    "quotaConfig": {"preferredValue": str(increase.to), "annotations": {_KEY: key}},
                    "justification": "To serve a Gemma model with vLLM.",
                    "contactEmail": increase.email,
                }
                api.call("PATCH", f"{preferences}/{name}", which | asked, allowMissing="true")
        return name

    @abstractmethod
    def used(self, quotas: Sequence[Quota], infos: Sequence[Json]) -> dict[Quota, int]: ...

    def _used_if_known(self, quotas: Sequence[Quota], infos: Sequence[Json]) -> dict[Quota, int]:
        try:
            with gcp_errors("read its use"):
                return self.used(quotas, infos)
        except GemmaError as error:  # the limits are worth having alone
            log.info("%s: %s", quotas[0].project, error)
            return {}

    def _api(self, name: str) -> GoogleApi:
        return GoogleApi(name, self._env, _SECONDS)


def _info(api: GoogleApi, service: str, quota: Quota) -> Json:
    path = f"v1/projects/{quota.project}/locations/global/services/{service}"
    try:
        return api.call("GET", f"{path}/quotaInfos/{quota.id}")
    except NotFound:
        return {}


def _dimensions(quota: Quota) -> dict[str, str]:
    region = {} if quota.region == "global" else {"region": quota.region}
    return region | ({"tpu_family": quota.tpu_family} if quota.tpu_family else {})


def _limit(quota: Quota, info: Json) -> int:
    """The most specific entry comes first. JSON leaves a zero out."""
    wanted = _dimensions(quota).items()
    for entry in info.get("dimensionsInfos", []):
        here = quota.region in entry.get("applicableLocations", [quota.region])
        if here and (entry.get("dimensions") or {}).items() <= wanted:
            return int(entry.get("details", {}).get("value", 0))
    return 0


def _already_asks(earlier: Json, to: int, key: str) -> bool:
    config = earlier.get("quotaConfig", {})
    is_pending = earlier.get("reconciling") and int(config.get("preferredValue", 0)) >= to
    return bool(is_pending or config.get("annotations", {}).get(_KEY) == key)
