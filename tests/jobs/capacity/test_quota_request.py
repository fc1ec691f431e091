"""A plan's warning, and the request that answers it."""

import json
import re
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from jobs.capacity.quota_record import FILE_QUOTA_REQUEST, QuotaRequest, migrate_requests
from jobs.deployments.state import AutoStop, DeploymentState
from jobs.operations.record import recent_operations
from jobs.runtime.dispatch import handle_request
from tests.standins.google_apis import GoogleApis
from tests.standins.service_quotas import ON_DEMAND, SPOT, error
from tests.standins.slack_api import OPERATOR, READER, SECOND_OPERATOR
from tests.support.bot import shell_json

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def patient_plans(monkeypatch):
    monkeypatch.setattr("jobs.operations.quota_check.PATIENCE_SECONDS", 60)


def warnings(runner, text):
    return [each for each in runner.data(f"{text} --dry-run")["plan"]["warnings"] if "would exceed" in each]


def filed(quotas):
    return [(each["QuotaCode"], each["DesiredValue"]) for each in quotas.requests]


def requests(runner):
    keys = runner.redis.keys("gemma-sre:quota-request:*")
    return sorted(
        (QuotaRequest.loads(runner.redis.get(key)) for key in keys), key=lambda each: each.proposed_at
    )


def settle(runner):
    """The latest request, once none is being filed."""
    runner.run_until(lambda: all(each.state != "approved" for each in requests(runner)), [FILE_QUOTA_REQUEST])
    return requests(runner)[-1]


def test_a_plan_warns_of_a_quota_and_the_command_that_it_gives_asks_for_just_enough(runner, quotas):
    runner.rig.aws.add({}, "g5.2xlarge", state="running")
    plan = runner.say("deploy --instance-type g6e.xlarge")
    assert "needs a limit of 12 vCPUs, and has 8 vCPUs, with 8 vCPUs in use" in plan.visible
    assert ("likely to fail" in plan.visible, plan.buttons["Approve"].get("style")) == (True, None)

    message = runner.say(re.search("(quota request .*) asks for more", plan.visible)[1])
    assert "from 8 vCPUs to 12 vCPUs" in message.visible
    assert filed(quotas) == []
    runner.click(message, "Approve")

    assert (settle(runner).state, filed(quotas)) == ("succeeded", [(ON_DEMAND, 12)])
    assert "case-0" in message.visible
    assert runner.actions()[-3:] == [(READER, "proposed"), (OPERATOR, "approved"), ("gemma-sre", "succeeded")]
    assert [runner.store.get(kind, "prod") for kind in (DeploymentState, AutoStop)] == [None, None]


def test_what_a_deployment_holds_is_not_counted_against_its_own_change(runner, quotas):
    with Path("gemma-sre.toml").open("a") as config:
        config.write('hourly_usd = { "g6.4xlarge" = 1.32 }\n')  # the catalog has no price for it
    runner.carry_out("deploy")

    assert warnings(runner, "scale --instance-type g6.2xlarge") == []
    assert "16 vCPUs" in warnings(runner, "scale --instance-type g6.4xlarge")[0]
    assert "--spot" in warnings(runner, "deploy --spot")[0]
    quotas.applied[ON_DEMAND] = 0
    assert warnings(runner, "stop") == []


def test_a_look_up_that_fails_or_hangs_leaves_the_plan_as_it_is(runner, quotas, monkeypatch):
    quotas.applied[ON_DEMAND] = 0
    quotas.faults["GetServiceQuota"] = [error("AccessDeniedException")]
    assert warnings(runner, "deploy") == []

    quotas.answering.clear()
    monkeypatch.setattr("jobs.operations.quota_check.PATIENCE_SECONDS", 0.1)
    assert "Approve" in runner.say("deploy").buttons


def test_racing_clicks_and_a_lost_reply_file_it_once_even_if_it_is_granted_at_once(runner, quotas):
    quotas.grants_at_once, quotas.lost_replies = True, 1
    message = runner.say("quota request --spot --instances 3")
    clicks = [runner.clicked(message, "Approve", user) for user in (OPERATOR, SECOND_OPERATOR) * 2]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(handle_request, clicks))

    assert (settle(runner).state, filed(quotas)) == ("succeeded", [(SPOT, 12)])
    assert quotas.count("RequestServiceQuotaIncrease") == 1


def test_it_needs_an_operator_and_with_second_approver_another_one(runner, quotas):
    runner.configure({"second_approver": True})
    message = runner.say("quota request --instances 3", OPERATOR)

    for user in (READER, OPERATOR):
        runner.click(message, "Approve", user)
    assert (requests(runner)[-1].state, len(runner.ephemerals())) == ("proposed", 2)

    runner.click(message, "Approve", SECOND_OPERATOR)
    assert settle(runner).state == "succeeded"


def test_it_neither_waits_for_a_change_nor_holds_one_up(runner, quotas):
    first = runner.approve("quota request --instances 3")
    runner.approve("deploy")
    second = runner.approve("quota request --instances 3")

    settle(runner)
    runner.settle()

    assert (runner.ephemerals(), runner.rig.billing(), filed(quotas)) == ([], 1, [(ON_DEMAND, 12)])
    assert all("Asked for quota" in each.visible for each in (first, second))


def test_a_dry_run_or_enough_quota_files_nothing_and_an_open_request_is_explained(runner, quotas):
    assert runner.data("quota request --instances 3 --dry-run")["state"] == "dry_run"
    assert "has enough quota" in runner.say("quota request --instances 2").visible
    assert filed(quotas) == []

    assert shell_json("quota", "request", "--instances", 3, "--yes")["filed"] == {ON_DEMAND: "case-0"}
    message = runner.approve("quota request --instances 4")

    assert settle(runner).state == "failed"
    assert "already has an open request" in message.visible
    assert "billing" not in message.visible


@pytest.mark.parametrize("platform", ["cloud-run"])
def test_on_cloud_run_each_quota_that_is_short_is_asked_for_once_with_an_address(runner):
    region, google = runner.rig.deployment.region, GoogleApis()
    runner.rig.run.others = google.answer
    google.quotas = {
        "NvidiaRtxPro6000GpuAllocNoZonalRedundancyPerProjectRegion": [({}, [region], 1000)],
        "CpuAllocPerProjectRegion": [({}, [region], 100_000)],
        "MemAllocPerProjectRegion": [({}, [region], 100 * 2**30)],
    }
    google.fail("quotaPreferences/", 503, times=1, after=True)
    request = "quota request --gpu rtx-pro-6000 --instances 2"

    with google:
        assert "--email" in runner.say(request).visible
        runner.approve(f"{request} --email sre@example.com")
        assert settle(runner).state == "succeeded"

    assert [each["quotaConfig"]["preferredValue"] for each in google.filings] == ["2000", str(160 * 2**30)]
    assert all(each["dimensions"] == {"region": region} for each in google.filings)


def test_it_is_no_operation_and_can_be_rejected_cancelled_or_left_to_expire(runner, quotas):
    messages = [runner.say("quota request --instances 3") for _ in range(3)]
    assert (recent_operations(runner.store), runner.data("status prod")["deployments"][0]["operations"]) == (
        [],
        [],
    )

    runner.click(messages[0], "Reject")
    runner.click(messages[1], "Approve")
    runner.say(f"cancel {requests(runner)[1].id}", OPERATOR)
    runner.rewind(QuotaRequest, requests(runner)[2].id, 16 * 60, "proposed_at")
    runner.click(messages[2], "Approve")
    runner.fire(FILE_QUOTA_REQUEST)

    assert "has expired" in runner.ephemerals()[-1]
    for message, outcome in zip(messages, ("Rejected", "Cancelled", "Expired"), strict=True):
        assert (f"{outcome}: quota request prod" in message.visible, message.buttons) == (True, {})
    assert (filed(quotas), runner.timers()) == ([], {})


def stored_by_0_1_0(runner, state):
    old = json.loads((Path(__file__).parents[2] / "data/stored/0.1.0/quota-requests.json").read_text())[state]
    old |= {key: time.time() for key in ("proposed_at", "decided_at") if old[key]}
    runner.redis.set(f"gemma-sre:operation:{old['id']}", json.dumps(old))
    runner.redis.zadd("gemma-sre:index:operation", {old["id"]: time.time()})
    return old


@pytest.mark.parametrize(
    ("state", "outcome", "filings"),
    [("proposed", "proposed", 0), ("approved", "succeeded", 1), ("succeeded", "succeeded", 0)],
)
def test_one_that_0_1_0_stored_as_an_operation_is_migrated_and_carries_on(
    runner, quotas, state, outcome, filings
):
    old = stored_by_0_1_0(runner, state)
    assert runner.data("status prod")["deployments"][0]["operations"] == []

    migrate_requests(runner.store)
    request = settle(runner)

    assert (request.id, request.state, filed(quotas)) == (old["id"], outcome, [(ON_DEMAND, 12)] * filings)
    assert (request.proposer.id, request.options) == (READER, {"instances": 3})
    assert [each.description for each in request.increases] == old["draft"]["plan"]["changes"]
    assert request.filed == ({ON_DEMAND: "case-0"} if outcome == "succeeded" else {})


def test_one_that_0_1_0_proposed_can_be_approved_from_a_shell_with_no_serve(runner, quotas):
    assert shell_json("approve", stored_by_0_1_0(runner, "proposed")["id"])["filed"] == {ON_DEMAND: "case-0"}
