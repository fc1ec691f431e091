import pytest

from tests.jobs.conftest import platform, rig, runner, slack  # noqa: F401 - fixtures


@pytest.fixture
def cli(monkeypatch, capsys):
    """Runs `gemma-sre` in this process, and returns its exit code and standard output."""
    from bot.cli import app

    monkeypatch.setattr("logging.root.handlers", [])  # `main` replaces them

    def run(*words):
        monkeypatch.setattr("sys.argv", ["gemma-sre", *words])
        capsys.readouterr()
        return app.main(), capsys.readouterr().out

    return run
