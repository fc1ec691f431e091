"""The Slack app's manifest, for either mode. app-manifest.yml is its one source."""

import json
from pathlib import Path
from typing import Any
from urllib.parse import quote

import yaml

_NAME = "app-manifest.yml"
# A wheel has it beside this module, and a checkout at its root.
_PLACES = (Path(__file__).with_name(_NAME), Path(__file__).parents[2] / _NAME)


def manifest(request_url: str | None = None) -> dict[str, Any]:
    """For Socket Mode, or for HTTP if Slack is to send its requests to `request_url`."""
    path = next(filter(Path.is_file, _PLACES))
    document: dict[str, Any] = yaml.safe_load(path.read_text(encoding="utf-8"))
    if request_url:
        settings = document["settings"]
        settings["socket_mode_enabled"] = False
        settings["interactivity"]["request_url"] = request_url
        settings["event_subscriptions"]["request_url"] = request_url
        for command in document["features"]["slash_commands"]:
            command["url"] = request_url
    return document


def scopes() -> set[str]:
    return set(manifest()["oauth_config"]["scopes"]["bot"])


def creation_link(document: dict[str, Any]) -> str:
    encoded = quote(json.dumps(document, separators=(",", ":")), safe="")
    return f"https://api.slack.com/apps?new_app=1&manifest_json={encoded}"
