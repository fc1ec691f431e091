"""Adding a platform is one folder and one registration."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import pytest

from infra.core.errors import ConfigError
from infra.platforms.deployment import Deployment
from infra.platforms.registry import PLATFORMS, all_keys, platform_configs
from infra.settings.loader import load_settings
from tests.support.bot import configure

ROOT = Path(__file__).parents[3]
FOLDERS = {name: path.rpartition(".")[0] for name, path in PLATFORMS.items()}
SOURCES = [
    path.relative_to(ROOT)
    for package in ("agents", "bot", "handlers", "infra", "jobs")
    for path in (ROOT / package).rglob("*.py")
    if path != ROOT / "infra/platforms/registry.py"
]
# These name a cloud's service, or its client library, as a source of logs and not as a platform.
NAMES_SERVICES = ("infra/logsources/", "infra/changes/", "infra/clouds/kubernetes.py")


def platforms_named_in(source):
    """By a string that is its name, by an import of its folder, or by a string that is such an import."""
    named = set()
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Constant(value=str(text)) | ast.alias(name=text):
                texts = [text]
            case ast.ImportFrom(module=str(module)):
                texts = [f"{module}.{each.name}" for each in node.names]
            case _:
                continue
        for name, folder in FOLDERS.items():
            is_name = isinstance(node, ast.Constant) and texts == [name]
            if is_name or any(re.match(rf"{folder}\b", text) for text in texts):
                named.add(name)
    return named


def test_no_platform_is_named_outside_its_folder():
    leaks = [
        (str(path), name)
        for path in SOURCES
        if not str(path).startswith(NAMES_SERVICES)
        for name in platforms_named_in((ROOT / path).read_text())
        if not path.is_relative_to(FOLDERS[name].replace(".", "/"))
    ]

    assert leaks == [], "Let the platform's config.py say what this code needs to know."


@pytest.mark.parametrize(
    "source",
    [
        'if deployment.platform == "gce": pass',
        "from infra.platforms.gce.config import GceDeployment",
        "from infra.platforms import gce",
        "import infra.platforms.gce.spec",
        'resolve_name("infra.platforms.gce.platform:GcePlatform")',
    ],
)
def test_each_way_of_naming_one_is_noticed(source):
    assert platforms_named_in(source) == {"gce"}


def test_reading_the_settings_loads_only_the_configuration_of_the_platforms_in_them():
    configure('[deployments.prod]\nplatform = "ec2"\nmodel = "gemma-4-e4b"\nregion = "us-east-1"')
    script = "import sys, infra.settings.loader as loader; loader.load_settings(); print(*sys.modules)"

    loaded = subprocess.check_output([sys.executable, "-c", script], text=True, timeout=60).split()

    of_platforms = {name for name in loaded if name.startswith(tuple(FOLDERS.values()))}
    assert of_platforms == {"infra.platforms.ec2", "infra.platforms.ec2.config"}
    assert "botocore" not in loaded


def test_a_key_has_the_same_default_on_every_platform():
    for config in platform_configs().values():
        assert {
            key: field.default for key, field in config.model_fields.items()
        }.items() <= all_keys().items()


def test_json_shows_the_same_keys_on_every_platform():
    document = Deployment(name="local", platform="local").document()

    assert document.keys() == all_keys().keys()
    assert (document["zone"], document["mtp"], document["subnet_ids"]) == (None, False, [])


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ('platform = "local"\nzone = "a"', "local does not use `zone`. Remove it."),
        ('platform = "local"\nzoen = "a"', "deployments.a.zoen is not a known key. Did you mean zone?"),
        ('platform = "gec"\nzone = "a"', "deployments.a.platform is wrong: it should be 'ec2', 'cloud-run',"),
        ('platform = ["gce"]', "deployments.a.platform is wrong"),
        ('zone = "a"', "deployments.a.platform is missing."),
        ('platform = "gce"\nzone = 3', "deployments.a.zone is wrong: it should be a valid string."),
    ],
)
def test_a_wrong_table_is_explained_whichever_platform_its_keys_are_for(keys, message):
    configure(f"[deployments.a]\n{keys}")

    with pytest.raises(ConfigError, match=re.escape(message)):
        load_settings()
