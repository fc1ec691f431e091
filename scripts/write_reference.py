"""Writes the reference in docs/commands.md and docs/configuration.md, from the code.

    .venv/bin/python -m scripts.write_reference

In each page it replaces what follows MARK. `tests/test_docs.py` fails when a page is stale.
"""

import json
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path
from typing import Literal, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from bot.cli.help import PROCESSES
from infra.core.environment import Environment
from infra.core.times import Duration
from infra.platforms.deployment import Deployment
from infra.platforms.registry import platform_configs
from infra.settings.base import Config, ServiceSettings
from infra.settings.loader import OTHER_TOOLS_VARIABLES
from jobs.registry import COMMANDS
from jobs.runtime.grammar import parameters, usage, user_commands

DOCS = Path(__file__).parents[1] / "docs"
HOW = ".venv/bin/python -m scripts.write_reference"
MARK = f"<!-- Generated from here on by: {HOW} -->"
UNITS = {"d": 86_400, "h": 3600, "m": 60, "s": 1}
EXPLAINED = ("logs",)  # the other commands' options are left to `help`


def command_reference() -> Iterator[str]:
    for group, commands in groupby(user_commands(COMMANDS).values(), lambda command: command.group):
        yield f"\n## {group}\n"
        for command in commands:
            role = " Operators only." if command.role == "operator" else ""
            yield f"- **`{usage(command)}`**: {command.summary}{role}"
            if command.name in EXPLAINED:
                yield from (f"  - `{each.label}`: {each.help}" for each in parameters(command))
    yield "\n## In the shell only\n"
    yield from (f"- **`{syntax}`**: {summary}" for syntax, summary in PROCESSES.values())


def configuration_reference() -> Iterator[str]:
    for name, section in Config.model_fields.items():
        if section.description:
            yield f"\n## [{name}]\n\n{section.description}"
        elif isinstance(section.default, BaseModel):
            yield f"\n## [{name}]\n"
            yield from _entries(type(section.default).model_fields.items())
    yield "\n## [services.NAME]\n"
    yield from _entries(ServiceSettings.model_fields.items())
    yield "\n## [deployments.NAME]\n"
    yield from _deployment_keys()
    yield "\n## Variables\n"
    yield from _entries((name.upper(), field) for name, field in sorted(Environment.model_fields.items()))
    yield f"\n{_names(OTHER_TOOLS_VARIABLES)} have their usual meanings."


def _deployment_keys() -> Iterator[str]:
    """A key that platforms share is explained once."""
    platforms = platform_configs()
    shared = {key: field for key, field in Deployment.model_fields.items() if key != "name"}
    yield from _entries(shared.items())
    told = {(key, field.description) for key, field in Deployment.model_fields.items()}
    everywhere = [key for key in shared if all(config.takes(key) for config in platforms.values())]
    yield f"\nEvery platform takes {_names(everywhere)}."
    for name, config in platforms.items():
        new = {
            key: field for key, field in config.model_fields.items() if (key, field.description) not in told
        }
        listed = {"name", *everywhere, *new, *config.REQUIRED}
        others = [key for key in config.model_fields if config.takes(key) and key not in listed]
        yield f"\n### {name}\n"
        parts = (("Needs", list(config.REQUIRED)), ("Takes", others))
        yield " ".join(f"{verb} {_names(keys)}." for verb, keys in parts if keys) + "\n" * bool(new)
        yield from _entries(new.items())
        told |= {(key, field.description) for key, field in new.items()}


def _entries(fields: Iterable[tuple[str, FieldInfo]]) -> Iterator[str]:
    for name, field in fields:
        assert field.description, f"Give {name} a Field(description=…)."
        literals = [each for each in get_args(field.annotation) if get_origin(each) is Literal]
        choices = f" ({_names(get_args(literals[0]))})" if literals else ""
        yield f"- `{name}{_default(field)}`{choices}: {field.description}"


def _default(field: FieldInfo) -> str:
    if field.is_required() or field.default in (None, (), {}):
        return ""
    if Duration.__metadata__[-1] in field.metadata:
        unit, seconds = next(each for each in UNITS.items() if field.default % each[1] == 0)
        return f'="{field.default // seconds}{unit}"'
    return f"={json.dumps(field.default)}"


def _names(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def current_pages() -> dict[Path, str]:
    references = {
        DOCS / "commands.md": command_reference(),
        DOCS / "configuration.md": configuration_reference(),
    }
    return {
        path: "\n".join([path.read_text().partition(MARK)[0] + MARK, *lines, ""])
        for path, lines in references.items()
    }


if __name__ == "__main__":
    for page, text in current_pages().items():
        page.write_text(text)
