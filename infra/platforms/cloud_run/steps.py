"""Every change is one request, and then a wait for Cloud Run to finish."""

from google.cloud import run_v2

from infra.catalog.serving import serving_for
from infra.core.errors import Unavailable
from infra.platforms.annotations import Annotations, wait_briefly
from infra.platforms.base import Done, Failed, Outcome, StepCall, Wait
from infra.platforms.cloud_run import spec, status
from infra.platforms.cloud_run.admin import Admin, OperationStatus, Outdated
from infra.platforms.cloud_run.advice import advice_for
from infra.platforms.cloud_run.config import CloudRunDeployment
from infra.platforms.cloud_run.plans import ServiceUpdate

POLL_SECONDS = 5
RETRY_SECONDS = 2


def send(admin: Admin, call: StepCall) -> Outcome:
    """The request carries the operation's id, so a repeated call sees that it has arrived."""
    verb, service = call.plan.verb, admin.service()
    if service is None and verb != "deploy":
        return _when_gone(call, "")
    try:
        if service is None:
            operation = admin.create(_first_service(call))
        elif service.annotations.get(status.OPERATION) == call.operation_id:
            return Done()
        elif verb == "destroy":
            operation = "" if service.delete_time else admin.delete(service)
        else:
            fields = _edit_to_stop(service, call) if verb == "stop" else _edit_to_serve(admin, service, call)
            service.annotations[status.OPERATION] = call.operation_id
            service.annotations.update(call.annotations.pairs(status.PREFIX))
            service.template.revision = ""  # a revision's name cannot be used twice
            operation = admin.update(service, [*fields, "annotations"])
    except Outdated:
        return Wait(RETRY_SECONDS, "The service changed meanwhile; reading it again")
    return Done({"operation": operation})


def await_result(admin: Admin, call: StepCall) -> Outcome:
    """The service is the truth. The operation, unless a crash lost its name, can only add an error."""
    progress = admin.progress(name) if (name := call.saved.get("operation")) else OperationStatus(done=True)
    service, verb, error = admin.service(), call.plan.verb, status.one_line(progress.error)
    if service is None and (progress.done or verb in ("stop", "destroy")):
        return _when_gone(call, error)
    if service is None or not progress.done:
        return _waiting(service)
    if verb == "destroy":
        return _failed(call, error) if error else _waiting(None)
    if status.is_changing(service) and not error:
        return _waiting(service)
    if verb == "stop":
        return Done() if status.is_stopped(service) else _failed(call, error or "It was started again.")
    return _served(call, service, error)


def annotate(admin: Admin, annotations: Annotations) -> None:
    """The service's own annotations are no part of its template, so this makes no revision."""
    if (service := admin.service()) is None or service.delete_time:
        return
    service.annotations.update(annotations.pairs(status.PREFIX))
    service.template.revision = ""
    try:
        operation = admin.update(service, ["annotations"])
    except Outdated as error:
        raise Unavailable("The Cloud Run service changed as its deadline was written.") from error
    wait_briefly(lambda: admin.progress(operation).done)  # or the next plan would find a change rolling out


def _served(call: StepCall, service: run_v2.Service, error: str) -> Outcome:
    change, serving = ServiceUpdate.of(call.plan), status.serving_revision(service)
    routed = change.traffic_to in (None, serving)
    if error or status.has_failed(service):
        # A revision that failed earlier keeps the service marked as failed, though an older one serves.
        sent_no_revision = change != ServiceUpdate() and not change.revision
        if sent_no_revision and serving and routed and status.latest_failed(service):
            return Done()
        return _failed(call, status.failure_of(service) or error)
    return (
        Done() if routed and (status.latest_is_ready(service) or not change.revision) else _waiting(service)
    )


def _first_service(call: StepCall) -> run_v2.Service:
    target = call.plan.target_as(CloudRunDeployment)
    service = spec.service_for(target, serving_for(target))
    service.annotations[status.OPERATION] = call.operation_id
    service.annotations.update(call.annotations.pairs(status.PREFIX))
    return service


def _edit_to_stop(service: run_v2.Service, call: StepCall) -> list[str]:
    """Edits the service, and returns the fields that it changed."""
    if limits := ServiceUpdate.of(call.plan).limits:
        service.annotations[status.SAVED_LIMITS] = str(limits)
    service.scaling = run_v2.ServiceScaling(scaling_mode=spec.ScalingMode.MANUAL, manual_instance_count=0)
    if not any(target.tag for target in service.traffic):
        return ["scaling"]
    service.traffic = [
        run_v2.TrafficTarget(type_=target.type_, revision=target.revision, percent=target.percent)
        for target in service.traffic
        if target.percent
    ]
    return ["scaling", "traffic"]


def _edit_to_serve(admin: Admin, service: run_v2.Service, call: StepCall) -> list[str]:
    change, fields = ServiceUpdate.of(call.plan), []
    if change.revision:
        template = _new_template(admin, service, call)
        template.annotations[status.OPERATION] = call.operation_id  # an equal template makes no revision
        if change.revision == "configured" and (replaced := status.serving_revision(service)):
            service.annotations[status.REPLACED] = replaced
        service.template = template
        fields.append("template")
    if change.revision or change.traffic_to:
        service.traffic = spec.all_traffic_to(change.traffic_to)  # this also undoes a rollback's pin
        fields.append("traffic")
    if change.limits:
        service.scaling = spec.automatic(change.limits)
        fields.append("scaling")
    if change.require_iam:
        service.invoker_iam_disabled = False
        fields.append("invoker_iam_disabled")
    return fields


def _new_template(admin: Admin, service: run_v2.Service, call: StepCall) -> run_v2.RevisionTemplate:
    change, target = ServiceUpdate.of(call.plan), call.plan.target_as(CloudRunDeployment)
    limits = change.limits or spec.Limits()
    if change.revision == "configured":
        return spec.template_for(target, serving_for(target), limits)
    serving = status.serving_spec(service, admin.revisions())
    template = run_v2.RevisionTemplate.from_json(type(serving).to_json(serving), ignore_unknown_fields=True)
    template.scaling = run_v2.RevisionScaling(max_instance_count=limits.max)
    return run_v2.RevisionTemplate(template)


def _waiting(service: run_v2.Service | None) -> Wait:
    return Wait(POLL_SECONDS, status.one_line(service.terminal_condition.message) if service else "")


def _when_gone(call: StepCall, error: str) -> Outcome:
    if call.plan.verb in ("stop", "destroy"):
        return Done()
    name = call.plan.target.name
    return _failed(call, error) if error else Failed(f"{name} has been deleted.", f"Run `deploy {name}`.")


def _failed(call: StepCall, message: str) -> Failed:
    cause = message or "Cloud Run gave no reason."
    return Failed(
        f"Cloud Run could not finish the change: {cause}",
        advice_for(cause, call.plan.target_as(CloudRunDeployment)),
    )
