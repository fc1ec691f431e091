"""Kubernetes rollouts, from the earlier revisions that a workload's controller keeps."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import pairwise
from typing import NamedTuple

from infra.changes.base import Change, ChangeFeed, FeedContext, TrackedService, most_relevant
from infra.clouds.kubernetes import RBAC_FIX, field, name_of, time_at
from infra.core.errors import Refused, SourceDenied, SourceMissing
from infra.core.records import Json
from infra.logsources.base import Window
from infra.logsources.kubernetes_workloads import Workload, owner_of

_REVISION = "deployment.kubernetes.io/revision"
_RESTARTED = "kubectl.kubernetes.io/restartedAt"
_KEPT_AS = {
    "Deployment": "ReplicaSet",
    "ReplicaSet": "ReplicaSet",  # which is what a Deployment's pod names as its owner
    "StatefulSet": "ControllerRevision",
    "DaemonSet": "ControllerRevision",
}
_WORDS = {
    "args": "arguments",
    "command": "arguments",
    "envFrom": "variables' sources",
    "livenessProbe": "probes",
    "readinessProbe": "probes",
    "startupProbe": "probes",
    "volumeMounts": "volumes",
}


class _Revision(NamedTuple):
    number: int
    at: datetime | None
    template: Json
    cause: str = ""  # as `kubectl rollout history` shows it
    restores: int | None = None  # the revision that it rolls back to


def open_feeds(services: Sequence[TrackedService], context: FeedContext) -> list[ChangeFeed]:
    return [RolloutFeed(service.name, ref.target) for service in services for ref in service.logs_in("k8s")]


class RolloutFeed:
    def __init__(self, service: str, address: str) -> None:
        self.name = f"k8s:{address}"
        self._service, self._address = service, address

    def between(self, window: Window) -> list[Change]:
        try:
            histories = self._histories()
        except SourceMissing:  # which the log's coverage says already
            return []
        except Refused as refusal:
            raise SourceDenied(refusal.cause, RBAC_FIX) from refusal
        return most_relevant(
            Change(
                at=revision.at,
                who="",
                what=_described(workload, revision, earlier),
                source="Kubernetes",
                service=self._service,
            )
            for workload, revisions in histories.items()
            for earlier, revision in zip([None, *revisions], revisions, strict=False)
            if revision.at and window.start <= revision.at.timestamp() <= window.end
        )

    def _histories(self) -> dict[str, list[_Revision]]:
        """Each workload's revisions, oldest first. A label selector may match several workloads."""
        workload = Workload.parse(self._address)
        if workload.kinds in (("Pod",), ("Job",)):
            return {}
        manifest, selector, pods = workload.find()
        owners = {manifest["kind"]} if manifest else {owner_of(pod).get("kind", "") for pod in pods}
        histories: dict[str, list[_Revision]] = {}
        for kind in {_KEPT_AS[owner] for owner in owners if owner in _KEPT_AS}:
            for kept in workload.cluster.find(kind, selector):
                if (owner := owner_of(kept)) and (not manifest or owner["name"] == name_of(manifest)):
                    found = (
                        _of_replica_set(kept, manifest, pods)
                        if kind == "ReplicaSet"
                        else [_of_controller(kept)]
                    )
                    histories.setdefault(f"{owner['kind'].lower()}/{owner['name']}", []).extend(found)
        return {name: sorted(found, key=lambda each: each.number) for name, found in histories.items()}


def _of_replica_set(kept: Json, deployment: Json | None, pods: list[Json]) -> Iterator[_Revision]:
    """A rollback uses an old ReplicaSet again, under a new number."""
    notes, template = field(kept, "metadata.annotations", {}), field(kept, "spec.template", {})
    listed = [*notes.get(f"{_REVISION}-history", "").split(","), notes.get(_REVISION, "")]
    if not (numbers := [int(each) for each in listed if each.isdecimal()]):
        return
    cause = notes.get("kubernetes.io/change-cause", "")
    yield _Revision(numbers[0], time_at(kept, "metadata.creationTimestamp"), template, cause)
    for earlier, number in pairwise(numbers):
        at = _restored_at(kept, deployment, pods) if number == numbers[-1] else None
        yield _Revision(number, at, template, restores=earlier)


def _restored_at(kept: Json, deployment: Json | None, pods: list[Json]) -> datetime | None:
    """Nothing records it. It was no later than its oldest pod, the rollout's progress or its last edit."""
    times = [
        time_at(pod, "metadata.creationTimestamp")
        for pod in pods
        if owner_of(pod).get("name") == name_of(kept)
    ]
    times += [
        time_at(condition, "lastUpdateTime")
        for condition in field(deployment, "status.conditions", [])
        if condition["type"] == "Progressing" and f'"{name_of(kept)}"' in condition.get("message", "")
    ]
    edits = [each for each in field(kept, "metadata.managedFields", []) if not each.get("subresource")]
    edited = max(filter(None, (time_at(each, "time") for each in edits)), default=None)
    return min(filter(None, [*times, edited]), default=None)


def _of_controller(kept: Json) -> _Revision:
    """It is written again only when a rollback renumbers it."""
    writes = [time_at(each, "time") for each in field(kept, "metadata.managedFields", [])]
    at = max(filter(None, [time_at(kept, "metadata.creationTimestamp"), *writes]))
    cause = field(kept, "metadata.annotations", {}).get("kubernetes.io/change-cause", "")
    return _Revision(kept.get("revision", 0), at, field(kept, "data.spec.template", {}), cause)


def _described(workload: str, revision: _Revision, earlier: _Revision | None) -> str:
    what = f"Rolled out {workload} revision {revision.number}"
    if revision.restores:
        what = f"Rolled {workload} back to revision {revision.restores}"
    images = _images(revision.template)
    if earlier is None:
        return f"{what}: image {', '.join(images.values())}"
    before = _images(earlier.template)
    parts = [
        _image_change(before.get(name), image) for name, image in images.items() if image != before.get(name)
    ]
    now, then = _settings(revision.template), _settings(earlier.template)
    changed = dict.fromkeys(
        name for (_, _, name) in [key for key in now | then if now.get(key) != then.get(key)]
    )
    if list(changed) == [_RESTARTED] and not parts:
        return f"Restarted {workload} as revision {revision.number}"
    changed.pop(_RESTARTED, None)
    parts += [f"changed {', '.join(changed)}"] if changed else []
    # The annotation is copied to each later revision until someone changes it.
    cause = f" ({revision.cause})" if revision.cause and revision.cause != earlier.cause else ""
    return f"{what}: {'; '.join(parts)}{cause}" if parts else what + cause


def _containers(template: Json) -> list[Json]:
    return [*field(template, "spec.initContainers", []), *field(template, "spec.containers", [])]


def _images(template: Json) -> dict[str, str]:
    return {each["name"]: each.get("image", "") for each in _containers(template)}


def _image_change(before: str | None, image: str) -> str:
    """Without a registry that stayed the same, and with digests cut as Docker cuts them."""

    def short(name: str) -> str:
        name, mark, digest = name.partition("@sha256:")
        return name + mark + digest[:12]

    if not before:
        return f"new image {short(image)}"
    if before.rpartition("/")[0] == image.rpartition("/")[0]:
        before, image = before.rpartition("/")[2], image.rpartition("/")[2]
    return f"image {short(before)} → {short(image)}"


def _settings(template: Json) -> dict[tuple[str, str, str], object]:
    """By container, key and the name to show. Values are never shown: they may be secrets."""
    found: dict[tuple[str, str, str], object] = {}
    for container in _containers(template):
        name = container["name"]
        for key in sorted(container.keys() - {"name", "image", "env"}):
            found[name, key, _WORDS.get(key, key)] = container[key]
        found |= {(name, "env", f"${each['name']}"): each for each in container.get("env") or []}
    for key, value in field(template, "spec", {}).items():
        if key not in ("containers", "initContainers"):
            found["", key, key] = value
    for key, value in field(template, "metadata.annotations", {}).items():
        found["", key, key if key == _RESTARTED else f"annotation {key}"] = value
    return found
