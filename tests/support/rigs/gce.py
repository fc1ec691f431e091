"""`cloud` is the Compute Engine stand-in, and `vllm` the server that each running instance relays to."""

from copy import deepcopy
from typing import ClassVar

from infra.platforms.deployment import Deployment
from infra.platforms.gce.platform import GcePlatform
from tests.standins.gce import PROJECT, ZONE, Gce
from tests.standins.vllm import Vllm
from tests.support.rigs.rig import Rig

INSTANCE = "gemma-sre-prod"


class GceRig(Rig):
    platform_class = GcePlatform
    resized: ClassVar[dict] = {"instance_type": "g2-standard-8"}

    def set_up(self, stack):
        self.vllm = stack.enter_context(Vllm(model="google/gemma-4-E4B-it"))
        self.cloud = stack.enter_context(Gce(self.vllm))
        self.variables["GEMMA_SRE_GCP_ENDPOINT"] = self.cloud.url
        return Deployment(name="prod", platform="gce", model="gemma-4-e4b", project=PROJECT, zone=ZONE)

    @property
    def instance(self):
        return self.cloud.instances[INSTANCE]

    def existing(self):
        return len(self.cloud.instances)

    def billing(self):
        return len(self.cloud.billing())

    def break_server(self):
        self.cloud.broken = True

    def add_unmanaged_server(self):
        self.cloud.instances[INSTANCE] = {"id": "1", "name": INSTANCE, "status": "RUNNING"}
        before = deepcopy(self.cloud.instances)
        return lambda: self.cloud.instances == before
