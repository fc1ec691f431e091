"""One grammar for slash commands, mentions and the shell, derived from each command's arguments."""

from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from infra.core.errors import UsageError
from infra.core.redaction import redact
from infra.core.suggest import explain, nearest, suggest
from jobs.runtime.command import Command, Syntax
from jobs.runtime.command_table import CommandTable
from jobs.runtime.token_guard import refuse_token
from jobs.runtime.words import Word, phrase


@dataclass(frozen=True)
class Parameter:
    field: str
    typed: Syntax
    switch: bool
    required: bool
    help: str

    @property
    def label(self) -> str:
        return self.typed.placeholder if self.typed.positional else "--" + self.field.replace("_", "-")

    @property
    def syntax(self) -> str:
        return (
            self.label if self.typed.positional or self.switch else f"{self.label} {self.typed.placeholder}"
        )


def parameters(command: Command) -> list[Parameter]:
    return [
        Parameter(
            field.alias or name,
            next((each for each in field.metadata if isinstance(each, Syntax)), Syntax(name.upper())),
            switch=field.annotation in (bool, bool | None),
            required=field.is_required(),
            help=field.description or "",
        )
        for name, field in command.args.model_fields.items()
    ]


def usage(command: Command) -> str:
    parts = (each.syntax if each.required else f"[{each.syntax}]" for each in parameters(command))
    return " ".join([command.name, *parts])


def user_commands(commands: CommandTable) -> CommandTable:
    return CommandTable(*(row for row in commands.rows.values() if row.summary))


def parse(
    commands: CommandTable, words: list[Word], *, in_shell: bool = False
) -> tuple[Command, dict[str, Any]]:
    """The command and its checked arguments. Raises UsageError."""
    commands = user_commands(commands)
    if not words or words[0].value in ("--help", "-h"):
        return commands["help"], {}
    refuse_token(words[0].value, phrase(words[1:]))
    command, rest = _find_command(commands, words)
    if any(not word.quoted and word.value in ("--help", "-h") for word in rest[:1] + rest[-1:]):
        return commands["help"], {"command": command.name}
    given = _Binder(command, in_shell).bind(deque(rest))
    return command, validate(command, given).model_dump(mode="json", exclude_unset=True)


def validate(command: Command, given: Mapping[str, Any], context: str | None = None) -> Any:
    try:
        return command.args.model_validate(given, context=context)
    except ValidationError as error:
        problem = error.errors()[0]
        labels = {each.field: each.label for each in parameters(command)}
        label = labels.get(str(problem["loc"][0]), str(problem["loc"][0])) if problem["loc"] else command.name
        cause = (
            f"{command.name} needs {label}"
            if problem["type"] == "missing"
            else f"{label}: {explain(problem['msg'])}"
        )
        raise _usage_error(command, f"{cause}.") from None


def _find_command(commands: Mapping[str, Command], words: list[Word]) -> tuple[Command, list[Word]]:
    for length in (2, 1):
        if (name := " ".join(word.value for word in words[:length]).lower()) in commands:
            return commands[name], words[length:]
    raise UsageError(
        f"There is no command {_quoted(name)}.", suggest(name, commands, "Type help for the list.")
    )


def _quoted(text: str) -> str:
    return repr(redact(text)[:60])


def _usage_error(command: Command, cause: str, hint: str = "") -> UsageError:
    return UsageError(redact(cause), f"{hint} Usage: {usage(command)}".strip())


class _Binder:
    """Gives each word to a parameter."""

    def __init__(self, command: Command, in_shell: bool) -> None:
        self._command = command
        # In a chat, "logs look odd today" must not parse, so that it is taken as a question.
        everything = [each for each in parameters(command) if in_shell or not each.typed.paths]
        self._options = {each.label: each for each in everything if not each.typed.positional}
        self._positionals = [each for each in everything if each.typed.positional]
        self._given: dict[str, Any] = {}

    def bind(self, words: deque[Word]) -> dict[str, Any]:
        loose: list[Word] = []
        while words:
            word = words.popleft()
            if word.is_option and word.value == "--":
                loose += words
                break
            if option := self._option(word):
                self._bind_option(option, word, words)
            else:
                self._refuse_stray_option(word)
                loose.append(word)
        self._bind_positionals(loose)
        return self._given

    def _option(self, word: Word) -> Parameter | None:
        return self._options.get(word.value.partition("=")[0]) if word.is_option else None

    def _bind_option(self, option: Parameter, word: Word, words: deque[Word]) -> None:
        if option.field in self._given:
            raise _usage_error(self._command, f"{option.label} is given twice.")
        _, equals, attached = word.value.partition("=")
        if equals or option.switch:
            self._given[option.field] = attached if equals else True
            return
        value: list[Word] = []
        while words and not self._option(words[0]) and (option.typed.phrase or not value):
            value.append(words.popleft())
            if value[0].quoted:
                break
        if not value:
            raise _usage_error(self._command, f"{option.label} needs a value.")
        self._given[option.field] = phrase(value)

    def _refuse_stray_option(self, word: Word) -> None:
        if not word.is_option:
            return
        name = word.value.partition("=")[0]
        # A question may well be about some other program's option.
        in_phrase = any(each.typed.phrase for each in self._positionals)
        close = nearest(name, self._options, cutoff=0.85 if in_phrase else 0.7)
        if close or not in_phrase:
            hint = f"Did you mean {close}?" if close else ""
            raise _usage_error(self._command, f"{self._command.name} has no option {_quoted(name)}.", hint)

    def _bind_positionals(self, loose: list[Word]) -> None:
        for parameter in self._positionals:
            if loose and parameter.typed.paths:
                self._given[parameter.field], loose = [word.value for word in loose], []
            elif loose:
                taken = len(loose) if parameter.typed.phrase else 1
                self._given[parameter.field], loose = phrase(loose[:taken]), loose[taken:]
        if loose:
            cause = f"{self._command.name} did not expect {_quoted(loose[0].value)}."
            raise _usage_error(self._command, cause, "Put quotes around a value that has spaces.")
