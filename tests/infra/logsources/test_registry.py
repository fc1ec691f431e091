import subprocess
import sys
from pathlib import Path

import pytest

from bot.cli.app import main
from infra.core.errors import ConfigError
from infra.logsources import registry
from infra.logsources.base import LogRef
from infra.logsources.files import BytesLog
from infra.settings.base import ServiceSettings
from tests.support.bot import configure, shell
from tests.support.outage import CAUSE, as_text, outage

ROOT = Path(__file__).parents[3]
UNKNOWN = LogRef("splunk", "index=checkout")

# This module is also the whole of a log source.
preloaded = []


def open_log(ref, context):
    return BytesLog(str(ref), as_text(outage()).encode())


def preload():
    preloaded.append(True)


@pytest.fixture
def toy(monkeypatch):
    monkeypatch.setitem(registry.SCHEMES, "toy", registry.Scheme(__name__, "region"))


def test_one_registration_gives_a_source_its_settings_label_and_preloading(toy):
    refs = ServiceSettings(logs=("toy:box", "file:app.log"), region="attic").log_refs()
    assert [registry.describe(ref) for ref in refs] == ["toy:box in attic", "file:app.log"]
    preloaded.clear()
    registry.preload(refs)
    assert preloaded == [True]


def test_a_registered_source_is_triaged(toy, capsys, monkeypatch):
    configure('[services.checkout]\nlogs = ["toy:box"]\n')
    monkeypatch.setattr(sys, "argv", ["gemma-sre", "logs", "checkout", "--no-model"])
    assert main() == 0
    shown = capsys.readouterr().out
    assert CAUSE in shown
    assert "toy:box" in shown


def test_an_unknown_scheme_in_the_configuration_is_named_with_the_known_ones():
    configure('[services.checkout]\nlogs = ["toy:box"]\n')
    done = shell("logs", "checkout")
    assert done.returncode != 0
    assert "'toy:box' is not a log source; start it with one of cloudwatch:, gcp:, k8s:, file:" in done.stderr


def test_an_unknown_scheme_is_an_error_and_not_some_other_source():
    with pytest.raises(ConfigError, match=r"I cannot read splunk:.* knows only .*cloudwatch:"):
        registry.open_log(UNKNOWN, None)


def test_the_registry_and_a_file_load_no_sdk():
    program = (
        "import sys, infra.logsources.discovery; from infra.logsources.registry import *;"
        "refs = [LogRef('file', 'x')]; preload(refs); from infra.changes.registry import *;"
        "feeds = change_feeds([TrackedService('x', refs)], None);"
        "print(feeds, {'botocore', 'google.auth', 'kubernetes', 'httpx'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], cwd=ROOT, text=True) == "[] set()\n"
