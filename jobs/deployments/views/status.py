"""A deployment's state and health."""

import shlex
from dataclasses import dataclass

from infra.core.card import (
    Block,
    Bold,
    Card,
    Code,
    Facts,
    Line,
    Note,
    Paragraph,
    Preformatted,
    Span,
    Time,
    Tone,
)
from infra.core.errors import GemmaError
from infra.core.redaction import redact
from infra.core.times import format_duration, utc_datetime
from infra.model.base import Completion
from infra.platforms.deployment import Deployment, Observed
from jobs.deployments.state import DeploymentState, is_off, release
from jobs.deployments.views.settings import settings_text
from jobs.runtime.views.text import with_code

_TONES: dict[bool | None, Tone] = {True: "good", False: "warning", None: "plain"}


@dataclass(frozen=True)
class PendingChange:
    id: str
    verb: str
    state: str
    stage: str | None  # None while it waits for approval


@dataclass(frozen=True)
class DeploymentStatus:
    deployment: Deployment
    observed: Observed | None
    problem: str  # why it was not observed
    state: DeploymentState
    orphaned: bool
    stop_at: float | None
    open: list[PendingChange]

    @property
    def has_answered(self) -> bool | None:
        """To a cloud, running only means that the machine is on. None if I do not know."""
        state = self.state
        if not (self.observed and self.observed.state == "running"):
            return None
        if not self.deployment.MANAGED:
            return True  # it was observed by asking it
        if state.never_answered or (state.applied and not state.good):
            return False
        if state.applied and state.good and release(state.applied) != release(state.good):
            return False
        return True if state.good and not state.ledger.recovered else None


def status_card(statuses: list[DeploymentStatus], now: float) -> Card:
    if not statuses:
        how = "Run `deploy local`, set VLLM_BASE_URL, or add one to gemma-sre.toml."
        return Card("There is no deployment.", [Paragraph(with_code(how))])
    if len(statuses) == 1:
        (only,) = statuses
        tone = _TONES[only.has_answered] if only.observed else "warning"
        failed = only.observed and only.observed.state == "failed"
        return Card(status_headline(only), _details(only, now), "bad" if failed else tone)
    blocks = [
        block
        for each in statuses
        for block in (Paragraph([Bold(status_headline(each))]), *_details(each, now))
    ]
    running = sum(bool(each.observed and each.observed.state == "running") for each in statuses)
    return Card(f"{len(statuses)} deployments, {running} running", blocks)


def healthy_card(name: str, model: str, reply: Completion) -> Card:
    rows: list[tuple[str, Line]] = [("Model", model)]
    if reply.first_token_seconds is not None:
        rows.append(("First token", f"{reply.first_token_seconds * 1000:,.0f} ms"))
    return Card(f"{name} is healthy: it answered in {reply.seconds:.2f} s.", [Facts(rows)], "good")


def unhealthy_card(name: str, error: GemmaError) -> Card:
    return Card(f"{name} did not answer.", [Paragraph(with_code(redact(str(error))))], "bad")


def status_headline(status: DeploymentStatus) -> str:
    state = status.observed.state if status.observed else "unknown"
    unproven = ", but it has not answered yet" if status.has_answered is False else ""
    return f"{status.deployment.name} ({status.deployment.platform}): {state}{unproven}"


def _details(status: DeploymentStatus, now: float) -> list[Block]:
    observed, name = status.observed, status.deployment.name
    detail = redact(observed.detail) if observed else status.problem
    blocks: list[Block] = [Note(with_code(detail))] if detail else []
    if observed and observed.state == "running" and not status.has_answered:
        blocks.append(Note(with_code(f"`health {name}` checks that it answers.")))
    if status.orphaned:
        warning = f"gemma-sre.toml no longer describes it, and it may still bill. `destroy {name}` ends it."
        blocks.append(Paragraph([Bold("Warning:"), " ", *with_code(warning)]))
    rows = {**(_seen(observed) if observed else {}), **_remembered(status, now)}
    if known := [(label, value) for label, value in rows.items() if value]:
        blocks.append(Facts(known))
    if observed and observed.arguments:
        blocks.append(Preformatted(redact(shlex.join(observed.arguments))))
    return blocks + [Note(_open_line(name, each)) for each in status.open]


def _seen(observed: Observed) -> dict[str, Line | None]:
    count = f"{observed.instances} × " if observed.instances > 1 else ""
    return {
        "Endpoint": observed.address,
        "Model": observed.model,
        "Hardware": observed.hardware and f"{count}{observed.hardware}{', spot' if observed.spot else ''}",
        "Image": observed.image,
        "Revision": observed.revision,
        "Since": [Time(observed.since)] if observed.since else None,
    }


def _remembered(status: DeploymentStatus, now: float) -> dict[str, Line | None]:
    is_on = not (status.observed and is_off(status.observed))
    idle_stop = status.deployment.idle_stop
    return {
        "Overrides": settings_text(status.state.overrides),
        "Spend so far": spend(status, now),
        "Stops at": [Time(utc_datetime(status.stop_at))] if is_on and status.stop_at else None,
        "Stops if idle for": format_duration(idle_stop) if is_on and idle_stop else None,
    }


def spend(status: DeploymentStatus, now: float) -> str:
    ledger = status.state.ledger
    if not (hours := ledger.hours_run(now)) or ledger.hourly_usd == 0:
        return ""
    text = f"about ${ledger.usd(now):,.2f} for {format_duration(hours * 3600)}"
    if ledger.running_since and ledger.hourly_usd:
        text += f", now at ${ledger.hourly_usd:.2f} an hour"
    if ledger.unpriced or (ledger.running_since and ledger.hourly_usd is None):
        text += ", without the time on hardware that has no price"
    if ledger.recovered:
        text += ", without the time before I found it"
    if status.observed and status.observed.state == "sleeping":
        text += ", without the time that requests have kept it awake"
    return text


def _open_line(name: str, change: PendingChange) -> list[Span]:
    stage = f"is under way: {change.stage}" if change.stage else "waits for approval"
    return [Code(change.id), f" {change.verb} {name} {stage}."]
