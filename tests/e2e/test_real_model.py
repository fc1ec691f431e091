"""The main flow against real llama.cpp. Its model is too small to be right: this tests the protocol."""

import pytest

from infra.core.request import Place
from jobs.triage.record import triage_in
from tests.support.bot import SLACK_CONFIG
from tests.support.llama import LlamaServer
from tests.support.outage import CAUSE, firing
from tests.support.running_bot import RunningBot

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]


def test_an_alert_is_diagnosed_and_a_question_answered_by_llama_cpp(tmp_path):
    config = SLACK_CONFIG + '[model]\ntimeout = "5m"\n'
    with (
        LlamaServer(context=4096) as llama,
        RunningBot(tmp_path, config=config, env={"VLLM_BASE_URL": llama.url}) as system,
    ):
        alert = system.slack.post(firing(system.service("aws")))
        reply = system.slack.reply("By smol", to=alert, seconds=400)
        assert CAUSE in reply.earlier[0]
        assert (
            triage_in(system.store, Place(channel=alert.channel, thread=alert.ts)).diagnosis.model == "smol"
        )

        system.slack.mention("ask What is a connection pool? --stats", thread=alert)
        system.slack.reply("tokens/s", to=alert, seconds=400)
    assert not system.model.calls
