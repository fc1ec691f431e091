"""Compute Engine's quotas, and their use as counted from the project's instances."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from infra.capacity.base import Quota
from infra.capacity.gcp_quotas import MOST_PAGES, GoogleQuotas
from infra.catalog.hardware import Gpu, Hardware
from infra.core.records import Json
from infra.platforms.gce.config import GceDeployment

_HOLDING = ("PROVISIONING", "STAGING", "RUNNING")


class GceQuotas(GoogleQuotas):
    SERVICE = "compute.googleapis.com"

    def used(self, quotas: Sequence[Quota], infos: Sequence[Json]) -> dict[Quota, int]:
        project, held = quotas[0].project, Counter[Quota]()
        api, path = (
            self._api("compute"),
            f"compute/v1/projects/{project}/aggregated/instances",
        )
        for page in api.pages(path, MOST_PAGES, returnPartialSuccess="true"):
            for zone, scope in page.get("items", {}).items():
                region = zone.removeprefix("zones/").rpartition("-")[0]
                for instance in scope.get("instances", []):
                    spot = instance.get("scheduling", {}).get("provisioningModel", "STANDARD") != "STANDARD"
                    for hardware in _accelerators(instance) if instance.get("status") in _HOLDING else ():
                        held.update(GceDeployment.quota_demands(hardware, region, project, spot=spot))
        return {quota: held[quota] for quota in quotas}


def _accelerators(instance: Json) -> Iterator[Hardware]:
    """A TPU comes with the machine's type. GPUs are listed apart, and need not be in the catalog."""
    machine = str(instance.get("machineType", "")).rpartition("/")[2]
    yield from (each for each in GceDeployment.HARDWARE if each.name == machine and machine.startswith("ct"))
    for each in instance.get("guestAccelerators", []):
        name = re.sub(r"^.*nvidia-(tesla-)?", "", each.get("acceleratorType", ""))
        gpu = Gpu(name, name.upper(), 0, None)
        yield Hardware("gce", machine, gpu, each.get("acceleratorCount", 1), 0, 0)
