"""Pods' logs, state and events, straight from a cluster's API."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module

from infra.clouds.kubernetes import Cluster
from infra.core.errors import (
    ConfigError,
    GemmaError,
    OverBudget,
    Refused,
    SourceDenied,
    SourceError,
    SourceUnreadable,
)
from infra.core.records import Json
from infra.logsources.base import (
    POD_STREAM,
    Budget,
    LogEvent,
    LogPage,
    LogQuery,
    LogRef,
    PodState,
    SourceContext,
    Window,
)
from infra.logsources.kubernetes_containers import (
    ContainerLines,
    ContainerLog,
    ReadLimit,
    container_logs,
    is_recent,
    terminations,
)
from infra.logsources.kubernetes_pods import pod_state
from infra.logsources.kubernetes_workloads import Workload

MAX_CONTAINERS = 24
MAX_LINES, MAX_BYTES = 120_000, 48 << 20  # shared out among the containers

_THREADS = 6


@dataclass
class _Snapshot:
    window: Window
    events: list[LogEvent] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    whole: Window | None = None


def preload() -> None:
    with suppress(ImportError):  # the job that needs it will say so
        import_module("kubernetes")


def open_log(ref: LogRef, context: SourceContext) -> "KubernetesLog":
    return KubernetesLog(ref)


class KubernetesLog:
    """The API cannot search or page a log, so one bounded reading answers every query within its window.

    That reading counts as one request: a cluster has no quota for the budget to protect.
    """

    def __init__(self, ref: LogRef) -> None:
        self._ref = ref
        self._snapshot: _Snapshot | None = None
        self._state: PodState | None = None

    @property
    def name(self) -> str:
        return str(self._ref)

    def fetch(self, query: LogQuery, budget: Budget) -> LogPage:
        (start, end), snapshot, needle = query.window, self._snapshot, query.containing.casefold()
        if not (snapshot and snapshot.window.start <= start and end <= snapshot.window.end):
            budget.require()
            budget.charge()
            try:
                snapshot = self._snapshot = self._read(query.window, budget)
            except GemmaError as error:
                raise _as_source_error(error) from error.__cause__
        events = [each for each in snapshot.events if start <= (each.at or 0) <= end]
        if needle:
            events = [each for each in events if needle in each.text.casefold()]
        events = events[::-1] if query.newest_first else events
        return LogPage(events, None, " ".join(snapshot.notes), snapshot.whole)

    def link(self, window: Window, containing: str = "") -> str | None:
        return None

    def pod_state(self) -> PodState | None:
        return self._state

    def _read(self, window: Window, budget: Budget) -> _Snapshot:
        workload, snapshot, events = Workload.parse(self._ref.target), _Snapshot(window), []
        found, now, missing = workload.find(), min(window.end, time.time()), None
        try:
            events = list(workload.events(found.pods))
        except GemmaError as error:
            snapshot.notes.append(f"Its events are missing. {error}")
            missing = error
        # Before the logs, so that it stands if they are refused.
        self._state = pod_state(found, events, Window(window.start, now))._replace(missing=missing)
        _add_logs(snapshot, workload.cluster, found.pods, budget)
        snapshot.events += [each for pod in found.pods for each in terminations(pod)]
        snapshot.events += [line for event in events for line in event.as_lines()]
        snapshot.events += [
            LogEvent(now, each.lines[0], POD_STREAM, "ERROR")
            for each in self._state.problems
            if each.ongoing and each.conclusive
        ]
        snapshot.events.sort(key=lambda event: event.at or 0)
        return snapshot


def _add_logs(snapshot: _Snapshot, cluster: Cluster, pods: list[Json], budget: Budget) -> None:
    window = snapshot.window
    every = sorted((log for pod in pods for log in container_logs(pod, window)), key=lambda log: log.rank)
    if not (logs := every[:MAX_CONTAINERS]):
        return
    limit = ReadLimit(MAX_LINES // len(logs), MAX_BYTES // len(logs))
    with ThreadPoolExecutor(_THREADS) as pool:
        results = list(pool.map(partial(_try_to_read, cluster, window, limit, budget), logs))
    read = [each for each in results if isinstance(each, ContainerLines)]
    failures = [each for each in results if isinstance(each, GemmaError)]
    # The events may well say why a node does not answer; they cannot make up for a missing permission.
    if not read and isinstance(failures[0], Refused | ConfigError):
        raise failures[0]
    snapshot.events += [event for each in read for event in each.events]
    snapshot.whole = _read_in_full(read, window)
    if len(every) > len(logs):
        snapshot.notes.append(f"Read {len(logs)} of {len(every)} containers' logs, those in trouble first.")
    if cut := sum(each.cut for each in read):
        snapshot.notes.append(
            f"{cut} of {len(logs)} logs were too long to read whole. Try a shorter --since."
        )
    if failures:
        snapshot.notes.append(f"{len(failures)} of {len(logs)} logs were not read. {failures[0]}")


def _try_to_read(
    cluster: Cluster, window: Window, limit: ReadLimit, budget: Budget, log: ContainerLog
) -> ContainerLines | GemmaError:
    if budget.seconds_left <= 0:
        return OverBudget("The time allowed for one reading ran out.", "Try a shorter --since.")
    try:
        return log.read(cluster, window, limit)
    except GemmaError as error:
        return error


def _read_in_full(read: list[ContainerLines], window: Window) -> Window | None:
    """What came before a pod's first line is unknown, not quiet: logs rotate, and go with their pod."""
    spans = [(each.events[0].at or 0, each.events[-1].at or 0, each.cut) for each in read if each.events]
    if not spans:
        return None
    cut = [Window(first, last) for first, last, is_cut in spans if is_cut]
    earliest = min(first for first, _, _ in spans)
    if is_recent(window):
        return Window(max((each.start for each in cut), default=earliest), window.end)
    return Window(earliest, min((each.end for each in cut), default=window.end))


def _as_source_error(error: GemmaError) -> SourceError:
    if isinstance(error, SourceError):
        return error
    return (SourceDenied if isinstance(error, Refused | ConfigError) else SourceUnreadable)(
        error.cause, error.fix
    )
