"""`aws` is the EC2 stand-in, and `vllm` the server that each running instance relays to."""

from copy import copy
from typing import ClassVar

from infra.platforms.deployment import Deployment
from infra.platforms.ec2.platform import Ec2Platform
from tests.standins.ec2 import Ec2
from tests.standins.vllm import Vllm
from tests.support.rigs.rig import Rig


class Ec2Rig(Rig):
    platform_class = Ec2Platform
    resized: ClassVar[dict] = {"instance_type": "g6.2xlarge"}

    def set_up(self, stack):
        self.vllm = stack.enter_context(Vllm(model="google/gemma-4-12B-it-qat-w4a16-ct"))
        self.aws = stack.enter_context(Ec2(self.vllm))
        self.variables["AWS_ENDPOINT_URL"] = self.aws.url
        return Deployment(
            name="prod", platform="ec2", model="gemma-4-12b-qat", region="us-east-1", tunnel=False
        )

    def existing(self):
        return len(self.aws.existing())

    def billing(self):
        return len(self.aws.billing())

    def break_server(self):
        self.aws.broken = True

    def add_unmanaged_server(self):
        unmanaged = self.aws.add({"Name": "gemma-sre-prod"}, state="running")
        before = copy(unmanaged)
        return lambda: (
            (unmanaged.state, unmanaged.type, unmanaged.tags) == (before.state, before.type, before.tags)
        )
