from typing import get_args

import pytest
from pydantic import ValidationError

from agents.known_failures.entries import known_failures
from agents.known_failures.fixes import actions_for, general_actions
from agents.known_failures.matching import recognise_id
from agents.known_failures.results import Action
from infra.catalog.serving import serving_for
from infra.catalog.vllm import IMAGE
from infra.platforms.deployment import Deployment, Observed, ServerState

EC2 = {"platform": "ec2", "model": "gemma-4-e4b", "region": "us-east-1"}
RUN = {"platform": "cloud-run", "model": "gemma-4-e4b", "project": "p", "region": "us-east4"}
SAGEMAKER = EC2 | {"platform": "sagemaker"}
LOCAL = {"platform": "local"}
EXTERNAL = {"platform": "external", "url": "http://127.0.0.1:9/v1"}


def offered(failure, settings, state="failed", hardware=None, **figures):
    recognised = recognise_id(failure).model_copy(update={"figures": figures})
    observed = state and Observed(state=state, hardware=hardware)
    return actions_for(recognised, Deployment(name="prod", **settings), observed)


def changes(*arguments, **more):
    return [action.overrides or action.verb for action in offered(*arguments, **more)]


def test_the_context_comes_from_the_figure_in_the_error():
    shorter, qat = offered("kv-cache-too-small", EC2 | {"context": 32768}, fits_tokens=4200)
    assert shorter == Action(verb="deploy", overrides={"context": 4096}, label="Redeploy with context 4,096")
    assert qat.overrides == {"model": "gemma-4-e4b-qat"}


@pytest.mark.parametrize("fits", [0, 100, 8192, 8200, 10**9])
def test_a_figure_that_is_useless_or_already_met_gives_no_context(fits):
    assert not any("context" in each for each in changes("kv-cache-too-small", EC2, fits_tokens=fits))


def test_a_very_short_context_is_the_last_resort():
    assert changes("kv-cache-too-small", RUN | {"model": "gemma-4-12b-qat"}, fits_tokens=900) == [
        {"gpu": "rtx-pro-6000"},
        {"context": 768},
    ]


def test_with_no_figure_the_context_is_halved_down_to_a_useful_length():
    assert changes("llama-context-memory", LOCAL) == [{"context": 4096}]
    assert changes("llama-context-memory", LOCAL | {"context": 2048}) == []


def test_an_overflow_gets_a_longer_context_only_where_it_fits():
    assert changes("context-overflow", EC2, "running", asked_tokens=9100) == [{"context": 16384}]
    assert changes("context-overflow", EC2, "running", asked_tokens=200_000) == []
    assert changes("context-overflow", EC2, "running", limit_tokens=4096) == []
    tight = EC2 | {"model": "gemma-4-31b-qat"}
    assert changes("context-overflow", tight, "running", "g6e.xlarge", asked_tokens=200_000) == []


@pytest.mark.parametrize(
    ("settings", "hardware", "expected"),
    [
        (EC2, None, [{"model": "gemma-4-e4b-qat"}, {"instance_type": "g6e.xlarge"}]),
        (EC2, "g6e.xlarge", [{"model": "gemma-4-e4b-qat"}, {"instance_type": "g7e.2xlarge"}]),
        (
            EC2 | {"model": "gemma-4-31b", "instance_type": "g6.xlarge"},
            None,
            [{"instance_type": "g7e.2xlarge"}],
        ),
        (EC2 | {"model": "s3://ours/gemma-4-e4b"}, None, [{"instance_type": "g6e.xlarge"}]),
        (RUN | {"model": "gemma-4-e4b-qat"}, "l4", [{"gpu": "rtx-pro-6000"}]),
        (RUN | {"model": "gemma-4-26b"}, "rtx-pro-6000", []),
        (SAGEMAKER | {"model": "gemma-4-12b-qat"}, "ml.g6.xlarge", [{"instance_type": "ml.g6e.xlarge"}]),
        (LOCAL, None, []),
    ],
)
def test_a_model_that_is_too_large_gets_a_build_or_a_gpu_that_fits(settings, hardware, expected):
    assert changes("gpu-memory-at-load", settings, hardware=hardware) == expected


def test_a_flag_is_removed_only_if_it_is_the_deployments_own():
    flags = {"vllm_args": ["--max-num-seqs", "64", "--old_flag", "4"]}
    assert changes("unknown-flag", EC2 | flags, flag="--old_flag")[0] == {
        "vllm_args": ["--max-num-seqs", "64"]
    }
    assert changes("unknown-flag", EC2 | flags, flag="--another") == ["rollback"]


def test_a_long_flag_still_fits_on_a_button():
    flag = "--" + "x" * 58
    assert offered("unknown-flag", EC2 | {"vllm_args": [flag]}, flag=flag)[0].label.endswith("x…")


def test_an_old_image_is_replaced_by_the_platforms_own():
    old = {"image": "vllm/vllm-openai:v0.9.0"}
    assert changes("unknown-architecture", EC2 | old) == [{"image": IMAGE}, "rollback"]
    assert "sagemaker" in changes("unknown-architecture", SAGEMAKER | old)[0]["image"]
    assert changes("unknown-architecture", EC2 | {"image": IMAGE}, "absent") == []


def test_a_lost_spot_instance_is_replaced():
    assert changes("spot-interrupted", EC2 | {"spot": True}) == [{"spot": False}, "deploy"]
    assert changes("spot-interrupted", EC2 | {"spot": True}, "running") == [{"spot": False}]


def test_a_shortage_leads_to_another_family_of_gpu():
    assert changes("no-capacity", EC2, "absent") == [{"instance_type": "g6e.xlarge"}]


@pytest.mark.parametrize(("state", "verb"), [("running", "restart"), ("stopped", "start"), (None, "restart")])
def test_a_dead_engine_is_started_or_restarted_as_its_state_allows(state, verb):
    assert changes("engine-dead", EC2, state) == [verb, "rollback"]


def test_only_a_live_platform_with_instances_gets_more_of_them():
    assert changes("no-instance-available", RUN | {"max": 2}, "sleeping") == [{"max": 3}, {"min": 1}]
    assert changes("no-instance-available", RUN, "stopped") == []
    assert changes("no-instance-available", SAGEMAKER, "running") == [{"min": 2}]
    assert changes("overloaded", SAGEMAKER | {"min": 2, "max": 2}, "running")[0] == {"min": 3, "max": 3}
    assert changes("overloaded", EC2, "running")[0] == {"instance_type": "g6e.xlarge"}


@pytest.mark.parametrize(
    "settings", [EC2 | {"spot": True}, RUN, SAGEMAKER, LOCAL], ids=lambda s: s["platform"]
)
def test_whatever_is_offered_is_a_valid_deployment(settings):
    actions = [action for failure in known_failures() for action in offered(failure, settings)]
    assert actions
    for action in actions:
        changed = Deployment(name="prod", **settings | action.overrides)
        assert settings is LOCAL or serving_for(changed).fits


@pytest.mark.parametrize("state", get_args(ServerState))
def test_nothing_is_offered_for_a_server_that_is_not_ours(state):
    assert general_actions(Deployment(name="x", **EXTERNAL), Observed(state=state)) == {}
    assert not any(offered(failure, EXTERNAL, state) for failure in known_failures())


def test_a_failure_that_a_later_release_stored_has_no_action():
    recognised = recognise_id("engine-dead").model_copy(update={"id": "not-yet-known"})
    assert actions_for(recognised, Deployment(name="prod", **EC2), None) == []


def test_the_models_menu_suits_the_deployment():
    running = Observed(state="running")
    assert list(general_actions(Deployment(name="a", **LOCAL), running)) == ["restart", "rollback", "context"]
    menu = general_actions(Deployment(name="a", **RUN), running)
    assert list(menu) == ["restart", "rollback", "context", "qat", "gpu", "scale"]


@pytest.mark.parametrize("verb", ["destroy", "stop"])
def test_no_action_can_end_a_deployment(verb):
    with pytest.raises(ValidationError):
        Action(verb=verb, label="End it")
