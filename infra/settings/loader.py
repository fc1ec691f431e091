"""Loads the settings, and explains what is wrong with them."""

import fnmatch
import os
import sys
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from infra.core.environment import Environment
from infra.core.errors import ConfigError
from infra.core.redaction import redact
from infra.core.suggest import explain, suggest
from infra.core.times import USER_INPUT
from infra.platforms.deployment import Deployment
from infra.platforms.registry import BUILT_IN, BY_URL, all_keys
from infra.settings.base import Config, Settings

DEFAULT_CONFIG = "gemma-sre.toml"
_SECRET_WORDS = ("token", "secret", "password", "api_key")
OTHER_TOOLS_VARIABLES = (
    *("AWS_*", "GOOGLE_APPLICATION_CREDENTIALS", "KUBECONFIG", "HF_HOME", "HF_HUB_CACHE"),
    *("LLAMA_ARG_*", "HTTPS_PROXY", "NO_PROXY"),
)
_DOCUMENTED = (*map(str.upper, Environment.model_fields), "GEMMA_SRE_CONFIG", *OTHER_TOOLS_VARIABLES)


def load_settings(config_path: str | None = None) -> Settings:
    path, env = config_file(config_path), _environment()
    named = config_path or os.environ.get("GEMMA_SRE_CONFIG")
    tables = _read(path) if named or path.exists() else {}
    _name_deployments(tables, env, path)
    _apply_service_defaults(tables)
    try:
        config = Config.model_validate(tables, context=USER_INPUT)
    except ValidationError as error:
        raise _explained(error, path) from error
    _check_references(config, path)
    _load_dotenv([each.key_variable for each in config.deployments.values() if each.key_variable])
    if env.vllm_api_key:
        config.deployments.update(_with_default_key(config.deployments, env))
    return Settings(env=env, **dict(config))


def config_file(config_path: str | None = None) -> Path:
    """Loads .env first, which may name it."""
    _load_dotenv(_DOCUMENTED)
    named = config_path or os.environ.get("GEMMA_SRE_CONFIG") or DEFAULT_CONFIG
    return Path(os.path.expanduser(named))  # noqa: PTH111 (Path's own raises on an unknown ~user)


def _load_dotenv(patterns: Iterable[str]) -> None:
    """Into the real environment, where the clouds' SDKs look too. The rest may be another program's."""
    if not Path(".env").is_file():
        return
    from dotenv import dotenv_values

    try:
        values = dotenv_values(".env", encoding="utf-8-sig", interpolate=False)
    except (OSError, UnicodeError) as error:
        raise ConfigError(f".env cannot be read: {error}.", "Save it as UTF-8, readable by you.") from error
    for name in (name for pattern in patterns for name in fnmatch.filter(values, pattern)):
        if (value := values[name]) is not None:
            os.environ.setdefault(name, value)


def _environment() -> Environment:
    given = {
        name: value for name in Environment.model_fields if (value := os.getenv(name.upper(), "").strip())
    }
    home = Path(given.get("gemma_sre_home") or _data_folder()).expanduser().absolute()
    try:
        return Environment.model_validate({**given, "gemma_sre_home": home})
    except ValidationError as error:
        problem = error.errors()[0]
        name = str(problem["loc"][0]).upper()
        raise ConfigError(f"{name} is wrong: {explain(problem['msg'])}.", "Correct it or unset it.") from None


def _data_folder() -> Path:
    if sys.platform == "darwin":
        return Path("~/Library/Application Support/gemma-sre")
    return Path(os.environ.get("XDG_DATA_HOME") or "~/.local/share", "gemma-sre")


def _read(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise ConfigError(
            f"The configuration file {path} cannot be read: {error.strerror}.",
            "Check --config and GEMMA_SRE_CONFIG.",
        ) from error
    except UnicodeError as error:
        raise ConfigError(f"{path} is not UTF-8 text.", "Save it as UTF-8.") from error
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(f"{path} is not valid TOML: {error}.", "Text values need quotes.") from error


def _name_deployments(tables: dict[str, Any], env: Environment, path: Path) -> None:
    deployments = tables.setdefault("deployments", {})
    if not isinstance(deployments, dict):
        return  # validation says so
    if env.vllm_base_url:
        if not env.vllm_base_url.startswith(("http://", "https://")):
            raise ConfigError(
                "VLLM_BASE_URL is wrong: it is not a URL.", "Write it like http://localhost:8000."
            )
        if "default" in deployments:
            raise ConfigError(
                f"VLLM_BASE_URL and {path} both define the deployment default.", "Rename the one in the file."
            )
        deployments["default"] = {"platform": BY_URL, "url": env.vllm_base_url, "model": env.model_name}
    for name, table in deployments.items():
        if isinstance(table, dict):
            table["name"] = name


def _apply_service_defaults(tables: dict[str, Any]) -> None:
    defaults, services = tables.get("service_defaults"), tables.get("services")
    if isinstance(defaults, dict) and isinstance(services, dict):  # or else validation says so
        for name, table in services.items():
            services[name] = _overlaid(_filled_in(defaults, name), table)


def _filled_in(value: Any, service: str) -> Any:
    if isinstance(value, dict):
        return {key: _filled_in(each, service) for key, each in value.items()}
    if isinstance(value, list):
        return [_filled_in(each, service) for each in value]
    return value.replace("{service}", service) if isinstance(value, str) else value  # queries have braces too


def _overlaid(defaults: dict[str, Any], table: Any) -> Any:
    """A service's own metrics are added to the default ones, and `metrics = {}` leaves it none."""
    if not isinstance(table, dict):
        return table
    inner = {
        key: defaults[key] | own
        for key, own in table.items()
        if own and isinstance(own, dict) and isinstance(defaults.get(key), dict)
    }
    return defaults | table | inner


def _with_default_key(deployments: Mapping[str, Deployment], env: Environment) -> dict[str, Deployment]:
    """VLLM_API_KEY belongs to the server at VLLM_BASE_URL, or else to the only one given by its URL."""
    by_url = [each for each in deployments.values() if each.platform == BY_URL]
    if env.vllm_base_url:
        owners = [each for each in by_url if each.configured_url == deployments["default"].configured_url]
    else:
        owners = by_url if len(by_url) == 1 else []
    update = {"api_key_env": "VLLM_API_KEY"}
    return {each.name: each.model_copy(update=update) for each in owners if not each.key_variable}


def _explained(error: ValidationError, path: Path) -> ConfigError:
    # A misspelled key also leaves the right one missing; the misspelling is the one to report.
    problem = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
    *table, key = (part for part in problem["loc"] if isinstance(part, str))
    where = f"{path}: {'.'.join([*table, key])}"
    if problem["type"] == "missing":
        return ConfigError(f"{where} is missing.", f"Add {key} under [{'.'.join(table)}].")
    if problem["type"] != "extra_forbidden":
        message = explain(problem["msg"]).replace("a valid tuple", 'a list, like ["a", "b"]')
        return ConfigError(f"{where} is wrong: {redact(message)}.")
    if any(word in key.lower() for word in _SECRET_WORDS):
        return ConfigError(f"{where} is not a known key.", "Secrets go in the environment or .env.")
    return ConfigError(f"{where} is not a known key.", suggest(key, _keys_under(table)))


def _keys_under(table: list[str]) -> list[str]:
    if not table:
        return list(Config.model_fields)
    if table[0] == "deployments":
        return [key for key in all_keys() if key != "name"]
    section: Any = Config.model_fields[table[0]].annotation
    model: type[BaseModel] = get_args(section)[1] if get_args(section) else section
    return list(model.model_fields)


def _check_references(config: Config, path: Path) -> None:
    known: Mapping[str, object] = {BUILT_IN: None, **config.deployments}
    for name in config.model.deployments or ():
        if name not in known:
            raise ConfigError(
                f"{path}: model.deployments names {name}, which is not defined.", suggest(name, known)
            )
    known = {**known, **config.services}
    for service, settings in config.services.items():
        for name in settings.depends_on:
            if name not in known:
                add = f"Add [services.{name}] with its logs, or take it out."
                raise ConfigError(
                    f"{path}: services.{service}.depends_on names {name}, which is not defined.",
                    suggest(name, known.keys() - {service}, add),
                )
