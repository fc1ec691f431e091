"""The tunnel through IAP, with no program installed."""

from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from infra.core.errors import ModelCold, ModelDown
from tests.standins.iap import Iap
from tests.standins.wire import Reply
from tests.support.driver import complete, drive
from tests.support.rigs.gce import GceRig


@pytest.fixture
def rig(tmp_path):
    with GceRig(tmp_path) as rig, Iap(rig.cloud) as rig.iap, pytest.MonkeyPatch.context() as patch:
        drive(rig, "deploy", repeat=False)
        patch.setenv("PATH", str(tmp_path))
        patch.setenv("GEMMA_SRE_GCP_ENDPOINT", rig.iap.url)
        yield rig


def tunnelled(rig):
    return rig.platform().endpoint(rig.changed(tunnel=True))


def test_one_port_serves_a_process_and_an_emulator_is_called_directly(rig):
    first, second = tunnelled(rig), tunnelled(rig)

    assert first.url == second.url
    assert complete(second)
    address = rig.instance["networkInterfaces"][0]["networkIP"]
    assert rig.platform().endpoint(rig.deployment).url == f"http://{address}:8000" != first.url


def test_requests_and_replies_larger_than_a_message_and_a_window_arrive_whole_and_apart(rig):
    endpoint = tunnelled(rig)
    rig.vllm.context = 1_000_000
    rig.vllm.script(*[lambda body: Reply(body["prompt"] * 10)] * 4)
    bodies = [{"model": rig.vllm.model, "prompt": f"<{number}>" * 20_000} for number in range(4)]

    with (
        httpx.Client(base_url=endpoint.url, headers=endpoint.headers(), timeout=60) as client,
        ThreadPoolExecutor(4) as pool,
    ):
        replies = list(pool.map(lambda body: client.post("/v1/completions", json=body).text, bodies))

    assert all(reply == body["prompt"] * 10 for reply, body in zip(replies, bodies, strict=True))


@pytest.mark.parametrize(
    ("refusal", "error", "message"),
    [
        ((4003, "failed to connect to backend"), ModelCold, "not listening yet"),
        ((4033, "not authorized"), ModelDown, "not authorized.*tunnelResourceAccessor"),
    ],
)
def test_a_refusal_is_explained(rig, refusal, error, message):
    rig.iap.refusal = refusal

    with pytest.raises(error, match=message):
        tunnelled(rig)
