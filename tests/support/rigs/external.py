from typing import get_args

from infra.platforms.base import Verb
from infra.platforms.deployment import Deployment
from infra.platforms.external.platform import ExternalPlatform
from tests.standins.vllm import Vllm
from tests.support.rigs.rig import Rig

API_KEY = "their-own-key"


class ExternalRig(Rig):
    platform_class = ExternalPlatform
    refuses = frozenset(get_args(Verb))

    def set_up(self, stack):
        self.vllm = stack.enter_context(Vllm(api_key=API_KEY))
        self.variables["VLLM_API_KEY"] = API_KEY
        return Deployment(
            name="default", platform="external", url=f"{self.vllm.url}/v1", api_key_env="VLLM_API_KEY"
        )

    def existing(self):
        return 1

    def billing(self):
        return int(self.vllm.mode != "down")
