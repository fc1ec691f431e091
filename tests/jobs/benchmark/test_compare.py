import json
from pathlib import Path

import pytest

from tests.standins.vllm import Vllm
from tests.support.bot import configure
from tests.support.runs import cell, run_of

VLLM_RESULT = {
    "date": "20261201-140500",
    "backend": "openai-chat",
    "model_id": "google/gemma-4-E4B-it",
    "num_prompts": 10,
    "request_rate": "inf",
    "max_concurrency": 4,
    "duration": 8.3,
    "completed": 10,
    "total_input_tokens": 27_960,
    "total_output_tokens": 3000,
    "request_throughput": 1.2,
    "request_goodput": None,
    "output_throughput": 360.0,
    "median_ttft_ms": 250.0,
    "errors": [""] * 10,
}


@pytest.fixture(autouse=True)
def ours():
    run = run_of(
        cell(1, 50), cell(4, 180, usd_per_million_output_tokens=1.2), server={"hardware": "g6.xlarge"}
    )
    Path("a.json").write_text(run.dumps())


def test_two_runs_give_ratios_cost_and_what_differs(cli):
    dearer = cell(4, 360, median_ttft_ms=250, usd_per_million_output_tokens=1.5)
    run = run_of(cell(1, 100), dearer, at=2, server={"hardware": "g6e.xlarge"})
    Path("b.json").write_text(run.dumps())
    text = cli("compare a.json b.json").out
    for part in ("2.00× the throughput", "500 → 250 (0.50×)", "$1.50 a million", "g6.xlarge → g6e.xlarge"):
        assert part in text
    assert "Warning" not in text
    assert len(list(Path().glob("compare-*.png"))) == 1


def test_runs_with_different_settings_get_a_warning(cli):
    Path("b.json").write_text(run_of(cell(8, 90), output_tokens=1, shared_prefix=True).dumps())
    text = cli("compare a.json b.json").out
    for part in ("share no cell", "settings differ", "output tokens: 300 → 1", "shared prefix: off → on"):
        assert part in text


@pytest.mark.parametrize(
    "content",
    [
        json.dumps(VLLM_RESULT, indent=2),
        json.dumps(VLLM_RESULT | {"max_concurrency": None, "num_prompts": 4}),
        json.dumps(VLLM_RESULT | {"max_concurrency": 32}) + "\n" + json.dumps(VLLM_RESULT),
    ],
)
def test_a_result_of_vllm_bench_serve_is_matched_to_the_cell_like_it(cli, content):
    Path("vllm.json").write_text(content)
    (pair,) = cli("compare a.json vllm.json --json").data["results"]
    ratios = pair["ratios"]
    assert pair["max_concurrency"] == 4
    assert (ratios["output_throughput"], ratios["median_ttft_ms"], ratios["p99_e2el_ms"]) == (2, 0.5, None)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_result_saved_by_a_windows_tool_is_read(cli, encoding):
    Path("vllm.json").write_text(json.dumps(VLLM_RESULT), encoding=encoding)
    (pair,) = cli("compare a.json vllm.json --json").data["results"]
    assert pair["ratios"]["output_throughput"] == 2


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"\xff\xfe",
        b"[]",
        b"7",
        b'{"completed": 3}',
        b'{"sweep": 1, "format": 1}',
        json.dumps(VLLM_RESULT | {"output_throughput": float("nan")}).encode(),
        json.dumps(VLLM_RESULT | {"completed": 0}).encode(),
    ],
)
def test_a_file_that_is_no_result_is_named(cli, content):
    Path("b.json").write_bytes(content)
    done = cli("compare a.json b.json")
    assert (done.code, "b.json" in done.err) == (2, True)


def test_a_deployment_with_no_run_and_an_unknown_name_each_say_what_to_do(cli, vllm):
    assert "`benchmark default`" in cli("compare a.json default").err
    assert "Did you mean default?" in cli("compare a.json defualt").err
    assert "cannot be read" in cli("compare a.json .").err


def test_answers_counts_the_correct_and_the_identical_at_temperature_0(cli):
    with Vllm() as full, Vllm() as small:
        table = '[deployments.{}]\nplatform = "external"\nurl = "{}"\n'
        configure(table.format("full", full.url) + table.format("small", small.url))
        full.script("391", "12", "1,024")
        small.script("391", "Twelve.", "1000")
        data = cli("compare full small --answers --json").data
        assert {body["temperature"] for body in full.requests + small.requests} == {0}
        assert full.prompts == small.prompts
    assert (data["a"]["correct"], data["b"]["correct"], data["identical"]) == (3, 2, 18)
