"""Help for the commands that only a shell has."""

from infra.core.card import Card, Preformatted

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
