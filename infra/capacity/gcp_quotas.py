"""Cloud Run's and Compute Engine's quotas, from the Cloud Quotas API."""

import logging
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta

from google.api_core.exceptions import NotFound

from infra.capacity.base import Increase, Quota, QuotaLimit
from infra.catalog.hardware import Gpu, Hardware, offered_on
from infra.catalog.quotas import demands
from infra.clouds.gcp import gcp_errors
from infra.clouds.gcp_rest import GoogleApi, Json
from infra.core.environment import Environment
from infra.core.errors import GemmaError

log = logging.getLogger(__name__)

_SERVICES = {"cloud-run": "run.googleapis.com", "gce": "compute.googleapis.com"}
_SECONDS = 10
_MOST_PAGES = 20
_KEY = "gemma-sre-operation"
_HOLDING = ("PROVISIONING", "STAGING", "RUNNING")


class GoogleQuotas:
    def __init__(self, env: Environment) -> None:
        self._env = env

    def read(self, quotas: Sequence[Quota]) -> list[QuotaLimit]:
        api = GoogleApi("cloudquotas", self._env, _SECONDS)
        with gcp_errors("read its quotas"):
            infos = [_info(api, quota) for quota in quotas]
        if not any(infos):
            raise GemmaError("Cloud Quotas knows none of its quotas.", "Check the project's id.")
        used = self._used(quotas, infos)
        return [
            QuotaLimit(_limit(quota, info), used.get(quota))
            for quota, info in zip(quotas, infos, strict=True)
        ]

    def request(self, increase: Increase, key: str, since: float) -> str:
        """There is one preference for each quota and region, so an existing one is changed."""
        quota, api = increase.quota, GoogleApi("cloudquotas", self._env, _SECONDS)
        preferences = f"v1/projects/{quota.project}/locations/global/quotaPreferences"
        which = {"service": _SERVICES[quota.platform], "quotaId": quota.id, "dimensions": _dimensions(quota)}
        with gcp_errors(f"ask for more of {quota.id}"):
            listed = (
                each
                for page in api.pages(preferences, _MOST_PAGES)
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

    def _used(self, quotas: Sequence[Quota], infos: Sequence[Json]) -> dict[Quota, int]:
        try:
            with gcp_errors("read its use"):
                if quotas[0].platform == "gce":
                    return self._held_by_instances(quotas)
                metered = self._metered(quotas[0])
        except GemmaError as error:  # the limits are worth having alone
            log.info("%s: %s", quotas[0].project, error)
            return {}
        metrics = {quota: info.get("metric") for quota, info in zip(quotas, infos, strict=True)}
        return {quota: metered[metric] for quota, metric in metrics.items() if metric in metered}

    def _metered(self, place: Quota) -> dict[str, int]:
        """By metric. A use that does not change is sampled once a day."""
        now = datetime.now(UTC)
        query = {
            "filter": 'metric.type="serviceruntime.googleapis.com/quota/allocation/usage" AND '
            f'resource.type="consumer_quota" AND resource.labels.service="{_SERVICES[place.platform]}" AND '
            f'resource.labels.location="{place.region}"',
            "interval.startTime": (now - timedelta(hours=25)).isoformat(),
            "interval.endTime": now.isoformat(),
        }
        api = GoogleApi("monitoring", self._env, _SECONDS)
        return {
            series["metric"]["labels"]["quota_metric"]: int(series["points"][0]["value"].get("int64Value", 0))
            for page in api.pages(f"v3/projects/{place.project}/timeSeries", _MOST_PAGES, **query)
            for series in page.get("timeSeries", [])
            if series.get("points")  # newest first
        }

    def _held_by_instances(self, quotas: Sequence[Quota]) -> dict[Quota, int]:
        project, held = quotas[0].project, Counter[Quota]()
        api, path = (
            GoogleApi("compute", self._env, _SECONDS),
            f"compute/v1/projects/{project}/aggregated/instances",
        )
        for page in api.pages(path, _MOST_PAGES, returnPartialSuccess="true"):
            for zone, scope in page.get("items", {}).items():
                region = zone.removeprefix("zones/").rpartition("-")[0]
                for instance in scope.get("instances", []):
                    spot = instance.get("scheduling", {}).get("provisioningModel", "STANDARD") != "STANDARD"
                    for hardware in _accelerators(instance) if instance.get("status") in _HOLDING else ():
                        held.update(demands(hardware, region, project, spot=spot))
        return {quota: held[quota] for quota in quotas}


def _info(api: GoogleApi, quota: Quota) -> Json:
    service = f"v1/projects/{quota.project}/locations/global/services/{_SERVICES[quota.platform]}"
    try:
        return api.call("GET", f"{service}/quotaInfos/{quota.id}")
    except NotFound:
        return {}


def _dimensions(quota: Quota) -> dict[str, str]:
    region = {} if quota.region == "global" else {"region": quota.region}
    return region | ({"tpu_family": quota.tpu_family} if quota.tpu_family else {})


def _limit(quota: Quota, info: Json) -> int | None:
    """The most specific entry comes first. JSON leaves a zero out, and Cloud Run grants GPUs on first use."""
    wanted = _dimensions(quota).items()
    for entry in info.get("dimensionsInfos", []):
        here = quota.region in entry.get("applicableLocations", [quota.region])
        if here and (entry.get("dimensions") or {}).items() <= wanted:
            limit = int(entry.get("details", {}).get("value", 0))
            return limit if limit or quota.platform == "gce" else None
    return 0 if quota.platform == "gce" else None


def _already_asks(earlier: Json, to: int, key: str) -> bool:
    config = earlier.get("quotaConfig", {})
    is_pending = earlier.get("reconciling") and int(config.get("preferredValue", 0)) >= to
    return bool(is_pending or config.get("annotations", {}).get(_KEY) == key)


def _accelerators(instance: Json) -> Iterator[Hardware]:
    """A TPU comes with the machine's type. GPUs are listed apart, and need not be in the catalog."""
    machine = str(instance.get("machineType", "")).rpartition("/")[2]
    yield from (each for each in offered_on("gce") if each.name == machine and machine.startswith("ct"))
    for each in instance.get("guestAccelerators", []):
        name = re.sub(r"^.*nvidia-(tesla-)?", "", each.get("acceleratorType", ""))
        yield Hardware("gce", machine, Gpu(name, name.upper(), 0), each.get("acceleratorCount", 1), 0, 0)
