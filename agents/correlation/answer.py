"""One piece of evidence from those of several services."""

from collections.abc import Mapping, Sequence

from agents.ranking.engine import ServiceAnalysis, coverage_of, distinct, findings_of
from agents.ranking.weights import Threshold
from infra.core.evidence import MAX_FINDINGS, ChainLink, Dependency, Evidence


def correlate(
    alerted: ServiceAnalysis,
    others: Sequence[ServiceAnalysis],
    depends_on: Mapping[str, Sequence[str]] | None,
    alert: str = "",
) -> Evidence:
    """`depends_on` is None where the links are not known. No argument is changed."""
    own = alerted.evidence
    troubled = {
        each.name: each
        for each in others
        if own.state == "failing" and each.evidence.state == "failing" and own.onset and each.evidence.onset
        if abs((own.onset - each.evidence.onset).total_seconds()) <= Threshold.ONE_EPISODE
    }
    path = [alerted]
    while callees := [
        each
        for name, each in troubled.items()
        if each not in path and (depends_on is None or name in depends_on.get(path[-1].name, ()))
    ]:
        path.append(min(callees, key=lambda each: each.evidence.onset or 0))
    chosen = [
        (each.name, each.link, found) for each in path[:0:-1] for found in distinct(each.candidates)[:2]
    ]
    chosen = chosen[: MAX_FINDINGS - 1] + [
        (alerted.name, alerted.link, c) for c in distinct(alerted.candidates)
    ]
    everyone = [alerted, *others]
    chain = [ChainLink(service=each.name, at=each.evidence.onset) for each in reversed(path)]
    return own.model_copy(
        update={
            "findings": findings_of(chosen[:MAX_FINDINGS]),
            "coverage": coverage_of([log for each in everyone for log in each.summaries]),
            "cause_service": path[-1].name if own.state == "failing" else None,
            "chain": chain if len(chain) > 1 else [],
            "dependencies": [_dependency(each) for each in others],
            "metrics": [change for each in everyone for change in each.metrics],
        }
    )


def _dependency(service: ServiceAnalysis) -> Dependency:
    evidence = service.evidence
    note = next((source.note for source in evidence.coverage.sources if source.note), "")
    found = Dependency(service=service.name, state="unknown", note=note, timeline=evidence.timeline)
    if evidence.state == "failing":
        found.state = "failing"
    elif not evidence.coverage.lines and not evidence.coverage.complete:
        found.state = "unreadable"
    elif evidence.state != "unknown":
        found.state = "normal"
    return found
