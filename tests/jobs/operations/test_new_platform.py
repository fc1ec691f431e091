"""A platform that is registered from here, with no other change, works with the commands."""

import pytest

from infra.core.errors import ConfigError
from infra.platforms.deployment import Deployment
from infra.platforms.registry import PLATFORMS
from tests.standins.vllm import Vllm
from tests.support.rigs.rig import Rig
from tests.support.toy_platform import SERVERS


class ToyRig(Rig):
    def set_up(self, stack):
        stack.callback(SERVERS.clear)
        vllm = stack.enter_context(Vllm())
        return Deployment(name="prod", platform="toy", model="gemma-4-e4b", rack="r7", gateway=vllm.url)


@pytest.fixture
def rig(monkeypatch, tmp_path):
    monkeypatch.setitem(PLATFORMS, "toy", "tests.support.toy_platform:ToyDeployment")
    with ToyRig(tmp_path) as rig:
        yield rig


def test_it_is_deployed_priced_and_destroyed(runner):
    assert runner.data("deploy --dry-run")["plan"]["target"]["rack"] == "r7"

    runner.carry_out("deploy")

    assert SERVERS == {"prod": "r7"}
    assert runner.latest().plan.target.rack == "r7"
    assert "running" in runner.say("status").visible
    assert runner.data("cost")["deployments"][0]["hourly_usd"] == 0.25
    assert runner.data("fit gemma-4-e4b")["cheapest"]["platform"] == "toy"

    runner.carry_out("destroy prod")

    assert SERVERS == {}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"rack": "seven"}, "Write it like r1"),
        ({"zone": "us-central1-a"}, "toy does not use `zone`. Set `rack`."),
        ({"rakc": "r1"}, "Did you mean rack?"),
    ],
)
def test_its_rules_and_advice_apply(runner, keys, message):
    runner.configure(**keys)

    with pytest.raises(ConfigError, match=message):
        runner.data("status")
