"""What a `k8s:` address means, and the pods and events that belong to it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from infra.clouds.kubernetes import Cluster, field, name_of, time_at
from infra.core.errors import SourceMissing
from infra.core.records import Json
from infra.logsources.base import POD_STREAM, LogEvent

_KINDS = {
    "deployment": "Deployment",
    "deploy": "Deployment",
    "statefulset": "StatefulSet",
    "sts": "StatefulSet",
    "daemonset": "DaemonSet",
    "ds": "DaemonSet",
    "job": "Job",
    "pod": "Pod",
}
_LONG_RUNNING = ("Deployment", "StatefulSet", "DaemonSet")
_NAME = re.compile(r"[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?")
_GENERATED = "[bcdfghjklmnpqrstvwxz2456789]"  # the alphabet of the suffixes that controllers add
_OPERATORS = {"In": "{} in ({})", "NotIn": "{} notin ({})", "Exists": "{}", "DoesNotExist": "!{}"}


class ClusterEvent(NamedTuple):
    """One that repeats keeps only its first and last times."""

    type: str
    reason: str
    subject: str  # pod/NAME
    uid: str  # of the subject
    message: str
    first: float
    last: float
    times: int

    def __str__(self) -> str:
        return f"{self.type} {self.reason} {self.subject}: {self.message}"

    def as_lines(self) -> Iterator[LogEvent]:
        level = "WARNING" if self.type == "Warning" else "INFO"
        yield LogEvent(self.first, str(self), POD_STREAM, level)
        if self.last != self.first:
            yield LogEvent(self.last, f"{self} (x{self.times})", POD_STREAM, level)


class Found(NamedTuple):
    manifest: Json | None  # of the workload, if the address names one
    selector: str
    pods: list[Json]  # empty only for a workload that exists and has none


@dataclass(frozen=True)
class Workload:
    """`NAMESPACE/[KIND/]NAME` or `NAMESPACE/SELECTOR`, with `@CONTEXT` after either."""

    cluster: Cluster
    selector: str = ""
    kinds: tuple[str, ...] = ()
    name: str = ""

    @classmethod
    def parse(cls, address: str) -> "Workload":
        place, _, context = address.strip().partition("@")
        namespace, _, what = place.partition("/")
        cluster, (kind, _, name) = Cluster(namespace, context or None), what.rpartition("/")
        if _NAME.fullmatch(namespace):
            if re.search(r"[=(!]", what):
                return cls(cluster, selector=what)
            if _NAME.fullmatch(name) and (not kind or kind.lower() in _KINDS):
                return cls(cluster, kinds=(_KINDS[kind.lower()],) if kind else _LONG_RUNNING, name=name)
        raise SourceMissing(
            f"k8s:{address} does not name a namespace and a workload.",
            "Write it like k8s:shop/deployment/checkout or k8s:shop/app=checkout.",
        )

    def find(self) -> Found:
        if self.selector:
            if pods := self.cluster.find("Pod", self.selector):
                return Found(None, self.selector, pods)
            raise self._missing(f"pod with {self.selector}")
        if self.kinds == ("Pod",):
            if pods := self.cluster.find("Pod", fields=f"metadata.name={self.name}"):
                return Found(None, "", pods)
            raise self._missing(f"Pod {self.name}")
        for kind in self.kinds:
            if manifest := self.cluster.get(kind, self.name):
                selector = _as_text(field(manifest, "spec.selector", {}))
                return Found(manifest, selector, self.cluster.find("Pod", selector))
        raise self._missing(f"{' or '.join(self.kinds)} {self.name}")

    def events(self, pods: list[Json]) -> Iterator[ClusterEvent]:
        """Also those of its controllers and of pods that are gone, which only their names connect."""
        owners = {self.name, *map(_workload_of, pods)} - {""}
        suffixes = rf"(-{_GENERATED}{{6,10}})?(-{_GENERATED}{{5}}|-\d+)?"
        related = re.compile("|".join(re.escape(owner) + suffixes for owner in sorted(owners)))
        names = set(map(name_of, pods))
        for event in self.cluster.find("Event"):
            subject = field(event, "involvedObject.name", "")
            if subject in names or (subject and self.kinds != ("Pod",) and related.fullmatch(subject)):
                yield _parsed(event)

    def _missing(self, what: str) -> SourceMissing:
        namespace = self.cluster.namespace
        if self.cluster.lacks_namespace():
            return SourceMissing(f"There is no namespace {namespace}.", "Check its name, and the context.")
        return SourceMissing(
            f"{namespace} has no {what}.", f"See: kubectl -n {namespace} get pods --show-labels"
        )


def _as_text(selector: Json) -> str:
    terms = [f"{key}={value}" for key, value in field(selector, "matchLabels", {}).items()]
    for each in field(selector, "matchExpressions", []):
        terms.append(_OPERATORS[each["operator"]].format(each["key"], ",".join(each.get("values") or [])))
    return ",".join(terms)


def owner_of(manifest: Json) -> Json:
    return next(iter(field(manifest, "metadata.ownerReferences", [])), {})


def _workload_of(pod: Json) -> str:
    owner = owner_of(pod).get("name", "")
    return str(owner).removesuffix(f"-{field(pod, 'metadata.labels.pod-template-hash')}")


def _parsed(event: Json) -> ClusterEvent:
    first = time_at(event, "firstTimestamp") or time_at(event, "eventTime")
    first = first or time_at(event, "metadata.creationTimestamp")
    last = time_at(event, "series.lastObservedTime") or time_at(event, "lastTimestamp") or first
    return ClusterEvent(
        type=event.get("type", "Normal"),
        reason=event.get("reason", ""),
        subject=f"{field(event, 'involvedObject.kind', '').lower()}/{field(event, 'involvedObject.name')}",
        uid=field(event, "involvedObject.uid", ""),
        message=" ".join(event.get("message", "").split()),
        first=first.timestamp() if first else 0,
        last=last.timestamp() if last else 0,
        times=field(event, "series.count") or event.get("count", 2),
    )
