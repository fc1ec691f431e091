"""Reads the metrics of every service in a triage, side by side. `agents.metrics` says what they show."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import TypeVar

from agents.metrics.reading import Metric, MetricReading, read_metric
from agents.metrics.verdict import evidence_with_metrics
from infra.core.alert import Alert
from infra.core.errors import GemmaError
from infra.core.evidence import Dependency, Evidence
from infra.core.redaction import redact
from infra.logsources.base import Budget
from infra.metrics.base import MetricRef
from jobs.runtime.context import Context
from jobs.triage.dependencies import SystemReading, follow, links_of, read_alerted
from jobs.triage.record import Triage
from jobs.triage.subjects import Subject, metric_refs, service_named_in

log = logging.getLogger(__name__)

T = TypeVar("T")

SECONDS = 10  # for all of them together
MAX_METRICS = 60  # the nearest services'

_THREADS = 20  # as many queries as Prometheus runs at once
_NAME_CHARS = 60
_NO_LOGS = "I read only the alert's own metric. For logs too, add its service under [services]."


def with_alerts_metric(
    ctx: Context, alert: Alert, subject: Subject | None, service: str | None
) -> Subject | None:
    """Calls nothing. An alert that leads to no logs can still be triaged by its query."""
    name = alert.name[:_NAME_CHARS]
    if alert.query and ctx.settings.env.prometheus_url:
        subject = subject or Subject(service or alert.service or name, [], notes=[_NO_LOGS])
        return replace(subject, alert_metric=MetricRef(name, "prometheus", alert.query, from_alert=True))
    if subject and "aws_alarm" in alert.labels and ctx.settings.discovery.log_groups:
        alarm, region = alert.labels["aws_alarm"], alert.labels.get("aws_region")
        return replace(subject, alert_metric=MetricRef(name, "cloudwatch", alarm, region, from_alert=True))
    return subject


def has_metrics(ctx: Context, triage: Triage, others: Iterable[str]) -> bool:
    if triage.service is None or triage.window is None:
        return False
    return bool(triage.alert_metric) or any(metric_refs(ctx, name) for name in (triage.service, *others))


def metrics_of(ctx: Context, triage: Triage, service: str) -> list[Metric]:
    refs = [] if triage.discovered and service == triage.service else metric_refs(ctx, service)
    if (own := triage.alert_metric) and service == triage.service:
        rule = "".join(own.target.split())
        if not any(rule.startswith("".join(ref.target.split()) + sign) for ref in refs for sign in "<>="):
            refs = [*refs, own]
    return [Metric(service, ref, ctx.adapters.metric(ref), triage.alert) for ref in refs]


def add_metrics(ctx: Context, triage: Triage, reading: SystemReading) -> None:
    """Judges the triage again, now by its services' metrics too."""
    assert triage.window
    if triage.alert_metric and not _is_allowed(ctx, triage, triage.alert_metric):
        triage.alert_metric = None
    names = [reading.alerted.name, *(each.name for each in reading.others)]
    metrics = [metric for name in names for metric in metrics_of(ctx, triage, name)]
    outcomes = side_by_side(ctx, [partial(read_metric, each, triage.window) for each in metrics])
    readings: dict[str, list[MetricReading]] = defaultdict(list)
    for metric, outcome in zip(metrics, outcomes, strict=True):
        readings[metric.service] += [] if isinstance(outcome, str) else [outcome]
    reasons = (each if isinstance(each, str) else each.note for each in outcomes)
    triage.metrics_missed = missed_lines(zip(metrics, reasons, strict=True), triage.subject)
    triage.metrics_read = sum(map(len, readings.values()))

    links = links_of(ctx.settings, reading)
    evidence = evidence_with_metrics(reading.alerted, reading.others, readings, links, reading.alert)
    unseen = {each.name for each in reading.others if not (each.summaries or readings[each.name])}
    dependencies = [
        Dependency(service=each.service, state="unreadable") if each.service in unseen else each
        for each in evidence.dependencies
    ]
    triage.evidence = evidence.model_copy(update={"dependencies": [*dependencies, *reading.unreadable]})


def fresh_evidence(ctx: Context, triage: Triage, subject: Subject) -> Evidence:
    """Gives the triage its evidence, from logs and metrics across services. Nothing is posted or stored."""
    reading = read_alerted(ctx, subject, triage.window, triage.alert)
    triage.evidence = follow(ctx, reading)
    if has_metrics(ctx, triage, (each.name for each in reading.others)):
        add_metrics(ctx, triage, reading)
    return triage.evidence


def side_by_side(ctx: Context, reads: Sequence[Callable[[Budget], T]]) -> list[T | str]:
    """What each gave, or else why not. They share one deadline, so a server that hangs costs it once."""
    budget = Budget(len(reads), SECONDS)

    def attempt(read: Callable[[Budget], T]) -> T | str:
        try:
            return read(budget)
        except GemmaError as error:
            return redact(str(error)) if budget.seconds_left > 0 else f"No answer came within {SECONDS} s."
        except Exception:  # never worth the triage
            log.exception("reading a metric crashed; reference %s", ctx.request.id)
            return f"I hit a bug; my log has it under {ctx.request.id}."

    with ThreadPoolExecutor(_THREADS) as pool:
        outcomes = list(pool.map(attempt, reads[:MAX_METRICS]))
    return outcomes + [f"I read {MAX_METRICS} metrics at most."] * len(reads[MAX_METRICS:])


def missed_lines(reasons: Iterable[tuple[Metric, str]], subject: str) -> list[str]:
    """One line for each reason, however many metrics share it."""
    names = defaultdict(list)
    for metric, reason in reasons:
        whose = "" if metric.service == subject else f" of {metric.service}"
        names[reason].append(redact(metric.ref.name) + whose)
    names.pop("", None)
    return [
        f"Metric {first}{f' and {len(rest)} more' if rest else ''}: {reason}"
        for reason, (first, *rest) in names.items()
    ]


def _is_allowed(ctx: Context, triage: Triage, ref: MetricRef) -> bool:
    """Whoever can post in the channel can name any alarm, so it must be one that discovery would follow."""
    if ref.scheme != "cloudwatch" or triage.discovered:
        return True
    labels = {"aws_alarm": ref.target} | ({"aws_region": ref.region} if ref.region else {})
    alarm = Alert(state="firing", name=ref.name, key="", text="", at=triage.at, labels=labels)
    try:
        return bool(ctx.adapters.discover_logs(alarm)) or service_named_in(ctx, ref.target) == triage.service
    except GemmaError:
        return False
