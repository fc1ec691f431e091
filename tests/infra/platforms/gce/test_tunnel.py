"""The real supervisor process, with a script in place of gcloud."""

import sys
from pathlib import Path

import psutil
import pytest

from infra.core.errors import ModelCold, ModelDown
from tests.support.driver import carry_out, complete, drive, plan_for
from tests.support.processes import wait_for
from tests.support.rigs.gce import GceRig

ROOT = Path(__file__).parents[4]
FORWARD = """
import os, pathlib, sys, threading
from tests.standins.ec2_wire import Relay
record, address, *words = sys.argv[1:]
pathlib.Path(record).write_text(" ".join([str(os.getpid()), *words]))
Relay(("127.0.0.1", int(words[4].rpartition(":")[2])), (address, int(words[3])))
threading.Event().wait()
"""


@pytest.fixture
def rig(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with GceRig(tmp_path) as rig:
        drive(rig, "deploy", repeat=False)
        rig.address = rig.instance["networkInterfaces"][0]["networkIP"]
        yield rig
        carry_out(rig, plan_for(rig, "destroy"), repeat=False)


def install_gcloud(rig, body):
    (rig.folder / "gcloud").write_text(f"#!/bin/sh\n{body}\n")
    (rig.folder / "gcloud").chmod(0o755)


def tunnelled(rig):
    return rig.platform().endpoint(rig.changed(tunnel=True))


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_one_tunnel_serves_every_job_and_a_stop_ends_gclouds_children_too(rig):
    record = rig.folder / "record"
    install_gcloud(
        rig, f"""PYTHONPATH="{ROOT}" "{sys.executable}" -c '{FORWARD}' "{record}" {rig.address} "$@"; :"""
    )

    first, second = tunnelled(rig), tunnelled(rig)

    pid, *words = record.read_text().split()
    assert first.url == second.url
    assert complete(second)
    assert words[:4] == ["compute", "start-iap-tunnel", "gemma-sre-prod", "8000"]
    assert words[5:7] == ["--zone=us-central1-a", "--project=acme"]
    assert rig.platform().endpoint(rig.deployment).url == f"http://{rig.address}:8000"  # an emulator's

    drive(rig, "stop", repeat=False)
    wait_for(lambda: has_ended(int(pid)), "the tunnel to close")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("output", "error", "message"),
    [
        ("Error while connecting [4003: failed to connect to backend].", ModelCold, "not listening yet"),
        (
            "Error while connecting [4033: not authorized].",
            ModelDown,
            "not authorized.*tunnelResourceAccessor",
        ),
    ],
)
def test_what_gcloud_says_as_it_exits_is_explained(rig, output, error, message):
    install_gcloud(rig, f"echo '{output}' >&2; exit 1")

    with pytest.raises(error, match=message):
        tunnelled(rig)


def test_a_tunnel_without_gcloud_says_what_to_install(rig):
    with pytest.raises(ModelDown, match="not on PATH"):
        tunnelled(rig)
