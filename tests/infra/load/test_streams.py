"""The load generator, at the wire."""

import itertools
import json
import resource

import pytest

from infra.core.errors import ModelBadReply, ModelDown
from infra.load.base import Traffic
from infra.load.generator import StreamingLoad
from infra.load.stream import RequestTimer, ServerSentEvents
from infra.model.base import Endpoint
from tests.jobs.benchmark.conftest import server_options, vllm  # noqa: F401 - fixtures
from tests.standins.paced import MODEL, PacedServer
from tests.standins.vllm import error
from tests.standins.wire import Reply

# ruff: noqa: F811 (fixtures)

ONE = Traffic(lambda: "hello", output_tokens=8)


def chunk(delta=None, finish=None, **more):
    choices = [] if delta is None else [{"delta": delta, "finish_reason": finish}]
    return json.dumps({"choices": choices, **more}).encode()


def timed(*events):
    timer = RequestTimer()
    timer.sent = 10
    for at, event in events:
        timer.record(event, 10 + at)
    return timer.timing()


def load(vllm, idle_timeout=60, headers=dict):
    return StreamingLoad(Endpoint(vllm.url, headers), vllm.model, idle_timeout)


def unwatched(_):
    pass


def test_events_survive_any_split_of_their_bytes():
    sent = ': ping\r\n\r\ndata: {"a": "é"}\r\n\r\nevent: x\ndata:[DONE]\n\n'.encode()
    for cut in range(len(sent)):
        decoder = ServerSentEvents()
        assert decoder.feed(sent[:cut]) + decoder.feed(sent[cut:]) == ['{"a": "é"}'.encode(), b"[DONE]"]


def test_only_chunks_with_tokens_are_timed_and_reasoning_is_one():
    sample = timed(
        (0.25, chunk({"role": "assistant", "content": ""})),
        (1, chunk({"reasoning": "hm"})),
        (1.5, chunk({"content": "yes"})),
        (3, chunk({}, "length")),
        (4, chunk(usage={"prompt_tokens": 9, "completion_tokens": 2})),
    )
    assert (sample.first_token, sample.last_token, list(sample.gaps)) == (1, 1.5, [0.5])


def test_tokens_are_counted_from_usage_and_those_without_text_still_take_time():
    usage = {"prompt_tokens": 9, "completion_tokens": 40, "prompt_tokens_details": {"cached_tokens": 3}}
    sample = timed((1, chunk({"content": "a b c"})), (5, chunk({"content": ""}, "length", usage=usage)))
    assert (sample.output_tokens, sample.last_token, sample.cached_tokens) == (40, 5, 3)


@pytest.mark.parametrize(
    ("reply", "kind"),
    [
        (error(429, "busy"), "http_429"),
        (Reply(status=302, headers={"Location": "http://127.0.0.1:9/"}), "http_302"),
        (Reply(b'data: {"error": {"message": "engine died"}}\n\n'), "stream_error"),
        (Reply(b"data: " + chunk({"content": "a"}) + b"\n\n"), "cut_off"),
        (Reply(b"data: [DONE]\n\n"), "empty"),
        (Reply(b"data: {oops\n\n"), "bad_reply"),
        (Reply(b"data: [1]\n\n"), "bad_reply"),
        (Reply("<html>"), "bad_reply"),
    ],
)
def test_each_failure_is_counted_by_its_kind_and_the_rest_go_on(vllm, reply, kind):
    vllm.trouble = lambda number: reply if number == 2 else None
    measured = load(vllm).run(Traffic(ONE.prompt, 8, concurrency=2, requests=5), unwatched)
    assert (len(measured.samples), measured.errors) == (4, {kind: 1})


def test_a_connection_that_breaks_mid_reply_is_a_failure_and_is_not_sent_again(vllm):
    def breaks():
        yield b"data: " + chunk({"content": "a"}) + b"\n\n"
        raise ConnectionError

    vllm.trouble = lambda number: Reply(breaks()) if number == 2 else None
    measured = load(vllm).run(Traffic(ONE.prompt, 8, requests=3), unwatched)
    assert (measured.errors, len(vllm.measured)) == ({"connection": 1}, 3)


@pytest.mark.parametrize("mode", ["slow", "trickling"])
def test_a_server_that_sends_no_token_times_out_every_stream(vllm, mode):
    vllm.mode = mode
    measured = load(vllm, idle_timeout=0.3).run(Traffic(ONE.prompt, 8, concurrency=3, requests=9), unwatched)
    assert (measured.samples, measured.errors) == ([], {"timeout": 3})


def test_headers_are_asked_for_each_request_since_tokens_expire(vllm):
    numbers = itertools.count()
    load(vllm, headers=lambda: {"X-Token": str(next(numbers))}).run(Traffic(ONE.prompt, 8, 2, 4), unwatched)
    assert sorted(call.headers["X-Token"] for call in vllm.calls) == ["0", "1", "2", "3"]


def test_a_key_that_cannot_be_sent_is_not_repeated(vllm):
    with pytest.raises(ModelDown) as raised:
        load(vllm, headers=lambda: {"Authorization": "Bearer open\nsesame"}).probe(ONE, unwatched)
    assert "sesame" not in str(raised.value)


@pytest.mark.parametrize("server_options", [{"streams": "ignored"}])
def test_a_server_that_does_not_stream_cannot_be_measured(vllm):
    with pytest.raises(ModelBadReply, match="needs a server that streams"):
        load(vllm).probe(ONE, unwatched)


def test_what_the_watcher_raises_drops_streams_that_would_never_end(vllm):
    def watch(_):
        if vllm.holding.is_set():
            raise InterruptedError

    vllm.hold_after(0)
    with pytest.raises(InterruptedError):
        load(vllm).run(Traffic(ONE.prompt, 8, 4, 100), watch)
    assert len(vllm.measured) <= 4


@pytest.mark.slow
def test_2048_streams_are_open_at_once_despite_the_usual_limit_on_files():
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    with PacedServer(0, 0, gather=2048) as server:
        resource.setrlimit(resource.RLIMIT_NOFILE, (1024, limits[1]))
        try:
            generator = StreamingLoad(Endpoint(server.url), MODEL, 60)
            measured = generator.run(Traffic(ONE.prompt, 5, 2048, 2048), unwatched)
        finally:
            resource.setrlimit(resource.RLIMIT_NOFILE, limits)
        assert (len(measured.samples), measured.errors) == (2048, {})
        assert server.counts()["most_at_once"] == 2048
