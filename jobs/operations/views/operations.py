"""An operation's one message, at each stage."""

from infra.core.card import Block, Bold, Button, Buttons, Card, Code, Facts, Line, Note, Paragraph
from infra.core.redaction import redact
from infra.core.times import format_duration
from infra.store.base import Store
from jobs.deployments.state import is_off
from jobs.deployments.views.settings import settings_text
from jobs.deployments.views.status import PendingChange
from jobs.operations.record import STOP_VERBS, Operation, recent_operations
from jobs.operations.views.plans import billing_blocks, headline, plan_blocks, price_text
from jobs.runtime.approval import approval_buttons, proposal_footer, signature
from jobs.runtime.views.evidence import coverage_blocks, finding_blocks
from jobs.runtime.views.text import who, with_code

_WORDS = {
    "deploy": ("Deploying", "Deployed"),
    "start": ("Starting", "Started"),
    "stop": ("Stopping", "Stopped"),
    "restart": ("Restarting", "Restarted"),
    "scale": ("Scaling", "Scaled"),
    "rollback": ("Rolling back", "Rolled back"),
    "destroy": ("Destroying", "Destroyed"),
}


def operation_card(operation: Operation, now: float, *, buttons: bool = True) -> Card:
    if operation.state == "proposed":
        return _proposal(operation, buttons)
    if operation.active:
        return _progress(operation, now, buttons)
    if operation.state == "succeeded":
        return _success(operation)
    if operation.state in ("failed", "cancelled"):
        return _failure(operation)
    reason = [Paragraph(with_code(f"{operation.cause} {operation.fix}".strip()))] if operation.cause else []
    title = f"{operation.state.capitalize()}: the plan to {operation.change}. Nothing was changed."
    return Card(title, [*reason, _signature(operation)])


def stage_label(operation: Operation) -> str:
    plan = operation.plan
    if operation.state == "approved":
        return "Check that the plan still holds"
    if len(operation.step_seconds) < len(plan.steps):
        return plan.steps[len(operation.step_seconds)].label
    return "Wait for a real completion" if plan.serves else "Wait for the platform to confirm"


def pending_changes(store: Store, deployment: str) -> list[PendingChange]:
    """As `status` lists them."""
    return [
        PendingChange(each.id, each.change.verb, each.state, stage_label(each) if each.active else None)
        for each in recent_operations(store, deployment, among=50)
        if each.active or each.waiting
    ]


def decided_card(operation: Operation) -> Card:
    decision = "Cancelling" if operation.canceller else operation.state.capitalize()
    return Card(f"{decision}: {operation.change}. Its own message shows what follows.")


def cancelling_card(operation: Operation) -> Card:
    return Card(
        f"Cancelling {operation.change}, and stopping what it started. Ctrl-C again leaves it billing."
    )


def left_running_card(operation: Operation) -> Card:
    how = (
        f"A running `gemma-sre serve` takes it over. Otherwise `gemma-sre approve {operation.id}` "
        f"carries on, and `gemma-sre cancel {operation.id}` ends it."
    )
    title = f"{operation.change} is not finished, and what it has started may be billing."
    return Card(title, [Paragraph(with_code(how))], "warning")


def _proposal(operation: Operation, buttons: bool) -> Card:
    blocks = [*plan_blocks(operation.draft), proposal_footer(operation)]
    if buttons:
        blocks.append(approval_buttons(operation, advised=not operation.draft.likely_to_fail))
    if operation.draft.likely_to_fail:
        return Card(
            f"Plan: {headline(operation.plan)}. It is likely to fail; see its warning.", blocks, "warning"
        )
    return Card(f"Plan: {headline(operation.plan)}", blocks)


def _progress(operation: Operation, now: float, buttons: bool) -> Card:
    doing = f"{_WORDS[operation.change.verb][0]} {operation.change.deployment}"
    stage = "Cancel at the next safe point" if operation.canceller else stage_label(operation)
    blocks: list[Block] = [_signature(operation), *_steps_done(operation)]
    if operation.note:
        blocks.append(Note(with_code(operation.note)))
    if buttons and not operation.canceller:
        blocks.append(Buttons([Button("Cancel", "cancel", operation.id)]))
    return Card(f"{doing}: {stage} · {_elapsed(operation, now)} so far", blocks, "busy")


def _success(operation: Operation) -> Card:
    plan, found = operation.plan, operation.found
    title = f"{_WORDS[plan.verb][1]} {plan.target.name} in {_elapsed(operation)}"
    blocks: list[Block] = []
    if plan.verb in STOP_VERBS:
        title += ": the platform confirms it."
        blocks += billing_blocks(plan.still_bills, "Still billing") or [Note("Nothing of it bills any more.")]
    else:
        answered = operation.answer_seconds
        if answered is None and not plan.steps:
            title = f"Updated the settings of {plan.target.name}. The server was not touched"
        title += "." if answered is None else f": it answered a real completion in {answered:.1f} s."
        seen = {"Endpoint": found.address, "Model": found.model, "Hardware": found.hardware} if found else {}
        rows: list[tuple[str, Line]] = [(name, redact(value)) for name, value in seen.items() if value]
        blocks.append(Facts([*rows, ("Price", price_text(operation.draft))]))
    if operation.not_annotated:
        warning = f"Its deadline and overrides are kept only in Redis. {operation.not_annotated}"
        blocks.append(Paragraph([Bold("Warning:"), " ", *with_code(warning)]))
    return Card(title, [*blocks, _signature(operation)], "good")


def _failure(operation: Operation) -> Card:
    if operation.state == "cancelled":
        title = f"Cancelled: {operation.change}, after {_elapsed(operation)}."
    else:
        title = f"Failed: {operation.change}, after {_elapsed(operation)}."
    blocks: list[Block] = [Paragraph(with_code(each)) for each in (operation.cause, operation.fix) if each]
    if not (operation.state == "cancelled" and operation.cause):  # or else another change took over
        blocks.append(Paragraph(with_code(_what_is_left(operation))))
        blocks += billing_blocks(operation.still_bills, "Will still bill")
    if operation.began_at and operation.change.overrides:
        kept = f"{settings_text(operation.change.overrides)} stays approved, until `deploy --reset`."
        blocks.append(Note(with_code(kept)))
    blocks += [*_start_up_logs(operation), *_steps_done(operation), _signature(operation)]
    return Card(title, blocks, "bad" if operation.state == "failed" else "warning")


def _what_is_left(operation: Operation) -> str:
    name, found = operation.change.deployment, operation.found
    how = f"`stop {name}` stops it, and `destroy {name}` deletes it."
    if not operation.began_at:
        return "Nothing was changed."
    if operation.launched_nothing:
        return "No server was launched."
    if operation.stopped_by:
        return f"So that it does not go on billing, I began `stop {name}` ({operation.stopped_by})."
    if operation.needs_stop and not operation.concluded and not (found and is_off(found)):
        return "I will stop what it started, as soon as its logs are saved."
    if found is None:
        return f"The platform could not be read, so {name} may be running and billing. {how}"
    if not is_off(found):
        bills = operation.plan.hourly_usd != 0 or operation.change.verb in STOP_VERBS
        return f"{name} is still there ({found.state}){', and may be billing' if bills else ''}. {how}"
    if found.state == "absent" and not operation.needs_stop:
        return f"The platform shows no server for {name}."
    if found.state == "absent":
        return (
            f"The platform shows no server for {name}. One asked for moments ago may yet appear and bill: "
            f"a running `gemma-sre serve` then stops it. Otherwise check with `status {name}`."
        )
    return f"{name} is not running, but its storage may bill until `destroy {name}`."


def _start_up_logs(operation: Operation) -> list[Block]:
    if operation.has_logs_to_read:
        return [Note("Reading its start-up logs…")]
    evidence = operation.evidence
    if evidence is None:
        return []
    if not evidence.findings:
        return [*coverage_blocks(evidence)]
    return [Paragraph("Its start-up logs say:"), *finding_blocks(evidence), *coverage_blocks(evidence)]


def _steps_done(operation: Operation) -> list[Block]:
    done = zip(operation.plan.steps, operation.step_seconds, strict=False)
    return [Note(f"✓ {step.label} · {format_duration(seconds)}") for step, seconds in done]


def _signature(operation: Operation) -> Note:
    line = signature(operation, rejected=operation.state == "rejected")
    if operation.automatic:
        line = [Code(operation.id), f" · automatic: {operation.automatic}"]
    if operation.canceller:
        line += [" · interrupted by ", who(operation.canceller)]
    return Note(line)


def _elapsed(operation: Operation, now: float = 0) -> str:
    return format_duration(max(0, (operation.ended_at or now) - (operation.decided_at or 0)))
