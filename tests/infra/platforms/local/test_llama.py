"""The local lifecycle with llama.cpp itself, and a small real model."""

from pathlib import Path

import pytest

from infra.platforms.deployment import Deployment
from tests.support.driver import attempt, complete, drive
from tests.support.llama import llama_model, llama_program
from tests.support.rigs.local import LocalRig

pytestmark = pytest.mark.slow


@pytest.fixture
def rig(tmp_path):
    with LocalRig(tmp_path, llama_program(), llama_model()) as rig:
        yield rig


def test_a_real_model_is_deployed_stopped_started_and_destroyed(rig):
    deployment = rig.changed(context=1024)

    assert drive(rig, "deploy", deployment).model == "SmolLM2-135M-Instruct"
    assert complete(rig.platform().endpoint(deployment))
    (server,) = rig.processes()
    assert {each.laddr.ip for each in server.net_connections()} == {"127.0.0.1"}
    assert "listening" in Path(rig.platform().log_source(deployment).target).read_text()

    for verb, state, running in [
        ("restart", "running", 1),
        ("stop", "stopped", 0),
        ("start", "running", 1),
        ("destroy", "absent", 0),
    ]:
        assert (drive(rig, verb, deployment).state, rig.billing()) == (state, running), verb
    assert len(rig.launches()) == 3


def test_a_file_that_is_no_model_fails_in_llama_cpps_words(rig, tmp_path):
    (tmp_path / "page.gguf").write_text("<html>Sign in to download this file</html>")

    assert "invalid magic" in attempt(rig, "deploy", rig.changed(model=str(tmp_path / "page.gguf"))).cause


def test_a_hub_that_does_not_answer_is_a_failed_download(rig):
    failure = attempt(rig, "deploy", Deployment(name="local", platform="local"))

    assert "could not be downloaded" in failure.cause
    assert rig.billing() == 0
