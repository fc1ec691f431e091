"""The evidence across services, once their metrics count as well as their logs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime

from agents.correlation import correlate
from agents.metrics.reading import MetricReading
from agents.metrics.relevance import relevant_changes
from agents.ranking.engine import ServiceAnalysis
from infra.core.evidence import Evidence, MetricChange

MAX_CHANGES = 8


def evidence_with_metrics(
    alerted: ServiceAnalysis,
    others: Sequence[ServiceAnalysis],
    readings: Mapping[str, Sequence[MetricReading]],
    depends_on: Mapping[str, Sequence[str]] | None,
    alert: str,
) -> Evidence:
    own = readings.get(alerted.name, ())
    changes = relevant_changes(own, alerted.evidence, alerted=bool(alert))
    services = [_with_metrics(alerted, own, changes, alert)]
    for service in others:  # each is judged by the alerted service's onset
        its_own = readings.get(service.name, ())
        moved = relevant_changes(its_own, services[0].evidence, alerted=False)
        services.append(_with_metrics(service, its_own, moved, ""))
        changes += moved
    beneath = [each for service in services[1:] for each in service.metrics if not each.ended]
    if alert and beneath and services[0].evidence.state != "failing":  # then the alert is its symptom
        services[0] = replace(services[0], evidence=_failing(services[0], beneath))
    evidence = correlate(services[0], services[1:], depends_on, alert) if others else services[0].evidence
    changes.sort(key=lambda each: (not each.is_trouble, each.service != evidence.cause_service))
    numbered = [each.model_copy(update={"id": f"M{n}"}) for n, each in enumerate(changes[:MAX_CHANGES], 1)]
    return evidence.model_copy(update={"metrics": numbered})


def _with_metrics(
    service: ServiceAnalysis, readings: Sequence[MetricReading], changes: Sequence[MetricChange], alert: str
) -> ServiceAnalysis:
    """Trouble in a metric is the service's trouble, whatever its logs show."""
    trouble, evidence = [each for each in changes if each.is_trouble], service.evidence
    ongoing = [each for each in trouble if not each.ended]
    if ongoing and evidence.state != "failing":
        evidence = _failing(service, ongoing)
    elif trouble and not evidence.shows_trouble:
        evidence = evidence.model_copy(update={"state": "recovered", "onset": _onset(trouble)})
    elif readings and not (evidence.coverage.sources or trouble or alert):  # it has only metrics
        is_doubtful = any(each.saturated or each.note for each in readings)
        evidence = evidence.model_copy(update={"state": "unknown" if is_doubtful else "quiet"})
    return replace(service, evidence=evidence, metrics=trouble)


def _failing(service: ServiceAnalysis, trouble: Sequence[MetricChange]) -> Evidence:
    update = {"state": "failing", "onset": _onset(trouble), "cause_service": service.name}
    return service.evidence.model_copy(update=update)


def _onset(trouble: Sequence[MetricChange]) -> datetime:
    """When callers began to notice, if any metric tells."""
    return min(trouble, key=lambda each: (not each.is_symptom, each.at)).at
