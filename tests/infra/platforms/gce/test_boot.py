"""The real startup script, run by bash with recorders in place of every program that reaches outside."""

import base64
import json
import subprocess
import sys
import time

import pytest

from infra.catalog.serving import serving_for
from infra.platforms.deployment import Deployment
from infra.platforms.gce.spec import InstanceSpec
from tests.standins.cloud_logging import CloudLogging
from tests.support.bot import configure, shell_json
from tests.support.job_runner import config_for
from tests.support.machine import Machine

KEY = base64.b64encode(b"the-api-key").decode()
RECORDERS = {
    "curl": f"""[[ $* != *@-* || $(</dev/stdin) == *'Bearer the-access-token' ]] || exit 22
    case "$*" in
        */default/token) echo '{{"access_token": "the-access-token"}}' ;;
        */instance/id) echo 42 ;;
        *api-key/versions*) [[ $API_KEY == denied ]] && {{ echo 'curl: (22) "403"' >&2; exit 22; }}
                            echo '{{"payload": {{"data": "{KEY}"}}}}' ;;
        *hf-token/versions*) exit 22 ;;
    esac""",
    "apt-get": "",
    "systemctl": "",
}


def deployment(**keys):
    return Deployment(
        name="prod", platform="gce", model="gemma-4-e4b", project="acme", zone="us-east5-b", **keys
    )


def script(**keys):
    return InstanceSpec(deployment(**keys), serving_for(deployment(**keys))).metadata()["startup-script"]


@pytest.fixture
def machine(tmp_path):
    machine = Machine(tmp_path, RECORDERS)
    (tmp_path / "bin" / "python3").symlink_to(sys.executable)
    return machine


def entries(machine):
    written = [call for call in machine.called("curl") if call[-1].endswith("entries:write")]
    return [json.loads(call[-2])["entries"][0] for call in written]


def test_a_gpu_server_gets_its_key_from_secret_manager_and_nothing_shows_it(machine):
    done = machine.first_boot(script())

    (run,) = machine.called("docker", "run")
    assert (done.returncode, machine.container_secrets) == (0, ["the-api-key", "unset"])
    assert "--log-driver gcplogs --log-opt mode=non-blocking --gpus all" in " ".join(run)
    assert machine.called("apt-get", "install")[0][-1] == "nvidia-container-toolkit"
    for secret in ("the-api-key", KEY, "the-access-token"):
        assert secret not in str(machine.calls) + done.stdout + done.stderr


def test_a_tpu_server_is_privileged_and_a_private_image_is_signed_in_for(machine):
    machine.first_boot(script(instance_type="ct6e-standard-4t", image="us-docker.pkg.dev/acme/ml/vllm:1"))

    run = " ".join(*machine.called("docker", "run"))
    assert "--privileged --network host" in run
    assert "--gpus" not in run
    assert not machine.called("apt-get")
    assert machine.called("docker", "login")[0][-2:] == ["--password-stdin", "us-docker.pkg.dev"]


@pytest.mark.slow
def test_a_failure_stops_the_bill_and_triage_finds_it_among_the_servers_lines(machine):
    assert machine.first_boot(script(), API_KEY="denied").returncode == 1
    assert machine.calls[-1] == ["shutdown", "-h", "now"]

    (failure,), now = entries(machine), time.time()
    docker = {"instance": {"name": "gemma-sre-prod", "id": "42"}, "container": {"name": "/gemma-sre"}}
    lines = [(now - 60, failure | {"jsonPayload": docker | {"message": "INFO Started"}}), (now - 30, failure)]
    configure(config_for(deployment()))
    with CloudLogging("acme") as cloud:
        cloud.add(lines)
        found = shell_json("logs", "prod", "--no-model", env={"GEMMA_SRE_GCP_ENDPOINT": cloud.url})

    assert found["coverage"]["lines"] == 2
    assert found["findings"][0]["text"].endswith('gemma-sre-api-key. curl: (22) "403"')


@pytest.mark.slow
def test_the_script_passes_shellcheck():
    checked = subprocess.run(["shellcheck", "-"], input=script(), capture_output=True, text=True, check=False)

    assert checked.returncode == 0, checked.stdout
