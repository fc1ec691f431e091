"""What every platform promises, through its real client. The driver repeats every call."""

import pytest

from infra.core.errors import ModelCold, ModelDown, Refused
from infra.logsources.base import LogRef
from infra.logsources.registry import SCHEMES
from infra.platforms.annotations import Annotations
from infra.platforms.deployment import Observed
from tests.support.driver import attempt, carry_out, complete, drive, plan_for
from tests.support.processes import wait_for
from tests.support.rigs.rig import EVERY_PLATFORM, MANAGED_PLATFORMS, rig_for

UP = ("running", "sleeping")
every = pytest.mark.parametrize("rig", EVERY_PLATFORM, indirect=True)
managed = pytest.mark.parametrize("rig", MANAGED_PLATFORMS, indirect=True)


@pytest.fixture
def rig(request, tmp_path):
    with rig_for(request.param, tmp_path) as rig:
        yield rig


def bring_up(rig):
    if "deploy" not in rig.refuses:
        drive(rig, "deploy")


def counts(rig):
    return rig.existing(), rig.billing()


@every
def test_a_server_that_is_up_is_observed_and_answers_at_its_endpoint(rig):
    bring_up(rig)

    observed = rig.platform().observe(rig.deployment)
    endpoint = rig.platform().endpoint(rig.deployment)

    assert observed.state in UP
    assert observed.address
    assert observed.model
    assert not endpoint.url.endswith(("/", "/v1"))
    assert complete(endpoint)
    assert counts(rig) == (1, 1)


@every
def test_what_a_platform_cannot_do_is_refused_with_a_way_forward(rig):
    bring_up(rig)

    for verb in rig.refuses:
        with pytest.raises(Refused) as refusal:
            plan_for(rig, verb)
        assert refusal.value.fix

    assert counts(rig) == (1, 1)


@managed
def test_a_plan_says_what_it_costs_and_makes_nothing(rig):
    plan = plan_for(rig, "deploy")

    assert plan == plan_for(rig, "deploy")
    assert all([plan.changes, plan.steps, plan.serves, plan.reach, plan.wait_seconds])
    assert plan.hourly_usd is not None
    assert len({step.name for step in plan.steps}) == len(plan.steps)
    assert counts(rig) == (0, 0)


@managed
def test_planning_rendering_and_naming_the_log_need_no_cloud(rig, monkeypatch):
    for name in ("AWS_ENDPOINT_URL", "GEMMA_SRE_GCP_ENDPOINT"):
        monkeypatch.setenv(name, "http://127.0.0.1:9")
    monkeypatch.setenv("HF_TOKEN", "hf_never_printed")
    platform = rig.platform()

    plan = platform.plan("deploy", rig.deployment, Observed(state="absent"))
    rendered = platform.render(rig.deployment)
    log = platform.log_source(rig.deployment)

    assert rendered
    assert "hf_never_printed" not in rendered + plan.model_dump_json()
    assert isinstance(log, LogRef)
    assert log.scheme in SCHEMES


@managed
def test_the_whole_lifecycle_never_has_more_than_one_server(rig):
    assert rig.platform().observe(rig.deployment).state == "absent"

    for verb, states, expected in [
        ("deploy", UP, (1, 1)),
        ("restart", UP, (1, 1)),
        ("stop", ["stopped"], (1, 0)),
        ("start", UP, (1, 1)),
        ("destroy", ["absent"], (0, 0)),
        ("deploy", UP, (1, 1)),
    ]:
        assert drive(rig, verb).state in states, verb
        assert counts(rig) == expected, verb


@managed
def test_asking_for_what_is_already_so_has_no_steps(rig):
    assert plan_for(rig, "destroy").steps == []
    drive(rig, "deploy")
    assert plan_for(rig, "deploy").steps == []
    assert plan_for(rig, "start").steps == []
    drive(rig, "stop")
    assert plan_for(rig, "stop").steps == []


@managed
def test_a_changed_deployment_replaces_the_server_and_can_be_rolled_back(rig):
    drive(rig, "deploy")

    assert "4096" in " ".join(drive(rig, "deploy", rig.changed(context=4096)).arguments)
    assert counts(rig) == (1, 1)

    if "rollback" not in rig.refuses:
        assert "8192" in " ".join(drive(rig, "rollback").arguments)
        assert counts(rig) == (1, 1)


@managed
def test_scaling_leaves_one_server_as_asked_or_is_refused(rig):
    drive(rig, "deploy")
    resized = rig.changed(**rig.resized)

    if "scale" in rig.refuses:
        with pytest.raises(Refused):
            plan_for(rig, "scale", resized)
    else:
        assert plan_for(rig, "scale", resized).steps
        assert drive(rig, "scale", resized).state in UP
        assert plan_for(rig, "scale", resized).steps == []
    assert counts(rig) == (1, 1)


@managed
def test_a_stopped_server_costs_nothing_an_hour_and_a_deploy_brings_it_back(rig):
    drive(rig, "deploy")
    plan = plan_for(rig, "stop")
    assert (plan.serves, plan.hourly_usd) == (False, 0)

    assert drive(rig, "stop").instances == 0
    with pytest.raises(ModelDown):
        rig.platform().endpoint(rig.deployment)

    assert drive(rig, "deploy").state in UP
    assert counts(rig) == (1, 1)


@managed
def test_what_was_never_deployed_has_no_endpoint_and_cannot_start(rig):
    with pytest.raises((ModelDown, ModelCold)):
        rig.platform().endpoint(rig.deployment)
    with pytest.raises(Refused, match="deploy"):
        plan_for(rig, "start")


@managed
def test_destroying_what_has_gone_since_the_plan_succeeds(rig):
    drive(rig, "deploy")
    plan = plan_for(rig, "destroy")
    drive(rig, "destroy")

    assert carry_out(rig, plan) is None
    assert counts(rig) == (0, 0)


@managed
def test_a_server_that_dies_while_loading_fails_the_deploy_and_can_be_destroyed(rig):
    rig.break_server()

    assert attempt(rig, "deploy").cause

    assert drive(rig, "destroy").state == "absent"
    assert counts(rig) == (0, 0)


@managed
def test_someone_elses_server_is_never_changed(rig):
    untouched = rig.add_unmanaged_server()

    for verb in ("stop", "destroy", "deploy", "restart", "destroy"):
        try:
            attempt(rig, verb)
        except Refused:
            continue
        finally:
            assert untouched(), verb


@managed
def test_a_deadline_and_overrides_are_kept_on_the_resource_and_change_nothing_else(rig):
    long = Annotations(stop_at=2_000_000_000, ttl=60, overrides={"vllm_args": ['{"é": "$x"} ' * 70]})
    short = Annotations(overrides={"context": 4096}, updated_at=1.5)
    rig.platform().annotate(rig.deployment, long)
    assert counts(rig) == (0, 0)
    before = drive(rig, "deploy")
    assert before.annotations == Annotations()

    for annotations in (long, short):
        rig.platform().annotate(rig.deployment, annotations)
        after = rig.platform().observe(rig.deployment)
        assert (after.annotations, after.revision) == (annotations, before.revision)
    wait_for(lambda: plan_for(rig, "deploy").steps == [], "nothing to do")

    drive(rig, "stop")
    rig.platform().annotate(rig.deployment, long)
    assert (rig.platform().observe(rig.deployment).annotations, counts(rig)) == (long, (1, 0))
