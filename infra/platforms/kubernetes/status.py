"""From what is in the cluster to an observation."""

import hashlib
import json
import shlex
from itertools import pairwise

from pydantic import BaseModel

from infra.clouds.kubernetes import Cluster, field, name_of, time_at
from infra.core.errors import Refused
from infra.core.records import Json
from infra.core.redaction import redact
from infra.platforms.annotations import Annotations
from infra.platforms.deployment import Observed
from infra.platforms.kubernetes import names
from infra.platforms.kubernetes.config import KubernetesDeployment
from infra.platforms.kubernetes.manifests import container_of
from infra.platforms.kubernetes.names import annotation, is_ours, object_name, pool_name
from infra.platforms.kubernetes.nodes import NODE_POOL
from infra.platforms.kubernetes.rollout import Rollout, is_terminating, template_of

REVISION = "deployment.kubernetes.io/revision"
OF_THE_NAMESPACE, OF_KARPENTER = ("Service", "Secret"), ("NodePool", "EC2NodeClass")


class Release(BaseModel):
    """One pod template."""

    replica_set: str = ""
    settings: dict[str, str] = {}
    hardware: str | None = None  # what it was sized for
    pinned: bool = False  # whether it also insists on that
    spot: bool = False


class WorkloadStatus(BaseModel):
    """What a plan needs beyond `Observed`."""

    current: Release | None = None
    earlier: Release | None = None  # where a rollback leads
    replicas: int = 1  # if stopped, those from before
    wanted: bool = False  # not stopped, nor on its way there
    complete: bool = False
    broken: bool = False  # the newest pods, though older ones may serve
    parts: list[str] = []  # the kinds, other than the Deployment, that exist and are ours
    strangers: dict[str, str] = {}  # by kind, the names that someone else holds
    exposed: bool = False
    lacks_namespace: bool = False

    @classmethod
    def of(cls, observed: Observed) -> "WorkloadStatus":
        return cls.model_validate_json(observed.facts.get("cluster", "{}"))


def observe(cluster: Cluster, deployment: KubernetesDeployment) -> Observed:
    rollout = Rollout.read(cluster, deployment)
    facts = _facts(cluster, deployment, rollout)
    observed = Observed(
        state=rollout.state,
        instances=sum(
            field(pod, "spec.nodeName") is not None or pod in rollout.ready_pods for pod in rollout.pods
        ),
        facts={"cluster": facts.model_dump_json()},
    )
    if release := facts.current:
        arguments = _arguments(rollout.template)
        observed.detail = _detail(cluster, rollout, facts)
        observed.address = address_of(deployment)
        observed.model = dict(pairwise(arguments)).get("--served-model-name")
        observed.image = release.settings["image"]
        observed.arguments = tuple(map(redact, arguments))
        observed.hardware = release.hardware if release.pinned else None
        written = field(rollout.workload, "metadata.annotations", {})
        observed.annotations = Annotations.from_pairs(written, names.PREFIX)
        observed.spot = release.spot
        observed.revision = annotation(rollout.workload, REVISION) or None
        observed.since = min(
            filter(None, (time_at(pod, "status.startTime") for pod in rollout.pods)), default=None
        )
    return observed


def address_of(deployment: KubernetesDeployment) -> str:
    return f"http://{object_name(deployment)}.{deployment.namespace}.svc:{names.PORT}"


def part_name(deployment: KubernetesDeployment, kind: str) -> str:
    return pool_name(deployment) if kind in OF_KARPENTER else object_name(deployment)


def settings_of(template: Json) -> dict[str, str]:
    """What a deployment decides, in words for a plan. The cluster fills in defaults around these."""
    container, arguments = container_of(template), _arguments(template)
    cache = _named("compile-cache", field(template, "spec.volumes", []))
    selector = sorted(field(template, "spec.nodeSelector", {}).items())
    token = field(_named("HF_TOKEN", container.get("env", [])), "valueFrom.secretKeyRef.name", "")
    return {
        "model": next(iter(arguments), ""),
        "image": container.get("image", ""),
        "arguments": redact(shlex.join(arguments[1:])),
        "hardware": annotation(template, names.HARDWARE),
        "capacity": "spot" if annotation(template, names.SPOT) else "on-demand",
        "node selector": ", ".join(f"{key}={value}" for key, value in selector),
        "service account": field(template, "spec.serviceAccountName", ""),
        "token's Secret": token,
        "compile cache": field(cache, "hostPath.path") or field(cache, "persistentVolumeClaim.claimName", ""),
    }


def digest_of(template: Json) -> str:
    return hashlib.sha256(json.dumps(settings_of(template)).encode()).hexdigest()[:12]


def _facts(cluster: Cluster, deployment: KubernetesDeployment, rollout: Rollout) -> WorkloadStatus:
    facts, workload = WorkloadStatus(), rollout.workload
    if workload:
        saved = annotation(workload, names.REPLICAS)
        facts.current, facts.earlier = _release(rollout.template), _earlier(rollout)
        facts.replicas = rollout.replicas or (int(saved) if saved.isdecimal() else 0) or 1
        facts.wanted = rollout.is_wanted
        facts.complete, facts.broken = rollout.is_complete, rollout.problem.fatal
    templates = [rollout.template, *map(template_of, rollout.replica_sets)]
    had_pool = any(NODE_POOL in field(each, "spec.nodeSelector", {}) for each in templates)
    for kind in OF_THE_NAMESPACE + (OF_KARPENTER if had_pool or deployment.nodes == "karpenter" else ()):
        try:
            live = cluster.get(kind, part_name(deployment, kind))
        except Refused:
            if kind in OF_KARPENTER and not had_pool:  # a mere edit of the file must not prevent a stop
                continue
            raise
        if live and not is_ours(live, deployment):
            facts.strangers[kind] = name_of(live)
        elif live and not is_terminating(live):
            facts.parts.append(kind)
            facts.exposed |= kind == "Service" and field(live, "spec.type", "ClusterIP") != "ClusterIP"
    facts.lacks_namespace = not (workload or "Service" in facts.parts) and cluster.lacks_namespace()
    return facts


def _release(template: Json, replica_set: str = "") -> Release:
    return Release(
        replica_set=replica_set,
        settings=settings_of(template),
        hardware=annotation(template, names.HARDWARE) or None,
        pinned=bool(field(template, "spec.nodeSelector")),
        spot=bool(annotation(template, names.SPOT)),
    )


def _earlier(rollout: Rollout) -> Release | None:
    """Not simply the last revision, which may be a restart of the same settings, or never have worked."""
    kept = {digest_of(template_of(each)): each for each in rollout.replica_sets}
    kept.pop(digest_of(rollout.template), None)
    proven = annotation(rollout.workload, names.PROVEN).split()
    found = next((kept[digest] for digest in proven if digest in kept), None)
    return _release(template_of(found), name_of(found)) if found else None


def _detail(cluster: Cluster, rollout: Rollout, facts: WorkloadStatus) -> str:
    notes = []
    if rollout.state == "running":
        notes.append(f"Pods ready: {len(rollout.ready_pods)} of {rollout.replicas}.")
    if rollout.is_wanted:
        notes.append(rollout.explained(cluster).message)
    if facts.exposed:
        notes.append("Someone has opened its Service beyond the cluster; a deploy closes it.")
    return " ".join(filter(None, notes))


def _arguments(template: Json) -> list[str]:
    return [word.replace("$$", "$") for word in container_of(template).get("args", [])]


def _named(name: str, items: list[Json]) -> Json:
    return next((each for each in items if each.get("name") == name), {})
