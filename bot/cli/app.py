"""The `gemma-sre` command."""

import json
import logging
import sys
import traceback
from dataclasses import dataclass, field
from pathlib import Path

from bot import __version__
from bot.cli.help import PROCESSES, process_card
from bot.cli.shell import ShellOptions, run_in_shell
from bot.processes.logs import set_up_logging
from bot.processes.startup import frozen_imports
from infra.chat.screen import Screen
from infra.core.errors import ConfigError, GemmaError, UsageError
from infra.core.redaction import redact
from infra.core.suggest import nearest
from infra.settings.loader import load_settings
from jobs.registry import COMMANDS
from jobs.runtime.grammar import parse
from jobs.runtime.views.errors import error_card
from jobs.runtime.words import from_argv


@dataclass
class _CommandLine:
    words: list[str] = field(default_factory=list)
    config: str | None = None
    json: bool = False
    yes: bool = False


def main() -> int:
    set_up_logging(logging.WARNING)
    try:
        return _run(_split(sys.argv[1:]))
    except GemmaError as error:
        return _fail(error)
    except BrokenPipeError:
        raise  # the reader has had enough
    except Exception as bug:
        where = traceback.extract_tb(bug.__traceback__)[-1]
        cause = f"I hit a bug: {type(bug).__name__}: {bug} ({Path(where.filename).name}:{where.lineno})."
        return _fail(GemmaError(cause, "Please report it, with the command that you ran."))


def _fail(error: GemmaError) -> int:
    Screen(sys.stderr).show("error", error_card(error))
    if "--json" in sys.argv:
        print(json.dumps({"error": {"cause": redact(error.cause), "fix": redact(error.fix)}}))
    return error.exit_code


def _split(argv: list[str]) -> _CommandLine:
    """Takes out the options that every command has."""
    line, words = _CommandLine(), iter(argv)
    for word in words:
        if word == "--":
            line.words += [word, *words]
        elif word == "--json":
            line.json = True
        elif word in ("--yes", "-y"):
            line.yes = True
        elif word.partition("=")[0] == "--config":
            line.config = word.partition("=")[2] or next(words, None)
            if not line.config:
                raise UsageError("--config needs a value.", "Give the path of a gemma-sre.toml.")
        else:
            line.words.append(word)
    return line


def _refuse_options(name: str, options: list[str]) -> None:
    if options:
        raise UsageError(f"{name} did not expect {' '.join(options)!r}.", f"Usage: {PROCESSES[name][0]}")


def _serve_mcp(line: _CommandLine, options: list[str]) -> int:
    _refuse_options("mcp", options)
    load_settings(line.config)  # so that a wrong file is reported now, and not by every call
    try:
        from bot.mcp.server import serve_mcp
    except ImportError as error:
        raise ConfigError(
            f"The MCP SDK is missing or too old ({error}).",
            "In gemma-sre's folder, run: pipx install --force '.[all]'",
        ) from error
    return serve_mcp(line.config)


def _run(line: _CommandLine) -> int:
    match line.words:
        case ["--version"]:
            print(f"gemma-sre {__version__}")
            return 0
        case ["help", name] | [name, "--help" | "-h"] if name in PROCESSES:
            Screen(sys.stdout).show("help", process_card(name))
            return 0
        case ["serve", *options]:
            _refuse_options("serve", [each for each in options if each != "--no-workers"])
            from bot.processes.serve import serve

            return serve(load_settings(line.config), with_workers=not options)
        case ["mcp", *options]:
            return _serve_mcp(line, options)
        case ["init", *options]:
            from bot.cli.init import init

            return init(line.config, options, as_json=line.json, yes=line.yes)
        case ["doctor", *options]:
            _refuse_options("doctor", options)
            from bot.doctor.command import doctor

            return doctor(line.config, as_json=line.json)
        case ["worker", *queues]:
            from bot.processes.pool import run_workers

            return run_workers(load_settings(line.config), queues)
        case [name, *_] if (
            name not in COMMANDS and (meant := nearest(name, [*PROCESSES, *COMMANDS])) in PROCESSES
        ):
            raise UsageError(f"There is no command {name!r}.", f"Did you mean {meant}?")
    with frozen_imports():
        command, args = parse(COMMANDS, from_argv(line.words), in_shell=True)
    return run_in_shell(load_settings(line.config), command, args, ShellOptions(json=line.json, yes=line.yes))
