"""The command line, with no Slack and no Redis."""

import json
import time
from pathlib import Path

import pytest

from tests.conftest import NOBODY_LISTENS
from tests.standins.vllm import Vllm
from tests.support.bot import configure, shell, shell_json
from tests.support.outage import CAUSE, as_text, outage


@pytest.fixture
def log():
    path = Path("app.log")
    path.write_text(as_text(outage(end=time.time() - 30 * 86_400)))
    return path


def test_a_file_is_read_whole_and_the_json_has_the_documented_shape(log):
    found = shell_json("logs", log, "--no-model")
    first = found["findings"][0]
    assert (found["state"], found["diagnosis"], first["id"], first["count"]) == ("failing", None, "E1", 1)
    assert CAUSE in first["text"]
    assert first["first_seen"].endswith("Z")
    assert (found["coverage"]["lines"], found["coverage"]["complete"]) == (600, True)
    assert not Path("redis").exists()


def test_a_locale_that_cannot_show_a_character_still_gets_the_answer():
    done = shell(
        "logs", "-", "--no-model", stdin="ERROR caf\xe9 is closed\n", env={"PYTHONIOENCODING": "ascii"}
    )
    assert "caf? is closed" in done.stdout


def test_a_time_narrows_a_file(log):
    last = log.read_text().splitlines()[-1].split()[0]
    assert (
        118
        <= shell_json("logs", log, "--until", last, "--since", "10m", "--no-model")["coverage"]["lines"]
        <= 122
    )


def test_standard_input_is_triaged_and_a_missing_model_is_explained(log):
    done = shell("logs", "-", stdin=log.read_text() + "ERROR \x1b]0;owned\x07\n")
    assert done.returncode == 0
    assert done.stdout.startswith("Standard input: failing since ")
    assert done.stdout.count(CAUSE) == 1
    assert "Set VLLM_BASE_URL" in done.stdout
    assert "\x1b" not in done.stdout


def test_the_diagnosis_is_in_the_json_even_with_redis_down(log):
    with Vllm() as model:
        found = shell_json(
            "logs", log, env={"VLLM_BASE_URL": f"{model.url}/v1", "REDIS_URL": "redis://127.0.0.1:9"}
        )
    assert found["diagnosis"]["cause"]["cites"] == ["E1"]


def test_models_are_asked_in_the_configured_order_until_one_answers():
    with Vllm() as last, Vllm() as backup:
        urls = {"last": last.url, "prod": NOBODY_LISTENS, "backup": backup.url}
        tables = (
            f'[deployments.{name}]\nplatform = "external"\nurl = "{url}"\n' for name, url in urls.items()
        )
        configure('[model]\ndeployments = ["prod", "backup", "last"]\n' + "".join(tables))
        backup.script("From the backup.")
        assert shell_json("ask", "who", "is", "there?")["answer"] == "From the backup."
        assert shell("ask", "hello", "--on", "prod").returncode == 1
    assert not last.calls


@pytest.mark.parametrize(
    ("words", "env", "code", "said"),
    [
        (["logs", "missing.log"], {}, 2, "no file or service 'missing.log'"),
        (["logs", "app.log", "--config", "none.toml"], {}, 2, "none.toml cannot be read"),
        (["logs", "a pasted error " * 30], {}, 2, "--text"),
        (["logs", "-", "--until", "0001-01-01T00:00"], {}, 2, "is not a time"),
        (["audit"], {"REDIS_URL": "redis://127.0.0.1:9/0?foo=1"}, 2, "REDIS_URL"),
        (["ask", "hello"], {}, 1, "No model is connected"),
        (["srve"], {}, 2, "Did you mean serve?"),
        (["worker", "triag"], {}, 2, "Did you mean triage?"),
        (["serve", "--no-workers"], {}, 2, "SLACK_BOT_TOKEN"),
        (["serve"], {"PORT": "3000"}, 2, "SLACK_BOT_TOKEN"),
        (["serve"], {"SLACK_APP_TOKEN": "xapp-1"}, 2, "SLACK_BOT_TOKEN"),
        (["serve"], {"SLACK_BOT_TOKEN": "xoxb-1"}, 2, "SLACK_APP_TOKEN"),
    ],
)
def test_a_mistake_has_its_exit_code_a_cause_and_no_traceback(words, env, code, said):
    done = shell(*words, "--json", env=env)
    assert done.returncode == code
    assert said in done.stderr
    assert "Traceback" not in done.stderr
    assert json.loads(done.stdout)["error"]["cause"] in done.stderr


def test_a_file_that_is_not_a_log_is_a_failure():
    Path("core").write_bytes(bytes(range(256)) * 100)
    done = shell("logs", "core")
    assert done.returncode == 1
    assert "binary" in done.stdout + done.stderr


def test_help_loads_no_sdk():
    done = shell("help", env={"PYTHONPROFILEIMPORTTIME": "1"})
    loaded = {line.rpartition("|")[2].strip().partition(".")[0] for line in done.stderr.splitlines()}
    assert "logs" in done.stdout
    assert "jobs" in loaded
    assert not loaded & {"boto3", "google", "httpx", "langchain_core", "pydantic", "redis", "rq", "slack_sdk"}
