"""Clicks on a button or the Home tab. The clicker's role is checked when the request is handled."""

from typing import Any

from infra.chat.slack.text import command_of
from infra.core.request import HOME_PREFIX, Actor, Place, Request
from jobs.incidents.home import HOME
from jobs.registry import COMMANDS


def read_click(payload: dict[str, Any]) -> Request | None:
    action, user = payload["actions"][0], payload["user"]["id"]
    command = COMMANDS.get(command_of(action["action_id"]))
    if command is None or not command.on_button:
        return None
    container, message = payload.get("container") or {}, payload.get("message") or {}
    thread = message.get("thread_ts") or container.get("thread_ts")
    place = Place(
        channel=container.get("channel_id") or payload["channel"]["id"],
        thread=thread or (None if container.get("is_ephemeral") else container.get("message_ts")),
        starts_thread=not thread,
        response_url=payload.get("response_url"),
    )
    return Request(
        id=f"click-{user}-{command.name}-{action.get('action_ts') or payload['trigger_id']}",
        actor=Actor(id=user, via="slack"),
        place=place,
        command=command.name,
        args={"id": action["value"]},
    )


def read_home_opened(event: dict[str, Any]) -> Request | None:
    if event.get("tab", "home") != "home":  # the Messages tab raises the same event
        return None
    user = event["user"]
    return Request(
        id=f"home-{user}-{event.get('event_ts')}",
        actor=Actor(id=user, via="slack"),
        place=Place(channel=HOME_PREFIX + user),
        command=HOME.name,
    )
