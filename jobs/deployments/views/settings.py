"""A deployment's keys, as people read them."""

import json
import shlex
from collections.abc import Mapping
from typing import Any

from infra.core.card import Card, Note, Preformatted
from infra.core.times import format_duration

_DURATIONS = ("ttl", "idle_stop")


def config_card(name: str, text: str, overrides: Mapping[str, Any]) -> Card:
    note = [Note(f"With the approved overrides: {settings_text(overrides)}.")] if overrides else []
    return Card(f"What deploying {name} would send", [Preformatted(text), *note])


def settings_text(values: Mapping[str, Any]) -> str:
    return ", ".join(f"{key} = {_value(key, value)}" for key, value in values.items())


def command_text(verb: str, name: str, overrides: Mapping[str, Any]) -> str:
    """A change, as someone would type it."""
    options = (_option(key, value) for key, value in overrides.items() if value is not None)
    return " ".join([verb, name, *options])


def _option(key: str, value: Any) -> str:
    flag = "--" + key.replace("_", "-")
    if isinstance(value, bool):
        return flag if value else f"{flag}=false"
    return (
        f"{flag} {format_duration(value).replace(' ', '') if key in _DURATIONS else shlex.quote(str(value))}"
    )


def _value(key: str, value: Any) -> str:
    if value is None:
        return "its default"
    if key in _DURATIONS:
        return format_duration(value)
    return value if isinstance(value, str) else json.dumps(value)
