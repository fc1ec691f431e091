"""`help`"""

from typing import Annotated

from pydantic import Field, field_validator

from infra.core.card import Block, Bullets, Card, Code, Facts, Line, Note, Paragraph, Preformatted
from infra.core.errors import UsageError
from infra.core.suggest import suggest
from jobs.runtime.command import Args, Command, Result, Syntax
from jobs.runtime.context import Services
from jobs.runtime.grammar import parameters, usage, user_commands


class HelpArgs(Args):
    command: Annotated[str | None, Syntax("COMMAND", positional=True, phrase=True)] = Field(
        None, description="The command to explain."
    )

    @field_validator("command")
    @classmethod
    def _is_a_name(cls, command: str | None) -> str | None:
        # So that "help me understand this" does not parse, and is taken as a question.
        words = (command or "").lower().split()
        if len(words) > 2 or "me" in words:
            raise ValueError("name one command")
        return command


def show_help(services: Services, args: HelpArgs) -> Result:
    commands, via = user_commands(services.commands), services.request.actor.via
    if args.command is None:
        data = {"commands": [_described(command) for command in commands.values()]}
        return Result(overview_card(list(commands.values()), via), data, private=True)
    if (command := commands.get(args.command.lower())) is None:
        fix = suggest(args.command, commands, "Type help for the list.")
        raise UsageError(f"There is no command {args.command[:60]!r}.", fix)
    return Result(command_card(command, via), _described(command), private=True)


def _described(command: Command) -> dict[str, str]:
    return {"name": command.name, "usage": usage(command), "summary": command.summary}


HELP = Command(
    "help", show_help, HelpArgs, "ops", "List the commands, or explain one.", "help logs", needs_redis=False
)


_PREFIXES = {"slack": "/gemma ", "shell": "gemma-sre "}

# Commands that set up or start a process, and so exist only in the shell.
PROCESSES = {
    "init": ("init [--http URL]", "Write gemma-sre.toml, and print the link that makes the Slack app."),
    "doctor": ("doctor", "Show the settings, and check Slack, Redis, the workers, the logs and the model."),
    "serve": ("serve [--no-workers]", "Run the bot in Slack, or as a chat here if no Slack variable is set."),
    "mcp": ("mcp", "Serve these commands to an MCP client, on standard input and output."),
    "worker": (
        "worker [QUEUE…]",
        "Run a worker for each queue named: ops, triage, model, bench. Default: all.",
    ),
}


def overview_card(commands: list[Command], via: str) -> Card:
    rows = [(command.name, command.summary) for command in commands]
    more = Note(["One command's options: ", Code(f"{_PREFIXES.get(via, '')}help logs")])
    if via == "shell":
        rows += [(name, summary) for name, (_, summary) in PROCESSES.items()]
        shared = Note("Every command takes --json, --yes and --config PATH.")
        return Card("Usage: gemma-sre COMMAND", [Facts(rows), Paragraph(""), shared, more])
    listing = Bullets([[Code(name), f" {summary}"] for name, summary in rows])
    talk = "Anything else that you type is a question, such as: why did this start?"
    if via == "slack":
        talk = "In a thread, mention me with a command, a question (why did this start?), or a log to triage."
    return Card("I triage alerts from their logs, and run Gemma.", [listing, Paragraph(talk), more])


def command_card(command: Command, via: str) -> Card:
    prefix = _PREFIXES.get(via, "")
    blocks: list[Block] = [Preformatted(prefix + usage(command))]
    described: list[Line] = [
        [Code(each.syntax), f" {each.help}"] for each in parameters(command) if each.help
    ]
    if described:
        blocks.append(Bullets(described))
    if command.example:
        blocks.append(Note(["Example: ", Code(prefix + command.example)]))
    return Card(f"{command.name}: {command.summary}", blocks)


def process_card(name: str) -> Card:
    syntax, summary = PROCESSES[name]
    return Card(f"{name}: {summary}", [Preformatted(f"gemma-sre {syntax}")])
