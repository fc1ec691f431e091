"""The model client, through the relay and the real SDK, to SageMaker's event stream."""

import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from infra.core.errors import ModelDown, ModelOverflow, ModelSlow
from infra.model.base import Prompt
from infra.model.client import ServedModel
from tests.standins.wire import Reply
from tests.support.driver import drive
from tests.support.rigs.sagemaker import SagemakerRig

pytestmark = pytest.mark.slow

STREAMED = {"prompt": "Hello", "stream": True}


@pytest.fixture
def rig(tmp_path):
    with SagemakerRig(tmp_path) as rig:
        drive(rig, "deploy", rig.changed(context=4096), repeat=False)
        rig.endpoint = rig.platform().endpoint(rig.deployment)
        rig.model = ServedModel(rig.endpoint, 60)
        rig.aws.operations.clear()
        yield rig


def client(rig):
    return httpx.Client(base_url=rig.endpoint.url, headers=rig.endpoint.headers(), timeout=60)


def test_the_name_and_context_are_those_deployed_and_cost_no_invocation(rig):
    info = rig.model.describe()
    rig.model.check_health()

    assert (info.model, info.context) == ("google/gemma-4-12B-it-qat-w4a16-ct", 4096)
    assert rig.model.count_tokens("pool exhausted") > 0
    with pytest.raises(ModelDown, match="no metrics"):
        rig.model.metrics()
    assert rig.aws.operations == []


@pytest.mark.parametrize("raw", [False, True])
def test_a_stream_that_is_cut_anywhere_arrives_whole(rig, raw):
    rig.vllm.script(text := "Der Pool ist erschöpft.\n\n接続がありません。")

    completion = rig.model.complete(Prompt("Why?", raw=raw))

    assert (completion.text, rig.aws.operations) == (text, ["InvokeEndpointWithResponseStream"])
    assert completion.first_token_seconds is not None


def test_each_line_is_passed_on_before_the_next_is_written(rig):
    seen = threading.Event()

    def events():
        yield b"data: 1\n\n"
        assert seen.wait(60)
        yield b"data: 2\n\n"

    rig.vllm.script(Reply(events()))
    with client(rig) as http, http.stream("POST", "/v1/completions", json=STREAMED) as reply:
        lines = reply.iter_lines()
        assert next(lines) == "data: 1"
        seen.set()
        assert "data: 2" in list(lines)


def test_no_request_waits_for_another(rig):
    together = threading.Barrier(40)
    rig.vllm.script(*[lambda _: str(together.wait(60))] * together.parties)

    with client(rig) as http, ThreadPoolExecutor(together.parties) as pool:
        replies = list(pool.map(lambda _: http.post("/v1/completions", json=STREAMED), range(40)))

    assert all("[DONE]" in reply.text for reply in replies)


def test_the_containers_own_error_keeps_its_meaning(rig):
    with pytest.raises(ModelOverflow, match="4,096"):
        rig.model.complete(Prompt("1" * 5000, raw=True))


def test_a_stream_that_breaks_is_a_failure_and_not_a_short_answer(rig):
    rig.aws.break_streams_after = 14

    with pytest.raises(ModelDown, match="The stream broke"):
        rig.model.complete(Prompt("Why?", raw=True))


@pytest.mark.parametrize(
    ("code", "status", "error", "message"),
    [
        ("AccessDeniedException", 403, ModelDown, "permission to invoke"),
        ("ThrottlingException", 400, ModelSlow, "too busy"),
        ("InternalFailure", 500, ModelDown, "InternalFailure"),
    ],
)
def test_sagemakers_refusals_are_explained_and_never_retried(rig, code, status, error, message):
    rig.aws.fail("InvokeEndpointWithResponseStream", code, status)

    with pytest.raises(error, match=message):
        rig.model.complete(Prompt("Why?", raw=True))
    assert len(rig.aws.operations) == 1


def test_the_relay_signs_only_completions_and_only_for_the_holder_of_its_key(rig):
    with client(rig) as http:
        refused = http.post("/v1/completions", json=STREAMED, headers={"Authorization": "no"})
        assert (refused.status_code, refused.headers["Connection"]) == (401, "close")
        assert http.post("/v1/load_lora_adapter", json={}).status_code == 404
        assert http.post("/v1/completions", content="[1]").status_code == 400
        assert http.post("/v1/completions", content=b" " * 7_000_000).status_code == 413

    assert rig.aws.operations == []
