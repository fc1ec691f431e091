"""Which logs a name, or an alert, leads to."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from infra.core.alert import Alert
from infra.core.errors import UsageError
from infra.core.request import Request
from infra.core.suggest import listed, suggest
from infra.logsources.base import LogRef, LogSource, Window
from infra.metrics.base import MetricRef
from infra.settings.base import ServiceSettings
from jobs.deployments.inventory import all_deployments
from jobs.runtime.audit import audit
from jobs.runtime.context import Context
from jobs.triage.record import Triage

# Labels such as env=prod name no service, however a deployment is called.
_ENVIRONMENT_LABEL = re.compile(r"(?i)\b(?:env|environment|stage|namespace)\W{1,4}[\w-]+")


@dataclass(frozen=True)
class Subject:
    name: str
    sources: list[LogSource]
    is_service: bool = True
    runbook: str | None = None
    owner: str | None = None
    discovered: list[LogRef] = field(default_factory=list)
    title: str = ""  # if not its name: a file's, with its suffixes
    others: Mapping[str, Sequence[LogSource]] = field(default_factory=dict)  # services given along with it
    is_guess: bool = False  # nothing says that this is the alerted one, and not one of the others
    notes: Sequence[str] = ()
    alert_metric: MetricRef | None = None

    def new_triage(
        self, request: Request, window: Window | None, alert: str, incident_id: str | None = None
    ) -> Triage:
        """With no evidence yet."""
        return Triage(
            id=incident_id or request.id,
            subject=self.title or self.name,
            service=self.name if self.is_service else None,
            discovered=self.discovered,
            alert=alert,
            alert_metric=self.alert_metric,
            runbook=self.runbook,
            owner=self.owner,
            notes=list(self.notes),
            place=request.place,
            at=request.at,
            window=window,
            incident_id=incident_id,
        )


def service_names(ctx: Context) -> list[str]:
    return list({**ctx.settings.services, **all_deployments(ctx)})


def service_subject(ctx: Context, name: str) -> Subject:
    known = {each.lower(): each for each in service_names(ctx)}
    if name.lower() not in known:
        add = "Add it under [services] in gemma-sre.toml."
        raise UsageError(
            f"There is no service {name[:60]!r}.", suggest(name, known.values()) if known else add
        )
    name = known[name.lower()]
    refs = log_refs(ctx, name)
    if not (refs or metric_refs(ctx, name)):
        raise UsageError(
            f"I know of no logs for {name}.", f"Set logs under [services.{name}] in gemma-sre.toml."
        )
    configured = ctx.settings.services.get(name) or ServiceSettings()
    _audit_reading(ctx, name)
    sources = [ctx.adapters.log(ref) for ref in refs]
    return Subject(name, sources, runbook=configured.runbook, owner=configured.owner)


def discovered_subject(ctx: Context, name: str, refs: list[LogRef]) -> Subject:
    """Logs that an alert led to, with no mapping."""
    _audit_reading(ctx, name)
    return Subject(name, [ctx.adapters.log(ref) for ref in refs], discovered=refs)


def _audit_reading(ctx: Context, service: str) -> None:
    if not ctx.request.actor.is_system:
        audit(ctx, "read logs", service)


def subject_of(ctx: Context, triage: Triage) -> Subject:
    name = triage.subject
    if triage.discovered:
        subject = discovered_subject(ctx, name, triage.discovered)
    elif triage.alert_metric and not log_refs(ctx, name):
        subject = Subject(name, [])
    else:
        subject = service_subject(ctx, name)
    return replace(subject, alert_metric=triage.alert_metric)


def only_service(ctx: Context) -> str:
    names = [name for name in service_names(ctx) if log_refs(ctx, name) or metric_refs(ctx, name)]
    if len(names) == 1:
        return names[0]
    what_else = "give a file" if ctx.ui.is_trusted else "paste a log after --text"
    if not names:
        raise UsageError(
            "No service has logs yet.", f"Add one under [services] in gemma-sre.toml, or {what_else}."
        )
    raise UsageError("Whose logs?", f"Name one of {listed(names)}; or {what_else}.")


def service_for(ctx: Context, alert: Alert) -> str | None:
    """The alert's own label counts most, then its name, then the rest of its text."""
    for text in (alert.service, alert.name, alert.text):
        if text and (name := service_named_in(ctx, text)):
            return name
    return None


def service_named_in(ctx: Context, text: str) -> str | None:
    """The service whose name, or one of whose `match` texts, is in `text`. The longest wins."""
    matches = []
    text = text.lower()
    without_labels = _ENVIRONMENT_LABEL.sub(" ", text)
    for name in service_names(ctx):
        configured = ctx.settings.services.get(name)
        words = [word for word in (configured.match if configured else ()) if word.lower() in text]
        if has_word(without_labels, name.lower()) and (configured or log_refs(ctx, name)):
            words.append(name)
        matches += [(configured is not None, len(word), name) for word in words]
    return max(matches)[-1] if matches else None


def has_word(text: str, word: str) -> bool:
    # The plain test first: with hundreds of services, compiling a pattern for each takes seconds.
    return word in text and bool(re.search(rf"(?<![a-z0-9]){re.escape(word)}(?![a-z0-9])", text))


def log_refs(ctx: Context, name: str) -> list[LogRef]:
    configured = ctx.settings.services.get(name)
    refs = configured.log_refs() if configured else []
    deployment = all_deployments(ctx).get(name)
    own = deployment and ctx.adapters.platform(deployment.platform).log_source(deployment)
    return [*refs, own] if own and str(own) not in map(str, refs) else refs


def metric_refs(ctx: Context, name: str) -> list[MetricRef]:
    configured = ctx.settings.services.get(name)
    return configured.metric_refs() if configured else []
