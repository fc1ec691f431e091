"""`help`: the list of commands, or one command's options."""

from typing import Annotated

from pydantic import Field, field_validator

from infra.core.card import Block, Bullets, Card, Code, Line, Note, Preformatted
from infra.core.errors import UsageError
from infra.core.suggest import suggest
from jobs.runtime.command import Args, Command, Result, Syntax
from jobs.runtime.context import Context
from jobs.runtime.grammar import parameters, usage, user_commands


class HelpArgs(Args):
    command: Annotated[str | None, Syntax("COMMAND", positional=True, phrase=True)] = Field(
        None, description="The command to explain, or all for the whole list."
    )

    @field_validator("command")
    @classmethod
    def _is_a_name(cls, command: str | None) -> str | None:
        # So that "help me understand this" does not parse, and is taken as a question.
        words = (command or "").lower().split()
        if len(words) > 2 or "me" in words:
            raise ValueError("name one command")
        return command


def show_help(ctx: Context, args: HelpArgs) -> Result:
    commands = user_commands(ctx.jobs.commands)
    if args.command is None or args.command.lower() == "all":
        data = {"commands": [_described(command) for command in commands.values()]}
        return Result(ctx.ui.help_card(commands.groups()), data, private=True)
    if (command := commands.get(args.command.lower())) is None:
        fix = suggest(args.command, commands, "Type help for the list.")
        raise UsageError(f"There is no command {args.command[:60]!r}.", fix)
    return Result(command_card(command, ctx.ui.prefix), _described(command), private=True)


def _described(command: Command) -> dict[str, str]:
    return {"name": command.name, "usage": usage(command), "summary": command.summary, "group": command.group}


HELP = Command("help", show_help, HelpArgs, "ops", needs_redis=False)


def command_card(command: Command, prefix: str) -> Card:
    blocks: list[Block] = [Preformatted(prefix + usage(command))]
    described: list[Line] = [
        [Code(each.syntax), f" {each.help}"] for each in parameters(command) if each.help
    ]
    if described:
        blocks.append(Bullets(described))
    if command.example:
        blocks.append(Note(["Example: ", Code(prefix + command.example)]))
    return Card(f"{command.name}: {command.summary}", blocks)
