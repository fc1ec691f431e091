"""The lifecycle of a service, and what happens when Cloud Run says no."""

import pytest
from google.cloud import run_v2

from infra.core.errors import ModelCold, ModelDown, Refused, Unavailable
from infra.platforms.base import Done, StepCall, Wait
from tests.standins.cloud_run import PROBE_FAILED
from tests.support.driver import attempt, carry_out, drive, plan_for
from tests.support.rigs.cloud_run import CloudRunRig

either_way = pytest.mark.parametrize("repeat", [True, False], ids=["operation's name lost", "followed"])


@pytest.fixture
def rig(tmp_path):
    with CloudRunRig(tmp_path) as rig:
        rig.run.polls = 1
        yield rig


@pytest.fixture
def hosted(rig):
    drive(rig, "deploy")
    return rig.run.only()


def observe(rig):
    return rig.platform().observe(rig.deployment)


def context_of(observed):
    return int(observed.arguments[observed.arguments.index("--max-model-len") + 1])


def limits_of(hosted):
    return hosted.service.scaling.min_instance_count, hosted.service.scaling.max_instance_count


def test_looking_at_a_sleeping_service_never_wakes_it(rig, hosted):
    wakeups = hosted.ingress.wakeups

    observed = observe(rig)
    rig.platform().endpoint(rig.deployment).headers()
    for verb in ("deploy", "start", "restart", "scale", "stop", "destroy"):
        plan_for(rig, verb)
    for verb, deployment in [("deploy", None), ("scale", rig.changed(max=1)), ("stop", None)]:
        drive(rig, verb, deployment)

    assert (observed.state, observed.instances) == ("sleeping", 0)
    assert (observed.model, observed.hardware) == ("google/gemma-4-E4B-it", "l4")
    assert observed.revision == "gemma-prod-00001-x"
    assert hosted.ingress.wakeups == wakeups


def test_a_minimum_keeps_it_running(rig):
    observed = drive(rig, "deploy", rig.changed(min=2))

    assert (observed.state, observed.instances) == ("running", 2)
    assert limits_of(rig.run.only()) == (2, 2)


def test_it_is_cold_until_its_first_revision_is_ready_and_a_second_deploy_only_waits(rig):
    rig.run.polls = 1000
    plan = plan_for(rig, "deploy")
    sent = rig.platform().advance(StepCall("op", plan, "send", {}))

    assert isinstance(rig.platform().advance(StepCall("op", plan, "await", sent.save)), Wait)
    assert observe(rig).state == "starting"
    with pytest.raises(ModelCold):
        rig.platform().endpoint(rig.deployment)
    assert [step.name for step in plan_for(rig, "deploy").steps] == ["await"]


def test_an_operation_that_cloud_run_has_forgotten_is_judged_by_the_service(rig):
    plan = plan_for(rig, "deploy")
    sent = rig.platform().advance(StepCall("op", plan, "send", {}))
    rig.run.operations.clear()
    call = StepCall("op", plan, "await", sent.save)

    assert [rig.platform().advance(call) for _ in range(2)][-1] == Done()


@either_way
def test_each_change_is_one_request_and_a_restart_is_one_revision(rig, repeat):
    for verb in ("deploy", "restart", "stop", "start"):
        drive(rig, verb, repeat=repeat)

    assert len(rig.run.only().revisions) == 2
    drive(rig, "destroy", repeat=repeat)
    assert [call.method for call in rig.run.writes()] == ["POST", "PATCH", "PATCH", "PATCH", "DELETE"]


def test_a_stop_is_manual_scaling_to_zero_and_start_restores_the_limits_that_it_cleared(rig):
    drive(rig, "deploy", rig.changed(min=1, max=3))
    hosted = rig.run.only()

    drive(rig, "stop")
    assert rig.run.writes()[-1].json()["scaling"] == {"scalingMode": 2, "manualInstanceCount": 0}
    assert limits_of(hosted) == (0, 0)

    assert plan_for(rig, "start").hourly_usd == pytest.approx(3 * 1.4209)
    drive(rig, "start")
    assert limits_of(hosted) == (1, 3)
    assert len(hosted.revisions) == 1


def test_a_stop_removes_the_tags_through_which_a_revision_could_still_run(rig, hosted):
    drive(rig, "stop")
    hosted.service.traffic.append(run_v2.TrafficTarget(type_=2, revision="gemma-prod-00001-x", tag="old"))
    hosted.service.traffic[0].tag = "new"
    assert rig.billing() == 1
    assert "tagged" in observe(rig).detail

    drive(rig, "stop")

    assert rig.billing() == 0


def test_scaling_makes_a_revision_only_to_raise_the_revisions_own_cap(rig, hosted):
    drive(rig, "scale", rig.changed(max=3, context=4096))
    assert hosted.serving().scaling.max_instance_count == 3
    assert context_of(observe(rig)) == 8192

    drive(rig, "scale", rig.changed(min=2))
    assert limits_of(hosted) == (2, 3)

    drive(rig, "scale", rig.changed(max=1))
    assert limits_of(hosted) == (1, 1)
    assert len(hosted.revisions) == 2


def test_lowering_the_minimum_to_zero_does_not_wake_it_again(rig):
    drive(rig, "deploy", rig.changed(min=1))
    wakeups = rig.run.only().ingress.wakeups

    assert drive(rig, "scale", rig.changed(min=0)).state == "sleeping"
    assert rig.run.only().ingress.wakeups == wakeups


def test_scaling_a_stopped_service_does_not_start_it(rig, hosted):
    drive(rig, "stop")

    with pytest.raises(Refused, match="start prod"):
        plan_for(rig, "scale", rig.changed(min=1))


def test_a_deploy_after_a_rollback_gets_the_traffic_and_is_undone_to_what_worked(rig, hosted):
    drive(rig, "deploy", rig.changed(context=4096))
    assert "pinned" in drive(rig, "rollback").detail

    assert context_of(drive(rig, "deploy", rig.changed(context=2048))) == 2048
    assert context_of(drive(rig, "rollback")) == 8192


def test_a_restart_keeps_a_rollback_and_a_rollback_looks_past_restarts(rig, hosted):
    changed = rig.changed(context=4096)
    for verb in ("deploy", "restart", "restart", "restart"):
        drive(rig, verb, changed)

    assert drive(rig, "rollback", changed).revision == "gemma-prod-00001-x"

    restarted = drive(rig, "restart", changed)
    assert (restarted.revision, context_of(restarted)) == ("gemma-prod-00006-x", 8192)


def test_a_rollback_is_priced_by_the_revision_that_it_goes_to(rig):
    drive(rig, "deploy", rig.changed(gpu="rtx-pro-6000"))
    drive(rig, "deploy", rig.changed(gpu="l4"))

    assert plan_for(rig, "rollback", rig.changed(gpu="l4")).hourly_usd == 3.76


def test_there_is_no_rollback_from_the_first_revision(rig, hosted):
    with pytest.raises(Refused, match="no earlier revision"):
        plan_for(rig, "rollback")


@either_way
def test_after_a_failed_deploy_the_old_revision_serves_and_can_be_stopped_and_started(rig, hosted, repeat):
    drive(rig, "deploy", rig.changed(context=4096))
    rig.break_server()

    assert PROBE_FAILED in attempt(rig, "deploy", rig.changed(context=2048), repeat).cause

    observed = observe(rig)
    assert (observed.state, context_of(observed)) == ("sleeping", 4096)
    assert PROBE_FAILED in observed.detail
    assert drive(rig, "stop", repeat=repeat).state == "stopped"
    assert drive(rig, "start", repeat=repeat).state == "sleeping"
    assert context_of(drive(rig, "rollback", repeat=repeat)) == 4096


@pytest.mark.parametrize("verbs", [["deploy"], ["start"], ["stop", "start"]], ids=" ".join)
def test_a_first_deploy_that_failed_can_be_tried_again_unchanged(rig, verbs):
    rig.break_server()
    attempt(rig, "deploy")
    assert observe(rig).state == "failed"
    with pytest.raises(ModelDown, match="logs prod"):
        rig.platform().endpoint(rig.deployment)
    rig.run.boot_failure = ""

    assert [drive(rig, verb) for verb in verbs][-1].state == "sleeping"


@pytest.mark.parametrize(("verb", "expected"), [("stop", (1, 0)), ("destroy", (0, 0))])
def test_a_stale_etag_means_reading_again(rig, hosted, verb, expected):
    def annotate():
        hosted.service.annotations["team"] = "sre"
        rig.run.touch(hosted)

    rig.run.before_write = annotate
    drive(rig, verb, repeat=False)

    assert (rig.existing(), rig.billing()) == expected
    assert hosted.service.annotations["team"] == "sre"


def test_a_revision_named_by_someone_else_is_not_sent_again(rig, hosted):
    hosted.service.template.revision = "gemma-prod-00001-x"

    assert drive(rig, "stop").state == "stopped"


def test_an_unmanaged_service_that_appears_after_the_plan_is_left_alone(rig):
    plan = plan_for(rig, "deploy")
    untouched = rig.add_unmanaged_server()

    with pytest.raises(Refused, match="lacks the label gemma-sre-deployment=prod"):
        carry_out(rig, plan)
    assert untouched()


def test_a_service_deleted_after_the_plan_is_not_made_again_by_a_restart(rig, hosted):
    plan = plan_for(rig, "restart")
    drive(rig, "destroy")

    assert "has been deleted" in carry_out(rig, plan).cause
    assert rig.existing() == 0


@pytest.mark.parametrize(
    ("gpu", "request_text"),
    [
        ("l4", "4 of the quota NvidiaL4GpuAllocNoZonalRedundancyPerProjectRegion in us-east4"),
        ("rtx-pro-6000", "4000 of the quota NvidiaRtxPro6000GpuAllocNoZonalRedundancyPerProjectRegion"),
    ],
)
def test_a_lack_of_quota_says_how_much_of_which_to_ask_for(rig, gpu, request_text):
    with pytest.raises(Refused) as refusal:
        attempt(rig, "deploy", rig.changed(gpu=gpu, max=4))

    assert request_text in refusal.value.fix
    assert rig.existing() == 0


@pytest.mark.parametrize(
    ("message", "fix"),
    [
        ("Permission 'run.services.create' denied on resource", "roles/run.developer in acme"),
        ("Permission 'iam.serviceaccounts.actAs' denied on service account", "roles/iam.serviceAccountUser"),
        ("Cloud Run Admin API has not been used in project 1 before", "services enable run.googleapis.com"),
    ],
)
def test_a_missing_permission_names_what_to_grant(rig, message, fix):
    rig.run.reject("POST", "PERMISSION_DENIED", message)

    with pytest.raises(Refused) as refusal:
        attempt(rig, "deploy")

    assert message in refusal.value.cause
    assert fix in refusal.value.fix


@pytest.mark.parametrize(
    ("message", "fix"),
    [
        ("There is not enough GPU capacity in this region.", "us-central1"),
        ("Permission denied on secret hf for Revision service account", "roles/secretmanager.secretAccessor"),
        ("volume (type: gcs, name: weights): mount operation failed", "roles/storage.objectViewer"),
        ("Image 'mirror.gcr.io/vllm/vllm-openai:v9' not found.", "`image`"),
    ],
)
def test_a_revision_that_fails_for_a_known_reason_says_what_to_do(rig, message, fix):
    rig.run.boot_failure = message

    failure = attempt(rig, "deploy")

    assert message in failure.cause
    assert fix in failure.fix


@pytest.mark.parametrize(
    ("status", "message"),
    [
        ("RESOURCE_EXHAUSTED", "Quota exceeded for quota metric 'Write requests' and limit 'per minute'"),
        ("UNAVAILABLE", "The service is currently unavailable."),
    ],
)
def test_throttling_and_outages_are_worth_another_try(rig, status, message):
    rig.run.reject("POST", status, message)

    with pytest.raises(Unavailable):
        attempt(rig, "deploy")
    assert drive(rig, "deploy").state == "sleeping"


def test_a_service_that_someone_opened_to_the_public_is_reported_as_such(rig, hosted):
    assert "roles/run.invoker" in plan_for(rig, "restart").reach
    hosted.invokers.append("allUsers")

    plan = plan_for(rig, "restart")

    assert plan.reach == "Anyone on the internet"
    assert "allUsers" in plan.warnings[0]


def test_a_deploy_turns_the_iam_check_back_on(rig, hosted):
    hosted.service.invoker_iam_disabled = True

    drive(rig, "deploy")

    assert not hosted.service.invoker_iam_disabled
    assert len(hosted.revisions) == 1
