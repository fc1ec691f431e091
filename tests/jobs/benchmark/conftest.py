import json
import shlex
from typing import NamedTuple

import pytest

from bot.cli.app import main
from tests.standins.loaded import LoadedVllm


class Done(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def data(self):
        return json.loads(self.out)


@pytest.fixture
def cli(capsys, monkeypatch):
    """`gemma-sre` in this process, with no Redis."""
    monkeypatch.setattr("logging.root.handlers", [])

    def run(line):
        monkeypatch.setattr("sys.argv", ["gemma-sre", *shlex.split(line)])
        return Done(main(), *capsys.readouterr())

    return run


@pytest.fixture
def server_options():
    return {}


@pytest.fixture
def vllm(server_options, monkeypatch):
    with LoadedVllm(**server_options) as vllm:
        monkeypatch.setenv("VLLM_BASE_URL", vllm.url)
        yield vllm
