"""The real supervisor process, with a stand-in for session-manager-plugin."""

import json
import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from infra.core.errors import ModelCold, ModelDown
from tests.support.driver import carry_out, complete, plan_for
from tests.support.processes import wait_for
from tests.support.rigs.ec2 import Ec2Rig

ROOT = Path(__file__).parents[4]
JOB = """
import os, pathlib, signal, sys
from infra.platforms.ec2.tunnel import Tunnel
print(Tunnel(pathlib.Path(sys.argv[1]), "us-east-1", sys.argv[2]).open(), flush=True)
os.killpg(0, signal.SIGKILL)
"""


class Plugin:
    def __init__(self, folder):
        self.program, self.record = folder / "session-manager-plugin", folder / "record"
        self.record.touch()
        self.write(
            f'PYTHONPATH="{ROOT}" exec "{sys.executable}" -m tests.standins.ec2_plugin "{self.record}" "$@"'
        )

    def write(self, body):
        self.program.write_text(f"#!/bin/sh\n{body}\n")
        self.program.chmod(0o755)

    @property
    def runs(self):
        return [json.loads(line) for line in self.record.read_text().splitlines()]

    def ended(self):
        return not any(alive(run[role]) for run in self.runs for role in ("pid", "supervisor"))


def alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.fixture
def plugin(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    return Plugin(tmp_path)


@pytest.fixture
def rig(tmp_path, own_home, plugin):
    with Ec2Rig(tmp_path) as rig:
        rig.deployment = rig.changed(tunnel=None)
        rig.aws.account.secrets["gemma-sre/api-key"] = "key"
        rig.instance = rig.aws.add({"gemma-sre:deployment": "prod"})
        rig.aws.move(rig.instance, "running")
        yield rig
        shutil.rmtree(own_home / "tunnels", ignore_errors=True)
        wait_for(plugin.ended, "the tunnel to close")


def endpoint(rig):
    return rig.platform().endpoint(rig.deployment)


def test_jobs_share_one_tunnel_which_closes_with_the_instance(rig, plugin):
    with ThreadPoolExecutor(4) as pool:
        endpoints = list(pool.map(endpoint, [rig] * 4))

    (url,) = {each.url for each in endpoints}
    (run,) = plugin.runs
    assert url.startswith("http://127.0.0.1:")
    assert complete(endpoints[0])
    assert run["argv"][:3] == ["AWS_SSM_START_SESSION_RESPONSE", "us-east-1", "StartSession"]
    assert "session-token" not in str(run["argv"])

    carry_out(rig, plan_for(rig, "stop"), repeat=False)
    wait_for(plugin.ended, "the tunnel to close")
    assert rig.aws.account.sessions == {"bot-0": "terminated"}


def test_the_tunnel_outlives_the_job_that_opened_it(rig, plugin, own_home):
    command = [sys.executable, "-c", JOB, own_home, rig.instance.id]
    job = subprocess.run(command, cwd=ROOT, start_new_session=True, capture_output=True, check=False)

    assert job.returncode == -signal.SIGKILL
    assert endpoint(rig).url == f"http://127.0.0.1:{int(job.stdout)}"
    assert len(plugin.runs) == 1


@pytest.mark.slow
def test_a_dropped_session_is_reopened_on_the_same_port_and_an_unused_one_ends(rig, plugin, own_home):
    first = endpoint(rig)

    os.kill(plugin.runs[0]["pid"], signal.SIGKILL)
    wait_for(lambda: len(plugin.runs) == 2 and complete(first), "a new session")
    assert rig.aws.account.sessions == {"bot-0": "terminated", "bot-1": "open"}

    os.utime(own_home / "tunnels" / rig.instance.id / "port", (0, 0))
    wait_for(plugin.ended, "the idle tunnel to close")


@pytest.mark.parametrize(
    ("code", "error", "message"),
    [
        ("TargetNotConnected", ModelCold, "SSM agent"),
        ("AccessDeniedException", ModelDown, "Allow StartSession"),
    ],
)
@pytest.mark.slow
def test_a_session_that_is_refused_says_why_and_the_next_job_tries_again(rig, code, error, message):
    rig.aws.fail("StartSession", code)

    with pytest.raises(error, match=message):
        endpoint(rig)
    assert complete(endpoint(rig))


@pytest.mark.slow
def test_a_plugin_that_keeps_exiting_is_quoted_and_leaves_no_session(rig, plugin):
    plugin.write("echo 'Unknown operation'; exit 1")

    with pytest.raises(ModelDown, match="keeps exiting: Unknown operation"):
        endpoint(rig)
    assert set(rig.aws.account.sessions.values()) == {"terminated"}


def test_without_the_plugin_the_private_address_is_used_unless_a_tunnel_is_required(rig, plugin):
    plugin.program.unlink()

    assert endpoint(rig).url == f"http://{rig.instance.address}:8000"
    with pytest.raises(ModelDown, match="not on PATH"):
        rig.platform().endpoint(rig.changed(tunnel=True))
