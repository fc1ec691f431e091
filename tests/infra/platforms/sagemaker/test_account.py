"""The stack's policy, and plain moto, which knows only ml.g4dn and can neither update nor stream."""

import json
import re
import subprocess
import sys
from pathlib import Path

import botocore
import httpx
import pytest

from infra.clouds.aws import aws_client
from infra.model.base import Prompt
from infra.model.client import ServedModel
from infra.platforms.deployment import Deployment
from infra.platforms.sagemaker.platform import SagemakerPlatform
from infra.platforms.sagemaker.steps import TEMPLATE
from tests.standins.sagemaker import service_model
from tests.support.driver import carry_out, plan_for
from tests.support.rigs.rig import Rig

T4 = {"instance_type": "ml.g4dn.xlarge", "image": "123456789012.dkr.ecr.us-east-1.amazonaws.com/vllm-t4:1"}


def test_the_policy_allows_exactly_the_calls_that_the_code_makes():
    code = "".join(path.read_text() for path in TEMPLATE.parent.glob("*.py"))
    called = {name for name in service_model().operation_names if f'"{botocore.xform_name(name)}"' in code}

    allowed = set(re.findall(r"\bsagemaker:([A-Z]\w+)", TEMPLATE.read_text()))

    assert allowed == called | {"AddTags", "InvokeEndpoint"}


@pytest.mark.slow
def test_the_template_passes_cfn_lint():
    checked = subprocess.run(
        [Path(sys.executable).with_name("cfn-lint"), TEMPLATE], capture_output=True, check=False
    )

    assert checked.returncode == 0, checked.stdout


class MotoRig(Rig):
    platform_class = SagemakerPlatform

    def set_up(self, stack):
        from moto.server import ThreadedMotoServer

        server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
        server.start()
        stack.callback(server.stop)
        self.url = self.variables["AWS_ENDPOINT_URL"] = "http://{}:{}".format(*server.get_host_and_port())
        return Deployment(name="prod", platform="sagemaker", model="gemma-4-e2b", region="us-east-1", **T4)


@pytest.mark.slow
def test_on_moto_an_endpoint_is_made_asked_scaled_stopped_and_leaves_nothing(tmp_path):
    with MotoRig(tmp_path) as rig:
        sagemaker = aws_client("sagemaker")

        def change(verb, **keys):
            assert carry_out(rig, plan_for(rig, verb, rig.changed(**keys))) is None, verb
            found = rig.platform().observe(rig.deployment)
            lists = sagemaker.list_endpoints(), sagemaker.list_endpoint_configs(), sagemaker.list_models()
            return found.state, found.instances, [len(next(iter(each.values()))) for each in lists]

        assert change("deploy") == ("running", 1, [1, 1, 1])

        reply = {"choices": [{"text": "ready", "finish_reason": "stop"}]}
        result = {"Body": json.dumps(reply), "ContentType": "application/json"}
        result |= {"InvokedProductionVariant": "AllTraffic", "CustomAttributes": ""}
        httpx.post(f"{rig.url}/moto-api/static/sagemaker/endpoint-results", json={"results": [result]})
        model = ServedModel(rig.platform().endpoint(rig.deployment), 60)
        assert model.complete(Prompt("Ready?", raw=True)).text == "ready"

        assert change("scale", min=2) == ("running", 2, [1, 1, 1])
        assert change("stop") == ("stopped", 0, [0, 1, 1])
        assert change("start", min=2) == ("running", 2, [1, 1, 1])
        assert change("restart", min=2) == ("running", 2, [1, 1, 1])
        assert change("destroy") == ("absent", 0, [0, 0, 0])
