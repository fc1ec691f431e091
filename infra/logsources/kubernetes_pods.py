"""What is wrong with a workload's pods, from their status and events. A pod that never ran logs nothing."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

from infra.clouds.kubernetes import field, name_of, time_at
from infra.core.records import MINUTE, Json
from infra.logsources.base import PodProblem, PodState, Window
from infra.logsources.kubernetes_containers import ending_of, statuses_of
from infra.logsources.kubernetes_workloads import ClusterEvent, Found

_GRACE = 2 * MINUTE  # for a new pod to find a node and pass its probes
_STABLE = 10 * MINUTE  # the kubelet forgets a container's crashes once it has run so long
_LONGEST_BACK_OFF = 5 * MINUTE
_LOOP_RESTARTS = 3
_CLOCK_SKEW = 10
_NAMED_PODS = 3
_STARTING = ("ContainerCreating", "PodInitializing", "")
_SIGNALLED = (132, 134, 135, 136, 137, 139)  # 128 + a signal that leaves no time to log
_NOT_STARTED = ("StartError", "ContainerCannotRun")
_REMOVED = ("Evicted", "Preempted", "Preempting", "OOMKilling")
_PROBES = ("Unhealthy",)


def pod_state(found: Found, events: Sequence[ClusterEvent], window: Window) -> PodState:
    """`window` ends no later than now. Status is of the present, so what began after it is left out."""
    events = sorted(
        (each for each in events if each.first <= window.end + _CLOCK_SKEW), key=lambda each: each.last
    )
    warnings = [each for each in events if each.type == "Warning"]
    pods = [
        _Pod(each, warnings, window.end)
        for each in found.pods
        if not field(each, "metadata.deletionTimestamp")
    ]
    live = [pod for pod in pods if pod.phase not in ("Succeeded", "Failed")]
    ready = sum(pod.is_ready for pod in live)
    problems = [
        problem for pod in pods for problem in pod.problems(bool(ready) or any(map(pod.is_replaced_by, pods)))
    ]
    problems += _of_workload(found.manifest, len(live), events, window)
    problems = _merged(
        [each for each in problems if each.start <= window.end + _CLOCK_SKEW and each.end >= window.start]
    )
    if not ready:  # there is no grace while nothing serves
        problems = [replace(each, conclusive=each.conclusive or bool(each.pods)) for each in problems]
    shown = "\n".join(line for each in problems for line in each.lines)
    others = [_of_event(each) for each in warnings if each.last >= window.start and each.message not in shown]
    return PodState(ready, len(live), [*problems, *_merged(others)])


class _Pod:
    def __init__(self, manifest: Json, warnings: Sequence[ClusterEvent], now: float) -> None:
        self._manifest, self._now = manifest, now
        self.name, self.phase = name_of(manifest), field(manifest, "status.phase", "")
        self.created = (
            _seconds(manifest, "status.startTime") or _seconds(manifest, "metadata.creationTimestamp") or now
        )
        uid = field(manifest, "metadata.uid")  # a StatefulSet's new pod has the name of the last
        self._warnings = [
            each for each in warnings if each.subject == f"pod/{self.name}" and each.uid in ("", uid)
        ]
        self._conditions = {each["type"]: each for each in field(manifest, "status.conditions", [])}

    @property
    def is_ready(self) -> bool:
        if "Ready" in self._conditions:
            return bool(self._conditions["Ready"].get("status") == "True")
        statuses = field(self._manifest, "status.containerStatuses", [])
        return bool(statuses) and all(each.get("ready") for each in statuses)

    def is_replaced_by(self, other: "_Pod") -> bool:
        return other.created > self.created or (other.created == self.created and other.phase != "Failed")

    def problems(self, replaced: bool) -> list[PodProblem]:
        """A pod that has failed for good stays listed. It matters only until another takes its place."""
        if self.phase == "Succeeded":
            return []
        found = [each for status in statuses_of(self._manifest) for each in self._of_container(status)]
        if self.phase == "Failed":
            found = [*self._given_up()] or found
            return [replace(each, ongoing=False, end=each.start) for each in found] if replaced else found
        return found if self.is_ready or any(each.ongoing for each in found) else [*found, *self._not_ready()]

    def _problem(
        self, lines: Sequence[str], start: float, role: Literal["cause", "symptom"], *, patient: bool = False
    ) -> PodProblem:
        """`patient` is for what any pod may go through as it starts."""
        conclusive = not patient or self._now - start >= _GRACE
        return PodProblem(tuple(filter(None, lines)), start, self._now, role, True, conclusive, (self.name,))

    def _latest(self, *reasons: str, since: float = 0, saying: str = "") -> ClusterEvent | None:
        matching = (
            each
            for each in reversed(self._warnings)
            if each.reason in (reasons or [each.reason]) and each.last + 1 >= since and saying in each.message
        )
        return next(matching, None)

    def _of_container(self, status: Json) -> Iterator[PodProblem]:
        waiting = field(status, "state.waiting", {})
        if (reason := waiting.get("reason", "")) not in (*_STARTING, "CrashLoopBackOff"):
            # Once it backs off, only the event still has the registry's answer.
            why = self._latest("Failed", saying="Failed to pull") if "Image" in reason else None
            headline = f"Container {status['name']} cannot start: {reason}: {waiting.get('message', '')}"
            last_ran = _seconds(status, "lastState.terminated.finishedAt")
            start = last_ran or min(self.created, why.first if why else self.created)
            yield self._problem([headline.rstrip(": "), str(why or "")], start, "cause")
            return
        current, last = field(status, "state.terminated"), field(status, "lastState.terminated")
        if current and not _failed(current) and (self.phase == "Failed" or self._is_init(status)):
            return  # it got through in the end
        if (ended := current or last) and (
            _failed(ended) or reason == "CrashLoopBackOff" or self._loops(status, ended)
        ):
            yield self._crash(status, ended, is_down=bool(current or waiting))
        elif reason == "CrashLoopBackOff":
            yield self._problem(
                [f"Container {status['name']} is in CrashLoopBackOff"], self._unready_since(), "symptom"
            )

    def _crash(self, status: Json, ended: Json, is_down: bool) -> PodProblem:
        at, restarts = _seconds(ended, "finishedAt") or self._now, status.get("restartCount", 0)
        headline = f"Container {status['name']} terminated: {ending_of(ended)}"
        probe = None
        if is_oom := ended.get("reason") == "OOMKilled":
            limit = field(self._spec_of(status), "resources.limits.memory")
            headline += f", with a memory limit of {limit}" if limit else ""
        elif ended.get("exitCode") in (0, 137, 143):
            probes = (
                self._latest(*_PROBES, since=at - _GRACE, saying=f"{kind} probe")
                for kind in ("Liveness", "Startup")
            )
            if probe := next((each for each in probes if each and each.first <= at + 1), None):
                headline += f", after {probe.message}"
        told = [line for line in str(ended.get("message") or "").splitlines() if line.strip()][-3:]
        if (not_started := ended.get("reason") in _NOT_STARTED) and told:
            headline += f": {told.pop()}"
        backing_off = field(status, "state.waiting.reason") == "CrashLoopBackOff"
        history = f"Restarts: {restarts:,}" + ", and it is in CrashLoopBackOff" * backing_off
        killed = ended.get("exitCode") in _SIGNALLED and not probe
        loops = backing_off or self._loops(status, ended)
        problem = self._problem(
            [headline, *told, history],
            self._loop_began(status, ended, at) if loops else at,
            "cause" if is_oom or not_started or killed else "symptom",
        )
        is_back = (
            status.get("ready") or self._now - at > _STABLE
        )  # if still unready, it is for another reason
        return problem if is_down or loops or not is_back else replace(problem, ongoing=False, end=at)

    def _loops(self, status: Json, ended: Json) -> bool:
        """Between two crashes it runs, and may even be ready. It is out once it runs much longer."""
        at = _seconds(ended, "finishedAt") or self._now
        lasted = at - (_seconds(ended, "startedAt") or at - _GRACE)
        running = self._now - (_seconds(status, "state.running.startedAt") or at)
        often = status.get("restartCount", 0) >= _LOOP_RESTARTS and lasted < _STABLE
        return bool(often and running < max(2 * lasted, _GRACE))

    def _loop_began(self, status: Json, ended: Json, at: float) -> float:
        """Only the last crash is kept. If there was no time for a calm spell, it always crashed."""
        if backed_off := self._latest("BackOff", since=at - _STABLE, saying="restarting"):
            return min(at, backed_off.first)
        cycle = at - (_seconds(ended, "startedAt") or at) + _LONGEST_BACK_OFF
        from_the_start = at - self.created <= status.get("restartCount", 0) * cycle
        return min(at, self.created if from_the_start else self._unready_since())

    def _given_up(self) -> Iterator[PodProblem]:
        if reason := field(self._manifest, "status.reason"):
            at = (
                _seconds(self._conditions.get("DisruptionTarget"), "lastTransitionTime")
                or self._unready_since()
            )
            yield self._problem(
                [f"Pod {reason}: {field(self._manifest, 'status.message', '')}".rstrip(": ")], at, "cause"
            )

    def _not_ready(self) -> Iterator[PodProblem]:
        scheduled, since = self._conditions.get("PodScheduled", {}), self._unready_since()
        if scheduled.get("status") == "False":
            why = scheduled.get("message") or getattr(self._latest("FailedScheduling"), "message", "")
            headline = f"Pod is Pending, {scheduled.get('reason', 'Unschedulable')}: {why}".rstrip(": ")
            since = _seconds(scheduled, "lastTransitionTime") or self.created
            yield self._problem(
                [headline, str(self._latest("FailedScheduling") or "")], since, "cause", patient=True
            )
            return
        event = self._latest(since=since - MINUTE)  # a probe fails a few times before the pod is unready
        if (
            any(each.get("started") is False for each in statuses_of(self._manifest))
            and self.phase == "Running"
        ):
            return  # within what its start-up probe allows, which for a model is many minutes
        if event:
            role: Literal["cause", "symptom"] = "symptom" if event.reason in _PROBES else "cause"
            state = "Pending" if self.phase == "Pending" else "not ready"
            headline = f"Pod is {state}, {event.reason}: {event.message}"
            start = since if event.first < since - _STABLE else min(since, event.first)
            yield self._problem([headline, str(event)], start, role, patient=True)
        elif self._now - since >= (_STABLE if self.phase == "Pending" else _GRACE):  # an image can be large
            why = self._conditions.get("Ready", {}).get("message") or f"it is {self.phase}"
            yield self._problem([f"Pod is not ready: {why}"], since, "symptom")

    def _unready_since(self) -> float:
        changed = _seconds(self._conditions.get("Ready"), "lastTransitionTime")
        return self._now if self.is_ready else changed or self.created

    def _is_init(self, status: Json) -> bool:
        return status in field(self._manifest, "status.initContainerStatuses", [])

    def _spec_of(self, status: Json) -> Json | None:
        containers = [
            *field(self._manifest, "spec.containers", []),
            *field(self._manifest, "spec.initContainers", []),
        ]
        return next((each for each in containers if each["name"] == status["name"]), None)


def _of_workload(
    manifest: Json | None, pods: int, events: Sequence[ClusterEvent], window: Window
) -> Iterator[PodProblem]:
    """Why there are too few pods to ask."""
    if manifest is None or (wanted := field(manifest, "spec.replicas")) is None:
        return
    name = f"{manifest['kind']} {name_of(manifest)}"
    if wanted == 0:
        scaled = [each.last for each in events if each.reason in ("ScalingReplicaSet", "SuccessfulDelete")]
        start = max(scaled, default=window.start)
        # It may be meant: only an alert, or a caller's errors, make it trouble.
        yield PodProblem((f"{name} is scaled to 0 replicas",), start, window.end, "cause", True, False)
    elif refusal := _refusal(manifest, events, pods < wanted):
        headline = f"{name} cannot create pods, FailedCreate: {refusal.message}"
        yield PodProblem((headline,), refusal.since, window.end, "cause", True, True)


class _Refusal(NamedTuple):
    message: str
    since: float


def _refusal(manifest: Json, events: Sequence[ClusterEvent], too_few: bool) -> _Refusal | None:
    """By a quota, a policy or a webhook. Only a Deployment keeps it in its status."""
    for condition in field(manifest, "status.conditions", []):
        if (condition["type"], condition["status"]) == ("ReplicaFailure", "True"):
            return _Refusal(condition.get("message", ""), _seconds(condition, "lastTransitionTime") or 0)
    refused = [each for each in events if each.reason == "FailedCreate"]
    return _Refusal(refused[-1].message, refused[-1].first) if refused and too_few else None


def _of_event(event: ClusterEvent) -> PodProblem:
    """It is over, or its pod is gone."""
    removed = event.reason in _REMOVED
    headline = f"{event.reason}: {event.message}"
    return PodProblem(
        (headline, str(event)), event.first, event.last, "cause" if removed else "other", False, removed
    )


def _merged(problems: list[PodProblem]) -> list[PodProblem]:
    """One for all the pods that have it. Headlines differ in numbers, such as addresses, from pod to pod."""
    alike: dict[tuple[str, bool], list[PodProblem]] = {}
    for problem in problems:
        words = "".join(filter(str.isalpha, problem.lines[0].partition('"')[0]))
        alike.setdefault((words, problem.ongoing), []).append(problem)
    merged = []
    for group in alike.values():
        pods = tuple(dict.fromkeys(pod for each in group for pod in each.pods))
        named = ", ".join(pods[:_NAMED_PODS]) + f" and {len(pods) - _NAMED_PODS} more" * (
            len(pods) > _NAMED_PODS
        )
        latest = max(group, key=lambda each: each.end)
        merged.append(
            replace(
                latest,
                lines=(*latest.lines, *[f"Pods: {named}"] * bool(pods)),
                start=min(each.start for each in group) if latest.ongoing else latest.start,
                conclusive=any(each.conclusive for each in group),
                pods=pods,
            )
        )
    return merged


def _failed(ended: Json) -> bool:
    return bool(ended.get("exitCode")) or ended.get("reason") == "OOMKilled"


def _seconds(source: Json | None, path: str) -> float | None:
    return at.timestamp() if (at := time_at(source, path)) else None
