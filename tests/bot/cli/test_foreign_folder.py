"""`gemma-sre` in an application's own folder, whose .env is that application's."""

import os
from pathlib import Path

import redis

from infra.settings.loader import load_settings
from tests.standins.vllm import Vllm
from tests.support.bot import shell_json
from tests.support.outage import as_text, outage


def test_the_triage_of_a_file_never_connects_to_its_redis(redis_url):
    Path("app.log").write_text(as_text(outage()))
    with redis.Redis.from_url(redis_url) as theirs, Vllm() as model:
        Path(".env").write_text(f"REDIS_URL={redis_url}\nVLLM_BASE_URL={model.url}\n")
        before = theirs.info()["total_connections_received"]

        assert shell_json("logs", "app.log")["diagnosis"]
        assert theirs.info()["total_connections_received"] == before


def test_only_documented_variables_are_taken_from_its_dotenv():
    Path(".env").write_text(
        "DATABASE_URL=x\nLD_PRELOAD=x\nSSL_CERT_FILE_OF_APP=x\nAWS_PROFILE=ours\nMODEL_NAME=m\n"
    )
    before = set(os.environ)
    assert load_settings().env.model_name == "m"
    assert set(os.environ) - before == {"AWS_PROFILE", "MODEL_NAME"}
