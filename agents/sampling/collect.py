"""From a service's log sources to its evidence."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

from agents.parsing.sample import LogSample
from agents.ranking.alert import AlertText
from agents.ranking.engine import ServiceAnalysis, analyse_service
from agents.ranking.summary import summarise
from agents.sampling.sampler import Sampler
from infra.core.evidence import Evidence, Finding, SourceCoverage
from infra.core.redaction import redact
from infra.logsources.base import (
    POD_STREAM,
    Budget,
    LogSource,
    PodProblem,
    PodSource,
    PodState,
    QueriedLog,
    StreamedLog,
    Window,
)

REQUESTS = 36  # for one triage; stopping a query and asking what changed can make it 40
SECONDS = 75  # long enough to wait out another triage's minute of quota
DEPENDENCY_REQUESTS = 60  # for all of them together
DEPENDENCY_SECONDS = 60


class Meanwhile(NamedTuple):
    """What to do if a source's first page is slow to come."""

    after: float  # seconds
    show: Callable[[Callable[[], list[ServiceAnalysis]]], None]  # may ask what the other sources gave


class _Limits(NamedTuple):
    requests: int
    seconds: float
    fewest: int  # requests for each busy source, however many there are


_FEWEST_REQUESTS = 12  # for each busy source of the alerted service
_THREADS = 8
_LINK_MARGIN_SECONDS = 60
_WORDS = re.compile(r"[A-Za-z][A-Za-z ]{10,78}[A-Za-z]")


def collect_evidence(
    sources: Sequence[LogSource], *, window: Window | None, alert: str = "", grep: str = ""
) -> Evidence:
    """For logs that belong to no named service."""
    return read_service("", sources, window=window, alert=alert, grep=grep).evidence


def read_service(
    name: str,
    sources: Sequence[LogSource],
    *,
    window: Window | None,
    alert: str = "",
    grep: str = "",
    meanwhile: Meanwhile | None = None,
) -> ServiceAnalysis:
    """A source that fails is reported in the coverage, with whatever was read from it before."""
    limits = _Limits(REQUESTS, SECONDS, _FEWEST_REQUESTS)
    return _read({name: sources}, window, alert, grep, limits, meanwhile if len(sources) > 1 else None)[0]


def read_services(
    services: Mapping[str, Sequence[LogSource]],
    *,
    window: Window | None,
    grep: str = "",
    meanwhile: Meanwhile | None = None,
) -> list[ServiceAnalysis]:
    """The services that an alerted one depends on, side by side in one budget. Give the nearest first."""
    return _read(services, window, "", grep, _Limits(DEPENDENCY_REQUESTS, DEPENDENCY_SECONDS, 1), meanwhile)


def _read(
    services: Mapping[str, Sequence[LogSource]],
    window: Window | None,
    alert: str,
    grep: str,
    limits: _Limits,
    meanwhile: Meanwhile | None,
) -> list[ServiceAnalysis]:
    analysed = partial(_analysed, services, window, alert, grep)
    if not (logs := [each for own in services.values() for each in own if isinstance(each, QueriedLog)]):
        return analysed([])
    if window is None:
        raise ValueError("a queried log needs a window")
    share = max(limits.fewest, limits.requests // len(logs))
    samplers = [Sampler(log, window, Budget(share, limits.seconds), grep) for log in logs]
    if len(samplers) == 1 and not meanwhile:  # in this thread, where Ctrl-C and a job's timeout reach it
        samplers[0].begin()
        return analysed([samplers[0].finish()])
    finish = cache(Sampler.finish)
    with ThreadPoolExecutor(_THREADS) as pool:
        begun = [pool.submit(sampler.begin) for sampler in samplers]
        if meanwhile and (slow := wait(begun, meanwhile.after).not_done):
            each_source = zip(logs, samplers, begun, strict=True)
            so_far = (_awaited(log) if page in slow else finish(each) for log, each, page in each_source)
            meanwhile.show(partial(analysed, so_far))
        for page in begun:
            page.result()
        left = limits.requests - sum(sampler.budget.spent for sampler in samplers)
        busy = [sampler.budget for sampler in samplers if sampler.wants_more]
        for budget in busy:
            budget.requests = max(limits.fewest, budget.spent + left // len(busy))
        return analysed(list(pool.map(finish, samplers)))


def _analysed(
    services: Mapping[str, Sequence[LogSource]],
    window: Window | None,
    alert: str,
    grep: str,
    of_queried: Iterable[LogSample],
) -> list[ServiceAnalysis]:
    samples, analyses = iter(of_queried), []
    for name, sources in services.items():
        logs = [next(samples) if isinstance(source, QueriedLog) else source for source in sources]
        sampled = [
            (source, log)
            for source, log in zip(sources, logs, strict=True)
            if isinstance(source, QueriedLog) and isinstance(log, LogSample)
        ]
        summaries = [summarise(_own_lines(*each), window, grep) for each in zip(sources, logs, strict=True)]
        link, pods = partial(_link, sampled), _pod_states(sources, grep)
        analyses.append(analyse_service(name, summaries, AlertText(alert), link, pods))
    return analyses


def _own_lines(source: LogSource, log: StreamedLog | LogSample) -> StreamedLog | LogSample:
    """Read as log lines, an old restart or a stale event would pass for the service's last words."""
    if isinstance(source, PodSource) and isinstance(log, LogSample):
        return replace(log, events=[event for event in log.events if event.stream != POD_STREAM])
    return log


def _pod_states(sources: Sequence[LogSource], grep: str) -> list[tuple[str, PodState]]:
    def wanted(problem: PodProblem) -> bool:
        return grep.casefold() in redact("\n".join(problem.lines)).casefold()

    states = [(each.name, each.pod_state()) for each in sources if isinstance(each, PodSource)]
    return [
        (name, state._replace(problems=list(filter(wanted, state.problems))))
        for name, state in states
        if state
    ]


def _awaited(log: QueriedLog) -> LogSample:
    return LogSample(
        [], [], SourceCoverage(name=log.name, status="cut_short", note="It has not answered yet.")
    )


def _link(sampled: list[tuple[QueriedLog, LogSample]], finding: Finding) -> str | None:
    """Narrowed by a few of the finding's words, as a minute of a busy log is many screens long."""
    own = [(log, sample) for log, sample in sampled if redact(log.name) == finding.source]
    if not own or not finding.first_seen:
        return None
    log, sample = own[0]
    start = finding.first_seen.timestamp() - _LINK_MARGIN_SECONDS
    end = (finding.last_seen or finding.first_seen).timestamp() + _LINK_MARGIN_SECONDS
    words = max(_WORDS.findall(finding.headline), key=len, default="")
    as_written = any(words in event.text for event in sample.events)
    return log.link(Window(start, end), words if as_written else "")
