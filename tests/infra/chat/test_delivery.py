"""The adapter's messages and buttons, round a real Bolt app in both of Slack's modes."""

import threading
from wsgiref.simple_server import make_server

import pytest
from slack_bolt import App
from slack_bolt.adapter.socket_mode import SocketModeHandler
from slack_bolt.adapter.wsgi import SlackRequestHandler

from infra.chat.slack.api import web_client
from infra.chat.slack.text import command_of, plain_text
from infra.core.card import Button, Buttons, Card
from infra.core.request import Place
from tests.standins.slack import alert_event
from tests.standins.slack_api import APP_TOKEN, OPERATOR, SIGNING_SECRET


@pytest.fixture
def app(env, chat):
    app = App(client=web_client(env), signing_secret=SIGNING_SECRET)

    @app.event("message")
    def on_message(event):
        if event.get("bot_id") and "message" not in event:
            chat.show(Place(channel=event["channel"], thread=event["ts"]), event["ts"], Card("Seen"))

    @app.event("app_mention")
    def on_mention(event):
        chat.show(
            Place(channel=event["channel"], thread=event["ts"]), event["ts"], Card(plain_text(event["text"]))
        )

    @app.command("/gemma")
    def on_command(ack, command):
        ack()
        buttons = Buttons([Button("Approve", "approve", "op-1"), Button("Reject", "reject", "op-1")])
        chat.show(Place(channel=command["channel_id"]), "plan", Card(command["text"], [buttons]))

    @app.action({"type": "block_actions", "action_id": "reject:1"})
    def on_click(ack, body, action):
        ack()
        place = Place(channel=body["channel"]["id"], response_url=body["response_url"])
        chat.show_ephemeral(
            place, body["user"]["id"], Card(f"{command_of(action['action_id'])} {action['value']}")
        )

    return app


@pytest.fixture(params=["socket", "http"])
def _connected(request, slack, app):
    if request.param == "socket":
        handler = SocketModeHandler(app, APP_TOKEN)
        handler.connect()
        yield
        handler.close()
    else:
        with make_server("127.0.0.1", 0, SlackRequestHandler(app)) as server:
            threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
            slack.http_env(server.server_port)
            yield
            server.shutdown()


@pytest.mark.usefixtures("_connected")
def test_alerts_mentions_commands_and_clicks_make_the_round_trip(slack):
    alert = slack.post(alert_event("grafana_firing"))
    slack.redeliver()
    slack.reply("Seen", to=alert)
    slack.reply("is a < b & c?", to=slack.mention("is a < b & c?"))

    slack.slash("stop prod")
    plan = slack.reply(button="Reject")
    slack.click(plan, "Reject", user=OPERATOR)

    assert slack.reply("reject op-1").only_for == OPERATOR
    assert plan.visible == "stop prod"
    assert len(slack.replies(to=alert)) == 1
    assert {ack.status for ack in slack.acks} == {200}
