"""`gemma-sre init`: a first configuration with its services, and the link that creates the Slack app."""

import json
import re
import shlex
import shutil
import sys
from pathlib import Path

from bot.cli.help import PROCESSES
from bot.cli.init_services import add_services, ask_which, find_logs
from bot.slack.manifest import creation_link, manifest
from infra.chat.screen import Screen
from infra.core.card import Block, Bullets, Card, Note, Paragraph
from infra.core.errors import ConfigError, UsageError
from infra.core.suggest import listed
from infra.settings.loader import config_file, load_settings
from jobs.runtime.views.text import with_code

TEMPLATE = Path(__file__).with_name("init.toml")

_EVENTS_PATH = "/slack/events"
_PUBLIC_ADDRESS = re.compile(r"https://[\w.-]+(:\d{1,5})?(/[\w.~%/-]*)?", re.ASCII)


def init(config: str | None, options: list[str], *, as_json: bool, yes: bool) -> int:
    request_url = _request_url(options)
    path, document = config_file(config), manifest(request_url)
    written = _write(path)
    try:
        found, problems = find_logs(load_settings(config))
    except ConfigError as error:
        found, problems = {}, [str(error)]
    chosen = list(found) if yes else ask_which(found) if found and not as_json else []
    if chosen:
        add_services(path, {name: found[name] for name in chosen})
    link, steps = creation_link(document), _steps(path, config, request_url, chosen)
    if as_json:
        facts = {"config": str(path), "written": written, "mode": "http" if request_url else "socket"}
        logs = {
            "found": {name: str(ref) for name, ref in found.items()},
            "added": chosen,
            "problems": problems,
        }
        print(json.dumps({**facts, **logs, "link": link, "manifest": document, "steps": steps}, indent=2))
        return 0
    blocks: list[Block] = [Note(with_code(problem)) for problem in problems]
    if chosen:
        command = f"{_program()} logs {chosen[0]}{_config_option(config)}"
        blocks.append(Paragraph(with_code(f"Added {listed(chosen)}. For a first triage, run `{command}`.")))
    blocks += [
        Paragraph(f"This link creates the Slack app, for {'HTTP' if request_url else 'Socket Mode'}:"),
        Paragraph(link),
        Paragraph("Then:"),
        Bullets([with_code(step) for step in steps], numbered=True),
    ]
    title = f"Wrote {path}." if written or chosen else f"{path} already exists, and was left as it is."
    Screen(sys.stdout).show("init", Card(title, blocks, "good"))
    return 0


def _program() -> str:
    """As it can be typed: after `make run` it is not on the PATH."""
    return "gemma-sre" if shutil.which("gemma-sre") else shlex.quote(sys.argv[0])


def _config_option(config: str | None) -> str:
    return f" --config {shlex.quote(config)}" if config else ""


def _request_url(options: list[str]) -> str | None:
    usage = f"Usage: {PROCESSES['init'][0]}"
    match options:
        case []:
            return None
        case ["--http", address]:
            pass
        case [option] if option.partition("=")[0] == "--http":
            address = option.partition("=")[2]
        case _:
            raise UsageError(f"init did not expect {' '.join(options)!r}.", usage)
    if not _PUBLIC_ADDRESS.fullmatch(address):
        raise UsageError(
            "--http needs the bot's public address, and Slack takes only https.",
            "Write it like --http https://gemma.example.com",
        )
    return address.rstrip("/").removesuffix(_EVENTS_PATH) + _EVENTS_PATH


def _write(path: Path) -> bool:
    """False if there is a file already."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("xb") as file:
            file.write(TEMPLATE.read_bytes())
    except OSError as error:
        if isinstance(error, FileExistsError) and path.is_file():
            return False
        raise ConfigError(
            f"{path} cannot be written: {error.strerror}.", "Name a file of yours with --config."
        ) from error
    return True


def _steps(path: Path, config: str | None, request_url: str | None, services: list[str]) -> list[str]:
    program, option = _program(), _config_option(config)
    missing = "" if services else ", and add a service with its logs"
    second_secret = (
        "Under Basic Information, copy the Signing Secret into .env as `SLACK_SIGNING_SECRET`."
        if request_url
        else "Under Basic Information → App-Level Tokens, make a token with the scope connections:write. "
        "Put it in .env as `SLACK_APP_TOKEN`."
    )
    steps = [
        "Under Install App, install it. Put the bot token (xoxb-…) in .env as `SLACK_BOT_TOKEN`.",
        second_secret,
        f"In {path}, set alert_channels and operators{missing}.",
        "Type `/invite @gemma` in each alert channel.",
        f"Run `{program} serve{option}`, and beside it `{program} doctor{option}` to check everything.",
    ]
    if request_url:
        steps.append(f"Route {request_url} to port 3000. Under Event Subscriptions, have Slack verify it.")
    return steps
