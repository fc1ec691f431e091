"""The manifest asks for exactly what the code uses."""

import re
from pathlib import Path

from slack_sdk import WebClient

from bot.slack.manifest import manifest, scopes

ROOT = Path(__file__).parents[3]
CODE = "".join(path.read_text() for name in ("bot", "infra/chat") for path in (ROOT / name).rglob("*.py"))

HISTORY = {"channels:history", "groups:history", "im:history", "mpim:history"}
METHODS = {
    "apps.connections.open": set(),  # with the app's own token
    "auth.test": set(),
    "chat.delete": {"chat:write"},
    "chat.getPermalink": set(),
    "chat.postEphemeral": {"chat:write"},
    "chat.postMessage": {"chat:write"},
    "chat.update": {"chat:write"},
    "conversations.history": HISTORY,
    "conversations.info": {"channels:read", "groups:read", "mpim:read"},
    "conversations.list": {"channels:read", "groups:read"},
    "conversations.replies": HISTORY,
    "files.completeUploadExternal": {"files:write"},
    "files.getUploadURLExternal": {"files:write"},
    "files.info": {"files:read"},
    "usergroups.users.list": {"usergroups:read"},
    "users.info": {"users:read"},
    "views.open": set(),
    "views.publish": set(),
}
# For each of Bolt's names, the subscriptions that feed it, and their scopes.
EVENTS = {
    "app_home_opened": {"app_home_opened": None},
    "app_mention": {"app_mention": "app_mentions:read"},
    "message": {
        "message.channels": "channels:history",
        "message.groups": "groups:history",
        "message.im": "im:history",
        "message.mpim": "mpim:history",
    },
}
OTHER_USES = {"@app.command(": "commands", "slack_files.download(": "files:read"}


def methods_called():
    named = re.findall(r'"([a-z]+(?:\.[A-Za-z]+)+)"', CODE)
    direct = [name.replace("_", ".") for name in re.findall(r"client\.([a-z]+_\w+)\(", CODE)]
    return {name for name in named + direct if hasattr(WebClient, name.replace(".", "_"))}


def subscriptions():
    heard = re.findall(r'@app\.event\("(\w+)"\)', CODE)
    assert set(heard) == EVENTS.keys(), "Make EVENTS, in this file, list the events that have a listener."
    return {name: scope for each in heard for name, scope in EVENTS[each].items()}


def test_the_manifest_subscribes_to_the_events_that_have_a_listener():
    assert set(manifest()["settings"]["event_subscriptions"]["bot_events"]) == subscriptions().keys()
    assert manifest()["features"]["app_home"]["home_tab_enabled"]


def test_no_scope_is_missing_and_none_is_unused():
    assert methods_called() == METHODS.keys(), "Make METHODS, in this file, list the methods that are called."
    needed = {scope for each in METHODS.values() for scope in each}
    needed |= set(filter(None, subscriptions().values()))
    needed |= {scope for use, scope in OTHER_USES.items() if use in CODE}

    assert scopes() == needed, "Bring the scopes in app-manifest.yml into step."
