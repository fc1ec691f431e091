import os
import shlex
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil

from infra.platforms.deployment import Deployment
from infra.platforms.local.platform import LocalPlatform
from tests.support.processes import free_port
from tests.support.rigs.rig import Rig

ROOT = Path(__file__).parents[3]
STANDIN = (
    f"env PYTHONPATH={shlex.quote(str(ROOT))} {shlex.quote(sys.executable)} -S -m tests.standins.llama_server"
)


class LocalRig(Rig):
    """`llama-server` on PATH notes its pid, then becomes the stand-in, or the real program if given."""

    platform_class = LocalPlatform
    refuses = frozenset({"scale"})

    def __init__(self, folder, program=None, model=None):
        super().__init__(folder)
        self.command = shlex.quote(str(program)) if program else STANDIN
        self.model = model or folder / "tiny.gguf"
        self.pids = folder / "pids"
        self.program = folder / "bin" / "llama-server"
        self.unmanaged = None

    def set_up(self, stack):
        if not self.model.exists():
            self.model.write_text("GGUF")
        self.pids.touch()
        self.program.parent.mkdir()
        self.program.write_text(
            f'#!/bin/sh\necho $$ >> {shlex.quote(str(self.pids))}\nexec {self.command} "$@"\n'
        )
        self.program.chmod(0o755)
        self.variables |= {
            "PATH": f"{self.program.parent}{os.pathsep}{os.environ['PATH']}",
            "HF_ENDPOINT": "http://127.0.0.1:9",
            "MODEL_ENDPOINT": "http://127.0.0.1:9",
            "LLAMA_CACHE": str(self.folder / "cache"),
        }
        stack.callback(self._end_processes)
        return Deployment(name="local", platform="local", model=str(self.model))

    def launches(self):
        return [int(pid) for pid in self.pids.read_text().split()]

    def processes(self):
        """Those that this rig's program became, and that still run."""
        found = []
        for pid in self.launches():
            with suppress(psutil.Error):
                process = psutil.Process(pid)
                if process.environ().get("LLAMA_CACHE") == self.variables["LLAMA_CACHE"]:
                    found.append(process)
        return found

    def existing(self):
        records = list(Path(self.variables["GEMMA_SRE_HOME"]).glob("local/*/server.json"))
        return max(len(records), self.billing())

    def billing(self):
        return len(self.processes())

    def break_server(self):
        assert self.command == STANDIN, "this would overwrite a real model"
        self.model.write_text("junk")

    def add_unmanaged_server(self):
        address = ["--host", "127.0.0.1", "--port", str(free_port())]
        self.unmanaged = subprocess.Popen([self.program, "--model", self.model, *address])
        return lambda: self.unmanaged.poll() is None

    def _end_processes(self):
        if self.unmanaged:
            self.unmanaged.kill()
            self.unmanaged.wait()
        for process in self.processes():
            with suppress(psutil.NoSuchProcess):
                process.kill()
