"""A plan's warning, and the request that answers it, through the operations' own machinery."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from jobs.deployments.state import AutoStop, DeploymentState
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


def test_a_plan_warns_of_a_quota_and_the_command_that_it_gives_asks_for_just_enough(runner, quotas):
    runner.rig.aws.add({}, "g5.2xlarge", state="running")
    plan = runner.say("deploy --instance-type g6e.xlarge")
    assert "needs a limit of 12 vCPUs, and has 8 vCPUs, with 8 vCPUs in use" in plan.visible
    assert "Approve" in plan.buttons

    message = runner.say(re.search("(quota request .*) asks for more", plan.visible)[1])
    assert "from 8 vCPUs to 12 vCPUs" in message.visible
    assert filed(quotas) == []
    runner.click(message, "Approve")

    assert (runner.settle().state, filed(quotas)) == ("succeeded", [(ON_DEMAND, 12)])
    assert "case-0" in message.visible
    assert runner.actions()[-3:] == [(READER, "proposed"), (OPERATOR, "approved"), ("gemma-sre", "succeeded")]
    assert [runner.store.get(kind, "prod") for kind in (DeploymentState, AutoStop)] == [None, None]


def test_what_a_deployment_holds_is_not_counted_against_its_own_change(runner, quotas):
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

    assert (runner.settle().state, filed(quotas)) == ("succeeded", [(SPOT, 12)])
    assert quotas.count("RequestServiceQuotaIncrease") == 1


def test_it_needs_an_operator_and_with_second_approver_another_one(runner, quotas):
    runner.configure({"second_approver": True})
    message = runner.say("quota request --instances 3", OPERATOR)

    for user in (READER, OPERATOR):
        runner.click(message, "Approve", user)
    assert (runner.latest().state, len(runner.ephemerals())) == ("proposed", 2)

    runner.click(message, "Approve", SECOND_OPERATOR)
    assert runner.settle().state == "succeeded"


def test_it_neither_waits_for_a_change_nor_holds_one_up(runner, quotas):
    first = runner.approve("quota request --instances 3")
    runner.approve("deploy")
    second = runner.approve("quota request --instances 3")

    runner.settle()

    assert (runner.ephemerals(), runner.rig.billing(), filed(quotas)) == ([], 1, [(ON_DEMAND, 12)])
    assert all("Asked for quota" in each.visible for each in (first, second))


def test_a_dry_run_or_enough_quota_files_nothing_and_an_open_request_is_explained(runner, quotas):
    assert runner.data("quota request --instances 3 --dry-run")["state"] == "dry_run"
    assert "has enough quota" in runner.say("quota request --instances 2").visible
    assert filed(quotas) == []

    assert shell_json("quota", "request", "--instances", 3, "--yes")["filed"] == {ON_DEMAND: "case-0"}
    message = runner.carry_out("quota request --instances 4", "failed")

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
        runner.carry_out(f"{request} --email sre@example.com")

    assert [each["quotaConfig"]["preferredValue"] for each in google.filings] == ["2000", str(160 * 2**30)]
    assert all(each["dimensions"] == {"region": region} for each in google.filings)
