"""Turns settings into a Context. Only this module knows which adapter is behind each port.

Adapters are imported where they are made, because their SDKs take seconds to load between them.
"""

from __future__ import annotations

import pkgutil
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from agents.known_failures.entries import compiled, known_failures
from bot.slack.ui import SlackUi
from bot.terminal.ui import TerminalUi
from infra.capacity.base import PriceList, Quotas, Secrets, WeightStore
from infra.changes import registry as changes
from infra.changes.base import ChangeFeed, FeedContext, TrackedService
from infra.charts.base import Chart, TimeChart
from infra.chat.base import Chat
from infra.chat.console import SilentChat
from infra.core.alert import Alert
from infra.core.errors import ConfigError, Unavailable
from infra.core.records import Record
from infra.core.redaction import use_key
from infra.core.request import HOME_PREFIX, NOWHERE, SYSTEM, TERMINAL_PREFIX, Place, Request
from infra.load.base import LoadGenerator
from infra.logsources import registry as log_sources
from infra.logsources.base import LogRef, LogSource, ProgressCallback, SourceContext, StreamedLog
from infra.metrics import registry as metric_sources
from infra.metrics.base import MetricRef, MetricSource
from infra.model.base import Endpoint, Model
from infra.platforms.base import Platform
from infra.platforms.registry import BUILT_IN, platform_config, platform_configs
from infra.settings.base import Settings
from infra.store.base import Meter, Queue, Store
from infra.store.memory_store import MemoryStore
from infra.store.pseudonym_key import PseudonymKey
from jobs.registry import COMMANDS
from jobs.runtime.adapters import Adapters
from jobs.runtime.context import Context
from jobs.runtime.jobs import Jobs
from jobs.runtime.ui import Ui

if TYPE_CHECKING:
    from redis import Redis

JOB_FUNCTION = "bot.worker.run_job"

_NO_REQUEST = Request(id="listener", actor=SYSTEM, place=NOWHERE, command="")
_CHAT_UIS: dict[str, type[Ui]] = {"slack": SlackUi, "terminal": TerminalUi}


class Wiring(Adapters):
    """Makes each adapter when a job first needs it."""

    redis_retry_seconds = 30.0  # a job waits out a restart of Redis
    redis_timeout = 5.0
    file_progress: ProgressCallback | None = None

    def __init__(self, settings: Settings, *, offline: bool = False) -> None:
        self.settings = settings
        use_key(PseudonymKey(settings.env, use_redis=not offline) if settings.masking.personal_data else None)
        self.jobs = Jobs(COMMANDS, self, settings.slack.queue_limit)

    def context(self, request: Request = _NO_REQUEST, ui: Ui | None = None) -> Context:
        ui = ui or _CHAT_UIS.get(request.actor.via, Ui)(self.settings, request, self)
        return Context(self.settings, request, ui, self.jobs, self)

    @cached_property
    def redis(self) -> Redis:
        from infra.store.redis_store import connect

        return connect(self._redis_url(), self.redis_retry_seconds, self.redis_timeout)

    @cached_property
    def store(self) -> Store:
        return self._make_store()

    @cached_property
    def queue(self) -> Queue:
        from infra.store.redis_queue import RedisQueue

        return RedisQueue(self.redis, JOB_FUNCTION)

    @cached_property
    def meter(self) -> Meter:
        if isinstance(self.store, MemoryStore):
            return Meter()
        from infra.store.redis_meter import RedisMeter

        return RedisMeter(self.redis)

    @cached_property
    def slack(self) -> Chat:
        if self.settings.env.slack_bot_token is None:
            raise Unavailable("This process cannot reach Slack.", "Set SLACK_BOT_TOKEN for it too.")
        from infra.chat.slack.chat import SlackChat

        return SlackChat(self.settings.env, self.store, self.settings.slack.alert_channels)

    def chat_at(self, place: Place) -> Chat:
        if not place.is_chat:
            return SilentChat()
        if place.channel.startswith(TERMINAL_PREFIX):
            from infra.chat.terminal import TerminalChat

            return TerminalChat(self.redis, self.settings.env.gemma_sre_home)
        if place.channel.startswith(HOME_PREFIX):
            from infra.chat.slack.chat import SlackHome

            return SlackHome(self.settings.env, self.store)
        return self.slack

    def log(self, ref: LogRef) -> LogSource:
        return log_sources.open_log(ref, self._source_context())

    def pasted_log(self, name: str, content: bytes) -> StreamedLog:
        from infra.logsources.files import BytesLog

        return BytesLog(name, content)

    def discover_logs(self, alert: Alert) -> list[LogRef]:
        from infra.logsources.discovery import logs_for_alert

        return logs_for_alert(alert, self.settings.discovery)

    def change_feeds(self, logs: Mapping[str, Sequence[LogRef]]) -> list[ChangeFeed]:
        from handlers.alerts.events import read_alerts

        services = self.settings.services
        context = FeedContext(
            self.settings.env,
            lambda: self.store,
            self._source_context().shared_limit,
            names=dict.fromkeys([*self.settings.deployments, *logs], ())
            | {name: service.match for name, service in services.items()},
            repos={name: service.repo for name, service in services.items()},
            alert_channels=self.settings.slack.alert_channels,
            is_alert=read_alerts,
        )
        return changes.change_feeds(_tracked(self.settings, logs), context)

    def metric(self, ref: MetricRef) -> MetricSource:
        return metric_sources.open_metric(ref, self.settings.env)

    def platform(self, name: str) -> Platform:
        platform: Platform = pkgutil.resolve_name(platform_config(name).ADAPTER)(self.settings.env)
        return platform

    def model(self, endpoint: Endpoint, timeout: float | None = None) -> Model:
        from infra.model.client import ServedModel

        return ServedModel(endpoint, timeout or self.settings.model.timeout)

    def load_generator(self, endpoint: Endpoint, model: str) -> LoadGenerator:
        from infra.load.generator import StreamingLoad

        return StreamingLoad(endpoint, model, self.settings.model.timeout)

    def price_list(self, platform: str) -> PriceList | None:
        prices = platform_config(platform).PRICES
        return pkgutil.resolve_name(prices)() if prices else None

    def secrets(self) -> Secrets:
        from infra.capacity.secrets import CloudSecrets

        return CloudSecrets(self.settings.env)

    def quotas(self, platform: str) -> Quotas:
        adapter = platform_config(platform).QUOTAS
        assert adapter, f"{platform} has no quotas"
        quotas: Quotas = pkgutil.resolve_name(adapter)(self.settings.env, self.store)
        return quotas

    def weights(self) -> WeightStore:
        from infra.capacity.weights import CloudWeightStore

        return CloudWeightStore(self.settings.env)

    def draw(self, chart: Chart | TimeChart) -> bytes:
        from infra.charts import png, timeline

        return timeline.draw(chart) if isinstance(chart, TimeChart) else png.draw(chart)

    def _source_context(self) -> SourceContext:
        # The store is made only when a source asks, so that reading a file needs none.
        return SourceContext(
            self.settings.env, lambda *limit: self.store.rate_limit(*limit), self.file_progress
        )

    def _make_store(self) -> Store:
        from infra.store.redis_store import RedisStore

        return RedisStore(self.redis)

    def _redis_url(self) -> str:
        return redis_url(self.settings)


class ListenerWiring(Wiring):
    """For the bot itself, which serves no one request, and must give up on Redis within Slack's 3 s."""

    redis_retry_seconds = 0.25
    redis_timeout = 1.0

    def slack_without_redis(self) -> Chat:
        from infra.chat.slack.chat import SlackChat

        return SlackChat(self.settings.env, MemoryStore(), self.settings.slack.alert_channels)


def _tracked(settings: Settings, logs: Mapping[str, Sequence[LogRef]]) -> list[TrackedService]:
    repos = {name: service.repo for name, service in settings.services.items()}
    return [
        TrackedService(name, refs, repos.get(name), settings.slack.change_channels)
        for name, refs in logs.items()
    ]


def redis_url(settings: Settings) -> str:
    if settings.env.redis_url is None:
        raise ConfigError("REDIS_URL is not set.", "Set it to the Redis that every process shares.")
    url, options = settings.env.redis_url.get_secret_value(), settings.env.redis_tls_options
    return (
        f"{url}{'&' if '?' in url else '?'}{options.get_secret_value()}"
        if options and url.startswith("rediss:")
        else url
    )


def preload(settings: Settings) -> None:
    """Import what these settings can need, so that no forked job pays for it. Makes no client."""
    wiring = Wiring(settings)
    refs = [ref for service in settings.services.values() for ref in service.log_refs()]
    own_logs = (wiring.platform(each.platform).log_source(each) for each in settings.deployments.values())
    refs += filter(None, own_logs)
    log_sources.preload(refs)
    changes.preload(_tracked(settings, dict.fromkeys([*settings.services, *settings.deployments], refs)))
    metric_sources.preload(ref for service in settings.services.values() for ref in service.metric_refs())
    platforms = {deployment.platform for deployment in settings.deployments.values()}
    names = [platform_config(name).ADAPTER for name in {*platforms, BUILT_IN}]
    names += [
        "handlers.alerts.events",
        "httpx",
        "infra.core.redaction.personal",
        "infra.core.redaction.secrets",
        "infra.logsources.discovery",
        "infra.logsources.files",
        "infra.chat.slack.chat" if settings.env.slack_bot_token else "infra.chat.terminal",
    ]
    for name in names:
        pkgutil.resolve_name(name)
    arguments = [command.args for command in COMMANDS.values()]
    for deferred in (*Record.__subclasses__(), *platform_configs().values(), *arguments):
        deferred.model_rebuild()
    for failure in known_failures().values():
        list(map(compiled, failure.regexes))


def preload_model(settings: Settings) -> None:
    if settings.deployments:
        pkgutil.resolve_name("infra.model.client:preload")()
