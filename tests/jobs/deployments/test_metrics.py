"""`metrics` and `health`."""

import pytest

from agents.health.server_metrics import digest
from infra.core.errors import ModelBadReply
from tests.standins.vllm import Vllm
from tests.support.bot import shell, shell_json

TWO_ENGINES = """\
# TYPE vllm:num_requests_running gauge
vllm:num_requests_running{engine="0"} 3.0
vllm:num_requests_running{engine="1"} 4.0
vllm:kv_cache_usage_perc{engine="0"} 0.25
vllm:kv_cache_usage_perc{engine="1"} 0.5
# TYPE vllm:prefix_cache_hits_total counter
vllm:prefix_cache_hits_total 30.0
vllm:prefix_cache_queries_total 120.0
vllm:num_preemptions_total NaN
# TYPE vllm:time_to_first_token_seconds histogram
vllm:time_to_first_token_seconds_bucket{le="0.1"} 20.0
vllm:time_to_first_token_seconds_bucket{le="0.5"} 80.0
vllm:time_to_first_token_seconds_bucket{le="+Inf"} 100.0
vllm:time_to_first_token_seconds_count 100.0
vllm:time_to_first_token_seconds_sum 45.0
vllm:e2e_request_latency_seconds_count 0.0
vllm:e2e_request_latency_seconds_sum 0.0
"""
LLAMA_CPP = """\
# TYPE llamacpp:prompt_tokens_total counter
llamacpp:prompt_tokens_total 500
llamacpp:tokens_predicted_total 60
llamacpp:tokens_predicted_seconds_total 4
llamacpp:requests_processing 1
llamacpp:requests_deferred 2
"""


def test_vllms_engines_are_summed_and_its_histograms_interpolated():
    found = digest(TWO_ENGINES)

    assert (found.running, found.kv_cache_used, found.prefix_cache_hit_rate) == (7, 0.5, 0.25)
    assert (found.waiting, found.preemptions, list(found.latency)) == (None, None, ["first_token"])
    assert dict(found.latency["first_token"]) == {"mean": 0.45, "p50": pytest.approx(0.3), "p95": None}


def test_llama_cpps_names_are_known_too():
    found = digest(LLAMA_CPP)

    assert (found.running, found.waiting, found.tokens, found.output_tokens_per_second) == (1, 2, 560, 15)


def test_a_page_that_is_not_metrics_is_an_error():
    with pytest.raises(ModelBadReply):
        digest("<html>\n<p>Please sign in</p>")


def test_an_external_server_is_inspected_with_no_redis_or_file(own_home):
    with Vllm() as vllm:
        env = {"VLLM_BASE_URL": vllm.url}
        vllm.gauges["num_requests_waiting"] = 12

        assert "default has a queue: 12 waiting" in shell("metrics", env=env).stdout
        assert digest(shell("metrics", "--raw", env=env).stdout).waiting == 12
        assert shell_json("health", env=env)["healthy"]
        assert len(vllm.requests) == 1
        vllm.mode = "down"
        assert shell("health", env=env).returncode == 1
    assert not (own_home / "redis").exists()
