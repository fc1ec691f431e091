import os

import psutil
import pytest

from bot.processes.metrics import metrics_server
from infra.core.errors import ConfigError, ModelDown
from infra.settings.loader import load_settings
from infra.store.redis_meter import RedisMeter
from infra.store.redis_store import connect
from tests.support.metrics import scrape
from tests.support.processes import free_port

NO_REDIS = "redis://127.0.0.1:9"


def scraped():
    with metrics_server(load_settings(), port := free_port()):
        return scrape(port)


def test_what_jobs_count_is_served_by_another_process(runner):
    runner.say("health prod")
    runner.carry_out("deploy prod")
    runner.click(runner.say("stop prod"), "Reject")
    runner.settle()
    for seconds in (-1, 1.5, 4000):
        runner.context().adapters.meter.evidence_shown(seconds)

    found = scraped()

    counters = ("operations", "model_failures")
    assert {name: value for name, value in found.items() if value and name.startswith(counters)} == {
        "model_failures_total down": 1,
        "operations_total succeeded deploy": 1,
        "operations_total rejected stop": 1,
    }
    buckets = [found[f"time_to_evidence_seconds_bucket {bound}"] for bound in ("1.0", "2.0", "320.0", "+Inf")]
    assert (buckets, found["time_to_evidence_seconds_sum"]) == ([1, 2, 2, 3], 4001.5)


def test_a_queue_shows_its_depth_and_the_age_of_its_oldest_job(runner):
    for _ in range(2):
        ctx = runner.context()
        ctx.adapters.queue.put(ctx.request, "model", 60)

    found = scraped()

    assert (found["queue_depth model"], found["queue_workers model"]) == (2, 0)
    assert found["queue_age_seconds model"] > found["queue_age_seconds ops"] == 0


def test_with_redis_down_a_scrape_says_only_that():
    os.environ["REDIS_URL"] = NO_REDIS

    assert scraped() == {"redis_up": 0}


def test_a_measurement_that_cannot_be_stored_is_logged_and_not_raised(caplog):
    RedisMeter(connect(NO_REDIS, retry_seconds=0)).model_failed(ModelDown("It is down."))

    assert "a measurement was lost" in caplog.text


def test_the_port_is_on_loopback_and_a_busy_one_is_explained():
    os.environ["REDIS_URL"] = NO_REDIS
    with metrics_server(load_settings(), port := free_port()):
        assert [each.laddr.ip for each in psutil.Process().net_connections() if each.laddr.port == port] == [
            "127.0.0.1"
        ]
        with (
            pytest.raises(ConfigError, match="GEMMA_SRE_METRICS_PORT"),
            metrics_server(load_settings(), port),
        ):
            pass
