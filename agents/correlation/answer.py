"""One piece of evidence from those of several services."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

from agents.correlation.blame import Hop, Walk, Walker
from agents.correlation.graph import Graph
from agents.correlation.lines import chosen_lines
from agents.correlation.requests import Requests
from agents.correlation.skipped import SkippedStep, skipped_steps
from agents.correlation.trouble import Trouble, trouble_in
from agents.correlation.unseen import unseen_trouble
from agents.parsing.severity import Severity
from agents.ranking.alert import AlertText
from agents.ranking.engine import GRAVITY, ServiceAnalysis, coverage_of, findings_of, moment
from agents.ranking.weights import Threshold
from infra.core.evidence import ChainLink, Dependency, Evidence
from infra.core.redaction import redact
from infra.logsources.base import Window


class _System(NamedTuple):
    """What holds whichever service was alerted."""

    services: Sequence[ServiceAnalysis]
    graph: Graph
    requests: Requests
    skipped: list[SkippedStep]

    @classmethod
    def of(cls, services: Sequence[ServiceAnalysis], depends_on: Mapping[str, Sequence[str]] | None) -> Self:
        graph, requests = Graph([each.name for each in services], depends_on), Requests(services)
        return cls(services, graph, requests, skipped_steps(services, requests, graph))


def correlate(
    alerted: ServiceAnalysis,
    others: Sequence[ServiceAnalysis],
    depends_on: Mapping[str, Sequence[str]] | None,
    alert: str = "",
) -> Evidence:
    """`depends_on` is None where the links are not known. No argument is changed."""
    return _correlated(alerted, _System.of([alerted, *others], depends_on), alert)


def reached_last(services: Sequence[ServiceAnalysis], alert: str) -> ServiceAnalysis:
    """The likeliest to have been alerted on: the one at the end of the longest chain of trouble."""
    system = _System.of(services, None)

    def likelihood(service: ServiceAnalysis) -> tuple[float, ...]:
        own = service.evidence
        chain = _correlated(service, system, alert).chain if own.state == "failing" else []
        onset = own.onset.timestamp() if own.onset else 0
        return bool(own.coverage.start), GRAVITY.index(own.state), len(chain), onset, own.coverage.lines

    return max(services, key=likelihood)


def _correlated(alerted: ServiceAnalysis, system: _System, alert: str) -> Evidence:
    everyone, graph, requests, skipped = system
    own, others = alerted.evidence, [each for each in everyone if each is not alerted]

    def troubles_in(episode: Window) -> dict[str, Trouble]:
        return {each.name: trouble_in(each, episode, skipped) for each in everyone}

    end = _end(everyone)
    state = own.state
    steps: list[Hop] = []
    # A single failure can take long to be noticed, as when a job times out.
    reach = (
        Threshold.LONGEST_PAUSE if _is_about_one_failure(AlertText(alert)) else Threshold.NEW_ERROR_SECONDS
    )
    episode = Window(end - reach + Threshold.ONE_EPISODE, end)
    if state != "failing" or _only_warns(alerted):
        troubles = troubles_in(episode)
        if steps := unseen_trouble(alerted.name, troubles, graph, requests, AlertText(alert)):
            state = "failing"
    if own.shows_trouble and not steps:
        episode = _episode(alerted, end)
        troubles = troubles_in(episode)
        steps = [Hop(troubles[alerted.name], own.onset.timestamp() if own.onset else None)]
    walk = Walker(troubles, graph, requests).walk(steps) if steps else Walk([])
    chain = _chain(walk, troubles)
    on_chain = {link.service for link in chain} if state == "failing" else set()
    evidence = own.model_copy(
        update={
            "state": state,
            "coverage": coverage_of([log for each in everyone for log in each.summaries]),
            "chain": chain if chain[1:] else [],
            "dependencies": [
                _dependency(troubles[each.name], episode, each.name in on_chain) for each in others
            ],
            "metrics": [change for each in everyone for change in each.metrics],
        }
    )
    if state == "failing":
        evidence.cause_service, evidence.also_suspected = chain[0].service, walk.also_suspected
    if walk.steps[1:] or state != own.state:
        shown = chosen_lines(walk.steps, requests)
        owners = {log: each for each in everyone for log in each.summaries}
        # The state of pods is in none of the logs.
        found = [(owners.get(each.log, step.trouble.service), each) for step, each in shown]
        evidence.findings = findings_of([(owner.name, owner.link, each) for owner, each in found])
    if state != own.state:
        evidence.onset = chain[0].at
    return evidence


def _is_about_one_failure(alert: AlertText) -> bool:
    return alert.about_errors and not alert.about_a_rate


def _only_warns(service: ServiceAnalysis) -> bool:
    """It is called failing only because an alert came while a warning was frequent."""
    return all(
        signal.kind == "errors"
        and not signal.conclusive
        and all(each.severity < Severity.ERROR for each in signal.patterns)
        for signal in service.assessment.episode
    ) and bool(service.assessment.episode)


def _end(services: Sequence[ServiceAnalysis]) -> float:
    ends = [log.end for each in services for log in each.summaries if log.timed and log.total]
    return max([*ends, *(change.at.timestamp() for each in services for change in each.metrics)], default=0)


def _episode(alerted: ServiceAnalysis, end: float) -> Window:
    own = alerted.evidence
    if own.state == "recovered":
        end = max((each.end for each in alerted.assessment.episode if each.log.timed), default=end)
    start = own.onset.timestamp() if own.onset else end
    return Window(start, max(start, end))


def _chain(walk: Walk, troubles: Mapping[str, Trouble]) -> list[ChainLink]:
    """From the service at fault to the alerted one, with those in between that showed it too."""
    chain = []
    for step in walk.steps:
        for between in (troubles[name] for name in step.through if name in troubles):
            signs = [*between.errors, *between.of("slow", "silent")]
            since = (step.start or 0) - Threshold.SKEW
            if starts := [sign.start for sign in signs if sign.start and sign.start >= since]:
                chain.append(ChainLink(service=between.name, at=moment(min(starts))))
        chain.append(ChainLink(service=step.trouble.name, at=moment(step.start), why=redact(step.why)))
    return list({link.service: link for link in reversed(chain)}.values())


def _dependency(trouble: Trouble, episode: Window, on_chain: bool) -> Dependency:
    """It is normal only if it was seen, all of it, while the alerted service was in trouble."""
    service, evidence = trouble.service, trouble.service.evidence
    sources = evidence.coverage.sources
    failed = [each for each in sources if each.status not in ("complete", "empty", "sampled")]
    found = Dependency(service=service.name, state="unknown", timeline=evidence.timeline)
    lasting = [each for each in trouble.errors if each.is_error and each.count >= Threshold.FEWEST_ERRORS]
    sampled = [log for log in service.summaries if log.coverage.status == "sampled"]
    if failed:
        found.note = failed[0].note
    if failed and not evidence.coverage.lines and not service.metrics:
        found.state = "unreadable"
    elif (
        on_chain or trouble.of("down", "metric") or (evidence.state == "failing" and not _only_idle(service))
    ):
        found.state = "failing"
    elif trouble.of("silent", "idle") or evidence.state == "failing":
        found.note = "Its usual lines stopped, as they do when nothing calls it."
    elif lasting:
        found.note = "It logged new errors, which nothing ties to this trouble."
    elif evidence.state == "unknown" or failed:
        found.note = found.note or next(
            (each.note for each in sources if each.note), "It logged too little to judge."
        )
    elif any(log.elapsed(episode.end) <= log.elapsed(episode.start) for log in sampled):
        found.note = "The part of its log that was read is from another time."
    else:
        found.state = "normal"
    return found


def _only_idle(service: ServiceAnalysis) -> bool:
    episode = service.assessment.episode
    return bool(episode) and all(signal.kind == "silence" for signal in episode)
