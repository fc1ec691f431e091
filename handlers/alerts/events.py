"""From a Slack message in an alert channel to an Alert, and the request to handle it."""

from collections.abc import Collection
from typing import Any

from handlers.alerts.identity import key_of, labels_of, name_of, query_of, service_of
from handlers.alerts.post import parse_message
from handlers.alerts.states import state_of
from infra.chat.slack.text import objects
from infra.core.alert import Alert
from infra.core.records import Json
from infra.core.request import SYSTEM, Place, Request
from jobs.incidents.alerts import ALERT


def read_channel_message(event: dict[str, Any], our_ids: Collection[str | None]) -> Request | None:
    message = event.get("message") or event  # an edit nests the message
    # Bolt's own filter misses edits of our messages.
    if any(sender and sender in our_ids for sender in (message.get("bot_id"), message.get("user"))):
        return None
    if (alert := read_alert(event)) is None:
        return None
    return Request(
        id=f"alert-{event['channel']}-{event['ts']}-{alert.state}",
        actor=SYSTEM,
        place=Place(channel=event["channel"], thread=message.get("thread_ts") or message["ts"]),
        command=ALERT.name,
        args={"alert": alert.model_dump(mode="json")},
    )


def stays_in_history(event: dict[str, Any]) -> bool:
    """A channel's history lists neither edits nor replies in threads."""
    return "message" not in event and "thread_ts" not in event


def read_missed_message(
    message: dict[str, Any], channel: str, our_ids: Collection[str | None]
) -> Request | None:
    """One from the channel's history, which holds only its latest wording."""
    request = read_channel_message({**message, "channel": channel}, our_ids)
    edited_at = (message.get("edited") or {}).get("ts")
    if request and edited_at and request.args["alert"]["state"] == "resolved":
        request.args["alert"]["at"] = float(edited_at)
    return request


_NEW_MESSAGES = (None, "bot_message", "thread_broadcast", "file_share")


def read_alert(event: Json) -> Alert | None:
    """None for anything but a tool's news that something broke or recovered."""
    at = _seconds(event.get("ts"))
    if event.get("subtype") != "message_changed":
        return _read(event, at)
    now, before = (
        _read(next(iter(objects([event.get(name)])), {}), at) for name in ("message", "previous_message")
    )
    if now is None or before is None:
        return now
    if now.state == before.state:
        return None  # a link preview, a graph or a count was added
    return now.model_copy(update={"key": before.key})  # one message is one alert, however it is reworded


def _read(message: Json, at: float) -> Alert | None:
    from_a_tool = message.get("bot_id") or message.get("subtype") == "bot_message"
    if not from_a_tool or message.get("subtype") not in _NEW_MESSAGES:
        return None
    post = parse_message(message)
    state = state_of(post)
    if state == "neither":
        return None
    labels = labels_of(post)
    return Alert(
        state=state,
        name=name_of(post, labels) or "Unnamed alert",
        key=key_of(post, labels),
        text=post.text,
        at=at,
        service=service_of(labels),
        labels=labels,
        query=query_of(post),
    )


def _seconds(ts: object) -> float:
    try:
        return float(str(ts))
    except ValueError:
        return 0.0
