"""Every test starts from a sealed environment: dummy credentials, and nothing but loopback."""

import os
import time

import pytest
import redis

from infra.core.redaction import use_key
from tests.support.processes import RedisServer

OURS = ("AWS_", "GEMMA_SRE_", "GOOGLE_", "KUBE", "SLACK_", "VLLM_", "LANGCHAIN_", "LANGSMITH_", "OPENAI_")
OURS += ("ELASTICSEARCH_", "GRAFANA_", "KIBANA_", "LOKI_", "OPENSEARCH_")
ALSO_OURS = {
    "GITHUB_TOKEN",
    "REDIS_URL",
    "PORT",
    "MODEL_NAME",
    "HF_TOKEN",
    "PROMETHEUS_URL",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "ALL_PROXY",
}
NOBODY_LISTENS = "http://127.0.0.1:9"

for name in list(os.environ):
    if name.upper().startswith(OURS) or name.upper() in ALSO_OURS:
        del os.environ[name]
os.environ.update(
    AWS_ACCESS_KEY_ID="testing",
    AWS_SECRET_ACCESS_KEY="testing",
    AWS_DEFAULT_REGION="us-east-1",
    AWS_EC2_METADATA_DISABLED="true",
    AWS_CONFIG_FILE=os.devnull,
    AWS_SHARED_CREDENTIALS_FILE=os.devnull,
    AWS_ENDPOINT_URL=NOBODY_LISTENS,
    AWS_ENDPOINT_URL_SERVICE_QUOTAS=NOBODY_LISTENS,  # every plan asks, whatever stand-in a test has
    GEMMA_SRE_GCP_ENDPOINT=NOBODY_LISTENS,
    GITHUB_API_URL=NOBODY_LISTENS,
    GEMMA_SRE_PROGRESS_AFTER="0",  # or a busy machine would add messages that tests count
    KUBECONFIG=os.devnull,
    NO_GCE_CHECK="true",
    TZ="UTC",  # which is the zone of a file's times, where they name none
)
time.tzset()
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or every process that a test starts compiles the product


@pytest.fixture
def own_variables():
    """Undone last: `monkeypatch` outlives other fixtures, and would put back the values that they set."""
    before = dict(os.environ)
    yield
    for name in os.environ.keys() - before.keys():
        del os.environ[name]
    os.environ.update(before)


@pytest.fixture(autouse=True)
def own_home(own_variables, tmp_path_factory, monkeypatch):
    """Keeps tests away from the developer's data folder, `.env` and `gemma-sre.toml`."""
    home = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("GEMMA_SRE_HOME", str(home))
    monkeypatch.chdir(home)
    return home


@pytest.fixture(autouse=True)
def own_pseudonym_key():
    """The key belongs to the process, so one test's settings would reach the next."""
    use_key(lambda: b"a key for tests")


@pytest.fixture(scope="session")
def redis_server(tmp_path_factory):
    with RedisServer(tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest.fixture
def redis_url(redis_server):
    """A real, empty Redis."""
    with redis.Redis.from_url(redis_server.url) as client:
        client.flushall()
    return redis_server.url


@pytest.fixture
def store(redis_url):
    from infra.store.redis_store import RedisStore, connect

    return RedisStore(connect(redis_url))
