import pytest
from tenacity import wait_none

from infra.logsources import cloudwatch_insights, rate_limit
from tests.support.clouds import Amazon, Google


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(rate_limit, "THROTTLED_BACKOFF", wait_none())
    monkeypatch.setattr(rate_limit, "UNAVAILABLE_BACKOFF", wait_none())
    monkeypatch.setattr(cloudwatch_insights, "FIRST_POLL_SECONDS", 0.001)


@pytest.fixture
def amazon(monkeypatch):
    with Amazon() as cloud:
        monkeypatch.setenv("AWS_ENDPOINT_URL", cloud.url)
        yield cloud


@pytest.fixture
def infrequent(amazon):
    amazon.groups["/ecs/checkout"].infrequent_access = True
    return amazon


@pytest.fixture
def google():
    with Google() as cloud:
        yield cloud


@pytest.fixture(params=["amazon", "google"])
def cloud(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(params=["amazon", "infrequent", "google"])
def any_cloud(request):
    return request.getfixturevalue(request.param)
