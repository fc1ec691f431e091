"""Commands by name. Each is imported when it is first used, so that the shell starts at once."""

from __future__ import annotations

import pkgutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jobs.runtime.command import Command


@dataclass(frozen=True)
class Row:
    """A path is `module:NAME`, under `jobs`."""

    name: str
    path: str
    summary: str = ""  # a command without one cannot be typed: only events, buttons and timers send it
    example: str = ""
    group: str = ""  # the task under which `help` lists it
    first: tuple[str, ...] = ()  # other features' handlers, which are offered its arguments in turn
    wrap: str = ""  # a function from this command to the one that runs

    @cached_property
    def command(self) -> Command:
        command: Command = _resolve(self.path)
        for handler in reversed(self.first):
            command = command.after(_resolve(handler))
        if self.wrap:
            command = _resolve(self.wrap)(command)
        return replace(command, summary=self.summary, example=self.example, group=self.group)


class CommandTable(Mapping[str, "Command"]):
    def __init__(self, *rows: Row) -> None:
        self.rows = {row.name: row for row in rows}

    def __getitem__(self, name: str) -> Command:
        return self.rows[name].command

    def __contains__(self, name: object) -> bool:
        return name in self.rows

    def __iter__(self) -> Iterator[str]:
        return iter(self.rows)

    def __len__(self) -> int:
        return len(self.rows)

    def groups(self) -> dict[str, list[Row]]:
        """Those that can be typed, by task. The first one's example stands for its group."""
        groups: dict[str, list[Row]] = {}
        for row in self.rows.values():
            if row.summary:
                groups.setdefault(row.group, []).append(row)
        return groups


def grouped(group: str, *rows: Row) -> list[Row]:
    return [replace(row, group=group) for row in rows]


def _resolve(path: str) -> Any:
    return pkgutil.resolve_name(f"jobs.{path}")
