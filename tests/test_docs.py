"""The manual is kept in step with the code, and its examples work as they are typed."""

import json
import os
import re
import shlex
import subprocess
import sys
import textwrap
from itertools import groupby
from pathlib import Path
from typing import get_args

import pytest
import redis

from bot.cli.help import PROCESSES
from infra.platforms.base import Verb
from infra.platforms.registry import PLATFORMS
from infra.settings.loader import load_settings
from jobs.registry import COMMANDS
from jobs.runtime.grammar import parse
from jobs.runtime.words import from_argv
from scripts.write_reference import HOW, current_pages
from tests.standins.aws_prices import AwsPrices
from tests.standins.service_quotas import ON_DEMAND, ServiceQuotas
from tests.support.bot import configure, shell, shell_json
from tests.support.outage import as_text, outage
from tests.support.processes import RedisServer, wait_for
from tests.support.rigs.rig import rig_for

ROOT = Path(__file__).parents[1]
PAGES = {path: path.read_text() for path in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])}
each_page = pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)

# The other lines are only parsed: they need a cloud, a download or an incident's id, or run until stopped.
RUNS_ON_LOOPBACK = re.compile(r"(?!.*(deploy local|k3f7q2ab))(gemma-sre (?!serve|worker|mcp)|export PATH)")


def page(name):
    return PAGES[ROOT / name]


def blocks(text, language):
    found = re.findall(rf"^ *```{language}\n(.*?)^ *```", text, re.DOTALL | re.MULTILINE)
    return [textwrap.dedent(each) for each in found]


def shell_lines(text):
    prompted = [
        line for block in blocks(text, "console") for line in re.findall(r"^\$ (.*)", block, re.MULTILINE)
    ]
    return "".join(blocks(text, "sh")).replace("\\\n", "").splitlines() + prompted


def our_commands(line):
    """The words after each `gemma-sre` in a pipeline."""
    words = shlex.split(line, comments=True)
    parts = [list(part) for _, part in groupby(words, lambda word: word in ("|", "&&", ">", "<"))]
    return [part[1:] for part in parts if part[0] == "gemma-sre"]


def as_a_new_user(lines):
    """In a clone after `make run`, where only the README's `export` puts gemma-sre on the PATH."""
    if not Path(".venv").exists():
        Path(".venv").symlink_to(sys.prefix)
    others = [each for each in os.get_exec_path() if not Path(each, "gemma-sre").exists()]
    export = next(line for line in shell_lines(page("README.md")) if line.startswith("export PATH"))
    done = subprocess.run(
        ["bash", "-euxo", "pipefail", "-c", "\n".join([export, *lines])],
        env=os.environ | {"PATH": os.pathsep.join(others), "HOME": str(Path.cwd())},
        input="",
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_reference_is_current():
    stale = [path.name for path, text in current_pages().items() if text != PAGES[path]]
    assert stale == [], f"Run: {HOW}"


@each_page
def test_every_example_of_configuration_loads(path):
    for example in blocks(PAGES[path], "toml"):
        configure(example)
        load_settings()
    for example in blocks(PAGES[path], "json"):
        json.loads(example)


@each_page
def test_every_command_parses(path):
    inline = re.findall(r"`(?:gemma-sre|/gemma) ([a-z][^`]*)`", PAGES[path])
    typed = [words for line in shell_lines(PAGES[path]) for words in our_commands(line)]
    for words in [*typed, *map(shlex.split, inline)]:
        if words[0] in PROCESSES:
            assert all(word in PROCESSES[words[0]][0] for word in words if word.startswith("--")), words
        else:
            parse(
                COMMANDS,
                from_argv([each for each in words if each not in ("--json", "--yes")]),
                in_shell=True,
            )
    if script := "\n".join(shell_lines(PAGES[path])):
        subprocess.run(["bash", "-n", "-c", script], check=True)


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_the_shell_examples_run(tmp_path, monkeypatch):
    Path("incident-logs").mkdir()
    for name in ("app.log", "api.log", "db.log", "checkout.log", "incident-logs/api.log"):
        Path(name).write_text(as_text(outage()))
    with rig_for("ec2", tmp_path) as ec2, ServiceQuotas() as quotas, AwsPrices() as prices:
        for name, value in (quotas.variables | {"AWS_ENDPOINT_URL_PRICING": prices.url}).items():
            monkeypatch.setenv(name, value)
        quotas.applied[ON_DEMAND] = 4  # so that there is more to ask for
        (prod,) = blocks(page("docs/deploying.md"), "toml")
        configure(
            f'{prod}tunnel = false\n[deployments.backup]\nplatform = "external"\nurl = "{ec2.vllm.url}"\n'
            '[services.checkout]\nlogs = ["file:checkout.log"]\n'
        )
        shell_json("benchmark", "backup", "--concurrency", "1", "--input-tokens", "512")
        for path in sorted(PAGES, key=lambda path: path.name != "deploying.md"):  # the others need its server
            lines = filter(RUNS_ON_LOOPBACK.match, shell_lines(PAGES[path]))
            as_a_new_user(
                re.sub(r"^gemma-sre (deploy|quota request)", r"\g<0> --yes", each) for each in lines
            )
        assert (ec2.billing(), len(quotas.requests)) == (1, 1)


@pytest.mark.slow
def test_a_backup_of_the_data_folder_restores_its_incidents(tmp_path, monkeypatch):
    monkeypatch.setenv("GEMMA_SRE_HOME", str(tmp_path))
    shell("serve", stdin="resolve mended the pool\n")

    steps = [line for line in shell_lines(page("docs/upgrading.md")) if not line.startswith("redis-cli")]

    assert "mended the pool" in as_a_new_user(steps)


@pytest.mark.slow
def test_a_snapshot_of_redis_restores_its_incidents(tmp_path, monkeypatch):
    with RedisServer(tmp_path) as old:
        monkeypatch.setenv("REDIS_URL", old.url)
        shell("serve", stdin="resolve mended the pool\n")
        as_a_new_user(line for line in shell_lines(page("docs/upgrading.md")) if line.startswith("redis-cli"))
    with RedisServer(Path.cwd(), "--appendonly", "no") as new, redis.Redis.from_url(new.url) as client:
        wait_for(lambda: not client.info()["loading"], "the snapshot")
        client.config_set("appendonly", "yes")
        wait_for(lambda: client.info().get("aof_base_size"), "the append-only file")
    Path("dump.rdb").unlink()
    with RedisServer(Path.cwd()) as restarted:
        assert "mended the pool" in shell("incidents", env={"REDIS_URL": restarted.url}).stdout


@pytest.mark.slow
def test_the_worked_example_is_what_the_bot_prints():
    def shape(text):
        """Without what differs from run to run. Just after midnight, a time has its date."""
        text = re.sub(r"\S+ \(terminal\)|`\w{8}`|(?<=follow-up)s|\d{4}-\d\d-\d\d ", "", text)
        return re.sub(r"\d+", "N", text)

    shown = "".join(blocks(page("docs/example.md"), "text")).splitlines()
    typed = [line[2:] + "\n" for line in shown if line.startswith("> ")]
    printed = shell("serve", stdin="".join(typed)).stdout
    after_the_fix = blocks(page("docs/example.md"), "text")[2].splitlines()[1:]  # which nobody makes here

    assert [line for line in shown if line not in after_the_fix and shape(line) not in shape(printed)] == []


@each_page
def test_every_link_leads_somewhere(path):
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
    row = next(
        line for line in page("docs/platforms.md").splitlines() if line.startswith(f"| [`{platform}`]")
    )
    refused = set(re.findall(r"`(\w+)`", row.split("|")[2]))
    assert refused & set(get_args(Verb)) == rig_for(platform, tmp_path).refuses


@each_page
def test_every_path_in_the_repository_that_a_page_names_exists(path):
    named = re.findall(
        r"(?<![\w/.-])(?:agents|bot|handlers|infra|jobs|tests|benchmarks|scripts)/[\w/.-]*[\w/]", PAGES[path]
    )
    assert [each for each in named if not (ROOT / each).exists()] == []
