"""Our arguments, requests and T4 patch, through the pinned vLLM itself. It needs no GPU and no weights.

Its install takes gigabytes, so this runs only where REAL_VLLM names its virtual environment.
"""

import json
import os
import subprocess
from contextlib import suppress
from itertools import product
from pathlib import Path

import httpx
import pytest

from agents.llm.answers import Lookup, answer
from agents.llm.diagnosis import diagnose
from infra.catalog.hardware import offered_on
from infra.catalog.models import WEIGHTS
from infra.catalog.refusals import pinned_release
from infra.catalog.serving import serving_for
from infra.catalog.t4 import PatchedImage
from infra.catalog.vllm import IMAGE
from infra.core.errors import Refused
from infra.model.base import Endpoint, Prompt
from infra.model.client import ServedModel
from infra.platforms.deployment import Deployment
from tests.standins.vllm import Vllm, fill, schema_of
from tests.support.evidence import ALERT, POOL
from tests.support.processes import free_port, wait_for
from tests.support.t4 import KERNEL_FILE, build

ROOT = Path(__file__).parents[2]
VENV = Path(os.environ.get("REAL_VLLM", "")).absolute()
# With no device visible, vLLM keeps Triton, which it otherwise turns off for want of a driver.
VARIABLES = {
    "VLLM_TARGET_DEVICE": "cpu",
    "CUDA_VISIBLE_DEVICES": "",
    "HF_HUB_OFFLINE": "1",
    "DO_NOT_TRACK": "1",
}
PLACES = {
    "gce": {"project": "acme", "zone": "us-east5-b"},
    "cloud-run": {"project": "acme", "region": "us-east4"},
    "kubernetes": {"namespace": "gemma", "mtp": True},
}
T4_SHARED_BYTES = 65_536

pytestmark = [
    pytest.mark.skipif("REAL_VLLM" not in os.environ, reason="opt-in: see CONTRIBUTING.md"),
    pytest.mark.timeout(900),
]


def run(script, *arguments, given=None):
    command = [VENV / "bin/python", ROOT / script, *arguments]
    done = subprocess.run(
        command,
        input=json.dumps(given),
        env=os.environ | VARIABLES,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr[-3000:]
    return json.loads(done.stdout)


def probe(function, given):
    return run("tests/support/vllm_probe.py", function, given=given)


def serving(platform, model, **keys):
    return serving_for(Deployment(name="prod", platform=platform, model=model, **PLACES[platform], **keys))


@pytest.fixture(scope="module")
def requests():
    """A diagnosis, a question, a streamed reply and a raw one, as the product sends them."""
    with Vllm(model="google/gemma-4-E2B-it") as standin:
        model = ServedModel(Endpoint(standin.url), 60)
        diagnose(model, POOL, alert=ALERT, service="checkout", actions={"restart": "Restart it"})
        lookups = [Lookup("search", "log lines that hold the argument", str)]
        answer(model, "Why?", thread=[], evidence=POOL, diagnosis=None, lookups=lookups)
        model.complete(Prompt("Hi"))
        model.complete(Prompt("Hi", raw=True))
    return standin.requests


def test_the_list_of_flags_is_this_releases():
    assert run("scripts/vllm_flags.py") == pinned_release()


def test_every_command_line_that_the_catalog_builds_parses():
    lines = set()
    for platform, weights in product(PLACES, WEIGHTS):
        for hardware in offered_on(platform):
            key = "gpu" if hardware.name == hardware.gpu.name else "instance_type"
            with suppress(Refused):
                lines.add(serving(platform, weights.hub_id, **{key: hardware.name}).arguments(8000))
    assert probe("parse", sorted(lines)) == [True] * len(lines)


def test_our_schemas_allow_quotes_and_line_breaks_and_no_padding(requests):
    cases = []
    for schema in filter(None, map(schema_of, requests)):
        reply = json.dumps(fill(schema, "")).replace("Hello", r"\"Hello\"\n")
        cases += [(schema, reply), (schema, reply.replace("{", "{\n", 1))]
    cases.append(({"type": "string", "maxLength": 20}, r'"\"Hello\""'))  # as the stand-in has it

    assert probe("grammar", cases) == [True, False, True, False, False]


def test_a_server_with_our_arguments_accepts_our_requests(requests, tmp_path):
    probe("make_model", str(tmp_path))
    port = free_port()
    _, *arguments = serving("gce", "gemma-4-e2b").arguments(port)
    command = [VENV / "bin/vllm", "launch", "render", tmp_path, *arguments, "--host", "127.0.0.1"]

    def is_up():
        assert server.poll() is None, "vLLM exited"
        with suppress(httpx.TransportError):
            return http.get("/health").is_success

    with (
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=120) as http,
        subprocess.Popen(command, env=os.environ | VARIABLES) as server,
    ):
        try:
            wait_for(is_up, "vLLM to start", seconds=600)
            model = ServedModel(Endpoint(str(http.base_url)), 60)
            assert model.describe().context == 8192
            assert model.count_tokens("pool") == len(" pool")
            for body in requests:
                reply = http.post(f"/v1/{'chat/' * ('messages' in body)}completions/render", json=body)
                assert reply.is_success, reply.text
        finally:
            server.terminate()


def test_the_patch_brings_the_real_kernel_within_a_t4s_shared_memory(tmp_path):
    (stock,) = VENV.glob(f"lib/*/site-packages/vllm/{KERNEL_FILE}")
    copy = tmp_path / "vllm" / KERNEL_FILE
    copy.parent.mkdir(parents=True)
    copy.write_bytes(stock.read_bytes())
    (tmp_path / "vllm/__init__.py").touch()
    assert build(PatchedImage(IMAGE).dockerfile, tmp_path).returncode == 0

    before, after = probe("shared_memory", [str(stock), str(copy)])
    print(f"Shared memory for heads of 256 and 512: {before} stock, {after} patched")
    assert max(after) <= T4_SHARED_BYTES < max(before)
