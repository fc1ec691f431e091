"""From a Slack message in an alert channel to an Alert, and the request to handle it."""

from collections.abc import Collection
from typing import Any, Literal

from handlers.alerts.groups import split_group
from handlers.alerts.identity import (
    grouping_of,
    is_heartbeat,
    key_of,
    labels_of,
    name_of,
    query_of,
    service_of,
)
from handlers.alerts.post import ParsedMessage, parse_message
from handlers.alerts.states import is_listed_as_resolved, state_of
from infra.chat.slack.text import objects
from infra.core.alert import Alert
from infra.core.records import Json
from infra.core.request import SYSTEM, Place, Request
from jobs.incidents.alerts import ALERT, AlertArgs


def read_channel_message(event: dict[str, Any], our_ids: Collection[str | None]) -> Request | None:
    message = event.get("message") or event  # an edit nests the message
    # Bolt's own filter misses edits of our messages.
    if any(sender and sender in our_ids for sender in (message.get("bot_id"), message.get("user"))):
        return None
    if not (alerts := read_alerts(event)):
        return None
    return Request(
        id=f"alert-{event['channel']}-{event['ts']}-{alerts[0].state}",
        actor=SYSTEM,
        place=Place(channel=event["channel"], thread=message.get("thread_ts") or message["ts"]),
        command=ALERT.name,
        args=AlertArgs(alert=alerts[0], others=alerts[1:]).model_dump(mode="json", exclude_unset=True),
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
        for alert in (request.args["alert"], *request.args["others"]):
            alert["at"] = float(edited_at)
    return request


_NEW_MESSAGES = (None, "bot_message", "thread_broadcast", "file_share")


def read_alerts(event: Json) -> list[Alert]:
    """One for each service. Empty for anything but a tool's news that something broke or recovered."""
    at = _seconds(event.get("ts"))
    if event.get("subtype") != "message_changed":
        return _read(event, at)
    now, before = (
        _read(next(iter(objects([event.get(name)])), {}), at) for name in ("message", "previous_message")
    )
    if not (now and before):
        return now
    if now[0].state == before[0].state:
        return []  # a link preview, a graph or a count was added
    # One message is the same alerts, however it is reworded.
    return [now[0].model_copy(update={"key": each.key, "service": each.service}) for each in before]


def _read(message: Json, at: float) -> list[Alert]:
    from_a_tool = message.get("bot_id") or message.get("subtype") == "bot_message"
    if not from_a_tool or message.get("subtype") not in _NEW_MESSAGES:
        return []
    post = parse_message(message)
    state = state_of(post)
    if state == "neither":
        return []
    listed = [
        _alert(part, "resolved" if resolved or is_listed_as_resolved(part) else state, at)
        for part, resolved in split_group(post)
    ]
    if len({each.name for each in listed}) > 1:  # the link that was read may be another rule's
        listed = [each.model_copy(update={"query": ""}) for each in listed]
    real = [each for each in listed if not is_heartbeat(each.name, each.labels)]
    by_service: dict[str, Alert] = {}
    for alert in sorted(real, key=lambda each: each.state != state):
        if alert.service:
            by_service.setdefault(alert.service, alert)
    if len(by_service) > 1:
        return list(by_service.values())
    whole = _alert(post, state, at)
    return real[:1] if is_heartbeat(whole.name, whole.labels) else [whole]


def _alert(post: ParsedMessage, state: Literal["firing", "resolved"], at: float) -> Alert:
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
        group=grouping_of(post, labels),
    )


def _seconds(ts: object) -> float:
    try:
        return float(str(ts))
    except ValueError:
        return 0.0
