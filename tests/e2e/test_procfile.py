"""The Procfile under honcho, as a buildpack would run it, watched as its operator would."""

import json
import os
import re
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest

from bot.slack import manifest
from tests.standins.slack import SlackStandin
from tests.standins.slack_api import READER
from tests.standins.vllm import Vllm
from tests.support.bot import SLACK_CONFIG
from tests.support.metrics import scrape
from tests.support.outage import CAUSE, as_text, firing, outage
from tests.support.processes import RedisServer, free_port, wait_for

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
BIN = Path(sys.executable).parent
SOURCE = ("agents", "bot", "handlers", "infra", "jobs", "app-manifest.yml", "Procfile")


def build(folder):
    """The source, and a Python that has requirements.txt and not our package."""
    for name in SOURCE:
        (folder / name).symlink_to(ROOT / name)
    subprocess.run([BIN / "uv", "venv", "-q", "--python", sys.executable, folder / "python"], check=True)
    install = [
        "install",
        "-q",
        "--no-compile",
        "--python",
        folder / "python",
        "-r",
        ROOT / "requirements.txt",
    ]
    subprocess.run([BIN / "uv", "pip", *install], cwd=folder, check=True)
    return folder / "python" / "bin"


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    folder, port, metrics_port = tmp_path_factory.mktemp("app"), free_port(), free_port()
    (folder / "shop.log").write_text(as_text(outage()))
    (folder / "gemma-sre.toml").write_text(
        f'{SLACK_CONFIG}[services.shop]\nlogs = ["file:{folder}/shop.log"]\n'
    )
    with ExitStack() as stack:
        redis, slack, model = map(stack.enter_context, (RedisServer(folder), SlackStandin(), Vllm()))
        slack.scopes = manifest.scopes()
        env = slack.http_env(port) | {
            "GEMMA_SRE_CONFIG": str(folder / "gemma-sre.toml"),
            "GEMMA_SRE_HOME": str(folder),
            "GEMMA_SRE_HOST": "127.0.0.1",
            "GEMMA_SRE_METRICS_PORT": str(metrics_port),
            "PATH": f"{build(folder)}{os.pathsep}{os.defpath}",
            "REDIS_URL": redis.url,
            "VLLM_BASE_URL": model.url,
        }
        log = folder / "honcho.log"
        honcho = subprocess.Popen(
            [BIN / "honcho", "start"],
            cwd=folder,
            env=os.environ | env,
            stdin=subprocess.DEVNULL,
            stdout=stack.enter_context(log.open("w")),
        )
        stack.callback(honcho.wait, 60)
        stack.callback(honcho.terminate)
        slack.wait_until_connected()
        alert = slack.post(firing("shop"))
        reply = slack.reply("Likely cause", to=alert, seconds=120)
        yield SimpleNamespace(**locals())


def test_an_alert_is_answered(app):
    assert CAUSE in app.reply.visible


def test_its_request_id_is_in_the_json_logs_of_both_processes(app):
    def processes():
        lines = re.findall(r"(?m)^\S+ (\w+)\.1 +\| (\{.*\})$", app.log.read_text())
        wanted = f"alert-{app.alert.channel}-{app.alert.ts}"
        return {name for name, line in lines if wanted in json.loads(line).get("request_id", "")}

    assert wait_for(lambda: len(processes()) == 2, "both logs")
    assert processes() == {"web", "worker"}


def test_its_time_to_evidence_is_measured_but_not_on_the_public_port(app):
    found = scrape(app.metrics_port)

    assert found["time_to_evidence_seconds_count"] == 1
    assert found["queue_workers triage"] >= 1
    assert httpx.get(f"http://127.0.0.1:{app.port}/metrics").status_code == 404


def test_the_home_tab_shows_its_incident(app):
    app.slack.send_event({"type": "app_home_opened", "user": READER, "tab": "home", "ts": app.slack.new_ts()})

    home = wait_for(lambda: app.slack.homes.get(READER), "the Home tab").visible

    assert "HighErrorRate" in home
    assert "default (external): running" in home


def test_doctor_finds_nothing_wrong(app):
    wait_for(lambda: scrape(app.metrics_port)["queue_workers bench"], "the last worker")

    doctor = ["python", "-m", "bot", "doctor", "--json"]
    done = subprocess.run(doctor, cwd=app.folder, env=os.environ | app.env, capture_output=True, check=False)

    assert [each for each in json.loads(done.stdout)["checks"] if each["status"] != "ok"] == []
    assert done.returncode == 0
