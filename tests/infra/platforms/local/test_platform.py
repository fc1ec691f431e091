import json
import os
import shlex
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from infra.core.errors import GemmaError, ModelCold, Refused
from infra.platforms.base import Done, StepCall, Wait
from infra.platforms.deployment import Deployment
from tests.support.driver import attempt, drive, plan_for
from tests.support.processes import wait_for
from tests.support.rigs.local import ROOT, LocalRig

BARE = Deployment(name="local", platform="local")
LAUNCH_THEN_DIE = """
import os, signal, sys
from infra.platforms.base import Plan, StepCall
from infra.core.environment import Environment
from infra.platforms.local.platform import LocalPlatform

platform = LocalPlatform(Environment(gemma_sre_home=os.environ["GEMMA_SRE_HOME"]))
platform.advance(StepCall("op", Plan.model_validate_json(sys.argv[1]), "launch", {}))
os.killpg(0, signal.SIGKILL)
"""


@pytest.fixture
def rig(tmp_path):
    with LocalRig(tmp_path) as rig:
        yield rig


@pytest.fixture
def record(own_home):
    return own_home / "local" / "local" / "server.json"


def edit(record, **fields):
    record.write_text(json.dumps(json.loads(record.read_text()) | fields))


def observe(rig):
    return rig.platform().observe(rig.deployment)


def test_with_no_configuration_it_plans_gemma_4_e2b_for_nothing(rig):
    plan = plan_for(rig, "deploy", BARE)

    assert "Download google/gemma-4-E2B-it-qat-q4_0-gguf" in plan.changes[0]
    assert plan.hourly_usd == 0
    assert "127.0.0.1" in plan.reach


@pytest.mark.parametrize(
    ("model", "source"),
    [
        ("gemma-4-e4b-qat", ["--hf-repo", "google/gemma-4-E4B-it-qat-q4_0-gguf"]),
        ("gemma-4-26b", ["--hf-repo", "google/gemma-4-26B-A4B-it-qat-q4_0-gguf"]),
        ("ggml-org/gemma-4-E2B-it-GGUF:Q8_0", ["--hf-repo", "ggml-org/gemma-4-E2B-it-GGUF:Q8_0"]),
        ("/models/it's $(here).gguf", ["--model", "/models/it's $(here).gguf"]),
    ],
)
def test_the_model_is_a_gemma_size_a_repository_or_a_file(rig, model, source):
    words = shlex.split(rig.platform().render(rig.changed(model=model)))

    assert words[:3] == ["llama-server", *source]
    assert words[-2:] == ["--host", "127.0.0.1"]


@pytest.mark.parametrize("model", ["--help", "gemma", "s3://bucket/model.gguf", "a\0.gguf"])
def test_any_other_model_is_refused(rig, model):
    with pytest.raises(Refused, match=r"\.gguf file"):
        plan_for(rig, "deploy", rig.changed(model=model))


def test_a_missing_file_is_refused_before_the_running_server_is_touched(rig):
    drive(rig, "deploy")
    mistaken = rig.changed(model="absent.gguf")

    with pytest.raises(Refused, match="no model file"):
        plan_for(rig, "deploy", mistaken)
    assert drive(rig, "stop", mistaken).state == "stopped"


def test_a_relative_path_with_odd_characters_is_settled_by_the_plan_and_served(rig, own_home):
    (own_home / "my $(model), 1.gguf").write_text("GGUF")
    deployment = rig.changed(model="my $(model), 1.gguf")

    assert plan_for(rig, "deploy", deployment).target.model == str(own_home / "my $(model), 1.gguf")
    assert drive(rig, "deploy", deployment).model == "my-model-1"


def test_without_llama_server_the_plan_says_how_to_install_it_and_stop_still_works(rig, monkeypatch):
    drive(rig, "deploy")
    monkeypatch.setenv("PATH", str(rig.folder))

    with pytest.raises(Refused, match=r"brew install llama\.cpp"):
        plan_for(rig, "restart")
    assert drive(rig, "stop").state == "stopped"


def test_a_failed_download_says_so_and_offers_a_file(rig):
    failure = attempt(rig, "deploy", BARE)

    assert "could not be downloaded" in failure.cause
    assert "Could not establish connection" in failure.cause
    assert "--model FILE.gguf" in failure.fix


def test_a_failed_start_shows_its_first_error_and_the_log_holds_only_that_start(rig):
    drive(rig, "deploy")
    rig.break_server()

    assert "invalid magic characters" in attempt(rig, "restart").cause

    log = Path(rig.platform().log_source(rig.deployment).target).read_text()
    assert "model loading error" in log
    assert "listening" not in log
    assert "invalid magic characters" in observe(rig).detail


def test_a_program_that_cannot_be_run_is_a_failure_with_the_reason(rig):
    rig.program.write_bytes(b"\0not a program")

    assert "Exec format error" in attempt(rig, "deploy").cause


def test_the_server_outlives_the_killed_process_group_that_started_it(rig):
    plan = plan_for(rig, "deploy")
    job = subprocess.run(
        [sys.executable, "-c", LAUNCH_THEN_DIE, plan.model_dump_json()],
        cwd=ROOT,
        start_new_session=True,
        capture_output=True,  # which would never end if the server kept the pipes
    )

    assert job.returncode == -signal.SIGKILL, job.stderr
    assert rig.platform().advance(StepCall("op", plan, "launch", {})) == Done()
    wait_for(lambda: observe(rig).state == "running", "the server")
    assert len(rig.launches()) == 1


def test_racing_launches_start_one_server(rig):
    plan = plan_for(rig, "deploy")
    calls = [StepCall(f"op-{number % 2}", plan, "launch", {}) for number in range(8)]

    with ThreadPoolExecutor(8) as pool:
        outcomes = list(pool.map(rig.platform().advance, calls))

    wait_for(lambda: observe(rig).state == "running", "the server")
    assert outcomes.count(Done()) == 4
    assert len(rig.launches()) == 1


def test_a_late_repeat_of_a_restarts_stop_spares_the_new_server(rig):
    drive(rig, "deploy")
    plan = plan_for(rig, "restart")
    drive(rig, "stop")
    rig.platform().advance(StepCall("op", plan, "launch", {}))

    assert rig.platform().advance(StepCall("op", plan, "stop", {})) == Done()
    assert observe(rig).state in ("starting", "running")


def test_a_process_that_has_inherited_the_pid_is_not_signalled(rig, record):
    drive(rig, "deploy")
    drive(rig, "stop")
    untouched = rig.add_unmanaged_server()
    edit(record, pid=rig.unmanaged.pid, stopped=False)

    assert observe(rig).state == "failed"
    assert drive(rig, "destroy").state == "absent"
    assert untouched()


def test_the_server_is_still_recognised_after_the_clock_is_set(rig, record):
    drive(rig, "deploy")
    edit(record, started=json.loads(record.read_text())["started"] - 90)

    assert observe(rig).state == "running"


def test_a_killed_server_is_failed_but_after_a_reboot_it_is_merely_stopped(rig, record):
    drive(rig, "deploy")
    with record.with_suffix(".log").open("a") as log:
        log.write("1.0 E srv send_error: request too long\n2.0 I slot release\n3.0 I all slots are idle\n")
    rig.processes()[0].kill()

    wait_for(lambda: observe(rig).state == "failed", "its end")
    assert "memory" in observe(rig).detail

    edit(record, started=psutil.boot_time() - 60)
    assert observe(rig).state == "stopped"
    assert drive(rig, "start").state == "running"


def test_a_loading_server_is_cold_and_a_second_deploy_only_waits_for_it(rig):
    rig.model.write_text("GGUF-slow")
    rig.platform().advance(StepCall("op", plan_for(rig, "deploy"), "launch", {}))

    with pytest.raises(ModelCold):
        rig.platform().endpoint(rig.deployment)
    assert [step.name for step in plan_for(rig, "deploy").steps] == ["load"]
    assert drive(rig, "stop").state == "stopped"


def test_a_server_that_ignores_the_request_to_stop_is_killed_after_its_grace(rig):
    rig.model.write_text("GGUF-stubborn")
    drive(rig, "deploy")
    plan = plan_for(rig, "stop")

    assert isinstance(rig.platform().advance(StepCall("op", plan, "stop", {})), Wait)
    assert observe(rig).state == "stopping"

    overdue = StepCall("op", plan, "stop", {"stop_asked_at": "0"})
    wait_for(lambda: rig.platform().advance(overdue) == Done(), "its end")
    assert rig.billing() == 0


def test_the_server_gets_the_hubs_token_and_no_other_secret(rig, monkeypatch, record):
    monkeypatch.setenv("HF_TOKEN", "for-the-hub")
    monkeypatch.setenv("SLACK_BOT_TOKEN", "for-slack")
    drive(rig, "deploy")

    (server,) = rig.processes()

    assert server.environ()["HF_TOKEN"] == "for-the-hub"
    assert not {"SLACK_BOT_TOKEN", "AWS_SECRET_ACCESS_KEY"} & set(server.environ())
    assert "for-the-hub" not in " ".join(server.cmdline()) + record.read_text()
    assert server.ppid() != os.getpid()


def test_destroy_deletes_the_log_and_keeps_the_weights(rig):
    drive(rig, "deploy")
    drive(rig, "destroy")

    assert not Path(rig.platform().log_source(rig.deployment).target).exists()
    assert rig.model.exists()


def test_a_damaged_record_is_named_rather_than_taken_for_no_server(rig, record):
    record.parent.mkdir(parents=True)
    record.write_text("{")

    with pytest.raises(GemmaError, match=r"server\.json cannot be read"):
        observe(rig)
