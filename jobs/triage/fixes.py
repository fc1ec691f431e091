"""The fixes that a triage may offer: typed changes to its own deployment, whose plans would be accepted."""

from contextlib import suppress

from agents.known_failures.fixes import actions_for, general_actions
from agents.known_failures.results import Action
from infra.core.errors import GemmaError
from infra.platforms.deployment import Deployment, Observed
from jobs.deployments.inventory import all_deployments
from jobs.operations.planning import check_price, draft_for
from jobs.operations.record import ChangeRequest
from jobs.runtime.context import Services
from jobs.triage.record import Triage


def known_actions(services: Services, triage: Triage) -> list[Action]:
    if triage.recognised is None or (found := _own_deployment(services, triage)) is None:
        return []
    return plannable(services, triage, actions_for(triage.recognised, *found))


def action_menu(services: Services, triage: Triage) -> dict[str, Action]:
    """What a model may choose from. It has no say where the failure is a known one."""
    if triage.is_explained or (found := _own_deployment(services, triage)) is None:
        return {}
    return general_actions(*found)


def plannable(services: Services, triage: Triage, actions: list[Action]) -> list[Action]:
    kept = []
    for action in actions:
        with suppress(GemmaError):
            draft = draft_for(services, change_for(triage, action))
            check_price(services, draft.plan)
            kept += [] if draft.changes_nothing else [action]
    return kept


def change_for(triage: Triage, action: Action) -> ChangeRequest:
    return ChangeRequest(verb=action.verb, deployment=triage.service or "", overrides=action.overrides)


def _own_deployment(services: Services, triage: Triage) -> tuple[Deployment, Observed | None] | None:
    if triage.service is None or triage.discovered:
        return None
    if (deployment := all_deployments(services).get(triage.service)) is None:
        return None
    try:
        return deployment, services.platform(deployment.platform).observe(deployment)
    except GemmaError:
        return deployment, None
