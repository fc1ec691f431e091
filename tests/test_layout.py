"""The rules of docs/architecture.md that import-linter cannot check."""

import ast
import re
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).parents[1]
PACKAGES = ("agents", "bot", "handlers", "infra", "jobs")
SOURCE = {
    path.relative_to(ROOT): ast.parse(path.read_text())
    for name in PACKAGES
    for path in (ROOT / name).rglob("*.py")
}


def types_in(module):
    for node in module.body:
        if isinstance(node, ast.ClassDef):
            yield node.name
        elif isinstance(node, ast.Assign) and isinstance(target := node.targets[0], ast.Name):
            yield target.id


def test_only_sibling_adapters_share_a_type_name():
    paths = defaultdict(list)
    for path, module in SOURCE.items():
        for name in filter(re.compile("[A-Z][a-z]").match, types_in(module)):
            paths[name].append(path)

    def are_siblings(paths):
        return all(len(path.parts) == 4 and path.is_relative_to("infra/platforms") for path in paths)

    assert {name: each for name, each in paths.items() if len(each) > 1 and not are_siblings(each)} == {}


def test_no_job_asks_which_front_end_called_it():
    assert [
        f"{path}:{node.lineno}"
        for path, module in SOURCE.items()
        for node in ast.walk(module)
        if path.parts[0] == "jobs" and isinstance(node, ast.Attribute) and node.attr == "via"
    ] == []


def test_the_tests_mirror_the_source():
    folders = {
        path.parent.relative_to(ROOT / "tests")
        for name in PACKAGES
        for path in (ROOT / "tests" / name).rglob("*.py")
    }
    assert [folder for folder in folders if not (ROOT / folder).is_dir()] == []
