"""The settings in force, by the names that a user gives them, with secrets masked."""

import os
import re
import shlex
from collections.abc import Container, Iterator
from typing import Any, get_type_hints

from pydantic import BaseModel, SecretStr

from infra.core.environment import Environment
from infra.core.redaction import MASK, redact
from infra.core.times import Duration, format_duration
from infra.settings.base import Config, Settings

# What the clouds' SDKs read for themselves.
_THEIR_VARIABLES = (
    "AWS_DEFAULT_REGION",
    "AWS_ENDPOINT_URL",
    "AWS_PROFILE",
    "GOOGLE_APPLICATION_CREDENTIALS",
    "KUBECONFIG",
)
_THEIR_SECRETS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
_ADDRESS = re.compile(r"(?P<scheme>\w+://)(?P<login>.*@)?(?P<place>[^?]*)(?P<query>\?.*)?", re.DOTALL)


def settings_in_force(settings: Settings) -> dict[str, Any]:
    """A service or a deployment shows only the keys that it was given: most suit some other platform."""
    shown = dict(sorted(_variables(settings.env)))
    for table in Config.model_fields:
        if isinstance(section := getattr(settings, table), dict):
            for name, entry in section.items():
                shown.update(_keys(f"{table}.{name}", entry, entry.model_fields_set - {"name"}))
        else:
            shown.update(_keys(table, section, type(section).model_fields))
    return shown


def _keys(table: str, section: BaseModel, wanted: Container[str]) -> Iterator[tuple[str, Any]]:
    types = get_type_hints(type(section), include_extras=True)
    for key, value in section:
        if key in wanted and value is not None:
            is_time = types[key] in (Duration, Duration | None)
            yield f"{table}.{key}", format_duration(value) if is_time else _shown(key, value)


def _variables(env: Environment) -> Iterator[tuple[str, Any]]:
    for name, value in env:
        if name == "redis_url" and value:
            yield name.upper(), _without_login(value.get_secret_value())
        elif value is not None:
            yield name.upper(), MASK if isinstance(value, SecretStr) else redact(str(value))
    yield from ((name, redact(os.environ[name])) for name in _THEIR_VARIABLES if os.getenv(name))
    yield from ((name, MASK) for name in _THEIR_SECRETS if os.getenv(name))


def _without_login(url: str) -> str:
    """Stricter than `redact`, since this is known to be secret and may be malformed."""
    if not (parts := _ADDRESS.fullmatch(url)) or (parts["login"] and "?" in parts["login"]):
        return MASK
    login, query = f"{MASK}@" if parts["login"] else "", f"?{MASK}" if parts["query"] else ""
    return parts["scheme"] + login + parts["place"] + query


def _shown(key: str, value: Any) -> Any:
    if key == "vllm_args":  # only beside its flag does a value show itself a secret
        return redact(shlex.join(value))
    if isinstance(value, tuple):
        return [redact(each) for each in value]
    return redact(value) if isinstance(value, str) else value
