"""Every change is one request, and then a wait for Cloud Run to settle."""

from google.cloud import run_v2

from infra.catalog.serving import serving_for
from infra.platforms.base import Done, Failed, Outcome, Turn, Wait
from infra.platforms.cloud_run import reading, spec
from infra.platforms.cloud_run.admin import Admin, Outdated, Progress
from infra.platforms.cloud_run.advice import advice_for
from infra.platforms.cloud_run.plans import Change

POLL_SECONDS = 5
RETRY_SECONDS = 2


def send(admin: Admin, turn: Turn) -> Outcome:
    """The request carries the operation's id, so a repeated turn sees that it has arrived."""
    verb, service = turn.plan.verb, admin.service()
    if service is None and verb != "deploy":
        return _when_gone(turn, "")
    try:
        if service is None:
            operation = admin.create(_first_service(turn))
        elif service.annotations.get(reading.OPERATION) == turn.operation_id:
            return Done()
        elif verb == "destroy":
            operation = "" if service.delete_time else admin.delete(service)
        else:
            fields = _edit_to_stop(service, turn) if verb == "stop" else _edit_to_serve(admin, service, turn)
            service.annotations[reading.OPERATION] = turn.operation_id
            service.template.revision = ""  # a revision's name cannot be used twice
            operation = admin.update(service, [*fields, "annotations"])
    except Outdated:
        return Wait(RETRY_SECONDS, "The service changed meanwhile; reading it again")
    return Done({"operation": operation})


def settle(admin: Admin, turn: Turn) -> Outcome:
    """The service is the truth. The operation, unless a crash lost its name, can only add an error."""
    progress = admin.progress(name) if (name := turn.memo.get("operation")) else Progress(done=True)
    service, verb, error = admin.service(), turn.plan.verb, reading.one_line(progress.error)
    if service is None and (progress.done or verb in ("stop", "destroy")):
        return _when_gone(turn, error)
    if service is None or not progress.done:
        return _waiting(service)
    if verb == "destroy":
        return _failed(turn, error) if error else _waiting(None)
    if reading.is_changing(service) and not error:
        return _waiting(service)
    if verb == "stop":
        return Done() if reading.is_stopped(service) else _failed(turn, error or "It was started again.")
    return _served(turn, service, error)


def _served(turn: Turn, service: run_v2.Service, error: str) -> Outcome:
    change, serving = Change.of(turn.plan), reading.serving_revision(service)
    routed = change.traffic_to in (None, serving)
    if error or reading.has_failed(service):
        # A revision that failed earlier keeps the service marked as failed, though an older one serves.
        sent_no_revision = change != Change() and not change.revision
        if sent_no_revision and serving and routed and reading.latest_failed(service):
            return Done()
        return _failed(turn, reading.failure_of(service) or error)
    return (
        Done() if routed and (reading.latest_is_ready(service) or not change.revision) else _waiting(service)
    )


def _first_service(turn: Turn) -> run_v2.Service:
    target = turn.plan.target
    service = spec.service_for(target, serving_for(target))
    service.annotations[reading.OPERATION] = turn.operation_id
    return service


def _edit_to_stop(service: run_v2.Service, turn: Turn) -> list[str]:
    """Edits the service, and returns the fields that it changed."""
    if limits := Change.of(turn.plan).limits:
        service.annotations[reading.SAVED_LIMITS] = str(limits)
    service.scaling = run_v2.ServiceScaling(scaling_mode=spec.Mode.MANUAL, manual_instance_count=0)
    if not any(target.tag for target in service.traffic):
        return ["scaling"]
    service.traffic = [
        run_v2.TrafficTarget(type_=target.type_, revision=target.revision, percent=target.percent)
        for target in service.traffic
        if target.percent
    ]
    return ["scaling", "traffic"]


def _edit_to_serve(admin: Admin, service: run_v2.Service, turn: Turn) -> list[str]:
    change, fields = Change.of(turn.plan), []
    if change.revision:
        template = _new_template(admin, service, turn)
        template.annotations[reading.OPERATION] = turn.operation_id  # an equal template makes no revision
        if change.revision == "configured" and (replaced := reading.serving_revision(service)):
            service.annotations[reading.REPLACED] = replaced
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


def _new_template(admin: Admin, service: run_v2.Service, turn: Turn) -> run_v2.RevisionTemplate:
    change, target = Change.of(turn.plan), turn.plan.target
    limits = change.limits or spec.Limits()
    if change.revision == "configured":
        return spec.template_for(target, serving_for(target), limits)
    serving = reading.serving_blueprint(service, admin.revisions())
    template = run_v2.RevisionTemplate.from_json(type(serving).to_json(serving), ignore_unknown_fields=True)
    template.scaling = run_v2.RevisionScaling(max_instance_count=limits.max)
    return run_v2.RevisionTemplate(template)


def _waiting(service: run_v2.Service | None) -> Wait:
    return Wait(POLL_SECONDS, reading.one_line(service.terminal_condition.message) if service else "")


def _when_gone(turn: Turn, error: str) -> Outcome:
    if turn.plan.verb in ("stop", "destroy"):
        return Done()
    name = turn.plan.target.name
    return _failed(turn, error) if error else Failed(f"{name} has been deleted.", f"Run `deploy {name}`.")


def _failed(turn: Turn, message: str) -> Failed:
    cause = message or "Cloud Run gave no reason."
    return Failed(f"Cloud Run could not finish the change: {cause}", advice_for(cause, turn.plan.target))
