"""A server that never stops talking."""

import gzip
import itertools
import json

import pytest

from infra.core.errors import ModelBadReply
from infra.load.base import Traffic
from infra.load.generator import StreamingLoad
from infra.model.base import Endpoint, Prompt
from infra.model.client import ServedModel
from tests.standins.wire import Reply, Standin

EVENT = {"choices": [{"index": 0, "delta": {"role": "assistant", "content": "a" * 5000}, "text": "a"}]}


class Endless(Standin):
    def __init__(self, status=200):
        super().__init__()
        self.status = status

    def answer(self, call):
        events = itertools.repeat(f"data: {json.dumps(EVENT)}\n\n".encode())
        return Reply(events, self.status, {"Content-Type": "text/event-stream"})


@pytest.mark.parametrize("status", [200, 500])
@pytest.mark.parametrize(
    "prompt", [Prompt("hi"), Prompt("hi", raw=True), Prompt("hi", schema={"type": "object"})]
)
def test_an_endless_completion_is_cut_off(status, prompt):
    with Endless(status) as server, pytest.raises(ModelBadReply, match="past 2 MB"):
        ServedModel(Endpoint(server.url, model="m"), 60).complete(prompt)


def test_endless_metrics_and_an_endless_benchmark_reply_are_cut_off():
    with Endless() as server:
        with pytest.raises(ModelBadReply, match="past 16 MB"):
            ServedModel(Endpoint(server.url), 60).metrics()
        result = StreamingLoad(Endpoint(server.url), "m", 60).run(
            Traffic(lambda: "hi", 8), lambda ended: None
        )
    assert result.errors == {"bad_reply": 1}


def test_a_compressed_reply_is_not_unpacked():
    class Bomb(Standin):
        def answer(self, call):
            assert call.headers["Accept-Encoding"] == "identity"
            return Reply(gzip.compress(b"0" * 20_000_000), headers={"Content-Encoding": "gzip"})

    with Bomb() as server, pytest.raises(ModelBadReply):
        ServedModel(Endpoint(server.url), 60).metrics()
