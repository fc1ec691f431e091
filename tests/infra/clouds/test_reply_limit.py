import itertools

import pytest

from infra.chat.slack.api import SlackApi
from infra.clouds.aws import aws_client, aws_errors
from infra.clouds.gcp import gcp_errors
from infra.clouds.gcp_rest import GoogleApi
from infra.core.environment import Environment
from infra.core.errors import Unavailable
from tests.standins.wire import Reply, Standin


class Endless(Standin):
    def answer(self, call):
        return Reply(itertools.repeat(b" " * 100_000), headers={"Content-Type": "application/json"})


def slack(env):
    SlackApi(env).once("auth.test")


def aws(env):
    with aws_errors("list"):
        aws_client("logs", attempts=1).describe_log_groups()


def google(env):
    with gcp_errors("list"):
        GoogleApi("storage", env).call("GET", "storage/v1/b")


@pytest.mark.parametrize("call", [slack, aws, google])
def test_an_endless_reply_to_an_sdk_is_cut_off(call, own_home, monkeypatch):
    monkeypatch.setattr("infra.clouds.reply_limit.MAX_REPLY_BYTES", 2_000_000)
    with Endless() as server:
        monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
        env = Environment(
            gemma_sre_home=own_home,
            slack_bot_token="xoxb-1",
            slack_api_url=server.url,
            gemma_sre_gcp_endpoint=server.url,
        )
        with pytest.raises(Unavailable):
            call(env)
