"""The real user data, run by bash with recorders in place of every program that reaches outside."""

import json
import subprocess

import pytest

from infra.catalog.serving import serving_for
from infra.platforms.deployment import Deployment
from infra.platforms.ec2.launch import Launch
from tests.support.machine import Machine

T4 = {"model": "gemma-4-e2b", "instance_type": "g4dn.xlarge"}
RECORDERS = {
    "aws": """case "$*" in
        *api-key*) [[ $API_KEY == denied ]] && { echo 'AccessDenied: "role" \\ no' >&2; exit 254; }
                   echo "$API_KEY" ;;
        *hf-token*) [[ $TOKEN ]] && echo "$TOKEN" || exit 254 ;;
    esac""",
}


def launch(model="gemma-4-e4b", **keys):
    deployment = Deployment(name="prod", platform="ec2", model=model, region="us-east-1", **keys)
    return Launch(deployment, serving_for(deployment))


class Instance(Machine):
    @property
    def log(self):
        sent = self.called("aws", "logs", "put-log-events")
        assert {call[call.index("--log-group-name") + 1] for call in sent} == {"/gemma-sre/prod"}
        return "\n".join(json.loads(call[-1])[0]["message"] for call in sent)


@pytest.fixture
def machine(tmp_path):
    return Instance(tmp_path, RECORDERS)


def test_the_server_gets_its_secrets_from_the_environment_and_nothing_shows_them(machine):
    done = machine.first_boot(launch().user_data(), TOKEN="the-hub-token")

    assert done.returncode == 0
    assert machine.container_secrets == ["the-api-key", "the-hub-token"]
    for secret in machine.container_secrets:
        assert secret not in str(machine.calls) + done.stdout + done.stderr
    assert "healthy" in machine.log
    assert not machine.called("shutdown")


def test_the_container_survives_restarts_shares_memory_and_logs_without_blocking(machine):
    machine.first_boot(launch().user_data())

    (run,) = machine.called("docker", "run")
    for expected in (
        "--restart unless-stopped",
        "--gpus all",
        "--ipc host",
        "--publish 8000:8000",
        "awslogs-group=/gemma-sre/prod",
        "awslogs-create-group=true",
        "mode=non-blocking",
        "--entrypoint vllm vllm/vllm-openai:v0.30.0 serve google/gemma-4-E4B-it --host",
    ):
        assert expected in " ".join(run)
    assert machine.container_secrets == ["the-api-key", "unset"]


def test_an_image_in_ecr_is_pulled_after_a_login_in_its_own_region(machine):
    registry = "123456789012.dkr.ecr.eu-west-1.amazonaws.com"

    machine.first_boot(launch(image=f"{registry}/vllm:patched").user_data())

    (password,), (login,) = machine.called("aws", "ecr"), machine.called("docker", "login")
    assert (password[-2:], login[-2:]) == (["--region", "eu-west-1"], ["--password-stdin", registry])
    assert machine.calls.index(login) < machine.calls.index(machine.called("docker", "run")[0])


def test_no_other_registry_is_sent_a_password(machine):
    machine.first_boot(launch(image="123456789012.dkr.ecr.eu-west-1.example.com/x").user_data())

    assert not machine.called("docker", "login")


def test_what_a_user_typed_reaches_vllm_word_for_word(machine):
    words = ["$(echo >made)", "`echo >made`", "'; echo >made; '", '"a" b\\', ") *", "", "é"]

    machine.first_boot(launch(vllm_args=["--ignore-patterns", *words]).user_data())

    assert machine.called("docker", "run")[0][-len(words) :] == words
    assert not (machine.folder / "made").exists()


def test_a_later_boot_starts_the_server_again_with_the_key_as_it_is_then(machine):
    machine.first_boot(launch().user_data())
    (installed,) = machine.per_boot.iterdir()

    assert machine.run(installed, API_KEY="rotated").returncode == 0
    assert machine.container_secrets[0] == "rotated"


@pytest.mark.parametrize(
    ("fault", "logged", "runs"),
    [
        ({"API_KEY": "denied"}, 'gemma-sre/api-key. AccessDenied: "role" \\ no', 0),
        ({"API_KEY": ""}, "is empty", 0),
        ({"RUN_ERROR": "Unable to find image\ndocker: manifest unknown."}, "docker: manifest unknown.", 4),
        ({"LATER": "2 starting"}, "vLLM exited 2 times", 1),
    ],
)
def test_a_failure_reaches_the_log_and_then_stops_the_bill(machine, fault, logged, runs):
    done = machine.first_boot(launch().user_data(), **fault)

    assert done.returncode == 1
    assert logged in machine.log
    assert "ERROR" in machine.log
    assert len(machine.called("docker", "run")) == runs
    assert machine.calls[-1] == ["shutdown", "-h", "now"]


def test_a_t4_builds_its_image_at_the_first_boot_and_reuses_it(machine):
    on_t4 = launch(**T4)
    on_t4.check_size()

    machine.first_boot(on_t4.user_data())
    ((*_, tag, _),) = machine.called("docker", "build")
    assert machine.dockerfile == on_t4.serving.patched.dockerfile
    assert machine.dockerfile in on_t4.as_command()
    assert f"--entrypoint vllm {tag} serve" in " ".join(machine.called("docker", "run")[0])

    machine.run(*machine.per_boot.iterdir())
    assert not machine.called("docker", "build")
    assert tag in machine.called("docker", "run")[0]


def test_a_patch_that_does_not_apply_is_logged_and_stops_the_bill(machine):
    output = "#5 0.41 The T4 patch does not apply: there is no file.\n" + "  3 | >>> 'import ast' \\\n" * 9
    machine.first_boot(launch(**T4).user_data(), BUILD_ERROR=output)

    assert "ERROR Docker could not patch vllm/vllm-openai:v0.30.0: #5 0.41 The T4 patch" in machine.log
    assert not machine.called("docker", "run")
    assert machine.calls[-1] == ["shutdown", "-h", "now"]


@pytest.mark.slow
@pytest.mark.parametrize("keys", [{}, T4])
def test_the_script_passes_shellcheck(keys):
    checked = subprocess.run(
        ["shellcheck", "-"], input=launch(**keys).user_data(), capture_output=True, text=True, check=False
    )

    assert checked.returncode == 0, checked.stdout
