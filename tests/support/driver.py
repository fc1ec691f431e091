"""The least that can drive a platform: no Redis and no approval, and a crash after every call."""

import uuid

import httpx

from infra.core.errors import ModelCold, ModelDown
from infra.platforms.base import Done, Failed, Plan, StepCall
from tests.support.processes import wait_for


def plan_for(rig, verb, deployment=None):
    deployment = deployment or rig.deployment
    platform = rig.platform()
    return platform.plan(verb, deployment, platform.observe(deployment))


def carry_out(rig, plan, repeat=True):
    """The first Failed, or None. With `repeat`, each call's first outcome is lost, as in a crash."""
    plan = Plan.model_validate_json(plan.model_dump_json())
    operation_id, saved = uuid.uuid4().hex[:12], {}

    def take_turn(step):
        call = StepCall(operation_id, plan, step.name, dict(saved))
        if repeat:
            rig.platform().advance(call)
        outcome = rig.platform().advance(call)
        if not isinstance(outcome, Failed):
            saved.update(outcome.save)
        return outcome if isinstance(outcome, Done | Failed) else None

    for step in plan.steps:
        outcome = wait_for(lambda step=step: take_turn(step), step.label)
        if isinstance(outcome, Failed):
            return outcome
    return None


def complete(endpoint):
    """The text of a real completion, or None if the server is not ready."""
    request = {"messages": [{"role": "user", "content": "Say hello."}], "max_tokens": 4}
    with httpx.Client(base_url=endpoint.url, headers=endpoint.headers(), timeout=30) as client:
        try:
            model = endpoint.model or client.get("/v1/models").raise_for_status().json()["data"][0]["id"]
            reply = client.post("/v1/chat/completions", json=request | {"model": model}).raise_for_status()
        except httpx.HTTPError:
            return None
    return reply.json()["choices"][0]["message"]["content"]


def verify(rig, deployment):
    """Wait for a completion and return None, or for the platform to report a failure."""

    def settled():
        observed = rig.platform().observe(deployment)
        if observed.state == "failed":
            return Failed(observed.detail)
        try:
            return complete(rig.platform().endpoint(deployment))
        except (ModelCold, ModelDown):
            return None

    outcome = wait_for(settled, "a completion")
    return outcome if isinstance(outcome, Failed) else None


def attempt(rig, verb, deployment=None, repeat=True):
    """Plan, carry out and verify. Returns the Failed, or None."""
    plan = plan_for(rig, verb, deployment)
    return carry_out(rig, plan, repeat) or (verify(rig, plan.target) if plan.serves else None)


def drive(rig, verb, deployment=None, repeat=True):
    """A change that must succeed. Returns what is observed afterwards."""
    failure = attempt(rig, verb, deployment, repeat)
    assert failure is None, failure
    return rig.platform().observe(deployment or rig.deployment)
