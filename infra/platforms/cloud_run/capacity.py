"""Cloud Run's quotas, and their use as Cloud Monitoring reports it."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from infra.capacity.base import Quota
from infra.capacity.gcp_quotas import MOST_PAGES, GoogleQuotas
from infra.core.records import Json


class CloudRunQuotas(GoogleQuotas):
    SERVICE = "run.googleapis.com"
    ZERO_LIMIT = None

    def used(self, quotas: Sequence[Quota], infos: Sequence[Json]) -> dict[Quota, int]:
        metered = self._metered(quotas[0])
        metrics = {quota: info.get("metric") for quota, info in zip(quotas, infos, strict=True)}
        return {quota: metered[metric] for quota, metric in metrics.items() if metric in metered}

    def _metered(self, place: Quota) -> dict[str, int]:
        """By metric. A use that does not change is sampled once a day."""
        now = datetime.now(UTC)
        query = {
            "filter": 'metric.type="serviceruntime.googleapis.com/quota/allocation/usage" AND '
            f'resource.type="consumer_quota" AND resource.labels.service="{self.SERVICE}" AND '
            f'resource.labels.location="{place.region}"',
            "interval.startTime": (now - timedelta(hours=25)).isoformat(),
            "interval.endTime": now.isoformat(),
        }
        api = self._api("monitoring")
        return {
            series["metric"]["labels"]["quota_metric"]: int(series["points"][0]["value"].get("int64Value", 0))
            for page in api.pages(f"v3/projects/{place.project}/timeSeries", MOST_PAGES, **query)
            for series in page.get("timeSeries", [])
            if series.get("points")  # newest first
        }
