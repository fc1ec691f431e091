from typing import ClassVar

from google.cloud import run_v2

from infra.platforms.cloud_run.platform import CloudRunPlatform
from infra.platforms.deployment import Deployment
from tests.standins.cloud_run import PROBE_FAILED, CloudRun
from tests.support.rigs.rig import Rig

SERVICE = "projects/acme/locations/us-east4/services/gemma-prod"


class CloudRunRig(Rig):
    platform_class = CloudRunPlatform
    resized: ClassVar = {"min": 1, "max": 2}

    def set_up(self, stack):
        self.run = stack.enter_context(CloudRun())
        self.variables["GEMMA_SRE_GCP_ENDPOINT"] = self.run.url
        return Deployment(
            name="prod", platform="cloud-run", model="gemma-4-e4b", project="acme", region="us-east4"
        )

    def existing(self):
        return len(self.run.hosted)

    def billing(self):
        return sum(hosted.can_wake() for hosted in self.run.hosted.values())

    def break_server(self):
        self.run.boot_failure = PROBE_FAILED

    def add_unmanaged_server(self):
        unmanaged = self.run.plant(SERVICE, run_v2.Service(template={"containers": [{"image": "shop"}]}))
        etag = unmanaged.service.etag
        return lambda: unmanaged.service.etag == etag
