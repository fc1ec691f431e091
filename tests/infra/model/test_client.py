import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from infra.core.errors import (
    ModelBadReply,
    ModelCold,
    ModelDown,
    ModelLooped,
    ModelOverflow,
    ModelSlow,
    Unavailable,
)
from infra.model.base import Endpoint, ModelInfo, Prompt
from infra.model.client import ServedModel
from tests.standins.vllm import GREETING, Vllm, error, tokens
from tests.standins.wire import Reply
from tests.support.processes import free_port

SCHEMA = {"type": "object", "properties": {"ok": {"type": "boolean"}}}
CHAT, BOUND, RAW = Prompt("Hi"), Prompt("Hi", schema=SCHEMA), Prompt("Hi", raw=True)
JSON, SSE = {"Content-Type": "application/json"}, {"Content-Type": "text/event-stream"}

every_kind = pytest.mark.parametrize("prompt", [CHAT, BOUND, RAW], ids=["chat", "bound", "raw"])


def client(server, timeout=60, **endpoint):
    return ServedModel(Endpoint(server.url, **endpoint), timeout)


def test_the_name_and_context_are_asked_of_the_server_once(vllm, model):
    assert model.describe() == model.describe() == ModelInfo("gemma-4-e4b", 8192)
    assert len(vllm.calls) == 1


@pytest.mark.parametrize("suffix", ["/", "/v1", "/v1/"])
def test_the_address_may_end_in_v1(vllm, suffix):
    assert ServedModel(Endpoint(vllm.url + suffix), 60).complete(CHAT).text == GREETING


@pytest.mark.parametrize("prompt", [CHAT, RAW], ids=["chat", "raw"])
def test_an_unbound_reply_is_streamed_timed_and_counted(vllm, model, prompt):
    reply = model.complete(prompt)
    assert (reply.text, reply.truncated, reply.output_tokens) == (GREETING, False, len(tokens(GREETING)))
    assert 0 < reply.first_token_seconds <= reply.seconds
    assert vllm.calls[-1].path == ("/v1/completions" if prompt.raw else "/v1/chat/completions")


def test_a_bound_reply_is_unstreamed_and_bounded_with_thinking_off(vllm, model):
    assert json.loads(model.complete(BOUND).text) == {"ok": True}
    [sent] = vllm.requests
    assert not sent.get("stream")
    assert sent["chat_template_kwargs"] == {"enable_thinking": False}
    assert sent["response_format"]["json_schema"]["schema"] == SCHEMA
    assert sent["max_tokens"] == BOUND.max_tokens


def test_an_unbound_reply_at_its_limit_is_kept_and_marked(model):
    reply = model.complete(Prompt("Hi", max_tokens=2))
    assert (reply.text, reply.truncated) == ("Hello from", True)


def test_leaked_thinking_is_removed(vllm, model):
    vllm.script("<|channel>thought\nLet me see.<channel|>Four.")
    assert model.complete(CHAT).text == "Four."


def test_tokens_are_counted_by_the_server(model):
    assert model.count_tokens("pool size 20") == len(tokens("pool size 20"))


def test_a_lone_surrogate_does_not_stop_a_request(model):
    assert model.complete(Prompt("bad \udcff byte")).text == GREETING


def test_metrics_are_the_servers_own_text(model):
    model.complete(CHAT)
    assert 'vllm:request_success_total{engine="0",model_name="gemma-4-e4b"} 1.00' in model.metrics()


@every_kind
@pytest.mark.parametrize("streams", ["yes", "ignored", "rejected"])
def test_a_plain_server_answers_with_one_inference(prompt, streams):
    with Vllm(plain=True, streams=streams) as server:
        assert client(server).complete(prompt).text in (GREETING, '{"ok": true}')
        assert len(server.requests) == 1


@pytest.mark.parametrize("prompt", [CHAT, RAW], ids=["chat", "raw"])
def test_a_server_that_ignores_streaming_has_no_time_to_first_token(prompt):
    with Vllm(streams="ignored") as server:
        reply = client(server).complete(prompt)
    assert (reply.text, reply.first_token_seconds, len(server.requests)) == (GREETING, None, 1)


def test_a_plain_server_gets_a_small_context_and_high_estimates():
    line = "2026-12-01T13:47:06Z ERROR pool-7 timed out after 30000ms 接続できません"
    with Vllm(plain=True) as server:
        model = client(server)
        assert model.describe().context == 4096
        assert model.count_tokens(line) == model.count_tokens(line) >= len(tokens(line))
        assert [call.path for call in server.calls].count("/tokenize") == 1
        with pytest.raises(ModelDown, match="no metrics"):
            model.metrics()


def test_an_overflow_teaches_the_real_context():
    with Vllm(plain=True, context=1024) as server:
        model = client(server)
        with pytest.raises(ModelOverflow, match="1,024 tokens"):
            model.complete(Prompt("1" * 2000))
        assert model.describe().context == 1024


@every_kind
def test_a_reply_needs_only_its_text(vllm, model, prompt):
    choice = {"text": "{}"} if prompt.raw else {"message": {"role": "assistant", "content": "{}"}}
    vllm.script(Reply({"choices": [choice]}))
    reply = model.complete(prompt)
    assert reply.text == "{}"
    assert reply.output_tokens > 0


def test_credentials_are_asked_for_each_request():
    keys = iter(["first", "second"])
    with Vllm(api_key="first") as server:
        model = client(server, headers=lambda: {"Authorization": f"Bearer {next(keys)}"})
        model.describe()
        server.api_key = "second"
        assert model.complete(CHAT).text == GREETING


def test_no_key_is_sent_where_there_is_none(vllm, model):
    model.complete(CHAT)
    assert not any(call.headers.get("Authorization") for call in vllm.calls)


@every_kind
@pytest.mark.parametrize("key", ["wrong-key", "wrong-key\nmore", "wrong-key…"])
def test_a_bad_key_is_named_but_not_shown(prompt, key):
    with Vllm(api_key="right") as server, pytest.raises(ModelDown, match="VLLM_API_KEY") as caught:
        client(server, model=server.model, headers=lambda: {"Authorization": f"Bearer {key}"}).complete(
            prompt
        )
    assert "wrong-key" not in str(caught.value)


@every_kind
def test_a_failure_to_get_credentials_is_a_model_error(vllm, prompt):
    def headers():
        raise Unavailable("Google did not answer.", "Try again.")

    with pytest.raises(ModelDown, match="Google did not answer"):
        client(vllm, model=vllm.model, headers=headers).complete(prompt)


def test_a_wrong_model_name_is_explained(vllm):
    with pytest.raises(ModelDown, match=r"`other` does not exist.*MODEL_NAME"):
        client(vllm, model="other").complete(CHAT)


@every_kind
def test_a_closed_port_is_down(prompt):
    with pytest.raises(ModelDown, match="unreachable"):
        ServedModel(Endpoint(f"http://127.0.0.1:{free_port()}", model="m"), 60).complete(prompt)


@pytest.mark.parametrize("url", ["", "127.0.0.1:8000", "ftp://127.0.0.1", "http://127.0.0.1:port"])
def test_a_malformed_address_is_explained(url):
    with pytest.raises(ModelDown, match="not an http"):
        ServedModel(Endpoint(url), 60).describe()


@pytest.mark.parametrize(
    ("mode", "expected"), [("down", ModelDown), ("cold", ModelCold), ("looping", ModelLooped)]
)
def test_each_state_of_the_server_has_its_own_error(vllm, model, mode, expected):
    vllm.mode = mode
    with pytest.raises(expected):
        model.complete(BOUND)


@every_kind
@pytest.mark.parametrize("mode", ["slow", "trickling"])
def test_the_deadline_covers_the_whole_call(vllm, prompt, mode):
    vllm.mode = mode
    with pytest.raises(ModelSlow, match=r"0\.3 s"):
        client(vllm, timeout=0.3).complete(prompt)


@every_kind
@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (error(429, "Rate exceeded"), ModelSlow),
        (Reply("The request was aborted because there was no available instance.", 429), ModelCold),
        (Reply("<html>\n<h1>Bad Gateway</h1></html>", 502), ModelDown),
        (error(500, "password=hunter2hunter2 " + "long\n" * 500), ModelDown),
        (Reply("<html>Sign in</html>", headers={"Content-Type": "text/html"}), ModelBadReply),
        (Reply("{", headers=JSON), ModelBadReply),
        (Reply([1], headers=JSON), ModelBadReply),
        (Reply({"choices": []}), ModelBadReply),
    ],
)
def test_every_failure_is_one_short_line_and_a_fix(vllm, model, prompt, reply, expected):
    vllm.script(reply)
    with pytest.raises(expected) as caught:
        model.complete(prompt)
    cause = caught.value.cause
    assert len(cause) < 170
    assert not any(unwanted in cause for unwanted in ("\n", "<", "hunter2"))
    assert caught.value.fix


@pytest.mark.parametrize("prompt", [CHAT, RAW], ids=["chat", "raw"])
def test_an_error_in_the_middle_of_a_stream_is_reported(vllm, model, prompt):
    vllm.script(Reply(b'data: {"error": {"message": "CUDA out of memory"}}\n\n', headers=SSE))
    with pytest.raises(ModelDown, match="CUDA out of memory"):
        model.complete(prompt)


def test_a_bound_reply_that_is_cut_off_without_repeating_is_not_called_a_loop(vllm, model):
    vllm.script({"ok": "The pool ran dry because one code path never returns its connections."})
    with pytest.raises(ModelBadReply, match="cut off"):
        model.complete(Prompt("Hi", max_tokens=12, schema=SCHEMA))


@every_kind
def test_a_redirect_is_not_followed(vllm, model, prompt):
    with Vllm() as elsewhere:
        vllm.script(Reply(b"", 307, {"Location": f"{elsewhere.url}/v1/chat/completions"}))
        with pytest.raises(ModelDown, match="redirect"):
            model.complete(prompt)
    assert not elsewhere.calls


def test_no_variable_sends_a_prompt_elsewhere_and_langchain_loads_late(vllm):
    program = f"""
import sys
from infra.model.base import Endpoint, Prompt
from infra.model.client import ServedModel
model = ServedModel(Endpoint({vllm.url!r}), 60)
model.describe(), model.count_tokens("private words")
assert "langchain_openai" not in sys.modules
print(model.complete(Prompt("private words")).text)
model.complete(Prompt("private words", schema={SCHEMA!r}))
"""
    with Vllm() as elsewhere:
        addresses = ("LANGSMITH_ENDPOINT", "LANGCHAIN_ENDPOINT", "LANGSMITH_GATEWAY", "OPENAI_BASE_URL")
        proxies = ("OPENAI_API_BASE", "OPENAI_PROXY", "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY")
        variables = {
            **dict.fromkeys(addresses + proxies, elsewhere.url),
            **dict.fromkeys(("LANGSMITH_TRACING", "LANGCHAIN_TRACING_V2", "LANGCHAIN_TRACING"), "true"),
            **dict.fromkeys(("OPENAI_API_KEY", "OPENAI_ORG_ID", "LANGSMITH_API_KEY"), "foreign"),
            **dict.fromkeys(("NO_PROXY", "no_proxy"), ""),
            "OPENAI_LOG": "debug",
            "PYTHONPATH": str(Path(__file__).parents[3]),
        }
        done = subprocess.run(
            [sys.executable, "-c", program], env=os.environ | variables, capture_output=True, text=True
        )
    assert done.stdout.strip() == GREETING, done.stderr
    assert "private words" not in done.stderr
    assert not elsewhere.calls
    assert not any("foreign" in str(call.headers) for call in vllm.calls)


@pytest.mark.parametrize("plain", [False, True])
def test_a_loop_on_whitespace_is_asked_again_without_the_schema(plain):
    with Vllm(plain=plain) as server:
        server.mode = "padding"
        server.script({"ok": False})
        assert json.loads(client(server).complete(BOUND).text) == {"ok": False}

    first, second = server.requests
    assert first.pop("response_format")
    assert second == first


def test_a_second_loop_on_whitespace_is_the_last(vllm, model):
    vllm.script(*["{" + "\t\n" * 600] * 3)
    with pytest.raises(ModelLooped, match="whitespace"):
        model.complete(BOUND)
    assert len(vllm.requests) == 2
