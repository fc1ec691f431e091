"""The manual is kept in step with the code."""

import re
from pathlib import Path
from typing import get_args

import pytest

from bot.cli.help import PROCESSES
from infra.core.environment import Environment
from infra.platforms.base import Verb
from infra.platforms.registry import PLATFORMS, all_keys
from infra.settings.base import Config, ServiceSettings
from infra.settings.loader import load_settings
from jobs.registry import COMMANDS
from jobs.runtime.grammar import parameters, user_commands
from tests.support.bot import configure
from tests.support.rigs.rig import rig_for

ROOT = Path(__file__).parents[1]
PAGES = {path: path.read_text() for path in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]}
MANUAL = "\n".join(PAGES.values())


def page(name):
    return PAGES[ROOT / name]


def test_every_command_and_option_is_documented():
    assert [
        name for name in [*user_commands(COMMANDS), *PROCESSES] if f"`{name}" not in page("docs/commands.md")
    ] == []
    options = {each.label for command in user_commands(COMMANDS).values() for each in parameters(command)}
    assert sorted(label for label in options if label.startswith("--") and label not in MANUAL) == []


def test_every_variable_and_key_is_documented():
    sections = [
        field.default for field in Config.model_fields.values() if not isinstance(field.default, dict)
    ]
    keys = [key for model in (*map(type, sections), ServiceSettings) for key in model.model_fields]
    names = [*keys, *map(str.upper, Environment.model_fields)]
    assert [name for name in names if name not in page("docs/configuration.md")] == []
    assert [
        key for key in all_keys() if not re.search(rf"`{key}\b|\b{key} += ", MANUAL) and key != "name"
    ] == []


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_every_example_of_configuration_loads_and_every_link_leads_somewhere(path):
    for example in re.findall(r"^ *```toml\n(.*?)^ *```", PAGES[path], re.DOTALL | re.MULTILINE):
        if re.search(r"^ *\[(?!deployments|\[)", example, re.MULTILINE) or "platform =" in example:
            configure(example)
            load_settings()
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)", PAGES[path]):
        linked = (path.parent / target).resolve() if target else path
        assert linked.exists(), target
        headings = re.findall(r"^#+ (.*)", PAGES.get(linked, ""), re.MULTILINE)
        assert not anchor or anchor in [
            re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings
        ], anchor


def test_the_readme_leads_to_every_page():
    assert [
        path.name for path in ROOT.glob("docs/*.md") if f"docs/{path.name}" not in page("README.md")
    ] == []


@pytest.mark.parametrize("platform", PLATFORMS)
def test_the_platform_table_refuses_what_the_contract_test_expects_to_be_refused(platform, tmp_path):
    rows = [line.split("|")[1:-1] for line in page("docs/platforms.md").splitlines() if line.startswith("| ")]
    row = next(row for row in rows if f"`{platform}`" in row[0])
    refused = {
        verb.strip()
        for heading, cell in zip(rows[0], row, strict=True)
        if "refused" in cell
        for verb in heading.split(",")
    }
    assert refused & set(get_args(Verb)) == rig_for(platform, tmp_path).refuses


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_every_path_in_the_repository_that_a_page_names_exists(path):
    named = re.findall(
        r"(?<![\w/.-])(?:agents|bot|handlers|infra|jobs|tests|benchmarks|scripts)/[\w/.-]*[\w/]", PAGES[path]
    )
    assert [each for each in named if not (ROOT / each).exists()] == []
