"""`aws` is the SageMaker stand-in, and `vllm` the container behind its endpoints."""

from copy import copy
from typing import ClassVar

from infra.platforms.deployment import Deployment
from infra.platforms.sagemaker.platform import SagemakerPlatform
from tests.standins.cloudwatch import CloudWatch
from tests.standins.sagemaker import Hosted, Sagemaker, arn
from tests.standins.vllm import Vllm
from tests.support.rigs.rig import Rig

ENDPOINT = "gemma-sre-prod"


class SagemakerRig(Rig):
    platform_class = SagemakerPlatform
    resized: ClassVar[dict] = {"instance_type": "ml.g6.2xlarge"}

    def set_up(self, stack):
        self.vllm = stack.enter_context(Vllm())
        self.aws = stack.enter_context(Sagemaker(self.vllm))
        self.logs = stack.enter_context(CloudWatch())
        self.aws.others = self.logs.answer
        self.variables["AWS_ENDPOINT_URL"] = self.aws.url
        return Deployment(name="prod", platform="sagemaker", model="gemma-4-12b-qat", region="us-east-1")

    def existing(self):
        """A stopped server is its configuration and model."""
        return max(len(self.aws.endpoints), len(self.aws.configs), len(self.aws.models))

    def billing(self):
        return len(self.aws.billing())

    def break_server(self):
        self.aws.broken = True

    def add_unmanaged_server(self):
        unmanaged = self.aws.endpoints[ENDPOINT] = Hosted("theirs", "InService", modified=1)
        self.aws.tags[arn("endpoint", ENDPOINT)] = [{"Key": "team", "Value": "search"}]
        before = copy(unmanaged)
        return lambda: (unmanaged.status, unmanaged.modified) == (before.status, before.modified)
