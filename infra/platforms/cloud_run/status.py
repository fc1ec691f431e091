"""What a service's description says of its state."""

import re
import shlex
from collections.abc import Sequence

from google.cloud import run_v2
from pydantic import BaseModel

from infra.core.redaction import redact
from infra.platforms.annotations import Annotations
from infra.platforms.cloud_run.spec import Limits, ScalingMode
from infra.platforms.deployment import Observed, ServerState

# Annotations. They live on the service, so they outlast our own records.
PREFIX = "gemma-sre/"
OPERATION = "gemma-sre/operation"  # the last one that was sent
SAVED_LIMITS = "gemma-sre/limits"  # manual scaling clears the limits, so a stop saves them
REPLACED = "gemma-sre/replaced"  # the revision that served before the last deploy

DEFAULT_MAX = 100
ConditionState = run_v2.Condition.State
RevisionSpec = run_v2.RevisionTemplate | run_v2.Revision


class PreviousRevision(BaseModel):
    revision: str
    model: str | None
    gpu: str | None


class ServiceStatus(BaseModel):
    """What a plan needs beyond `Observed`."""

    limits: Limits | None = None  # if stopped, those from before
    revision_max: int = DEFAULT_MAX  # a revision's own cap, which only a new revision can raise
    settings: dict[str, str] = {}  # of the latest revision; empty unless it has or will have the traffic
    earlier: PreviousRevision | None = None  # where a rollback leads
    changing: bool = False
    tagged: bool = False
    iam_disabled: bool = False
    admits_everyone: bool = False

    @classmethod
    def of(cls, observed: Observed) -> "ServiceStatus":
        return cls.model_validate_json(observed.facts.get("service", "{}"))


def observed_from(
    service: run_v2.Service, revisions: Sequence[run_v2.Revision], admits_everyone: bool
) -> Observed:
    serving, state = serving_spec(service, revisions), state_of(service)
    limits = _limits(service, serving)
    facts = ServiceStatus(
        limits=limits,
        revision_max=serving.scaling.max_instance_count or DEFAULT_MAX,
        settings={} if _is_pinned(service) or latest_failed(service) else settings_of(service.template),
        earlier=_earlier(service, revisions),
        changing=is_changing(service),
        tagged=any(target.tag for target in service.traffic),
        iam_disabled=service.invoker_iam_disabled,
        admits_everyone=admits_everyone,
    )
    container = _container(serving)
    return Observed(
        state=state,
        detail=_detail(service, state, limits),
        address=address_of(service),
        model=served_name(serving),
        image=container.image or None,
        arguments=tuple(map(redact, container.args)),
        hardware=_gpu(serving),
        instances={"running": limits.min if limits else 1, "starting": 1}.get(state, 0),
        revision=serving_revision(service),
        since=service.update_time or None,
        annotations=Annotations.from_pairs(service.annotations, PREFIX),
        facts={"service": facts.model_dump_json()},
    )


def state_of(service: run_v2.Service) -> ServerState:
    """A ready service need not be running: with a minimum of 0, only a request would tell."""
    if service.delete_time:
        return "stopping"
    if is_stopped(service):
        return "stopping" if is_changing(service) else "stopped"
    if (
        not serving_revision(service)
        and service.terminal_condition.state != ConditionState.CONDITION_SUCCEEDED
    ):
        return "failed" if has_failed(service) else "starting"
    limits = _limits(service, service.template)
    return "running" if limits and limits.min else "sleeping"


def is_stopped(service: run_v2.Service) -> bool:
    return service.scaling.scaling_mode == ScalingMode.MANUAL and not service.scaling.manual_instance_count


def is_changing(service: run_v2.Service) -> bool:
    unseen = 0 < service.observed_generation < service.generation
    pending = service.terminal_condition.state in (
        ConditionState.CONDITION_PENDING,
        ConditionState.CONDITION_RECONCILING,
    )
    return service.reconciling or unseen or pending


def has_failed(service: run_v2.Service) -> bool:
    return service.terminal_condition.state == ConditionState.CONDITION_FAILED and not is_changing(service)


def latest_is_ready(service: run_v2.Service) -> bool:
    return _short(service.latest_created_revision) in ("", _short(service.latest_ready_revision))


def latest_failed(service: run_v2.Service) -> bool:
    return not latest_is_ready(service) and not is_changing(service)


def address_of(service: run_v2.Service) -> str | None:
    return (service.uri or next(iter(service.urls), "")).rstrip("/") or None


def serving_revision(service: run_v2.Service) -> str | None:
    reported = [(target.percent, target.revision) for target in service.traffic_statuses]
    asked = [(target.percent, target.revision) for target in service.traffic]
    _, busiest = max(reported or asked, default=(0, ""))
    return _short(busiest or service.latest_ready_revision) or None


def serving_spec(service: run_v2.Service, revisions: Sequence[run_v2.Revision]) -> RevisionSpec:
    """The template describes only the latest revision, which may have failed or been rolled back."""
    name = serving_revision(service)
    if name == _short(service.latest_created_revision):
        return service.template
    return next((revision for revision in revisions if _short(revision.name) == name), service.template)


def served_name(spec: RevisionSpec) -> str | None:
    arguments = list(_container(spec).args)
    if "--served-model-name" in arguments[:-1]:
        return arguments[arguments.index("--served-model-name") + 1]
    return None


def settings_of(template: run_v2.RevisionTemplate) -> dict[str, str]:
    """What a deployment decides, in words for a plan. Cloud Run fills in defaults around these."""
    container, account = _container(template), template.service_account
    networks = template.vpc_access.network_interfaces
    return {
        "model": next(iter(container.args), ""),
        "image": container.image,
        "GPU": _gpu(template) or "",
        "arguments": redact(shlex.join(container.args[1:])),
        "service account": "" if account.endswith("-compute@developer.gserviceaccount.com") else account,
        "secrets": " ".join(filter(None, (var.value_source.secret_key_ref.secret for var in container.env))),
        "mounted bucket": " ".join(volume.gcs.bucket for volume in template.volumes),
        "subnet": " ".join(interface.subnetwork for interface in networks),
    }


def failure_of(service: run_v2.Service) -> str:
    conditions = (service.terminal_condition, *service.conditions)
    failed = (
        each.message for each in conditions if each.state == ConditionState.CONDITION_FAILED and each.message
    )
    return one_line(next(failed, ""))


def one_line(message: str) -> str:
    return redact(" ".join(message.partition("Logs URL:")[0].split()))[:600]


def _limits(service: run_v2.Service, serving: RevisionSpec) -> Limits | None:
    scaling = service.scaling
    if is_stopped(service):
        saved = re.fullmatch(r"(\d+) to (\d+)", service.annotations.get(SAVED_LIMITS, ""))
        return Limits(int(saved[1]), int(saved[2])) if saved else None
    if scaling.scaling_mode == ScalingMode.MANUAL:
        return Limits(scaling.manual_instance_count, scaling.manual_instance_count)
    caps = filter(None, (scaling.max_instance_count, serving.scaling.max_instance_count))
    high = min(caps, default=DEFAULT_MAX)
    return Limits(min(high, max(scaling.min_instance_count, serving.scaling.min_instance_count)), high)


def _earlier(service: run_v2.Service, revisions: Sequence[run_v2.Revision]) -> PreviousRevision | None:
    ready = {_short(revision.name): revision for revision in revisions if _is_ready(revision)}
    serving, names = serving_revision(service), list(ready)
    older = names[names.index(serving) + 1 :] if serving in ready else []
    choices = [name for name in (service.annotations.get(REPLACED), *older) if name != serving]
    if latest_failed(service) and not _is_pinned(service):
        choices = [serving]  # undoing a failed deploy must not go back past what still works
    name = next((name for name in choices if name in ready), None)
    return (
        PreviousRevision(revision=name, model=served_name(ready[name]), gpu=_gpu(ready[name]))
        if name
        else None
    )


def _detail(service: run_v2.Service, state: ServerState, limits: Limits | None) -> str:
    if state == "failed":
        return failure_of(service) or "No revision became ready."
    notes = [f"Scales from {limits} instances."] if state in ("running", "sleeping") else []
    if state == "sleeping":
        notes.append("It may be scaled to zero; a request would wake it.")
    if state == "stopped" and any(target.tag for target in service.traffic):
        notes.append("A tagged revision can still be woken; stop it again to remove the tag.")
    if _is_pinned(service):
        notes.append("Traffic is pinned to this revision until the next deploy.")
    if is_changing(service):
        notes.append("A change is rolling out.")
    elif has_failed(service):
        notes.append(f"The last change failed: {failure_of(service)}")
    return " ".join(notes)


def _is_pinned(service: run_v2.Service) -> bool:
    return any(target.revision and target.percent for target in service.traffic)


def _is_ready(revision: run_v2.Revision) -> bool:
    states = [condition.state for condition in revision.conditions if condition.type_ == "Ready"]
    return all(state == ConditionState.CONDITION_SUCCEEDED for state in states) and not revision.reconciling


def _container(spec: RevisionSpec) -> run_v2.Container:
    return next(iter(spec.containers), run_v2.Container())


def _gpu(spec: RevisionSpec) -> str | None:
    return spec.node_selector.accelerator.removeprefix("nvidia-") or None


def _short(revision: str) -> str:
    return revision.rpartition("/")[2]
