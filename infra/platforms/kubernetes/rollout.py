"""A Deployment with its ReplicaSets and pods, and what they say of its state."""

from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from infra.clouds.kubernetes import Cluster, field, name_of, one_line
from infra.core.errors import Refused
from infra.core.records import Json
from infra.platforms.deployment import ServerState
from infra.platforms.kubernetes.config import KubernetesDeployment
from infra.platforms.kubernetes.names import is_ours, object_name, selector

HASH = "pod-template-hash"
_FATAL_REASONS = ("CrashLoopBackOff", "ImagePullBackOff", "InvalidImageName", "CreateContainerConfigError")
_CRASHES = 2  # between two crashes a pod looks as if it were merely loading
_NEW_NAMESPACE = 'serviceaccount "default" not found'  # Kubernetes is about to make it


class RolloutProblem(NamedTuple):
    message: str  # the cluster's own
    fatal: bool


@dataclass(frozen=True)
class Rollout:
    workload: Json | None
    pods: list[Json]  # without those that have finished
    replica_sets: list[Json]

    @classmethod
    def read(cls, cluster: Cluster, deployment: KubernetesDeployment) -> "Rollout":
        """In this order, so that the ReplicaSet of every pod is seen."""
        workload = get_owned(cluster, deployment, "Deployment", object_name(deployment))
        pods = cluster.find("Pod", selector(deployment))
        return cls(
            workload,
            [pod for pod in pods if field(pod, "status.phase") not in ("Succeeded", "Failed")],
            cluster.find("ReplicaSet", selector(deployment)) if workload else [],
        )

    @property
    def template(self) -> Json:
        return dict(field(self.workload, "spec.template", {}))

    @property
    def replicas(self) -> int:
        return int(field(self.workload, "spec.replicas", 0))

    @property
    def ready_pods(self) -> list[Json]:
        return [pod for pod in self.pods if _is_ready(pod) and not is_terminating(pod)]

    @property
    def is_wanted(self) -> bool:
        return self.workload is not None and self.replicas > 0 and not is_terminating(self.workload)

    @property
    def is_complete(self) -> bool:
        status = field(self.workload, "status", {})
        counts = {status.get(key, 0) for key in ("replicas", "updatedReplicas", "readyReplicas")}
        return self._is_seen and counts == {self.replicas}

    @property
    def state(self) -> ServerState:
        if not self.is_wanted:
            if self.pods or (self.workload and is_terminating(self.workload)):
                return "stopping"
            return "stopped" if self.workload else "absent"
        if self.ready_pods:
            return "running"
        return "failed" if self.problem.fatal else "starting"

    @property
    def problem(self) -> RolloutProblem:
        """Of the newest pods only: those being replaced may well be the reason for the change."""
        if sum(map(_is_ready, self._newest_pods())) >= self.replicas:  # any others are about to go
            return RolloutProblem("", fatal=False)
        found = [*self._refusals(), *filter(None, map(_pod_problem, self._waited_for()))]
        worst = max(found, key=lambda each: each.fatal, default=RolloutProblem("", fatal=False))
        if not worst.fatal and (overdue := self._overdue()):
            return RolloutProblem(f"{overdue}. {worst.message}".strip(), fatal=True)
        return worst

    def explained(self, cluster: Cluster) -> RolloutProblem:
        """With the latest event, as only that says why an image was not pulled or a node not made."""
        message, fatal = self.problem
        for pod in self._waited_for()[:1]:
            with suppress(Refused):
                events = cluster.find("Event", fields=f"involvedObject.name={name_of(pod)}")
                if (event := _latest_event(events, fatal)) and event not in message:
                    message = f"{message} {event}.".strip()
        return RolloutProblem(message, fatal)

    @property
    def _is_seen(self) -> bool:
        generation = field(self.workload, "metadata.generation", 0)
        return bool(field(self.workload, "status.observedGeneration", 0) >= generation)

    def _newest_sets(self) -> list[Json]:
        """By their template: a Deployment's revision and conditions lag while the old pods stop."""
        return [each for each in self.replica_sets if template_of(each) == self.template]

    def _newest_pods(self) -> list[Json]:
        newest = self._newest_sets()
        outdated = {_hash(each) for each in self.replica_sets if each not in newest} - {None}
        return [pod for pod in self.pods if _hash(pod) not in outdated and not is_terminating(pod)]

    def _waited_for(self) -> list[Json]:
        return [pod for pod in self._newest_pods() if not _is_ready(pod)]

    def _refusals(self) -> list[RolloutProblem]:
        """A quota or an admission policy kept the pods from being made."""
        owners = self._newest_sets() if self.replica_sets else [self.workload or {}] * self._is_seen
        failures = (_condition(owner, "ReplicaFailure") for owner in owners)
        messages = [each.get("message", "") for each in failures if each.get("status") == "True"]
        return [RolloutProblem(f"{one_line(each)}.", fatal=_NEW_NAMESPACE not in each) for each in messages]

    def _overdue(self) -> str:
        progress = _condition(self.workload, "Progressing")
        message = str(progress.get("message", ""))
        is_current = not self.replica_sets or any(name_of(each) in message for each in self._newest_sets())
        if self._is_seen and is_current and progress.get("reason") == "ProgressDeadlineExceeded":
            return one_line(message) or "ProgressDeadlineExceeded"
        return ""


def get_owned(cluster: Cluster, deployment: KubernetesDeployment, kind: str, name: str) -> Json | None:
    """Raises Refused for a namesake."""
    live = cluster.get(kind, name)
    if live and not is_ours(live, deployment):
        raise not_ours(kind, name)
    return live


def not_ours(kind: str, name: str) -> Refused:
    return Refused(
        f"The {kind} {name} exists, but its labels do not mark it as this deployment's.",
        "It was left alone. Give the deployment another name or namespace.",
    )


def template_of(replica_set: Json) -> Json:
    """As its Deployment had it."""
    template = field(replica_set, "spec.template", {})
    labels = {key: value for key, value in field(template, "metadata.labels", {}).items() if key != HASH}
    return {**template, "metadata": template.get("metadata", {}) | {"labels": labels}}


def is_terminating(live: Json) -> bool:
    return bool(field(live, "metadata.deletionTimestamp"))


def _hash(live: Json) -> str | None:
    return dict(field(live, "metadata.labels", {})).get(HASH)


def _condition(live: Json | None, kind: str) -> Json:
    return next((each for each in field(live, "status.conditions", []) if each.get("type") == kind), {})


def _is_ready(pod: Json) -> bool:
    return _condition(pod, "Ready").get("status") == "True"


def _pod_problem(pod: Json) -> RolloutProblem | None:
    name, scheduled = name_of(pod), _condition(pod, "PodScheduled")
    if scheduled.get("status") == "False":  # an autoscaler may yet bring a node
        return RolloutProblem(f"{name} is {_reason_and_message(scheduled)}.", fatal=False)
    statuses = field(pod, "status.initContainerStatuses", []) + field(pod, "status.containerStatuses", [])
    for status in (each for each in statuses if not each.get("ready")):
        waiting, restarts = field(status, "state.waiting", {}), status.get("restartCount", 0)
        ended = field(status, "state.terminated") or field(status, "lastState.terminated")
        fatal = waiting.get("reason") in _FATAL_REASONS or restarts >= _CRASHES
        if ended and (restarts or ended.get("exitCode") or fatal):
            return RolloutProblem(f"{name} {_crash(waiting, ended, restarts)}", fatal)
        if waiting:
            return RolloutProblem(f"{name} is in {_reason_and_message(waiting)}.", fatal)
    return None


def _reason_and_message(state: Json) -> str:
    return ": ".join(filter(None, (state.get("reason"), one_line(state.get("message", "")))))


def _crash(waiting: Json, ended: Json, restarts: int) -> str:
    now = f"is in {waiting['reason']}" if waiting.get("reason") else "crashed"
    how = f"{ended.get('reason', 'Error')}, exit code {ended.get('exitCode')}, restarts: {restarts}"
    last_line = one_line(ended.get("message", "").strip().rpartition("\n")[2])
    return f"{now} ({how})" + (f": {last_line}." if last_line else ".")


def _latest_event(events: list[Json], fatal: bool) -> str:
    """Probes fail all through a normal start, and a back-off only repeats the status."""
    relevant = [
        event
        for event in events
        if event.get("reason") not in ("Unhealthy", "BackOff")
        and not event.get("message", "").startswith("Error: ")
        and (event.get("type") == "Warning" or not fatal)
    ]
    latest = max(
        reversed(relevant),
        key=lambda each: each.get("lastTimestamp") or each.get("eventTime") or "",
        default={},
    )
    return one_line(latest.get("message", ""))
