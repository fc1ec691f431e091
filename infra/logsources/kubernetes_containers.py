"""The log of one run of one container."""

import time
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import NamedTuple

from infra.clouds.kubernetes import Cluster, field, name_of, time_at
from infra.core.records import Json
from infra.logsources.base import POD_STREAM, LogEvent, Window

_RECENT_SECONDS = 120


class ReadLimit(NamedTuple):
    lines: int
    size: int  # in bytes


class ContainerLines(NamedTuple):
    events: list[LogEvent]
    cut: bool


class ContainerLog(NamedTuple):
    pod: str
    container: str
    previous: bool
    rank: int  # where there are too many to read, the lowest go first

    @property
    def stream(self) -> str:
        return f"{self.pod}/{self.container}" + " (previous)" * self.previous

    def read(self, cluster: Cluster, window: Window, limit: ReadLimit) -> ContainerLines:
        """The API has a start but no end: a recent window is read from its tail, an old one from its head."""
        from_tail = is_recent(window)
        wanted = limit.lines if from_tail else 0
        content = self._request(cluster, window, wanted, limit.size)
        if from_tail and len(content) >= limit.size:  # the size limit cuts off the newest lines
            wanted = max(1, content.count(b"\n") // 2)
            content = self._request(cluster, window, wanted, limit.size)
        events = list(self._parse(content))
        if from_tail:
            return ContainerLines(events, cut=len(events) >= wanted or len(content) >= limit.size)
        past_the_end = any((event.at or 0) > window.end for event in events[-1:])
        return ContainerLines(events, cut=len(content) >= limit.size and not past_the_end)

    def _request(self, cluster: Cluster, window: Window, lines: int, size: int) -> bytes:
        query = {
            "container": self.container,
            "previous": "true" * self.previous,
            "timestamps": "true",
            "sinceTime": f"{datetime.fromtimestamp(max(window.start, 1), UTC):%Y-%m-%dT%H:%M:%SZ}",
            "tailLines": str(lines or ""),
            "limitBytes": str(size),
        }
        return cluster.pod_log(self.pod, query)

    def _parse(self, content: bytes) -> Iterator[LogEvent]:
        at, stream = None, self.stream
        for line in content.decode(errors="replace").removesuffix("\n").split("\n"):
            stamp, _, text = line.partition(" ")
            try:
                at = datetime.fromisoformat(stamp).timestamp()
            except ValueError:  # the kubelet's own complaint, or the rest of a line
                text = line
            if at is not None:
                yield LogEvent(at, text.rstrip("\r"), stream)


def is_recent(window: Window) -> bool:
    return window.end > time.time() - _RECENT_SECONDS


def container_logs(pod: Json, window: Window) -> Iterator[ContainerLog]:
    """Those that ran during the window."""
    name = name_of(pod)
    if not (statuses := statuses_of(pod)) and field(pod, "spec.nodeName"):
        yield from (ContainerLog(name, each["name"], False, 2) for each in field(pod, "spec.containers", []))
    for status in statuses:
        state, last = field(status, "state", {}), field(status, "lastState.terminated")
        restarted = last is not None and _ended_after(last, window.start)
        if restarted:
            yield ContainerLog(name, status["name"], True, 0)
        # While a container waits to restart, its current log is the previous one.
        if "waiting" not in state and _ended_after(state.get("terminated"), window.start):
            succeeded = field(state, "terminated.exitCode") == 0
            yield ContainerLog(
                name, status["name"], False, 3 if succeeded else 2 if status.get("ready") else 1
            )


def terminations(pod: Json) -> Iterator[LogEvent]:
    """A process that is killed, as for its memory, logs nothing of it, and there is no event either."""
    for status in statuses_of(pod):
        for ended in (field(status, "lastState.terminated"), field(status, "state.terminated")):
            if ended and ended.get("exitCode") and (at := time_at(ended, "finishedAt")):
                text = f"Container {status['name']} of pod/{name_of(pod)} terminated: {ending_of(ended)}"
                # The time is cut to the second, and the container's last words must come before it.
                yield LogEvent(min(at.timestamp() + 0.999, time.time()), text, POD_STREAM, "ERROR")


def ending_of(ended: Json) -> str:
    return f"{ended.get('reason', 'Error')} (exit code {ended.get('exitCode', 0)})"


def statuses_of(pod: Json) -> list[Json]:
    return [*field(pod, "status.containerStatuses", []), *field(pod, "status.initContainerStatuses", [])]


def _ended_after(terminated: Json | None, moment: float) -> bool:
    finished = time_at(terminated, "finishedAt")
    return finished is None or finished.timestamp() + 1 >= moment
