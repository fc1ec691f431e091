"""`benchmark` in a shell, with nothing but VLLM_BASE_URL."""

import csv
import json
import signal
import subprocess
from pathlib import Path

import pytest

from tests.standins.vllm import error, text_of
from tests.standins.wire import Reply
from tests.support.bot import GEMMA_SRE
from tests.support.llama import LlamaServer

pytestmark = pytest.mark.slow

SMALL = "benchmark --input-tokens 64 --output-tokens 8"


def keys(results):
    return [(cell["input_tokens"], cell["max_concurrency"]) for cell in results]


def test_a_sweep_gives_a_cell_for_each_pair_in_the_order_asked_and_three_files(cli, vllm):
    done = cli("benchmark --concurrency 4,1 --input-tokens 200,8 --output-tokens 6 --hourly-usd 1 --json")
    results = done.data["results"]
    assert (done.code, keys(results)) == (0, [(200, 4), (200, 1), (8, 4), (8, 1)])
    for cell in results:
        assert cell["total_input_tokens"] == cell["completed"] * cell["input_tokens"]
        assert (cell["total_output_tokens"], cell["failed"]) == (cell["completed"] * 6, 0)
        assert cell["p99_e2el_ms"] >= cell["median_ttft_ms"] > 0 < cell["usd_per_million_output_tokens"]
    assert sum(cell["completed"] for cell in results) == len(vllm.measured) < len(vllm.requests)  # warm-up
    name = f"benchmark-default-{done.data['id']}"
    assert json.loads(Path(f"{name}.json").read_text()) == done.data
    assert len(list(csv.DictReader(Path(f"{name}.csv").read_text().splitlines()))) == 4
    assert Path(f"{name}.png").read_bytes().startswith(b"\x89PNG")
    assert "Concurrency 4 with 200 input tokens" in done.err


def test_the_report_leads_with_a_verdict_and_admits_its_small_sample(cli, vllm):
    text = cli(f"{SMALL} --concurrency 1,2 --slo e2el:60s").out
    for part in ("Knee", "Configure", "Triages a minute", "Goodput", "too small for p95"):
        assert part in text


def test_prompts_differ_from_their_first_words_within_a_run_and_between_runs(cli, vllm):
    for _ in range(2):
        (cell,) = cli(f"{SMALL} --concurrency 4 --requests 40 --json").data["results"]
        assert cell["prefix_cache_hit_rate"] == 0
    assert len({tuple(prompt.split()[:4]) for prompt in vllm.prompts}) == len(vllm.prompts)
    assert all(body["ignore_eos"] for body in vllm.measured)


def test_a_shared_prefix_measures_the_cache_on_purpose(cli, vllm):
    done = cli("benchmark --concurrency 2 --input-tokens 500 --output-tokens 8 --shared-prefix --json")
    assert 0.8 < done.data["results"][0]["prefix_cache_hit_rate"] < 0.9
    assert len({text_of(body) for body in vllm.measured}) == len(vllm.measured)


@pytest.mark.parametrize("server_options", [{"plain": True, "api_key": "sesame", "context": 8000}])
def test_a_plain_server_is_sized_by_its_usage_and_tried_beyond_an_assumed_context(cli, vllm, monkeypatch):
    monkeypatch.setenv("VLLM_API_KEY", "sesame")
    fits, too_long = cli("benchmark --concurrency 1 --input-tokens 5000,9000 --output-tokens 8 --json").data[
        "results"
    ]
    assert fits["total_input_tokens"] / fits["completed"] == pytest.approx(5000, abs=5)
    assert fits["prefix_cache_hit_rate"] is None
    assert "does not fit" in too_long["skipped"]


def test_short_replies_and_missing_usage_are_pointed_out(cli, vllm):
    event = b'data: {"choices": [{"delta": {"content": "hi"}, "finish_reason": "stop"}]}\n\n'
    vllm.trouble = lambda _: Reply(event)
    text = cli(f"{SMALL} --concurrency 1").out
    assert "reports no usage" in text
    assert "as few as 1 tokens, not 8" in text


@pytest.mark.parametrize("server_options", [{"context": 1024}])
def test_sizes_reach_the_servers_limit_and_no_further(cli, vllm):
    default = cli("benchmark --concurrency 1 --output-tokens 24 --json").data["results"]
    assert [(cell["input_tokens"], cell["completed"]) for cell in default] == [(512, 4), (1000, 4)]
    _, beyond = cli("benchmark --concurrency 1 --input-tokens 64,1001 --output-tokens 24 --json").data[
        "results"
    ]
    assert "room for 1,000" in beyond["skipped"]
    done = cli("benchmark --input-tokens 2000")
    assert (done.code, "context of 1024" in done.err) == (2, True)


def test_a_sweep_stops_climbing_once_the_server_fails(cli, vllm):
    vllm.trouble = lambda number: error(503, "overloaded") if number > 4 else None
    done = cli(f"{SMALL} --concurrency 1,2,4,8 --json")
    sound, failing, *rest = done.data["results"]
    assert (sound["completed"], failing["errors_by_kind"]) == (4, {"http_503": 6})
    assert all("already failed" in cell["skipped"] for cell in rest)
    assert (len(vllm.measured), done.data["verdict"]["concurrency"]) == (10, 1)


def test_a_run_in_which_everything_failed_exits_1_with_its_counts(cli, vllm):
    vllm.trouble = lambda _: error(500, "boom")
    done = cli(f"{SMALL} --concurrency 1 --json")
    assert (done.code, done.data["results"][0]["failed"], done.data["verdict"]) == (1, 4, None)


def test_a_server_that_is_down_is_one_clear_error_and_no_files(cli, monkeypatch):
    monkeypatch.setenv("VLLM_BASE_URL", "http://127.0.0.1:9")
    done = cli("benchmark")
    assert (done.code, "unreachable" in done.err, list(Path().glob("benchmark-*"))) == (1, True, [])


def test_the_time_cap_ends_a_run_whose_server_hangs(cli, vllm):
    vllm.hold_after(0)
    data = cli(f"{SMALL} --concurrency 1,2 --max-time 1s --json").data
    assert data["state"] == "out_of_time"
    assert ["time cap" in cell["skipped"] for cell in data["results"]] == [True, True]


@pytest.mark.parametrize(
    "options",
    [
        "--concurrency 0",
        "--concurrency 2049",
        "--concurrency a,b",
        "--concurrency ,",
        "--input-tokens 7",
        "--output-tokens 0",
        "--slo fast",
        "--slo ttft:0",
        "--max-time 3h",
    ],
)
def test_a_bad_option_is_named_before_anything_is_sent(cli, vllm, options):
    done = cli(f"benchmark {options}")
    assert (done.code, done.err.startswith(options.split()[0]), vllm.calls) == (2, True, [])


def test_a_run_is_checked_against_the_last_like_it_even_with_no_redis(cli, vllm):
    first = cli(f"{SMALL} --concurrency 1 --json").data
    vllm.trouble = lambda _: error(500, "boom")
    assert (
        f"Regression against the last run like it: `compare {first['id']}"
        in cli(f"{SMALL} --concurrency 1").out
    )


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_finished_cells_outlive_ctrl_c_and_a_kill(cli, vllm, ending):
    vllm.hold_after(4)
    with subprocess.Popen(
        [GEMMA_SRE, *SMALL.split(), "--concurrency", "1,2"],
        stdout=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job ignores it
    ) as process:
        assert vllm.holding.wait(60)
        process.send_signal(ending)
        assert ("Cancelled. default serves" in process.stdout.read()) == (ending == signal.SIGINT)
    (kept,) = Path("benchmarks").glob("*.json")
    assert keys(cli(f"compare {kept.stem} {kept} --json").data["results"]) == [(64, 1)]


def test_real_llama_cpp_is_sent_prompts_of_the_size_asked_and_writes_to_the_full_length(cli, monkeypatch):
    with LlamaServer() as server:
        monkeypatch.setenv("VLLM_BASE_URL", server.url)
        results = cli(
            "benchmark --concurrency 2 --requests 2 --input-tokens 8,60 --output-tokens 5 --json"
        ).data["results"]
    for cell in results:
        assert (cell["failed"], cell["total_output_tokens"]) == (0, 5 * cell["completed"])
        assert cell["total_input_tokens"] / cell["completed"] == pytest.approx(cell["input_tokens"], abs=1.5)
