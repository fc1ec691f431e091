"""Plans and operations as `--json` prints them."""

from typing import Any

from infra.core.times import iso_time
from jobs.operations.record import Draft, Operation

_OUTCOME = {
    "id",
    "proposer",
    "decider",
    "cause",
    "fix",
    "answer_seconds",
    "evidence",
    "successor",
    "stopped_by",
}


def draft_document(draft: Draft, state: str) -> dict[str, Any]:
    plan = draft.plan
    shown = plan.model_dump(mode="json", exclude={"verb", "facts"}) | {
        "target": plan.target.document(),
        "changes": draft.all_changes,
        "steps": [step.label for step in plan.steps],
        "monthly_usd": draft.monthly_usd,
        "likely_to_fail": draft.likely_to_fail,
        "warnings": draft.warnings + plan.warnings,
        "overrides": draft.overrides,
    }
    return {"id": None, "state": state, "verb": plan.verb, "deployment": plan.target.name, "plan": shown}


def operation_document(operation: Operation) -> dict[str, Any]:
    found = operation.found
    return {
        **draft_document(operation.draft, operation.state),
        **operation.model_dump(mode="json", include=_OUTCOME),
        "proposed_at": iso_time(operation.proposed_at),
        "expires_at": iso_time(operation.expires_at) if operation.state == "proposed" else None,
        "ended_at": iso_time(operation.ended_at),
        "found": found and found.model_dump(mode="json", exclude={"facts"}),
    }
