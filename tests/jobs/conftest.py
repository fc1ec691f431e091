import pytest

from tests.standins.slack import SlackStandin
from tests.support.job_runner import JobRunner
from tests.support.rigs.rig import rig_for


@pytest.fixture
def platform():
    """Parametrize this to run a test on other platforms."""
    return "ec2"


@pytest.fixture
def rig(platform, tmp_path):
    with rig_for(platform, tmp_path) as rig:
        yield rig


@pytest.fixture
def slack():
    with SlackStandin() as slack:
        yield slack


@pytest.fixture
def runner(rig, slack, redis_url, monkeypatch):
    for name, value in (slack.api_env() | {"REDIS_URL": redis_url}).items():
        monkeypatch.setenv(name, value)
    return JobRunner(rig, slack, redis_url)
