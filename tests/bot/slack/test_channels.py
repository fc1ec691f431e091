from bot.slack.channels import alert_channels
from bot.wiring import ListenerWiring
from infra.settings.loader import load_settings
from tests.standins.slack_api import ALERTS, ONCALL, OPERATOR, OPS, PRIVATE, SECOND_OPERATOR
from tests.support.bot import configure
from tests.support.processes import wait_for


def test_a_renamed_or_archived_channel_costs_only_itself_and_each_operator_is_told(runner):
    runner.slack.channels[OPS].archived = runner.slack.channels[PRIVATE].archived = True
    configure(
        f'[slack]\nalert_channels = ["#renamed", "#ops", "{PRIVATE}", "#alerts"]\n'
        f'[access]\noperators = ["{OPERATOR}", "{ONCALL}"]\n'
    )

    assert ALERTS in alert_channels(ListenerWiring(load_settings()))

    wait_for(lambda: len(runner.slack.replies()) == 2, "the operators' messages")
    assert [each.channel[1:] for each in runner.slack.replies()] == [OPERATOR[1:], SECOND_OPERATOR[1:]]
    assert all(name in runner.slack.replies()[0].visible for name in ("#renamed", "#ops", PRIVATE))
