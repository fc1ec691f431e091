import pytest

from bot.wiring import Wiring
from handlers.alerts.events import read_channel_message
from handlers.buttons import read_home_opened
from infra.core.records import HOUR
from infra.settings.loader import load_settings
from jobs.deployments.state import DeploymentState
from jobs.runtime.dispatch import handle_request
from tests.standins.slack_api import ALERTS, GUEST, OPERATOR, OUTSIDER, READER
from tests.standins.vllm import Vllm
from tests.support.bot import configure
from tests.support.driver import carry_out, plan_for
from tests.support.outage import firing


def home_of(runner, user):
    request = read_home_opened({"user": user, "tab": "home", "event_ts": runner.slack.new_ts()})
    handle_request(Wiring(load_settings()).context(request))
    return runner.slack.homes[user].visible


def alert(runner, name, state="FIRING:1"):
    event = firing("shop", name, state) | {"channel": ALERTS, "ts": runner.slack.new_ts()}
    handle_request(Wiring(load_settings()).context(read_channel_message(event, ())))


def test_a_reader_sees_deployments_spend_and_only_the_open_incidents(runner):
    runner.carry_out("deploy prod")
    runner.rewind(DeploymentState, "prod", 10 * HOUR, "ledger.running_since")
    alert(runner, "DiskFull")
    alert(runner, "HighLatency")
    alert(runner, "HighLatency", "RESOLVED")
    spent = runner.data("status")["deployments"][0]["spend_usd"]

    home = home_of(runner, READER)

    assert "1 open incident" in home
    assert "DiskFull" in home
    assert "HighLatency" not in home
    assert "prod (ec2): running" in home
    assert spent > 1
    assert f"About ${int(spent)}." in home


def test_a_server_that_redis_has_forgotten_does_not_pass_for_free(runner):
    carry_out(runner.rig, plan_for(runner.rig, "deploy"), repeat=False)

    home = home_of(runner, READER)
    assert "now $0.80 an hour" in home
    assert "The time before I found prod is left out" in home


@pytest.mark.parametrize("user", [GUEST, OUTSIDER])
def test_others_see_only_a_refusal(runner, user):
    home = home_of(runner, user)

    assert "cannot use this bot" in home
    assert "prod" not in home
    assert runner.slack.history == []


def test_someone_who_is_no_longer_a_reader_loses_what_the_tab_showed(runner):
    assert "prod" in home_of(runner, READER)
    runner.configure({"readers": [OPERATOR]})

    assert "prod" not in home_of(runner, READER)


def test_an_external_server_whose_watch_is_off_is_not_asked(runner):
    with Vllm() as model:
        configure(f'[deployments.theirs]\nplatform = "external"\nurl = "{model.url}"\nwatch = false\n')

        assert "theirs (external): not asked" in home_of(runner, READER)
    assert model.calls == []


def test_opening_the_messages_tab_queues_nothing():
    assert read_home_opened({"user": READER, "tab": "messages", "event_ts": "1.2"}) is None
