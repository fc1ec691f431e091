"""A triage's fixes: typed changes to the deployment at fault, whose plans would be accepted."""

from contextlib import suppress

from agents.known_failures.fixes import actions_for, general_actions
from agents.known_failures.results import Action
from infra.core.errors import GemmaError
from infra.platforms.deployment import Deployment, Observed
from jobs.deployments.inventory import all_deployments
from jobs.operations.planning import check_price, draft_for
from jobs.operations.record import ChangeRequest
from jobs.runtime.context import Context
from jobs.triage.record import Triage


def known_actions(ctx: Context, triage: Triage) -> list[Action]:
    if triage.recognised is None or (found := _own_deployment(ctx, triage)) is None:
        return []
    return plannable(ctx, triage, actions_for(triage.recognised, *found))


def action_menu(ctx: Context, triage: Triage) -> dict[str, Action]:
    """What a model may choose from. It has no say where the failure is a known one."""
    if triage.is_explained or (found := _own_deployment(ctx, triage)) is None:
        return {}
    return general_actions(*found)


def plannable(ctx: Context, triage: Triage, actions: list[Action]) -> list[Action]:
    kept = []
    for action in actions:
        with suppress(GemmaError):
            draft = draft_for(ctx, change_for(triage, action))
            check_price(ctx, draft)
            kept += [] if draft.changes_nothing else [action]
    return kept


def change_for(triage: Triage, action: Action) -> ChangeRequest:
    return ChangeRequest(verb=action.verb, deployment=triage.suspect or "", overrides=action.overrides)


def _own_deployment(ctx: Context, triage: Triage) -> tuple[Deployment, Observed | None] | None:
    if triage.suspect is None or (triage.discovered and triage.suspect == triage.service):
        return None
    if (deployment := all_deployments(ctx).get(triage.suspect)) is None:
        return None
    try:
        return deployment, ctx.adapters.platform(deployment.platform).observe(deployment)
    except GemmaError:
        return deployment, None
