import pytest

from infra.chat.slack.chat import SlackChat
from infra.core.environment import Environment
from tests.standins.slack import SlackStandin


@pytest.fixture
def slack():
    with SlackStandin() as standin:
        yield standin


@pytest.fixture
def env(slack, own_home):
    return Environment(
        gemma_sre_home=own_home, **{name.lower(): value for name, value in slack.api_env().items()}
    )


@pytest.fixture
def chat(env, store):
    return SlackChat(env, store)
