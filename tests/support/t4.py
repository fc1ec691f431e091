"""Runs the T4's Dockerfile as Docker would, on a vLLM that is in a folder."""

import subprocess
import sys
from pathlib import Path

KERNEL_FILE = "v1/attention/ops/triton_unified_attention.py"


def build(dockerfile, site_packages):
    base, run = dockerfile.replace("\\\n", "").split("\n")
    assert (base.split()[0], run.split()[0]) == ("FROM", "RUN")
    env = {"PATH": Path(sys.executable).parent, "PYTHONPATH": site_packages}
    command = ["/bin/sh", "-c", run.removeprefix("RUN ")]
    return subprocess.run(command, env=env, capture_output=True, text=True, check=False)
