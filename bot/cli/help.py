"""The shell's list of commands, and help for those that only a shell has."""

from collections.abc import Mapping, Sequence

from infra.core.card import Block, Bold, Card, Code, Facts, Note, Paragraph, Preformatted
from jobs.runtime.command_table import Row

# Commands that set up or start a process, and so exist only in the shell.
PROCESSES = {
    "init": ("init [--http URL]", "Choose your services, write gemma-sre.toml and make the Slack app."),
    "doctor": ("doctor", "Show the settings, and check Slack, Redis, the workers, the logs and the model."),
    "serve": ("serve [--no-workers]", "Run the bot in Slack, or as a chat here if no Slack variable is set."),
    "mcp": ("mcp", "Serve these commands to an MCP client, on standard input and output."),
    "worker": (
        "worker [QUEUE…]",
        "Run a worker for each queue named: ops, triage, model, bench. Default: all.",
    ),
}


def process_card(name: str) -> Card:
    syntax, summary = PROCESSES[name]
    return Card(f"{name}: {summary}", [Preformatted(f"gemma-sre {syntax}")])


def overview_card(groups: Mapping[str, Sequence[Row]]) -> Card:
    blocks: list[Block] = [
        Paragraph([Bold("Set up and serve"), ", as in ", Code("gemma-sre init")]),
        Facts([(name, summary) for name, (_, summary) in PROCESSES.items()]),
    ]
    for group, rows in groups.items():
        blocks += [
            Paragraph([Bold(group), ", as in ", Code(f"gemma-sre {rows[0].example}")]),
            Facts([(each.name, each.summary) for each in rows]),
        ]
    shared = Note("Every command takes --json, --yes and --config PATH.")
    more = Note(["One command's options: ", Code("gemma-sre help logs")])
    return Card("Usage: gemma-sre COMMAND", [*blocks, Paragraph(""), shared, more])
