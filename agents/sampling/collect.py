"""From a service's log sources to its evidence."""

import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from agents.parsing.sample import LogSample
from agents.ranking.engine import analyse
from agents.sampling.sampler import Sampler
from infra.core.evidence import Evidence, Finding
from infra.core.redaction import redact
from infra.logsources.base import Budget, LogSource, QueriedLog, Window

REQUESTS = 36  # for one triage; stopping a query and asking what changed can make it 40
SECONDS = 75  # long enough to wait out another triage's minute of quota

_FEWEST_REQUESTS = 12  # for each busy source, however many there are
_THREADS = 8
_LINK_MARGIN_SECONDS = 60
_WORDS = re.compile(r"[A-Za-z][A-Za-z ]{10,78}[A-Za-z]")


def collect_evidence(
    sources: Sequence[LogSource], *, window: Window | None, alert: str = "", grep: str = ""
) -> Evidence:
    """A source that fails is reported in the coverage, with whatever was read from it before."""
    queried = [source for source in sources if isinstance(source, QueriedLog)]
    samples = _sample(queried, window, grep) if queried else []
    in_order = iter(samples)
    logs = [next(in_order) if isinstance(source, QueriedLog) else source for source in sources]
    evidence = analyse(logs, alert=alert, window=window, grep=grep)
    for log, sample in zip(queried, samples, strict=True):
        for finding in evidence.findings:
            if finding.source == redact(log.name):
                finding.link = _link(log, sample, finding)
    return evidence


def _sample(logs: list[QueriedLog], window: Window | None, grep: str) -> list[LogSample]:
    if window is None:
        raise ValueError("a queried log needs a window")
    share = max(_FEWEST_REQUESTS, REQUESTS // len(logs))
    samplers = [Sampler(log, window, Budget(share, SECONDS), grep) for log in logs]
    if len(samplers) == 1:  # in this thread, where Ctrl-C and a job's timeout reach it
        samplers[0].begin()
        return [samplers[0].finish()]
    with ThreadPoolExecutor(_THREADS) as pool:
        list(pool.map(Sampler.begin, samplers))
        left = REQUESTS - sum(sampler.budget.spent for sampler in samplers)
        busy = [sampler.budget for sampler in samplers if sampler.wants_more]
        for budget in busy:
            budget.requests = max(_FEWEST_REQUESTS, budget.spent + left // len(busy))
        return list(pool.map(Sampler.finish, samplers))


def _link(log: QueriedLog, sample: LogSample, finding: Finding) -> str | None:
    """Narrowed by a few of the finding's words, as a minute of a busy log is many screens long."""
    if not finding.first_seen:
        return None
    start = finding.first_seen.timestamp() - _LINK_MARGIN_SECONDS
    end = (finding.last_seen or finding.first_seen).timestamp() + _LINK_MARGIN_SECONDS
    words = max(_WORDS.findall(finding.headline), key=len, default="")
    as_written = any(words in event.text for event in sample.events)
    return log.link(Window(start, end), words if as_written else "")
