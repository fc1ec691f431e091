"""What metrics add to a recheck: one that is still high is never "recovered"."""

import time
from collections.abc import Mapping
from functools import partial

from agents.health.recovery import STILL_FAILING, Recheck
from agents.metrics.recheck import MetricRecheck, recheck_metric
from infra.core.records import HOUR
from infra.core.redaction import redact
from infra.logsources.base import Window
from jobs.runtime.context import Context
from jobs.triage.metrics import metrics_of, missed_lines, side_by_side
from jobs.triage.record import Triage
from jobs.triage.subjects import log_refs


def recheck_metrics(ctx: Context, triage: Triage, outcomes: Mapping[str, Recheck]) -> None:
    """Amends what the logs said. The metrics of a service with no outcome count as the alerted one's."""
    known = {(each.service, each.name): each for each in triage.evidence.metrics if each.is_trouble}
    services = dict.fromkeys([*outcomes, *(service for service, _ in known)])
    watched = [
        (metric, change)
        for service in services
        for metric in metrics_of(ctx, triage, service)
        if (change := known.get((service, redact(metric.ref.name)))) or not metric.ref.from_alert
    ]
    window = Window(time.time() - HOUR, time.time())
    results = side_by_side(ctx, [partial(recheck_metric, *each, window) for each in watched])
    proofs = [result for (_, change), result in zip(watched, results, strict=True) if change]
    is_over = bool(proofs) and all(isinstance(each, MetricRecheck) and each.is_back for each in proofs)
    for name, outcome in outcomes.items():
        own = [
            (metric, change, result)
            for (metric, change), result in zip(watched, results, strict=True)
            if name == (metric.service if metric.service in outcomes else triage.subject)
        ]
        missed = [(metric, change, result) for metric, change, result in own if isinstance(result, str)]
        outcome.metrics = [result for _, _, result in own if isinstance(result, MetricRecheck)]
        if own and not (log_refs(ctx, name) or (triage.discovered and name == triage.subject)):
            outcome.verdict, outcome.has_logs = "no_metric" if missed else "unseen", False
        notes = missed_lines(((metric, why) for metric, _, why in missed), name)
        outcome.note = " ".join([outcome.note, *notes]).strip()
        _amend(outcome, is_over=is_over, is_unknown=any(change for _, change, _ in missed))


def _amend(outcome: Recheck, *, is_over: bool, is_unknown: bool) -> None:
    if outcome.verdict in STILL_FAILING:
        return
    if not all(each.is_back for each in outcome.metrics):
        outcome.verdict = "unchanged"
    elif is_unknown:
        outcome.verdict = "no_metric"
    elif is_over and outcome.verdict in ("unseen", "too_soon") and not outcome.before.errors:
        # The logs never showed it, and the metrics show its end. Silence would still be a doubt.
        outcome.verdict = "recovered"
