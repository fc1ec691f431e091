"""What happens when an alert fires or resolves."""

import time

from agents.known_failures.matching import recognise_text
from infra.core.alert import Alert
from infra.core.errors import GemmaError
from infra.core.records import HOUR, MINUTE
from infra.logsources.base import Window
from jobs.incidents.groups import TrackedAlert, join_group
from jobs.incidents.message import show_incident
from jobs.incidents.mute import is_muted
from jobs.incidents.refiring import triage_again
from jobs.incidents.tracking import as_tracked, claim_triage, track_firing, track_resolve
from jobs.incidents.views.incidents import reminder_card
from jobs.runtime.command import Args, Command, Result
from jobs.runtime.context import Context
from jobs.triage.incident import Incident, update_incident
from jobs.triage.metrics import with_alerts_metric
from jobs.triage.pipeline import TRIAGE_TIMEOUT, triage
from jobs.triage.record import Triage, set_topic
from jobs.triage.stages import TriageRun
from jobs.triage.subjects import Subject, discovered_subject, service_for, service_named_in, service_subject

_REREADS_A_MINUTE = 3  # a storm must not spend the log service's quota on a source that is down


class AlertArgs(Args):
    alert: Alert
    ours: bool = False  # raised by our own watch, so the alert itself is news
    suspected: str | None = None  # a known failure
    others: list[Alert] = []  # in the same post, on other services
    tracked: TrackedAlert | None = None  # set if it is one of those, in a job of its own


def on_alert(ctx: Context, args: AlertArgs) -> Result:
    if args.tracked:
        return _on_firing(ctx, args, args.tracked)
    post = [
        (alert, as_tracked(ctx, alert, service))
        for alert in (args.alert, *args.others)
        for service in _services_of(ctx, alert)
    ]
    members, resolved_at = join_group(ctx, post)
    if resolved_at is not None:
        for member in members:
            track_resolve(ctx, args.alert, member.key, resolved_at)
    firing = []
    for alert, tracked in post:
        # Its key changes with the labels in the title, but a group has one incident for each service.
        tracked = next(
            (each for each in members if each.service and each.service == tracked.service), tracked
        )
        if alert.state == "firing":
            firing.append(args.model_copy(update={"alert": alert, "others": [], "tracked": tracked}))
        elif resolved_at is None:
            track_resolve(ctx, alert, tracked.key, alert.at)
    if len(firing) > 1:  # advice on mapping is worth one reply
        unmapped = [each for each in firing if each.tracked and not each.tracked.service]
        firing = [each for each in firing if each not in unmapped[1:]]
    for number, other in enumerate(firing[1:], 2):
        ctx.start_job(ALERT.name, other, key=f"{ctx.request.id}-{number}")
    return on_alert(ctx, firing[0]) if firing else Result()


def _services_of(ctx: Context, alert: Alert) -> list[str | None]:
    """A group's template may have no labels, but a line for each alert that names its service."""
    title, *lines = alert.text.splitlines() or [""]
    if alert.group and alert.group.firing > 1 and not (alert.service or service_named_in(ctx, title)):
        named = list(dict.fromkeys(filter(None, (service_named_in(ctx, line) for line in lines))))
        if named:
            return [*named[: alert.group.firing]]
    return [service_for(ctx, alert)]


def _on_firing(ctx: Context, args: AlertArgs, tracked: TrackedAlert) -> Result:
    alert, service, place = args.alert, tracked.service, ctx.request.place
    if is_muted(ctx, alert, service):
        return Result()
    firing = track_firing(ctx, alert, tracked)
    incident = firing.incident
    is_of_a_group = alert.group is not None
    set_topic(ctx, place, triage_id=incident.triage_id, incident_id=incident.id, alerted=is_of_a_group)
    if firing.kind == "new":
        _investigate(ctx, incident, args, service)
    elif unread := _still_unread(ctx, incident):
        _investigate(ctx, unread, args, service)
    elif news := triage_again(ctx, incident, alert.text, args.suspected, reopened=firing.kind == "reopening"):
        return news
    reminds = firing.kind == "reminder" and not place.is_same(incident.place)
    return Result(reminder_card(incident) if reminds else None)


def _still_unread(ctx: Context, incident: Incident) -> Incident | None:
    """The incident whose analysis this one shows, if that got no log lines and is worth another try."""
    if incident.retriage:
        return None
    owner = ctx.store.get(Incident, incident.triage_id or incident.id) or incident
    if record := ctx.store.get(Triage, owner.id):
        unfinished = record.diagnosing or record.is_reading
        interrupted = unfinished and ctx.request.attempt > 0  # after this job's own second reading
        failed = not record.operation_id and (interrupted or not record.has_lines)
    elif owner.unmapped is None:  # its job is still reading, or has crashed
        failed = time.time() > owner.opened_at + TRIAGE_TIMEOUT
    else:
        failed = bool(owner.unmapped)
    if failed and not ctx.store.rate_limit(f"reread-{owner.id}", _REREADS_A_MINUTE, MINUTE):
        return owner
    return None


def _investigate(ctx: Context, incident: Incident, args: AlertArgs, service: str | None) -> None:
    alert, subject, why_not = args.alert, None, ""
    try:
        subject = _subject(ctx, alert, service)
    except GemmaError as error:
        why_not = str(error)
    subject = with_alerts_metric(ctx, alert, subject, service)
    link = ctx.ui.chat.permalink(incident.place)

    def annotate(stored: Incident) -> None:
        stored.link = link
        stored.unmapped, stored.recognised = (
            (None, None) if subject else (why_not, recognise_text(alert.text))
        )

    update_incident(ctx, incident.id, annotate)
    triage_id = claim_triage(ctx, incident, subject.name, may_share=not args.ours) if subject else None
    set_topic(ctx, incident.place, triage_id=triage_id, incident_id=incident.id)
    if subject is None or triage_id != incident.id:
        show_incident(ctx, incident.id)
        return
    # A late alert is read from when it fired, unless it is so old that its time must be wrong.
    now = time.time()
    fired = incident.opened_at if now - 6 * HOUR < incident.opened_at < now else now
    record = subject.new_triage(ctx.request, Window(fired - HOUR, now), alert.text, incident.id)
    record.place = incident.place
    triage(ctx, TriageRun(record, subject, suspected=args.suspected))


def _subject(ctx: Context, alert: Alert, service: str | None) -> Subject | None:
    if service:
        return service_subject(ctx, service)
    refs = ctx.adapters.discover_logs(alert)
    return discovered_subject(ctx, alert.service or refs[0].target.rpartition("/")[2], refs) if refs else None


ALERT = Command("alert", on_alert, AlertArgs, "triage", role="system", timeout=TRIAGE_TIMEOUT)
