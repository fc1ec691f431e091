import pytest

from infra.chat.slack.text import message_text, plain_text
from tests.standins.slack import alert_event


@pytest.mark.parametrize(
    ("mrkdwn", "plain"),
    [
        ("<https://e.com/?a=1&amp;b=2>", "https://e.com/?a=1&b=2"),
        ("--grep <http://db.internal|db.internal>", "--grep db.internal"),
        ("<mailto:ana@e.com|ana@e.com>", "ana@e.com"),
        ("<@U01> <#C01|ops> <#C02|> <!here> <!subteam^S01|@oncall>", "@U01 #ops #C02 @here @oncall"),
        ("<!date^1^{time}|14:00 UTC>", "14:00 UTC"),
        ("&lt;!here&gt; &amp;lt;", "<!here> &lt;"),
        ("in <module> *args __init__", "in <module> *args __init__"),
    ],
)
def test_links_are_unwrapped_before_entities_are_undone(mrkdwn, plain):
    assert plain_text(mrkdwn) == plain


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("amazonq_alarm", "CloudWatch Alarm"),
        ("amazonq_alarm", "HTTPCode_Target_5XX_Count"),
        ("gcp_cloud_run_opened", "27412.518"),
        ("notify_slack_alarm", "Current State: `ALARM`"),
        ("sentry_issue", "CUDA out of memory"),
        ("sns_raw_alarm_json", "OK -> ALARM"),
        ("webhook_plain_text", "@here ALERT"),
    ],
)
def test_a_message_says_each_thing_once(name, words):
    assert message_text(alert_event(name)).count(words) == 1


def test_buttons_and_link_previews_are_not_text():
    assert "Acknowledge" not in message_text(alert_event("pagerduty_triggered"))
    assert "Postmortem" not in message_text(alert_event("human_link_unfurl_edit")["message"])
