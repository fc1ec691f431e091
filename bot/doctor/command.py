"""`gemma-sre doctor`. It changes nothing, posts nothing and wakes no sleeping server."""

import json
import os
import sys
from collections.abc import Callable
from contextlib import suppress

from pydantic import SecretStr

from bot.doctor import report
from bot.doctor.deployments import deployment_probes
from bot.doctor.probes import Check, Probe, ProbeResult, failure, run_all
from bot.doctor.redis import redis_probes, running_redis
from bot.doctor.settings import settings_in_force
from bot.doctor.slack import slack_probes
from bot.doctor.sources import source_probes
from bot.wiring import ListenerWiring
from infra.chat.screen import Screen
from infra.core.errors import ConfigError, GemmaError
from infra.platforms.deployment import Deployment
from infra.settings.base import Settings
from infra.settings.loader import config_file, load_settings
from infra.store.base import Store
from infra.store.memory_store import MemoryStore
from jobs.deployments.inventory import all_deployments

SECONDS = 30


class _WithoutRedis(ListenerWiring):
    """What its adapters cache or count is kept out of Redis."""

    def _make_store(self) -> Store:
        return MemoryStore()


def doctor(config: str | None, *, as_json: bool) -> int:
    settings, loading = _load(config)
    in_force, screen = settings_in_force(settings) if settings else {}, Screen(sys.stdout)
    if in_force and not as_json:
        screen.show("settings", report.settings_card(in_force))
    loaded = loading.status != "failed"
    checks = [Check("Configuration", loading)]
    checks += run_all(_probes(settings, with_file=loaded), SECONDS) if settings else []
    if as_json:
        print(json.dumps(report.document(in_force, checks), indent=2))
    else:
        screen.show("checks", report.checks_card(checks))
    if not loaded:
        return ConfigError.exit_code
    return 0 if report.all_passed(checks) else 1


def _load(config: str | None) -> tuple[Settings | None, ProbeResult]:
    """With a broken file, the environment alone is still worth checking."""
    try:
        settings = load_settings(config)
    except ConfigError as error:
        with suppress(ConfigError):
            return load_settings(os.devnull), failure(error)
        return None, failure(error)
    if (path := config_file(config)).exists():
        return settings, ProbeResult("ok", f"{path} is valid.")
    return settings, ProbeResult(
        "skipped", f"There is no {path}; it is optional.", "`gemma-sre init` writes one."
    )


def _probes(settings: Settings, *, with_file: bool) -> list[Probe]:
    """Adapters are made here, before any thread starts: threads that import one SDK can deadlock."""
    if not with_file:
        return redis_probes(settings)
    ctx = _WithoutRedis(settings).context()
    return [
        *slack_probes(settings),
        *redis_probes(settings),
        *_unless_refused("Deployments", lambda: deployment_probes(ctx, _deployments(settings))),
        *_unless_refused("Logs", lambda: source_probes(ctx)),
    ]


def _unless_refused(name: str, make: Callable[[], list[Probe]]) -> list[Probe]:
    try:
        return make()
    except GemmaError as error:
        verdict = failure(error)
        return [Probe(name, lambda: verdict)]


def _deployments(settings: Settings) -> list[Deployment]:
    """With their approved overrides, and those that outlived the file, if Redis is there to say."""
    with suppress(GemmaError):
        if url := running_redis(settings):
            env = settings.env.model_copy(update={"redis_url": SecretStr(url)})
            return list(
                all_deployments(ListenerWiring(settings.model_copy(update={"env": env})).context()).values()
            )
    return list(settings.deployments.values())
