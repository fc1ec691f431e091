"""Alerts, as senders post them and as the bot takes them."""

from handlers.alerts.events import read_alerts, read_channel_message
from jobs.runtime.dispatch import handle_request
from tests.standins.slack_api import ALERTS, Message
from tests.support.job_runner import context_for


def read_alert(event):
    """Of a post that holds one at most."""
    (alert,) = read_alerts(event) or [None]
    return alert


def grouped(title, text=""):
    colour = "good" if title.startswith("[RESOLVED") else "danger"
    attachment = {"color": colour, "title": title, "fallback": title, "text": text}
    return {"type": "message", "subtype": "bot_message", "bot_id": "B0ALERTMGR", "attachments": [attachment]}


def deliver(runner, event, ts=None):
    """Posts it, and runs the triage jobs and redraws that follow. Returns the post."""
    post = Message(ALERTS, event | {"ts": ts or runner.slack.new_ts(), "channel": ALERTS})
    runner.slack.history.append(post)
    if request := read_channel_message(post.body, ()):
        handle_request(context_for(request))
    runner.work("triage")
    runner.run_until(lambda: not any(each.command == "redraw" for each in runner.timers()), ["redraw"])
    return post
