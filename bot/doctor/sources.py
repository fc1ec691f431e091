"""Each log source and metric, and the records of change that go with them, read as a triage would."""

import time
from functools import partial

from agents.metrics.reading import Metric
from bot.doctor.probes import Probe, ProbeResult
from infra.changes.base import ChangeFeed, CheckedFeed, IncompleteRead
from infra.core.errors import GemmaError
from infra.core.records import HOUR, MINUTE
from infra.logsources.base import Budget, LogQuery, LogRef, LogSource, PodSource, QueriedLog, Window
from infra.logsources.registry import describe
from jobs.runtime.context import Context

_REQUESTS, _SECONDS = 8, 20


def source_probes(ctx: Context) -> list[Probe]:
    configured = ctx.settings.services
    if not configured:
        fix = "To triage a service's alerts, add it under [services] in gemma-sre.toml."
        return [
            Probe("Logs", lambda: ProbeResult("skipped", "No service is configured; that is optional.", fix)),
            *_feed_probes(ctx),
        ]
    refs = list(dict.fromkeys(ref for service in configured.values() for ref in service.log_refs()))
    without_logs = [
        Probe(f"Service {name}", partial(_no_logs, name))
        for name, service in configured.items()
        if not (service.logs or service.metrics) and name not in ctx.settings.deployments
    ]
    metrics = [
        Probe(
            f"Metric {ref.name} of {name}", partial(_read_metric, Metric(name, ref, ctx.adapters.metric(ref)))
        )
        for name, service in configured.items()
        for ref in service.metric_refs()
    ]
    return [*without_logs, *(log_probe(ctx, ref) for ref in refs), *metrics, *_feed_probes(ctx)]


def log_probe(ctx: Context, ref: LogRef) -> Probe:
    return Probe(f"Log {describe(ref)}", partial(_read, ctx.adapters.log(ref)))


def _read(source: LogSource) -> ProbeResult:
    if isinstance(source, QueriedLog):
        now = time.time()
        query = LogQuery(Window(now - HOUR, now), newest_first=True, limit=1)
        page = source.fetch(query, Budget(_REQUESTS, _SECONDS))
        if page.partial:
            return ProbeResult("warning", f"{page.partial}, so some lines are missing.", "Check the server.")
        if isinstance(source, PodSource) and (state := source.pod_state()) and state.missing:
            return ProbeResult(
                "warning", f"Its logs can be read. {state.missing.cause}", state.missing.fix or "Try again."
            )
        empty = "" if page.events or page.cursor else "has no line from the last hour"
    else:
        empty = "" if next(source.chunks(), None) else "is empty"
    if empty:
        return ProbeResult(
            "warning", f"It can be read, but {empty}.", "If it should have lines, check its address."
        )
    return ProbeResult("ok", "It can be read.")


def _read_metric(metric: Metric) -> ProbeResult:
    now = time.time()
    _, series = metric.read(Window(now - HOUR, now), Budget(_REQUESTS, _SECONDS))
    if not series:
        fix = "If it should have values, check its name, its labels or dimensions, and the region."
        return ProbeResult("warning", "It can be read, but has no value from the last hour.", fix)
    return ProbeResult("ok", f"It can be read, and has {len(series):,} series.")


def _no_logs(name: str) -> ProbeResult:
    return ProbeResult(
        "warning", "It has no logs to read.", f"Set logs under [services.{name}] in gemma-sre.toml."
    )


def _feed_probes(ctx: Context) -> list[Probe]:
    logs = {name: service.log_refs() for name, service in ctx.settings.services.items()}
    feeds = ctx.adapters.change_feeds({name: [] for name in ctx.settings.deployments} | logs)
    return [Probe(f"Changes in {feed.name}", partial(_ask, feed)) for feed in feeds]


def _ask(feed: ChangeFeed) -> ProbeResult:
    now = time.time()
    try:
        if isinstance(feed, CheckedFeed):
            feed.check()
        else:
            feed.between(Window(now - MINUTE, now))
    except IncompleteRead:
        pass  # busy, but readable
    except GemmaError as error:
        fix = f"{error.fix} A triage works without it. See docs/changes.md."
        return ProbeResult("warning", error.cause, fix.strip())
    return ProbeResult("ok", "They can be read.")
